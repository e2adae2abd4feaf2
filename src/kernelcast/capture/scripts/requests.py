"""The table from a script's requests to the functions that answer them.

Each takes the process's `Script`, then the request's fields by name, and its bytes as `data` if it
has any. It returns bytes, or what JSON can hold.
"""

import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from kernelcast.capture.channel import Reply, Request
from kernelcast.capture.device.code import DeviceKernel
from kernelcast.capture.device.contents import Contents
from kernelcast.capture.device.device import Device
from kernelcast.capture.device.memory import Allocation
from kernelcast.capture.device.recording import RecordedOperator, Recording
from kernelcast.capture.records import CaptureError

PREFIX = "script."
_F = TypeVar("_F", bound=Callable[..., Any])
_TABLE: dict[str, Callable[..., Any]] = {}


class Mark(NamedTuple):
    """How far a recording had got."""

    recording: Recording
    place: int
    left_out: int


@dataclass
class Script:
    device: Device
    kernels: list[DeviceKernel] = field(default_factory=list)
    """Triton's, by the numbers that the script knows them by."""
    set_aside: list[Recording] = field(default_factory=list)
    """The recordings that trials have taken the place of."""
    operators: dict[int, RecordedOperator] = field(default_factory=dict)
    """Likewise PyTorch's calls."""
    in_graph: bool = False
    """Whether a CUDA graph is being replayed."""
    promised: dict[int, list[Contents]] = field(default_factory=dict)
    """By ticket, where to put contents that the script has yet to supply."""
    held: dict[int, Callable[[], Contents]] = field(default_factory=dict)
    """By ticket, what an allocation held at some time."""
    events: dict[int, Mark] = field(default_factory=dict)
    intervals_s: dict[Hashable, float | None] = field(default_factory=dict)
    """The times between events so far, by their work."""

    def place(self, address: int) -> tuple[Allocation, int]:
        """With the offset in it."""
        if not (allocation := self.device.space.find(address)):
            raise CaptureError(f"{self.device.program} uses device memory that it has freed")
        return allocation, address - allocation.address


def request(function: _F) -> _F:
    _TABLE[PREFIX + function.__name__] = function
    return function


@request
def several(script: Script, requests: list[tuple[str, dict[str, Any]]]) -> None:
    for verb, fields in requests:
        _TABLE[PREFIX + verb](script, **fields)


def reply_to(script: Script, asked: Request) -> Reply:
    end = 8 + int.from_bytes(asked.payload[:8], "little")
    fields, data = json.loads(asked.payload[8:end]), asked.payload[end:]
    answer = _TABLE[asked.verb](script, **fields, **({"data": data} if data else {}))
    return Reply(0, answer) if isinstance(answer, bytes) else Reply(1, json.dumps(answer).encode())
