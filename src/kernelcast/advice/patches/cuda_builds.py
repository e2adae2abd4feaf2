"""Compiles drafts of CUDA source, in a copy of the files that the build reads."""

from collections.abc import Iterator
from pathlib import Path

from kernelcast.advice.patches.drafts import Draft, mirrored, verbatim
from kernelcast.errors import KernelcastError
from kernelcast.toolchain import KernelBinary, build
from kernelcast.toolchain.flags import moved_options, with_build_flags
from kernelcast.toolchain.inputs import source_in
from kernelcast.toolchain.names import demangle
from kernelcast.trace import Trace
from kernelcast.workload.record import WrittenLaunch
from kernelcast.workload.sources import sources_of

_UNITS = (".cu", ".cpp", ".cc")


class CudaBuilds:
    """Of a kernel that came compiled, the source is found by its line information."""

    def __init__(
        self, entry: WrittenLaunch, kernel_name: str | None, trace: Trace, arch: str
    ) -> None:
        self._arch, self._name = arch, kernel_name
        places = dict.fromkeys(Path(x.location.file) for x in trace.kernel.code if x.location)
        self.given_as_source = source_in(entry.file) is not None
        self.unit = entry.file.absolute()
        if not self.given_as_source:
            if not places:
                raise KernelcastError(
                    "the kernel has no line information; give its source, or build it with "
                    "-lineinfo"
                )
            if not (home := next(iter(places))).is_file():
                raise KernelcastError(f"its source, {home}, is not there")
            self.unit, own = (
                next(_units_with(home, entry), home),
                demangle(trace.kernel.binary.symbol),
            )
            self._name = own.name if "<" in own.name else own.signature
        self._options = with_build_flags(entry.options, self.unit)
        self._files = sources_of(self.unit, self._options).files
        named = {path.resolve(): path for path in self._files}
        self.paths = {str(at): named[at.resolve()] for at in places if at.resolve() in named}
        """The user's files that hold the kernel, by their names in the line information."""
        self.original = Draft({path: verbatim(path) for path in self.paths.values()})

    def build(self, draft: Draft) -> KernelBinary:
        if draft == self.original:
            return build(self.unit, self._arch, self._name, self._options)
        with mirrored(self._files, draft.texts) as moved:
            return build(
                moved(self.unit), self._arch, self._name, moved_options(self._options, moved)
            )


def _units_with(home: Path, entry: WrittenLaunch) -> Iterator[Path]:
    """The sources beside a file, or one folder up, that include it."""
    near = (path for folder in home.parents[:2] for path in sorted(folder.iterdir()))
    for path in (each for each in near if each.suffix in _UNITS and each.is_file()):
        if home.name.encode() in path.read_bytes() or home.suffix not in _UNITS:
            files = sources_of(path, entry.options).files[1:]
            if home.resolve() in map(Path.resolve, files):
                yield path
