"""Searches the autotune configs of a Triton kernel, compiling and forecasting on all cores."""

from collections.abc import Sequence
from dataclasses import replace

from kernelcast.errors import KernelcastError
from kernelcast.forecaster.configs import Ranked, forecast_variant
from kernelcast.gpus import Gpu
from kernelcast.tuning.listed import Failed, search_listed
from kernelcast.workload.triton_launch import UnbuiltConfig
from kernelcast.workload.variants import Rejected


def search_configs(
    candidates: Sequence[UnbuiltConfig], gpu: Gpu, budget: int | None, jobs: int | None
) -> dict[int, Ranked | Rejected]:
    """The outcome of each candidate that the search tried, by its position."""

    def forecast(index: int) -> Ranked | Rejected:
        outcome = forecast_variant(candidates[index].compile(), gpu, "sim")
        return replace(outcome, variant=None) if isinstance(outcome, Ranked) else outcome

    def time_s(outcome: Ranked | Rejected) -> float | None:
        return outcome.forecast.time_s if isinstance(outcome, Ranked) else None

    configs = [each.config for each in candidates]
    found = search_listed(configs, forecast, time_s, budget=budget, jobs=jobs)
    return {
        index: Rejected(candidates[index].config, KernelcastError(outcome.reason))
        if isinstance(outcome, Failed)
        else outcome
        for index, outcome in found.items()
    }
