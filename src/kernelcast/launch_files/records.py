"""What a launch file holds. Expressions and arguments stay as text until a card is chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from kernelcast.errors import LaunchError
from kernelcast.launch import CacheState
from kernelcast.launch_files.operators import Operand, OperatorKind

FORMAT_VERSION = 1

Mode: TypeAlias = Literal["stream", "graph"]
CopyKind: TypeAlias = Literal["to_device", "to_host", "on_device", "memset"]
Written: TypeAlias = int | float | str
"""A number, or text in the notation of `--arg` and `--set`."""
WrittenShape: TypeAlias = int | str | tuple[int | str, ...]


class LaunchFileError(LaunchError):
    """A mistake in a launch file. The message starts with the file and the key."""


class Caller(NamedTuple):
    """Where a script launched a kernel. These are fields of `KernelEntry`."""

    line: str = ""
    module: str = ""
    backward: bool = False
    compiled: bool = False


@dataclass(frozen=True)
class KernelEntry:
    """A launch that may run any number of times. Paths are relative to the launch file."""

    name: str
    """What `LaunchFile.order` calls it: letters, digits, `_`, `.` and `-`."""
    file: str
    grid: WrittenShape
    block: WrittenShape | None = None
    """None for a Triton kernel."""
    args: tuple[Written, ...] = ()
    kernel: str | None = None
    cluster: WrittenShape = 1
    shared: int | str = 0
    symbols: Mapping[str, Written] = field(default_factory=dict)
    """The contents of `__constant__` and `__device__` variables, by name."""
    defines: Mapping[str, Written] = field(default_factory=dict)
    include_dirs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    cuda: int | None = None
    repeat: int | str = 1
    contents: Mapping[str, str] = field(default_factory=dict)
    """What this launch finds in named buffers, in place of what `LaunchFile.buffers` says."""
    addresses: Mapping[str, int] = field(default_factory=dict)
    """The named buffers that pointers in other buffers lead to, with their addresses there."""
    homes: Mapping[str, str] = field(default_factory=dict)
    """For a `__device__` variable, the named buffer that is its memory."""
    triton: tuple[str, ...] | None = None
    """Marks a launch that a script's Triton made. These Python statements say what follows its
    constexprs, such as the grid. They run only when the kernel is compiled again."""
    line: str = ""
    module: str = ""
    backward: bool = False
    """These three are as in `LibraryEntry`."""
    compiled: bool = False
    """Whether generated code launched it, which costs the host less than `kernel[grid]` does."""


@dataclass(frozen=True)
class CopyEntry:
    """A copy or a memset."""

    kind: CopyKind
    bytes: int | str
    pinned: bool = False
    """Whether the host's memory is page-locked."""
    repeat: int | str = 1
    name: str = ""
    """With one, it runs where the order names it."""


@dataclass(frozen=True)
class LibraryEntry:
    """A call whose kernels cannot be seen, such as `cublasSgemm` or `aten::add`."""

    name: str
    library: str
    repeat: int | str = 1
    reads: tuple[Operand, ...] = ()
    writes: tuple[Operand, ...] = ()
    """A tensor that is changed in place is in both."""
    settings: tuple[tuple[str, Any], ...] = ()
    """Its other arguments by name, with tuples for lists."""
    kind: OperatorKind | None = None
    """Which model gives it a time. With none, it is listed and not forecast."""
    line: str = ""
    """In the script, as in `train.py:12`."""
    module: str = ""
    """In the model, as in `ResNet.layer1.0.conv1`."""
    backward: bool = False
    """Whether autograd called it. `line` and `module` are then those of the forward call."""
    host_calls: int = 0
    """Those before it that launch nothing: views, allocations and calls of modules."""


Entry: TypeAlias = KernelEntry | LibraryEntry


@dataclass(frozen=True)
class CapturedCard:
    """The card that a captured program asked about. Its launches may follow from the answers."""

    gpu: str
    asked: Mapping[str, int]
    """The answers, by their names in `cudaDeviceProp`."""


@dataclass(frozen=True)
class LaunchFile:
    launches: tuple[Entry, ...]
    order: str | None = None
    """Such as `embed 12*(attention mlp) head`. If None, the launches run as they are listed."""
    buffers: Mapping[str, str] = field(default_factory=dict)
    """By name: `f32[N]`, `i32[N]:rand(0,100)` or `weights.npy`."""
    variables: Mapping[str, Written] = field(default_factory=dict)
    mode: Mode = "stream"
    cache: CacheState = "warm"
    """Warm is L2 as the sequence itself leaves it; cold is empty."""
    repeat: int | str = 1
    notes: tuple[str, ...] = ()
    """Shown among the forecast's assumptions."""
    partial: str | None = None
    """Why the launches stop before the program's end, such as a crash."""
    card: CapturedCard | None = None
    copies: tuple[CopyEntry, ...] = ()
    """One with no name runs once in each run of the sequence."""
    peak_memory_bytes: int | None = None
    whole_program: bool = False
    """Whether it holds a program's set-up too, so that the step which repeats is looked for."""
