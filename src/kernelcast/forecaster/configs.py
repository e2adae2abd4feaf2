"""Forecasts each autotune config of a Triton kernel, and picks the fastest as the tuner would."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from kernelcast.errors import CompileError, LaunchError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.gpus import Gpu
from kernelcast.workload.variants import Rejected, Variant, config_text

if TYPE_CHECKING:
    from kernelcast.workload.triton_launch import TritonRequest


@dataclass(frozen=True)
class Ranked:
    config: Mapping[str, Any]
    """Constexprs and options such as `num_warps`; empty without an autotuner."""
    forecast: Forecast
    variant: Variant | None = field(default=None, repr=False, compare=False)
    """The compiled kernel and its launch."""


@dataclass(frozen=True)
class Ranking:
    ranked: tuple[Ranked, ...]
    """Fastest first, and never empty."""
    rejected: tuple[Rejected, ...]
    slower: int = 0
    """How many more were forecast, and left out by `top`."""

    @property
    def best(self) -> Forecast:
        """The fastest forecast, with the choice of config among its assumptions."""
        first, count = self.ranked[0], len(self.ranked) + self.slower
        if not first.config:
            return first.forecast
        note = f"the autotune config is {config_text(first.config)}"
        if count > 1:
            note += f", the fastest of {count} forecast"
        if self.rejected:
            note += f"; {len(self.rejected)} more cannot run on this card"
        return replace(first.forecast, assumptions=(note, *first.forecast.assumptions))


def rank_variants(request: "TritonRequest", gpu: Gpu, model: str) -> Ranking:
    variants = request.variants(gpu.arch, gpu.sms)
    return ranking_of([forecast_variant(variant, gpu, model) for variant in variants])


def forecast_variant(variant: Variant | Rejected, gpu: Gpu, model: str) -> Ranked | Rejected:
    if isinstance(variant, Rejected):
        return variant
    try:
        forecast = forecast_launch(variant.binary, variant.launch, gpu, model)
    except LaunchError as error:
        return Rejected(variant.config, error)
    return Ranked(variant.config, forecast, variant)


def ranking_of(outcomes: Collection[Ranked | Rejected], top: int | None = None) -> Ranking:
    ranked = [each for each in outcomes if isinstance(each, Ranked)]
    rejected = [each for each in outcomes if isinstance(each, Rejected)]
    if not ranked:
        first = next((e for e in rejected if isinstance(e.error, CompileError)), rejected[0])
        if len({str(each.error) for each in rejected}) == 1:
            raise first.error
        raise type(first.error)(
            f"none of the {len(rejected)} autotune configs can run. "
            f"With {config_text(first.config)}: {first.error}"
        )
    ranked.sort(key=lambda each: each.forecast.time_s)
    return Ranking(tuple(ranked[:top]), tuple(rejected), len(ranked) - len(ranked[:top]))
