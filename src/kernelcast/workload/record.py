"""The `Workload` record: what runs, whatever the input that it was read from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from kernelcast.errors import LaunchError
from kernelcast.launch import CacheState
from kernelcast.launch_files import CapturedCard, CopyEntry, LibraryEntry, Mode
from kernelcast.toolchain import DEFAULT_CUDA, BuildOptions
from kernelcast.workload import notation
from kernelcast.workload.notation import Settings, Shape

Language: TypeAlias = Literal["cuda", "triton", "opencl"]


@dataclass(frozen=True)
class WrittenLaunch:
    """A launch as the user wrote it. Its expressions stay as text until a card is chosen."""

    name: str
    file: Path
    language: Language
    grid: Shape | None
    block: Shape | None = None
    args: tuple[Any, ...] = field(default=(), repr=False)
    kernel: str | None = None
    cluster: Shape = 1
    shared: int | str = 0
    symbols: Settings = field(default_factory=dict)
    defines: Settings = field(default_factory=dict)
    include_dirs: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ()
    cuda: int | None = None
    repeat: int | str = 1
    contents: Mapping[str, str] = field(default_factory=dict)
    addresses: Mapping[str, int] = field(default_factory=dict)
    homes: Mapping[str, str] = field(default_factory=dict)
    triton: tuple[str, ...] | None = None
    line: str = ""
    module: str = ""
    backward: bool = False
    compiled: bool = False

    @property
    def is_triton_source(self) -> bool:
        """Whether kernelcast's own Triton settles its launch, where a script's has not."""
        return self.language == "triton" and self.triton is None

    @property
    def options(self) -> BuildOptions:
        defines = {name: notation.c_text(value) for name, value in self.defines.items()}
        return BuildOptions(defines, self.include_dirs, self.flags, self.cuda or DEFAULT_CUDA)


def option_of(key: str) -> str:
    """The option that gives a field of a `WrittenLaunch`."""
    return {"args": "--arg", "cluster": "--cluster-dims"}.get(key, f"--{key}")


@dataclass(frozen=True)
class Workload:
    """Launches and library calls in order, on no card in particular. `read_workload` makes one."""

    path: Path
    entries: tuple[WrittenLaunch | LibraryEntry, ...]
    stored: bool = False
    """Whether `path` is a launch file. Otherwise it holds the kernel of the only entry."""
    order: str | None = None
    buffers: Mapping[str, str] = field(default_factory=dict)
    defaults: Settings = field(default_factory=dict)
    """The launch file's own variables."""
    variables: Settings = field(default_factory=dict)
    """The caller's, which replace them."""
    mode: Mode = "stream"
    cache: CacheState = "warm"
    exact: bool = False
    repeat: int | str = 1
    notes: tuple[str, ...] = ()
    picked: int | None = None
    """The one entry that runs, and only once, if the caller has named it."""
    copies: Mapping[str, Path] = field(default_factory=dict)
    """On another machine, where each `.npy` file is, by its name as written."""
    partial: str | None = None
    card: CapturedCard | None = None
    """This and the last are a `LaunchFile`'s."""
    transfers: tuple[CopyEntry, ...] = ()
    """Its `copies`."""
    peak_memory_bytes: int | None = None
    whole_program: bool = False
    recompiles: bool = False
    """Whether kernels that a script recorded may be compiled again, which runs the file's code."""

    @property
    def partial_note(self) -> tuple[str, ...]:
        """For every result that is made from a capture that ended early."""
        note = f"{self.path.name} is a partial capture, and may lack launches: {self.partial}"
        return (note,) * bool(self.partial)

    @property
    def kernels(self) -> dict[int, WrittenLaunch]:
        """By their place in `entries`."""
        return {n: each for n, each in enumerate(self.entries) if isinstance(each, WrittenLaunch)}

    @property
    def chosen(self) -> dict[int, WrittenLaunch]:
        """The picked entry, or else all of `kernels`."""
        return {n: each for n, each in self.kernels.items() if self.picked in (None, n)}

    @property
    def macros(self) -> set[str]:
        return {name for each in self.chosen.values() for name in each.defines}

    @property
    def common_defines(self) -> Settings:
        first, *others = [each.options.defines for each in self.kernels.values()] or [{}]
        return {k: v for k, v in first.items() if all(each.get(k) == v for each in others)}

    @property
    def is_one_cuda_launch(self) -> bool:
        """Whether its grid and block are known before anything is compiled."""
        return not self.stored and self.kernels[0].language != "triton"

    def require_grids(self) -> None:
        if not self.stored and any(each.grid is None for each in self.kernels.values()):
            raise LaunchError("--grid is missing; only a launch file (*.toml) needs none")

    def require_kernels(self, running: Collection[int]) -> None:
        """For a feature that looks into a kernel's code."""
        if not running:
            raise LaunchError(
                f"{self.path} runs only libraries' operators, whose code cannot be seen; "
                "use 'predict' on it"
            )

    def with_entries(self, changed: Mapping[int, WrittenLaunch]) -> "Workload":
        return replace(self, entries=tuple(changed.get(n, e) for n, e in enumerate(self.entries)))

    def for_driver(self, cuda: int | None) -> "Workload":
        """With no compiler newer than a driver's CUDA, since it would refuse the code."""
        newer = {n: e for n, e in self.kernels.items() if cuda and e.options.cuda > cuda}
        return self.with_entries({n: replace(each, cuda=cuda) for n, each in newer.items()})
