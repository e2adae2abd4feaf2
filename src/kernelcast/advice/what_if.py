"""What a launch would take with other blocks, fewer registers or another occupancy."""

from dataclasses import dataclass, replace

import numpy as np

from kernelcast.gpus import occupancy
from kernelcast.pipeline.forecasting import forecast_setting
from kernelcast.timing.setting import Setting

_MOST_POINTS = 7


@dataclass(frozen=True)
class OccupancyPoint:
    warps_per_sm: int
    blocks_per_sm: int
    time_s: float
    current: bool


def occupancy_curve(setting: Setting) -> tuple[OccupancyPoint, ...]:
    """The same code and blocks, with fewer or more of them resident on each SM.

    It stops where the card's warps, block slots or shared memory, or the grid, run out. Points
    beyond the current one are what fewer registers would give at no cost.
    """
    launch, now = setting.trace.launch, setting.resident_blocks
    shared_bytes = setting.trace.kernel.binary.shared_bytes + launch.shared_bytes
    room = occupancy(setting.gpu, launch.threads_per_block, 0, shared_bytes).blocks_per_sm
    most = max(min(room, setting.blocks_on_busiest_sm), now)
    counts = range(1, most + 1) if most <= _MOST_POINTS else np.geomspace(1, most, _MOST_POINTS - 1)
    points = []
    for blocks in sorted({now, *(round(count) for count in counts)}):
        warps = blocks * launch.warps_per_block
        held = replace(setting.occupancy, blocks_per_sm=blocks, warps_per_sm=warps)
        at = setting if blocks == now else replace(setting, occupancy=held)
        points.append(
            OccupancyPoint(warps, blocks, forecast_setting(at, "sim").time_s, blocks == now)
        )
    return tuple(points)
