"""The ranges of power and energy, which share the doubts of the time.

Work costs the same energy however long it takes, and a card that waits draws the same power. So an
error in the time goes to the power by the work's share of the energy, and to the energy by the
rest. At the power limit it goes to the energy whole.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from kernelcast.forecast import Forecast
from kernelcast.gpus import Gpu
from kernelcast.ranges.doubts import WIDTHS, around, spread_of

_Forecast = TypeVar("_Forecast", bound=Forecast)

_WATTS_BY_CLOCK = 2
"""The power of the clock that a card's draw follows, with its voltage."""


class Drawing(NamedTuple):
    """What the two ranges depend on."""

    power_w: float
    limit_w: float | None
    basis: str
    clock_share: float
    """The clock that the limit leaves, over the card's own."""
    work_share: float
    """Of the energy."""
    time_spread: float

    @classmethod
    def of(cls, forecast: Forecast, gpu: Gpu) -> "Drawing":
        assert forecast.power_w is not None and forecast.energy_j and forecast.power_basis
        resting_j = sum(forecast.energy_by_component_j.get(x, 0) for x in ("idle", "static"))
        return cls(
            forecast.power_w,
            forecast.power_limit_w,
            forecast.power_basis,
            min(forecast.core_mhz / gpu.core_mhz, 1),
            1 - resting_j / forecast.energy_j,
            spread_of(forecast.doubts),
        )

    def power_range_w(self, widths: Mapping[str, float] = WIDTHS) -> tuple[float, float]:
        """That of what the card would draw with no limit, cut off at the limit."""
        timing = widths["power_by_time"] * self.work_share * self.time_spread
        spread = math.hypot(widths[f"power_{self.basis}"], timing)
        low, high = around(self.power_w / self.clock_share**_WATTS_BY_CLOCK, spread)
        least = around(self.power_w, widths["power_at_limit"])[0]
        most = around(max(self.power_w, self.limit_w or math.inf), widths["power_at_limit"])[1]
        return min(low, least), min(high, most)

    def energy_spread(self, widths: Mapping[str, float] = WIDTHS) -> float:
        by_time = 1 if self.clock_share < 1 else 1 - self.work_share
        timing = widths["energy_by_time"] * by_time * self.time_spread
        return math.hypot(widths[f"energy_{self.basis}"], timing)


def with_draw_ranges(forecast: _Forecast, gpu: Gpu) -> _Forecast:
    if not forecast.energy_j:
        return forecast
    drawing = Drawing.of(forecast, gpu)
    return replace(
        forecast,
        power_range_w=drawing.power_range_w(),
        energy_range_j=around(forecast.energy_j, drawing.energy_spread()),
    )
