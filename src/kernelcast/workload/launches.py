"""A launch file's entries as launches on one card. A mistake is reported with its key."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelcast.errors import CompileError, InstallationError, KernelcastError, LaunchError
from kernelcast.launch import Argument, CacheState, Keyword, Launch
from kernelcast.launch_files import (
    KernelEntry,
    LaunchFileError,
    expand_order,
    read_launch_file,
)
from kernelcast.launch_files.order import repeated
from kernelcast.toolchain import BuildOptions, KernelBinary, build
from kernelcast.workload import argument_notation, notation
from kernelcast.workload.argument_notation import Scope
from kernelcast.workload.notation import Names, Settings, Shape, about
from kernelcast.workload.numba_arrays import with_numba_arrays
from kernelcast.workload.triton_launch import (
    Rejected,
    TritonRequest,
    Variant,
    is_triton_input,
    refuse_cuda_options,
)


@dataclass(frozen=True)
class Overrides:
    """What the caller adds to a launch file, or replaces in it."""

    options: BuildOptions = field(default_factory=BuildOptions)
    variables: Settings = field(default_factory=dict)
    cache: CacheState | None = None


def refuse_launch_options(path: str | Path, *given: object) -> None:
    """`given` holds the grid, block, arguments, kernel, shared memory and cluster."""
    options = ("--grid", "--block", "--arg", "--kernel", "--shared", "--cluster-dims")
    defaults = (None, None, (), None, 0, 1)
    for option, value, default in zip(options, given, defaults, strict=True):
        if str(value) not in (str(default), "[]"):
            raise LaunchError(
                f"leave out {option}: {path} gives the launch; change its variables with --set"
            )


def required_grid(grid: Shape | None) -> Shape:
    if grid is None:
        raise LaunchError("--grid is missing; only a launch file (*.toml) needs none")
    return grid


class FileLaunches:
    """A launch file with its expressions evaluated for a card of `sms` SMs."""

    def __init__(self, path: Path, overrides: Overrides, sms: int) -> None:
        self.path, self._overrides, self._sms = path, overrides, sms
        self.content = content = read_launch_file(path)
        self.cache = overrides.cache or content.cache
        self.kernels = {
            index: entry
            for index, entry in enumerate(content.launches)
            if isinstance(entry, KernelEntry)
        }
        added = {k: v for k, v in overrides.variables.items() if k not in content.variables}
        self._variables = {**added, **content.variables, **overrides.variables}
        self._binaries: dict[str, KernelBinary] = {}
        with self.at():
            self._scope = Scope(self._names(self._common_defines()), folder=path.parent)
            for name, text in content.buffers.items():
                with about(f"buffers.{name}"):
                    if not re.fullmatch(r"\w+", name):
                        raise KernelcastError("a name is made of letters, digits and underscores")
                    self._scope.buffers[name] = argument_notation.memory(text, self._scope)
            self.order = self._order()
            """Indices of `content.launches`, with every repeat written out."""
        words = set(re.findall(r"\w+", f"{content} {list(added.values())}")) if added else ()
        unused = (f"{path.name} does not use --set {name}" for name in added if name not in words)
        self.notes = (*content.notes, *unused)

    @contextlib.contextmanager
    def at(self, index: int | None = None) -> Iterator[None]:
        """Errors within name the file and, if it is given, the entry."""
        where = f"{self.path}: "
        if index is not None:
            where += f"launch[{index + 1}] ({self.content.launches[index].name}): "
        try:
            yield
        except (LaunchFileError, InstallationError):
            raise
        except KernelcastError as error:
            kind = LaunchFileError if type(error) is LaunchError else type(error)
            raise kind(where + "\n" * isinstance(error, CompileError) + str(error)) from error

    def file(self, index: int) -> Path:
        return self.path.parent / self.kernels[index].file

    def options(self, index: int) -> BuildOptions:
        entry, given = self.kernels[index], self._overrides.options
        defines = {name: notation.c_text(value) for name, value in entry.defines.items()}
        folders = (self.path.parent / folder for folder in entry.include_dirs)
        return replace(
            given,
            defines={**defines, **given.defines},
            include_dirs=(*folders, *given.include_dirs),
            flags=(*entry.flags, *given.flags),
            cuda=entry.cuda or given.cuda,
        )

    def kernel_name(self, index: int) -> str | None:
        name, names = self.kernels[index].kernel, self._names(self.options(index).defines)
        with self.at():
            return name and notation.kernel_name(name, names, f"launch[{index + 1}].kernel")

    def launch(self, index: int) -> Launch:
        entry, key = self.kernels[index], f"launch[{index + 1}]"
        with self.at():
            scope = replace(self._scope, names=self._names(self.options(index).defines))
            if entry.block is None:
                raise LaunchError(f"{key}.block: it is missing; only a Triton kernel needs none")
            symbols = []
            for name, given in entry.symbols.items():
                with about(f"{key}.symbols.{name}"):
                    symbols.append(Keyword(name, argument_notation.argument(given, scope)))
            return Launch(
                grid=notation.shape(f"{key}.grid", entry.grid, scope.names),
                block=notation.shape(f"{key}.block", entry.block, scope.names),
                arguments=self._arguments(index, scope),
                shared_bytes=notation.whole_number(f"{key}.shared", entry.shared, scope.names, 0),
                cache=self.cache,
                cluster=notation.shape(f"{key}.cluster", entry.cluster, scope.names),
                symbols=tuple(symbols),
            )

    def variants(self, index: int, arch: str) -> list[Variant]:
        """The compiled launch; for an autotuned Triton kernel, one for each config."""
        file, options, name = self.file(index), self.options(index), self.kernel_name(index)
        if is_triton_input(file):
            return self._triton_variants(index, arch)
        launch = self.launch(index)
        with self.at(index):
            if (key := repr((file, arch, name, options))) not in self._binaries:
                self._binaries[key] = build(file, arch, name, options)
            binary = self._binaries[key]
            return [Variant({}, binary, with_numba_arrays(binary, launch))]

    def _triton_variants(self, index: int, arch: str) -> list[Variant]:
        entry, options = self.kernels[index], self.options(index)
        with self.at():
            given = self._arguments(index, replace(self._scope, names=self._names(options.defines)))
        with self.at(index):
            refuse_cuda_options(entry.block, entry.shared, entry.cluster, options.flags)
            names = (entry.kernel, options.defines, self._variables)
            request = TritonRequest(self.file(index), entry.grid, given, {}, self.cache, *names)
            variants = request.variants(arch, self._sms)
            if all(isinstance(each, Rejected) for each in variants):
                raise next(each.error for each in variants if isinstance(each, Rejected))
        return [each for each in variants if isinstance(each, Variant)]

    def _arguments(self, index: int, scope: Scope) -> tuple[Argument, ...]:
        parsed = []
        for number, given in enumerate(self.kernels[index].args, 1):
            named = argument_notation.KEYWORD.fullmatch(str(given))
            with about(f"launch[{index + 1}].args" + (f".{named[1]}" if named else f"[{number}]")):
                parsed.append(argument_notation.argument(given, scope))
        return tuple(parsed)

    def _common_defines(self) -> Settings:
        first, *others = [self.options(index).defines for index in self.kernels] or [{}]
        return {k: v for k, v in first.items() if all(each.get(k) == v for each in others)}

    def _names(self, defines: Settings) -> Names:
        own = self.content.variables.keys() - self._overrides.variables.keys()
        keys = {name: f"variables.{name}" for name in own}
        return notation.known_names(defines, self._variables, self._sms, keys)

    def _order(self) -> list[int]:
        content, names, runs, held = self.content, self._scope.names, {}, 0
        for index, entry in enumerate(content.launches):
            key = f"launch[{index + 1}].repeat"
            times = notation.whole_number(key, entry.repeat, names, least=0)
            with about(key):
                runs[entry.name] = repeated([index], times, held)
            held += times
        with about("order"):
            order = expand_order(
                " ".join(runs) if content.order is None else content.order,
                runs,
                lambda text: notation.whole_number(f"{text}*", text, names, least=0),
            )
        times = notation.whole_number("repeat", content.repeat, names, least=1)
        if self.kernels.keys().isdisjoint(order):
            key = "launch" if content.order is None else "order"
            raise LaunchError(f"{key}: no kernel is launched, and library calls are not forecast")
        with about("repeat"):
            return repeated(order, times)
