"""The setting that takes least energy, within a user's budgets."""

from kernelcast.errors import KernelcastError
from kernelcast.scaling.records import ScaledPoint, ScalingForecast


def recommend(
    forecast: ScalingForecast, max_slowdown: float | None = None, max_power_w: float | None = None
) -> ScaledPoint:
    """`max_slowdown` is a share of the base run's time: 0.05 allows 5% more."""
    points = list(forecast.points)
    if not points or points[0].power_ratio is None:
        raise KernelcastError("the model was trained without power, so it cannot choose by energy")
    if max_slowdown is not None:
        fastest = min(point.time_ratio for point in points)
        if not (points := [p for p in points if p.time_ratio <= 1 + max_slowdown + 1e-9]):
            raise KernelcastError(
                f"no setting is within a slowdown of {max_slowdown:.1%}; "
                f"the least is {fastest - 1:.1%}"
            )
    if max_power_w is not None:
        if forecast.run.power_w is None:
            raise KernelcastError("a power budget needs the base run's power; give --power")
        least_w = min(point.power_w or 0 for point in points)
        if not (points := [point for point in points if (point.power_w or 0) <= max_power_w]):
            within = " within the slowdown" * (max_slowdown is not None)
            raise KernelcastError(
                f"no setting{within} draws {max_power_w:g} W or less; the least is {least_w:.0f} W"
            )
    return min(points, key=lambda point: point.energy_ratio or 0)
