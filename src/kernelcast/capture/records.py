"""What a capture gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.launch import Dim3


class CaptureError(KernelcastError):
    """The program cannot be captured, or ended early. The message says where its launches are."""

    def __init__(self, cause: str, kept: str = "", partial: Path | None = None) -> None:
        super().__init__(f"{cause}. {kept}" if kept else cause)
        self.cause, self.partial = cause, partial
        """`partial` is their file, if the program may have ended only for lack of results."""


@dataclass(frozen=True)
class CapturedLaunch:
    name: str
    """Its name in the launch file, which identical launches share."""
    kernel: str
    grid: Dim3
    block: Dim3
    cluster: Dim3
    shared_bytes: int


@dataclass(frozen=True)
class Capture:
    path: Path
    gpu: str
    launches: tuple[CapturedLaunch, ...]
    """In the order in which the program made them."""
    not_forecast: tuple[str, ...]
    """Each call of a library whose kernels cannot be seen."""
    stopped: bool
    """Whether `stop_after` ended the program."""
    notes: tuple[str, ...]
    asked: Mapping[str, int] = field(default_factory=dict)
    """What the program was told of the card. The file holds only for cards that say the same."""
    operators: int = 0
    """How many calls of PyTorch, cuBLAS and cuDNN get a time. They are not among `launches`."""
