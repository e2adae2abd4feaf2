"""A strategy for Kernel Tuner's `tune_kernel` that measures configurations in forecast order."""

import contextlib
import functools
import heapq
import math
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelcast.errors import KernelcastError
from kernelcast.gpus import Gpu, load_gpu
from kernelcast.toolchain import DEFAULT_CUDA
from kernelcast.tuning.kernel_tuner_job import KernelTunerJob, import_kernel_tuner, objective_of
from kernelcast.tuning.listed import Failed, check_counts, search_listed

__all__ = ["ForecastStrategy"]

_Values = tuple[Any, ...]
_SHARE_OF_TIME_LIMIT = 0.5


@dataclass(frozen=True)
class ForecastStrategy:
    """For `tune_kernel(..., strategy=ForecastStrategy())`. It has not been run on a GPU."""

    gpu: str | Path | Gpu | None = None
    """By default, the card that the device or the cache names."""
    budget: int | None = 300
    """The most forecasts; None for the whole space."""
    top: int = 10
    """How many go in forecast order before neighbours of the best measured take turns too."""
    jobs: int | None = None
    seed: int = 0
    cuda: int = DEFAULT_CUDA

    def __post_init__(self) -> None:
        check_counts(budget=self.budget, top=self.top, jobs=self.jobs)

    def tune(self, searchspace: Any, runner: Any, tuning_options: Any) -> list[dict[str, Any]]:
        """Called by Kernel Tuner. Returns its record of each measurement."""
        common = import_kernel_tuner("strategies.common")
        common.get_options(tuning_options.strategy_options, {}, unsupported=["x0"])
        run = common.CostFunc(searchspace, tuning_options, runner, snap=False)
        job, gpu = KernelTunerJob.of_caller(self.cuda), self._card(runner)
        ranked, failed = self._forecasts(job, gpu, searchspace, tuning_options)

        def measure(values: _Values) -> float:
            cost = run(values, check_restrictions=False)
            first: float = cost[0] if isinstance(cost, list) else cost
            return math.inf if first == sys.float_info.max else first

        neighbours = functools.partial(_nearest_first, space=searchspace)
        known = {*ranked, *failed}
        unknown = [values for values in searchspace.list if values not in known]
        with contextlib.suppress(import_kernel_tuner("util").StopCriterionReached):
            measure_in_order(ranked, unknown, failed, neighbours, measure, self.top, self.seed)
        return list(run.results)

    def _card(self, runner: Any) -> Gpu:
        if self.gpu is not None:
            return load_gpu(self.gpu)
        try:
            return load_gpu(runner.get_device_info().name)
        except KernelcastError as error:
            raise KernelcastError(f"{error}. Name it with ForecastStrategy(gpu=...)") from error

    def _forecasts(
        self, job: KernelTunerJob, gpu: Gpu, space: Any, options: Any
    ) -> tuple[list[_Values], list[_Values]]:
        """The configurations with a forecast, best first, and those that failed."""
        objective, sign = options.objective[0], -1 if options.objective_higher_is_better[0] else 1
        configs, failed = [], []
        for values in space.list:
            config = dict(zip(space.param_names, values, strict=True))
            if gpu.limits and math.prod(job.shape(config)[1]) > gpu.limits.threads_per_block:
                failed.append(values)
            else:
                configs.append(config)

        def forecast(index: int) -> tuple[float, float | None]:
            found = job.forecast(configs[index], gpu)
            return found.time_s, objective_of(
                found, configs[index], options.metrics or {}, objective
            )

        def cost(result: tuple[float, float | None]) -> float:
            time_s, value = result
            return value**sign if value and 0 < value < math.inf else time_s

        most_s = options.budget.get_time_remaining().total_seconds() * _SHARE_OF_TIME_LIMIT
        results = search_listed(
            configs,
            forecast,
            cost,
            budget=self.budget,
            jobs=self.jobs,
            seed=self.seed,
            most_s=most_s,
        )
        good = {tuple(configs[at].values()): r for at, r in results.items() if type(r) is tuple}
        bad = {tuple(configs[at].values()): r for at, r in results.items() if type(r) is Failed}
        if bad and not good:
            raise KernelcastError(
                f"no configuration could be forecast ({len(bad)} tried). "
                f"The first failed with:\n{next(iter(bad.values())).reason}"
            )
        costs = {values: sign * value for values, (_, value) in good.items() if value is not None}
        if len(costs) < len(good):
            warnings.warn(
                f"kernelcast has no forecast of '{objective}', so it tries the fastest first",
                RuntimeWarning,
                stacklevel=4,
            )
            costs = {values: time_s for values, (time_s, _) in good.items()}
        return sorted(costs, key=costs.__getitem__), [*bad, *failed]


def measure_in_order(
    ranked: Sequence[_Values],
    unknown: Iterable[_Values],
    refused: Iterable[_Values],
    neighbours: Callable[[_Values], Iterable[_Values]],
    measure: Callable[[_Values], float],
    top: int,
    seed: int = 0,
) -> None:
    """Measure each configuration once, until `measure` raises. Its result is a cost, or infinity.

    The first `top` of `ranked` go in order. From then on the next of `ranked` takes turns with a
    neighbour of the best measured. What is left goes in random order, and `refused` last.
    """
    places = {config: place for place, config in enumerate(ranked)}
    last = dict.fromkeys(refused)
    tried: set[_Values] = set()
    measured: list[tuple[float, int, Iterator[_Values]]] = []

    def around(config: _Values) -> Iterator[_Values]:
        # One with no forecast counts as middling.
        allowed = (each for each in neighbours(config) if each not in last)
        yield from sorted(allowed, key=lambda each: places.get(each, len(places) / 2))

    def take(configs: Iterator[_Values]) -> bool:
        for config in configs:
            if config not in tried:
                tried.add(config)
                if (cost := measure(config)) < math.inf:
                    heapq.heappush(measured, (cost, len(tried), around(config)))
                return True
        return False

    def take_neighbour() -> bool:
        while measured:
            if take(measured[0][2]):
                return True
            heapq.heappop(measured)
        return False

    others = list(unknown)
    random.Random(seed).shuffle(others)
    forecast, rest = iter(ranked), iter([*others, *last])
    for _ in range(top):
        take(forecast)
    while take_neighbour() | take(forecast) or take(rest):
        pass


def _nearest_first(values: _Values, space: Any) -> list[_Values]:
    """The configurations of the space that differ in one parameter."""
    found: list[tuple[int, _Values]] = []
    choices: Sequence[Any]
    for at, choices in enumerate(space.params_values):
        own = choices.index(values[at])
        for place, choice in enumerate(choices):
            moved = (*values[:at], choice, *values[at + 1 :])
            if place != own and space.is_param_config_valid(moved):
                found.append((abs(place - own), moved))
    return [moved for _, moved in sorted(found, key=lambda each: each[0])]
