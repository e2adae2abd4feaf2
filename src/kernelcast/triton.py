"""Forecast Triton kernels from shapes, dtypes and constexprs, with no GPU and no driver."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, overload

from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.configs import Ranked, Ranking, rank_variants, ranking_of
from kernelcast.forecaster.stages import check_model
from kernelcast.gpus import Gpu, load_gpu
from kernelcast.launch import CacheState
from kernelcast.toolchain.triton import Host, Tensor, hosted, import_triton
from kernelcast.tuning.listed import check_counts
from kernelcast.tuning.triton_search import search_configs
from kernelcast.workload.inputs import listed_arguments
from kernelcast.workload.triton_launch import Grid, TritonRequest
from kernelcast.workload.variants import Rejected, Variant, only_variant

__all__ = [
    "Ranked",
    "Ranking",
    "Rejected",
    "Tensor",
    "Variant",
    "autotune",
    "lower",
    "predict",
    "rank",
]

_BUDGET = 64
_LISTED_KEYWORDS = {"gpu", "grid", "args", "meta", "cache", "model"}


def predict(
    kernel: Any,
    gpu: str | Path | Gpu,
    grid: Grid,
    args: Iterable[Any] = (),
    meta: Mapping[str, Any] | None = None,
    *,
    cache: CacheState = "warm",
    model: str = "sim",
) -> Forecast:
    """Forecast `kernel[grid](*args, **meta)`.

    `kernel` is a `@triton.jit` function under any decorators, `"file.py::kernel"`, a compiled
    kernel or a cache folder. Tensors may be those of PyTorch, CuPy or NumPy, or a `Tensor` or
    `Buffer`. Of an autotuner's configs, the fastest of those that agree with `meta` is taken.
    """
    return _rank_all(kernel, gpu, grid, args, meta, cache=cache, model=model).best


@overload
def rank(
    kernel: Any,
    gpu: str | Path | Gpu,
    grid: Grid,
    args: Iterable[Any] = (),
    meta: Mapping[str, Any] | None = None,
    *,
    cache: CacheState = "warm",
    model: str = "sim",
) -> Ranking: ...


@overload
def rank(
    kernel: Any,
    grid: Grid,
    *args: Any,
    gpu: str | Path | Gpu,
    top: int | None = None,
    budget: int | None = _BUDGET,
    jobs: int | None = None,
    **meta: Any,
) -> Ranking: ...


def rank(kernel: Any, *given: Any, **keywords: Any) -> Ranking:
    """Rank the autotune configs of `kernel[grid](*args, **meta)`, fastest first.

    `rank(kernel, grid, *args, gpu=..., **meta)` searches with at most `budget` forecasts (None for
    all) on `jobs` cores, keeps the best `top`, and leaves the compiled kernels in Triton's cache.
    With the arguments of `predict`, it forecasts every config in this process.
    """
    if "gpu" in keywords:
        as_launched = bool(given or keywords.keys() - _LISTED_KEYWORDS)
        return (_rank_launch if as_launched else _rank_all)(kernel, *given, **keywords)
    if not given or not isinstance(given[0], str | Path | Gpu):
        raise KernelcastError("name the card, as in rank(kernel, grid, *args, gpu='h100-sxm')")
    return _rank_all(kernel, *given, **keywords)


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    *args: Any,
    gpu: str | Path | Gpu | None = None,
    top: int = 5,
    budget: int | None = _BUDGET,
    jobs: int | None = None,
    **options: Any,
) -> Callable[[Any], Any]:
    """`triton.autotune`, benchmarking only the `top` configs of a search of `budget` forecasts.

    `args` and `options` are Triton's own. Without `gpu`, the driver names the card. If forecasting
    fails, it warns once and benchmarks every config. It has not been run on a GPU.
    """
    check_counts(top=top, budget=budget, jobs=jobs)
    decorate = import_triton().autotune(configs, key, *args, **options)
    from kernelcast.tuning.triton_autotuner import Shortlisting, shortlisting

    rule = Shortlisting(None if gpu is None else load_gpu(gpu), top, budget, jobs)
    return lambda function: shortlisting(decorate(function), rule)


def _rank_launch(
    kernel: Any,
    grid: Grid,
    *args: Any,
    gpu: str | Path | Gpu,
    top: int | None = None,
    budget: int | None = _BUDGET,
    jobs: int | None = None,
    **meta: Any,
) -> Ranking:
    check_counts(top=top, budget=budget, jobs=jobs)
    request, card = _request(kernel, grid, args, meta, "warm"), load_gpu(gpu)
    if request.is_compiled:
        return rank_variants(request, card, "sim")
    with hosted(host := Host(card.arch, card.sms, shares_cache=True)):
        candidates = request.candidates(host)
    return ranking_of(search_configs(candidates, card, budget, jobs).values(), top)


def _rank_all(
    kernel: Any,
    gpu: str | Path | Gpu,
    grid: Grid,
    args: Iterable[Any] = (),
    meta: Mapping[str, Any] | None = None,
    *,
    cache: CacheState = "warm",
    model: str = "sim",
) -> Ranking:
    check_model(model)
    return rank_variants(_request(kernel, grid, args, meta, cache), load_gpu(gpu), model)


def lower(
    kernel: Any,
    gpu: str | Path | Gpu,
    grid: Grid,
    args: Iterable[Any] = (),
    meta: Mapping[str, Any] | None = None,
    *,
    cache: CacheState = "warm",
) -> Variant:
    """The compiled kernel and the driver's launch, for the one config that `meta` leaves."""
    card = load_gpu(gpu)
    return only_variant(_request(kernel, grid, args, meta, cache).variants(card.arch, card.sms))


def _request(
    kernel: Any, grid: Grid, args: Iterable[Any], meta: Mapping[str, Any] | None, cache: CacheState
) -> TritonRequest:
    if cache not in get_args(CacheState):
        raise KernelcastError(f"the cache state is warm or cold, not '{cache}'")
    return TritonRequest(
        kernel, grid, listed_arguments(args), meta or {}, cache, skips_constexprs=False
    )
