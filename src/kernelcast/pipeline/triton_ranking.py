"""Forecasts each autotune config of a Triton kernel, and picks the fastest as the tuner would."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kernelcast.errors import LaunchError
from kernelcast.forecast import Forecast
from kernelcast.gpus import Gpu
from kernelcast.pipeline.forecasting import forecast_launch
from kernelcast.pipeline.triton_launches import Rejected, TritonRequest, Variant, config_text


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

    @property
    def best(self) -> Forecast:
        """The fastest forecast, with the choice of config among its assumptions."""
        first, count = self.ranked[0], len(self.ranked)
        if not first.config:
            return first.forecast
        note = f"the autotune config is {config_text(first.config)}"
        if count > 1:
            note += f", the fastest of {count} forecast"
        if self.rejected:
            note += f"; {len(self.rejected)} more cannot run on this card"
        return replace(first.forecast, assumptions=(note, *first.forecast.assumptions))


def rank_variants(request: TritonRequest, gpu: Gpu, model: str) -> Ranking:
    ranked, rejected = [], []
    for variant in request.variants(gpu.arch, gpu.sms):
        if isinstance(variant, Rejected):
            rejected.append(variant)
            continue
        try:
            forecast = forecast_launch(variant.binary, variant.launch, gpu, model)
            ranked.append(Ranked(variant.config, forecast, variant))
        except LaunchError as error:
            rejected.append(Rejected(variant.config, error))
    if not ranked:
        first = rejected[0]
        if len({str(each.error) for each in rejected}) == 1:
            raise first.error
        raise type(first.error)(
            f"none of the {len(rejected)} autotune configs can run. "
            f"With {config_text(first.config)}: {first.error}"
        )
    return Ranking(tuple(sorted(ranked, key=lambda each: each.forecast.time_s)), tuple(rejected))
