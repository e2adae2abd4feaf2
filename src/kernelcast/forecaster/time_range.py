"""The range around a forecast. Each spread is the natural logarithm of a factor either way."""

import math
import re
from collections.abc import Mapping

from kernelcast.forecast import Limiter
from kernelcast.timing.setting import Setting

_SATURATED = 0.036
_PER_SLACK = 0.16
_PER_L1_LOAD = 0.33
"""The simulation is closest where one resource is always busy, and furthest where loads lean on
L1. These three are a quantile regression on the fit rows of five tables."""

_BASELINES = {"latency": 0.35, "dag": 1.0, "roofline": 1.0, "mix": 1.0}
_UNVALIDATED_CARD = 0.10
_GUESSED_DATA = 0.5
_LAUNCH_COST = 0.5
"""These are assumed. The cost of a launch varies with the host and the driver."""
_SELDOM_MEASURED = re.compile(r".GMMA|UTMA|UBLK|UTC")
"""Few measured kernels use `wgmma`, TMA or `tcgen05`, so for them no card counts as validated."""


def time_range(
    setting: Setting, model: str, time_s: float, utilisation: Mapping[Limiter, float], more: float
) -> tuple[float, float]:
    slack = 1 - max(utilisation.values())
    opcodes = {each.op.opcode for each in setting.trace.kernel.code}
    validated = setting.gpu.validated and not any(map(_SELDOM_MEASURED.match, opcodes))
    spread = math.hypot(
        _SATURATED + _PER_SLACK * slack + _PER_L1_LOAD * utilisation["l1"],
        _BASELINES.get(model, 0),
        0 if validated else _UNVALIDATED_CARD,
        more,
        math.log1p(setting.trace.spread),
        _GUESSED_DATA if setting.trace.guessed_data else 0,
        _LAUNCH_COST * setting.gpu.launch_s / time_s,
    )
    return time_s * math.exp(-spread), time_s * math.exp(spread)
