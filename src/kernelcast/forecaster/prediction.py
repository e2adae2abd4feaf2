"""From a file and a launch as the user gives them, to a forecast."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, TypeVar, Unpack, get_args

from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.configs import rank_variants
from kernelcast.forecaster.sequence import forecast_launch_file
from kernelcast.forecaster.stages import MODELS, forecast_setting, prepare
from kernelcast.gpus import Gpu, adjusted, load_gpu
from kernelcast.launch import CacheState, Launch
from kernelcast.launch_files import is_launch_file
from kernelcast.sass.costs import timing_of
from kernelcast.toolchain import DEFAULT_CUDA, BuildOptions, build
from kernelcast.workload import argument_notation, notation
from kernelcast.workload.launches import Overrides, refuse_launch_options, required_grid
from kernelcast.workload.notation import GivenArgument, Settings, Shape
from kernelcast.workload.numba_arrays import with_numba_arrays
from kernelcast.workload.triton_launch import (
    TritonRequest,
    Variant,
    is_triton_input,
    listed,
    refuse_cuda_options,
    required_block,
)

_T = TypeVar("_T")


class BuildAndLaunch(TypedDict, total=False):
    """The keyword arguments that describe a launch, wherever it runs."""

    kernel: str | None
    shared_bytes: int | str
    cluster: Shape
    defines: Settings | None
    include_dirs: Iterable[str | Path]
    flags: Iterable[str]
    cuda: int
    variables: Settings | None
    cache: CacheState | None


class LaunchOptions(BuildAndLaunch, total=False):
    """The keyword arguments of `predict` that do not describe the card."""

    model: str


def predict(
    file: str | Path,
    gpu: str | Path | Gpu,
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    *,
    kernel: str | None = None,
    shared_bytes: int | str = 0,
    cluster: Shape = 1,
    defines: Settings | None = None,
    include_dirs: Iterable[str | Path] = (),
    flags: Iterable[str] = (),
    cuda: int = DEFAULT_CUDA,
    variables: Settings | None = None,
    core_mhz: float | str | None = None,
    mem_mhz: float | str | None = None,
    sms: int | str | None = None,
    power_limit_w: float | str | None = None,
    cache: CacheState | None = None,
    model: str = "sim",
) -> Forecast:
    """Forecast one launch of a kernel in a source, PTX, cubin or host binary file.

    `args` holds numbers, `Buffer`s (unknown contents), NumPy arrays (known contents), or the
    command line's strings such as `"f32[N,N]"`. Any number may be an expression of `variables`,
    `defines` and `sms`. `shared_bytes` is dynamic shared memory, `cluster` the blocks in a
    cluster, and `cache` the state of L2. `file` may also be a Triton kernel, as
    `"file.py::kernel"` or a cache folder, which needs no `block`. The clock falls below
    `core_mhz` if the card would otherwise exceed its power limit.

    A launch file (`*.toml`) gives the launches itself, and the result is a `SequenceForecast`.
    `variables` and `cache` then replace the file's. Otherwise `cache` is warm by default.
    """
    card = chosen_card(gpu, core_mhz, mem_mhz, sms, defines or {}, variables or {}, power_limit_w)
    return forecaster(
        file,
        card,
        grid,
        block,
        args,
        kernel=kernel,
        shared_bytes=shared_bytes,
        cluster=cluster,
        defines=defines,
        include_dirs=include_dirs,
        flags=flags,
        cuda=cuda,
        variables=variables,
        cache=cache,
        model=model,
    )(card)


def forecaster(
    file: str | Path,
    card: Gpu,
    grid: Shape | None,
    block: Shape | None,
    args: Iterable[GivenArgument],
    **options: Unpack[LaunchOptions],
) -> Callable[[Gpu], Forecast]:
    """Forecasts the launch on `card` at any clocks and power limit, from one trace if it can."""
    check_model(model := options.pop("model", "sim"))
    timing_of(card)
    given = resolve(file, card, grid, block, args, options)
    if isinstance(given, Overrides):
        return lambda gpu: forecast_launch_file(Path(file), gpu, given, model)
    if isinstance(given, TritonRequest):
        return lambda gpu: rank_variants(given, gpu, model).best
    setting = prepare(given.binary, given.launch, card)
    return lambda gpu: forecast_setting(replace(setting, gpu=gpu), model)


def resolve(
    file: str | Path,
    card: Gpu,
    grid: Shape | None,
    block: Shape | None,
    args: Iterable[GivenArgument],
    given: BuildAndLaunch,
) -> Overrides | TritonRequest | Variant:
    """What changes a launch file, or a Triton kernel's request, or one built launch."""
    kernel, cache = given.get("kernel"), given.get("cache")
    shared_bytes, cluster = given.get("shared_bytes", 0), given.get("cluster", 1)
    defines, variables = given.get("defines") or {}, given.get("variables") or {}
    if cache not in (None, *get_args(CacheState)):
        raise KernelcastError(f"the cache state is warm or cold, not '{cache}'")
    options = build_options(given)
    if is_launch_file(file):
        refuse_launch_options(file, grid, block, args, kernel, shared_bytes, cluster)
        return Overrides(options, variables, cache)
    grid, cache = required_grid(grid), cache or "warm"
    if is_triton_input(file):
        refuse_cuda_options(block, shared_bytes, cluster, options.flags)
        return TritonRequest(file, grid, listed(args), {}, cache, kernel, defines, variables)
    name, launch = cuda_launch(card, grid, block, args, given)
    binary = build(Path(file), card.arch, name, options)
    return Variant({}, binary, with_numba_arrays(binary, launch))


def cuda_launch(
    card: Gpu,
    grid: Shape | None,
    block: Shape | None,
    args: Iterable[GivenArgument],
    given: BuildAndLaunch,
) -> tuple[str | None, Launch]:
    """The kernel's name and the launch, with their expressions worked out."""
    names = notation.known_names(given.get("defines") or {}, given.get("variables") or {}, card.sms)
    launch = Launch(
        grid=notation.shape("--grid", required_grid(grid), names),
        block=notation.shape("--block", required_block(block), names),
        arguments=argument_notation.arguments(args, names),
        shared_bytes=notation.whole_number(
            "--shared", given.get("shared_bytes", 0), names, least=0
        ),
        cache=given.get("cache") or "warm",
        cluster=notation.shape("--cluster-dims", given.get("cluster", 1), names),
    )
    kernel = given.get("kernel")
    return kernel and notation.kernel_name(kernel, names), launch


def build_options(given: BuildAndLaunch) -> BuildOptions:
    return BuildOptions(
        defines={
            name: notation.c_text(value) for name, value in (given.get("defines") or {}).items()
        },
        include_dirs=tuple(map(Path, _listed("include_dirs", given.get("include_dirs", ())))),
        flags=_listed("flags", given.get("flags", ())),
        cuda=given.get("cuda", DEFAULT_CUDA),
    )


def chosen_card(
    gpu: str | Path | Gpu,
    core_mhz: float | str | None,
    mem_mhz: float | str | None,
    sms: int | str | None,
    defines: Settings,
    variables: Settings,
    power_limit_w: float | str | None = None,
) -> Gpu:
    """The card at the chosen clocks and size. In these expressions `sms` is the card's own."""
    card = load_gpu(gpu)
    names = notation.known_names(defines, variables, card.sms)
    return adjusted(
        card,
        None if core_mhz is None else notation.number("--core-mhz", core_mhz, names),
        None if mem_mhz is None else notation.number("--mem-mhz", mem_mhz, names),
        None if sms is None else notation.whole_number("--sms", sms, names, least=1),
        None if power_limit_w is None else notation.number("--power-limit", power_limit_w, names),
    )


def check_model(model: str) -> None:
    """Refuse an unknown model before any time is spent compiling."""
    if model not in MODELS:
        raise KernelcastError(f"unknown model '{model}'; use one of {', '.join(MODELS)}")


def _listed(what: str, items: Iterable[_T]) -> tuple[_T, ...]:
    if isinstance(items, str | Path):
        raise KernelcastError(f"{what} must be a list, as in ['{items}']")
    return tuple(items)
