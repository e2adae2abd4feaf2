"""A workload's entries as launches on one card. A mistake is reported with its option or key."""

import contextlib
import functools
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kernelcast.binding.arguments import in_order
from kernelcast.errors import CompileError, InstallationError, KernelcastError, LaunchError
from kernelcast.launch import Argument, Keyword, Launch, Pointer
from kernelcast.launch_files import CopyEntry, LaunchFileError, expand_order
from kernelcast.launch_files.order import MARKS, repeated
from kernelcast.support.side_by_side import SideBySide
from kernelcast.toolchain import BuildOptions, KernelBinary, build
from kernelcast.workload import argument_notation, notation
from kernelcast.workload.argument_notation import Memory, Scope
from kernelcast.workload.captured import with_stored_bits
from kernelcast.workload.notation import Names, Settings, about
from kernelcast.workload.numba_arrays import with_numba_arrays
from kernelcast.workload.record import Workload, WrittenLaunch, option_of
from kernelcast.workload.variants import Rejected, Variant, only_variant

if TYPE_CHECKING:
    from kernelcast.workload.triton_launch import TritonRequest

MARK_TURNS = {mark: -number for number, mark in enumerate(MARKS, 1)}
_USED, _DECLARED = re.compile(r"@(\w+)"), re.compile(r"@(\w+)\s*:")


class Launches:
    """A workload with its expressions evaluated for a card of `sms` SMs."""

    def __init__(self, workload: Workload, sms: int) -> None:
        self.workload, self.kernels, self._sms = workload, workload.kernels, sms
        added = {k: v for k, v in workload.variables.items() if k not in workload.defaults}
        self._variables = {**added, **workload.defaults, **workload.variables}
        self._read: dict[int, tuple[Argument, ...]] = {}
        self._contents: dict[str, Memory] = {}
        self._binaries: dict[str, KernelBinary] = {}
        self.order, self.notes = [0], (*workload.partial_note, *workload.notes)
        """`order` holds indices of the entries, with every repeat written out."""
        self.turns = self.order
        """`order` with the marks and the named copies, as the numbers in `MARK_TURNS` and, after
        those of the entries, the copies' own."""
        if not workload.stored:
            return
        with self.at():
            names = self._names(workload.common_defines)
            self._scope = Scope(names, {}, workload.path.parent, workload.copies, stored=True)
            for name, text in workload.buffers.items():
                with about(f"buffers.{name}"):
                    if not re.fullmatch(r"\w+", name):
                        raise KernelcastError("a name is made of letters, digits and underscores")
                    self._scope.buffers[name] = argument_notation.memory(text, self._scope)
            self.turns, count = self._turns(), len(workload.entries)
            self.order = [each for each in self.turns if 0 <= each < count]
        running = set(self.order)
        self._declarers = {
            name: index
            for index in sorted(self.kernels, key=lambda index: (index in running, -index))
            for name in _DECLARED.findall(str(self.kernels[index].args))
            if name not in workload.buffers
        }
        """For each buffer that is named among arguments, the first entry that runs and names it."""
        unused = self._unused(added) if added else ()
        self.notes += tuple(f"{workload.path.name} does not use --set {name}" for name in unused)

    @property
    def running(self) -> list[int]:
        """The kernel entries that run at least once."""
        return sorted(self.kernels.keys() & set(self.order))

    @contextlib.contextmanager
    def at(self, index: int | None = None) -> Iterator[None]:
        """Errors within name the launch file and, if it is given, the entry."""
        try:
            yield
        except KernelcastError as error:
            if not self.workload.stored or isinstance(error, LaunchFileError | InstallationError):
                raise
            where = f"{self.workload.path}: "
            if index is not None:
                where += f"launch[{index + 1}] ({self.workload.entries[index].name}): "
            kind = LaunchFileError if type(error) is LaunchError else type(error)
            raise kind(where + "\n" * isinstance(error, CompileError) + str(error)) from error

    def kernel_name(self, index: int) -> str | None:
        entry, key = self.kernels[index], self._key(index, "kernel")
        with self.at():
            names = self._names(entry.defines)
            return entry.kernel and notation.kernel_name(entry.kernel, names, key)

    def launch(self, index: int) -> Launch:
        """Of any kernel but Triton's, whose compiler settles the block and the arguments."""
        self.workload.require_grids()
        entry = self.kernels[index]
        grid, block, cluster, shared = (
            self._key(index, name) for name in ("grid", "block", "cluster", "shared")
        )
        with self.at():
            names = self._names(entry.defines)
            if entry.block is None:
                subject = f"{block}: it" if self.workload.stored else block
                raise LaunchError(f"{subject} is missing; only a Triton kernel needs none")
            assert entry.grid is not None
            return Launch(
                grid=notation.shape(grid, entry.grid, names),
                block=notation.shape(block, entry.block, names),
                arguments=self._arguments(index, names),
                shared_bytes=notation.whole_number(shared, entry.shared, names, least=0),
                cache=self.workload.cache,
                exact=self.workload.exact,
                cluster=notation.shape(cluster, entry.cluster, names),
                symbols=tuple(self._symbols(index, names)),
                placed=tuple(
                    (address, self._pointer(index, "addresses", name))
                    for name, address in entry.addresses.items()
                ),
                homes=tuple((k, self._pointer(index, "homes", v)) for k, v in entry.homes.items()),
            )

    def binary(self, index: int, arch: str, options: BuildOptions | None = None) -> KernelBinary:
        """Of a CUDA kernel, with the entry's own `options` by default."""
        key, job = self._build(index, arch, options)
        if key not in self._binaries:
            with self.at(index):
                self._binaries[key] = job()
        return self._binaries[key]

    def _build(
        self, index: int, arch: str, options: BuildOptions | None = None
    ) -> tuple[str, Callable[[], KernelBinary]]:
        entry, name = self.kernels[index], self.kernel_name(index)
        own = entry.options if entry.triton is None else BuildOptions()
        wanted = entry.file, arch, name, options or own
        return repr(wanted), functools.partial(build, *wanted)

    def all_variants(self, arch: str) -> dict[int, list[Variant | Rejected]]:
        """Of each entry that runs."""
        builds = {}
        for index in self.running:
            if not self.kernels[index].is_triton_source:
                with contextlib.suppress(KernelcastError):  # `variants` raises it in its turn
                    builds[index] = self._build(index, arch)
        found = {}
        with SideBySide(dict(builds.values())) as building:
            for index in self.running:
                if index in builds and (key := builds[index][0]) not in self._binaries:
                    self.launch(index)  # a mistake in it is told before any compiler's
                    with self.at(index):
                        self._binaries[key] = building.result(key)
                found[index] = self.variants(index, arch)
        return found

    def variants(self, index: int, arch: str) -> list[Variant | Rejected]:
        """The compiled launch; for an autotuned Triton kernel, one for each config."""
        if self.kernels[index].is_triton_source:
            request = self._triton_request(index)
            with self.at(index):
                variants, exact = request.variants(arch, self._sms), self.workload.exact
            return [
                replace(x, launch=replace(x.launch, exact=exact)) if isinstance(x, Variant) else x
                for x in variants
            ]
        launch, binary = self.launch(index), self.binary(index, arch)
        with self.at(index):
            if self.workload.stored:
                launch = with_stored_bits(
                    binary, in_order(binary, launch), self.kernels[index].file
                )
            variant = Variant({}, binary, with_numba_arrays(binary, launch))
            return [self._with_changes(self.kernels[index], variant, arch)]

    def _with_changes(self, entry: WrittenLaunch, recorded: Variant, arch: str) -> Variant:
        if entry.triton is None:
            return recorded
        from kernelcast.workload.recorded_triton import changes_of, recompiled

        if not (changes := changes_of(entry, self._names(entry.defines))):
            return recorded
        if not self.workload.recompiles:
            raise LaunchError(
                f"another {next(iter(changes))} needs the script's own Triton, which runs code "
                "from the launch file; only 'tune --param', 'what-if --vary' and "
                "'advise --patch' do that"
            )
        return recompiled(entry, recorded, changes, arch)

    def only_variant(self, index: int, arch: str) -> Variant:
        """For running the kernel, where one config has to be named."""
        variants = self.variants(index, arch)
        with self.at(index):
            return only_variant(variants)

    def _triton_request(self, index: int) -> "TritonRequest":
        from kernelcast.workload.triton_launch import TritonRequest

        self.workload.require_grids()
        entry, args = self.kernels[index], self.kernels[index].args
        if self.workload.stored:  # they may point into its buffers
            with self.at():
                args = self._arguments(index, self._names(entry.defines))
        with self.at(index):
            _refuse_cuda_options(entry)
        assert entry.grid is not None
        names = entry.kernel, entry.defines, self._variables
        return TritonRequest(
            entry.file,
            entry.grid,
            args,
            {},
            self.workload.cache,
            *names,
            copies=self.workload.copies,
        )

    def _key(self, index: int, name: str) -> str:
        return f"launch[{index + 1}].{name}" if self.workload.stored else option_of(name)

    def _arguments(self, index: int, names: Names) -> tuple[Argument, ...]:
        if not self.workload.stored:
            return argument_notation.arguments(self.kernels[index].args, names)
        if index in self._read:  # a buffer can be named only once
            return self._read[index]
        entry = self.kernels[index]
        for name in _USED.findall(text := str((entry.args, entry.symbols))):
            if (other := self._declarers.pop(name, index)) != index:
                self._arguments(other, self._names(self.kernels[other].defines))
        parsed, scope = [], self._scope_of(index, names)
        for number, given in enumerate(entry.args, 1):
            named = argument_notation.KEYWORD.fullmatch(str(given))
            with about(self._key(index, "args") + (f".{named[1]}" if named else f"[{number}]")):
                parsed.append(argument_notation.argument(given, scope))
        if _DECLARED.search(text):
            self._read[index] = tuple(parsed)
        return tuple(parsed)

    def _scope_of(self, index: int, names: Names) -> Scope:
        """With the contents that this entry finds in its buffers."""
        found: dict[str, Memory] = {}
        for name, text in self.kernels[index].contents.items():
            with about(self._key(index, f"contents.{name}")):
                if name not in self.workload.buffers:
                    raise KernelcastError("no buffer has that name; list it under [buffers]")
                if text not in self._contents:
                    self._contents[text] = argument_notation.memory(text, self._scope)
            found[name] = self._contents[text]
        buffers = ChainMap(found, self._scope.buffers) if found else self._scope.buffers
        return replace(self._scope, names=names, buffers=buffers)

    def _pointer(self, index: int, key: str, name: str) -> Pointer:
        text = self.kernels[index].contents.get(name)
        if name not in self.workload.buffers:
            where = self._key(index, key)
            raise LaunchError(f"{where}: no buffer is named '{name}'; list it under [buffers]")
        return Pointer(name, self._contents[text] if text else self._scope.buffers[name])

    def transfers(self) -> Iterator[tuple[int, CopyEntry, int, int]]:
        """Each copy that runs: its number in `turns`, itself, its bytes, and how often it runs in
        all if it has no name."""
        workload, count = self.workload, notation.whole_number
        for number, each in enumerate(workload.transfers * (workload.picked is None), 1):
            with self.at():
                names, key = self._scope.names, f"copy[{number}]"
                size_bytes = count(f"{key}.bytes", each.bytes, names, least=0)
                times = count(f"{key}.repeat", each.repeat, names, least=0)
            if times:
                times *= count("repeat", workload.repeat, names, least=1) * (not each.name)
                yield len(workload.entries) + number - 1, each, size_bytes, times

    def _symbols(self, index: int, names: Names) -> Iterator[Keyword]:
        for name, given in self.kernels[index].symbols.items():
            with about(self._key(index, f"symbols.{name}")):
                value = argument_notation.argument(given, self._scope_of(index, names))
            yield Keyword(name, value)

    def _names(self, defines: Settings) -> Names:
        own = self.workload.defaults.keys() - self.workload.variables.keys()
        keys = {name: f"variables.{name}" for name in own}
        return notation.known_names(defines, self._variables, self._sms, keys)

    def _unused(self, added: Settings) -> list[str]:
        file = self.workload
        texts: list[object] = [file.buffers, file.defaults, file.order, file.repeat]
        texts += [*added.values(), *(each.repeat for each in file.entries)]
        texts += ((each.bytes, each.repeat) for each in file.transfers)
        for each in file.chosen.values():
            texts += [each.grid, each.block, each.args, each.kernel, each.cluster, each.shared]
            texts += [each.symbols, each.defines]
        words = set(re.findall(r"\w+", str(texts)))
        return [name for name in added if name not in words]

    def _turns(self) -> list[int]:
        workload, names, runs, held = self.workload, self._scope.names, {}, 0
        if workload.picked is not None:
            return [workload.picked]
        keyed: list[tuple[str, Any]] = [
            *((self._key(n, "repeat"), each) for n, each in enumerate(workload.entries)),
            *((f"copy[{n}].repeat", each) for n, each in enumerate(workload.transfers, 1)),
        ]
        for index, (key, entry) in enumerate(keyed):
            if not entry.name:
                continue
            times = notation.whole_number(key, entry.repeat, names, least=0)
            with about(key):
                runs[entry.name] = repeated([index], times, held)
            held += times
        with about("order"):
            order = expand_order(
                " ".join(runs) if workload.order is None else workload.order,
                runs | {mark: [turn] for mark, turn in MARK_TURNS.items()},
                lambda text: notation.whole_number(f"{text}*", text, names, least=0),
            )
        times = notation.whole_number("repeat", workload.repeat, names, least=1)
        timed = {n for n, x in enumerate(workload.entries) if getattr(x, "kind", True)}
        if timed.isdisjoint(order):
            key = "launch" if workload.order is None else "order"
            raise LaunchError(f"{key}: no kernel is launched, and no library call has a kind")
        with about("repeat"):
            return repeated(order, times)


def _refuse_cuda_options(entry: WrittenLaunch) -> None:
    for option, given, instead in (
        ("--block", entry.block is not None, "-D num_warps=N sets the block"),
        ("--shared", entry.shared not in (0, "0"), "its compiler settles the shared memory"),
        ("--cluster-dims", entry.cluster not in (1, "1"), "-D num_ctas=N sets the cluster"),
        ("--flag", entry.flags, "-D gives its compiler options, as in -D maxnreg=128"),
    ):
        if given:
            raise LaunchError(f"leave out {option} for a Triton kernel: {instead}")
