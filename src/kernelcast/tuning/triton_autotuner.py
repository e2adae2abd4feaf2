"""Triton's autotuner, made to benchmark only the configs that are forecast to be fastest.

Importing this imports Triton. It has not been run on a GPU.
"""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelcast.errors import CompileError, KernelcastError, LaunchError
from kernelcast.forecaster.configs import Ranked, ranking_of
from kernelcast.gpus import Gpu, load_gpu
from kernelcast.toolchain.triton import Host, import_triton
from kernelcast.tuning.triton_search import search_configs
from kernelcast.workload.triton_launch import TritonRequest
from kernelcast.workload.variants import Rejected

_triton = import_triton()
_Autotuner: Any = import_triton("runtime.autotuner").Autotuner


@dataclass(frozen=True)
class Shortlisting:
    gpu: Gpu | None
    top: int
    budget: int | None
    jobs: int | None


def shortlisting(tuner: Any, rule: Shortlisting) -> Any:
    """Convert what `triton.autotune` made, so that Triton alone reads its arguments."""
    tuner.__class__, tuner.shortlisting = ShortlistAutotuner, rule
    return tuner


class ShortlistAutotuner(_Autotuner):  # type: ignore[misc]
    """Forecasts at the first benchmark, not when pruning, so that a stored result spares them."""

    shortlisting: Shortlisting
    _warned = False

    def prune_configs(self, kwargs: dict[str, Any]) -> list[Any]:
        self._survivors: list[Any] = list(super().prune_configs(kwargs))
        self._timings: dict[int, Any] | None = None
        return self._survivors

    def check_disk_cache(
        self, tuning_key: Any, configs: Sequence[Any], bench_fn: Callable[[], None]
    ) -> Any:
        # Triton hashes the configs, so this keeps the result of a shortlist apart from any other.
        rule = self.shortlisting
        mark = _triton.Config({"kernelcast": (rule.gpu and rule.gpu.id, rule.top, rule.budget)})
        return super().check_disk_cache(tuning_key, [*configs, mark], bench_fn)

    def _bench(self, *args: Any, config: Any, **meta: Any) -> Any:
        if self._timings is None:
            self._timings = self._bench_shortlist(args, meta)
        like = next(iter(self._timings.values()))
        skipped = [math.inf] * len(like) if np.ndim(like) else math.inf
        return self._timings.get(id(config), skipped)

    def _bench_shortlist(self, args: tuple[Any, ...], meta: dict[str, Any]) -> dict[int, Any]:
        """Past the shortlist it goes on only until a config runs."""
        order, count = self._order(args, meta)
        timings: dict[int, Any] = {}
        for config in order:
            if len(timings) >= count and any(np.isfinite(t).all() for t in timings.values()):
                break
            if id(config) not in timings:
                timings[id(config)] = super()._bench(*args, config=config, **meta)
        return timings

    def _order(self, args: tuple[Any, ...], meta: dict[str, Any]) -> tuple[list[Any], int]:
        """The configs, most promising first, and how many of them to benchmark."""
        configs = self._survivors
        if len(configs) > self.shortlisting.top:
            try:
                return self._forecast_order(args, meta)
            except Exception as error:
                if not self._warned:
                    self._warned = True
                    warnings.warn(
                        f"kernelcast cannot forecast {self.base_fn.__name__}, "
                        f"so Triton benchmarks every config: {error}",
                        RuntimeWarning,
                        stacklevel=1,
                    )
        return configs, len(configs)

    def _forecast_order(self, args: tuple[Any, ...], meta: dict[str, Any]) -> tuple[list[Any], int]:
        rule, configs = self.shortlisting, self._survivors
        gpu = rule.gpu or _active_card()
        host = Host(gpu.arch, gpu.sms, shares_cache=True)
        keywords = {name: value for name, value in meta.items() if name not in ("grid", "warmup")}
        # By name, since a text among the arguments is a constexpr here and not a notation.
        keywords |= self.nargs
        owners, candidates = [], []
        for index, config in enumerate(configs):
            single = copy.copy(self)
            single.configs = [config]
            request = TritonRequest(single, meta["grid"], (), keywords, skips_constexprs=False)
            candidates += (found := request.candidates(host))
            owners += [index] * len(found)
        outcomes = search_configs(candidates, gpu, rule.budget, rule.jobs)
        ranking_of(outcomes.values())  # raises if there is no forecast at all
        times = {n: each.forecast.time_s for n, each in outcomes.items() if type(each) is Ranked}
        ranked = list(dict.fromkeys(owners[n] for n in sorted(times, key=lambda n: (times[n], n))))
        # A config that may well run, but has no forecast, could be the fastest.
        unknown = [
            owners[n]
            for n, each in sorted(outcomes.items())
            if isinstance(each, Rejected) and not isinstance(each.error, CompileError | LaunchError)
        ]
        shortlist = dict.fromkeys([*ranked[: rule.top], *unknown])
        order = dict.fromkeys([*shortlist, *ranked, *range(len(configs))])
        return [configs[index] for index in order], len(shortlist)


def _active_card() -> Gpu:
    driver = _triton.runtime.driver.active
    if (backend := driver.get_current_target().backend) != "cuda":
        raise KernelcastError(f"Triton's backend is {backend}, and only cuda can be forecast")
    return load_gpu(driver.get_device_interface().get_device_name(driver.get_current_device()))
