"""How far the blocks of a wave fall out of step, and so stop sharing the tiles that they copy."""

import numpy as np

from kernelcast.sass.costs import SCHEDULERS
from kernelcast.sass.opcodes import BULK_COPIES
from kernelcast.timing.memory.touches import Touches
from kernelcast.timing.setting import Setting

_STRAINING, _COMPETING, _CROWDING = (0.88, 1.1), (0.95, 1.25), (4, 12)
"""Where each cause of drift begins, and where it is complete: two by L2's time over the SM's, and
one by the blocks on an SM. They are read from the fit rows of Inductor's GEMM."""
_TURNOVERS_TO_PART = 300
"""Of L2. It is fitted on the H100's rows of Inductor's GEMM."""


def drift_shares(setting: Setting, touches: Touches) -> tuple[float, float]:
    """Of a block's life: how far the starts of a wave are spread, and how far any two blocks stray
    apart. A few that only wait for their SM keep in step. Those that compete for L2 get unequal
    shares of it, and so do many that compete for one SM. Plain loads keep them together all the
    same: the block in front waits for DRAM, and the others catch up."""
    timing, totals = setting.timing, setting.trace.totals
    opcodes = [each.op.opcode for each in setting.trace.kernel.code]
    if totals.sectors[np.isin(opcodes, ["LDGSTS", *BULK_COPIES])].sum() <= totals.sectors.sum() / 2:
        return 0.0, 0.0
    busiest = np.bincount(setting.units, totals.executions * setting.pipe_cycles).max()
    on_chip = max(busiest, totals.executions.sum() / SCHEDULERS)
    in_l2 = 32 * touches.fresh.sum() * timing.l2_tile_cost / timing.l2_bytes_per_cycle
    competing = np.interp(in_l2 / on_chip, _COMPETING, (0, 1 - 0.5 / setting.resident_blocks))
    straining = np.interp(in_l2 / on_chip, _STRAINING, (0, 1))
    crowded = np.interp(setting.resident_blocks, _CROWDING, (0, 1))
    waves = setting.trace.launch.blocks / setting.wave_blocks
    drift = min(timing.block_drift_share * competing * (waves - 1) ** 0.5, 1)
    return float(drift), float(
        timing.block_stray_share * crowded + timing.l2_unfair_share * straining
    )


def tile_cost(setting: Setting, turnovers: float) -> float:
    """Requests are joined only while they come together. Blocks that share an SM fall out of step
    over a run that fills L2 many times."""
    apart = min((turnovers / _TURNOVERS_TO_PART) ** 0.5, 1) * (setting.resident_blocks > 1)
    joined = setting.timing.l2_tile_cost
    return float(joined * (1 - apart) + max(joined, 1) * apart)
