"""What a check is asked to do, and by when."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_check import studies
from gpu_check.case_study import SHAPES, Shape
from gpu_check.catalogue import CATALOGUES, ROOT
from gpu_check.libraries import import_torch
from kernelcast.measure import Device, Effort, open_device

EFFORT = Effort(warmup_s=0.04, least_s=0.03, most_s=0.4, settle_s=0.4, power_s=0.5, timeout_s=10)
"""About a tenth of a second for a time, and a second more for a power."""


@dataclass(frozen=True)
class Job:
    """Tests replace the device, the commands and the lists of work."""

    device: str = "cuda:0"
    deadline: float = math.inf
    """By `time.time()`. Nothing is begun after it."""
    hang_s: float = 120.0
    """A row that takes longer ends its process."""
    catalogues: Path = CATALOGUES
    effort: Effort = EFFORT
    open_device: Callable[..., Device] = open_device
    kernelcast: tuple[str, ...] = (sys.executable, "-m", "kernelcast")
    tests: Path = ROOT / "tests"
    shapes: tuple[Shape, ...] = SHAPES
    import_torch: Callable[[], Any] = import_torch
    sms: tuple[int, ...] | None = None
    study_sizes: Mapping[str, Sequence[int]] = field(default_factory=lambda: studies.SHORT)

    @property
    def left_s(self) -> float:
        return self.deadline - time.time()
