"""The traces of a workload's launches. They depend on a card's limits, but not on its speed."""

import contextlib
import functools
import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from kernelcast.binding.arguments import REGION_BITS, bind
from kernelcast.binding.conversion.launches import variable_named
from kernelcast.errors import LaunchError, TraceError
from kernelcast.forecaster.look_alikes import Way, stand_ins
from kernelcast.forecaster.sent_traces import SentTrace, received, sent
from kernelcast.forecaster.stages import prepare
from kernelcast.gpus import Gpu
from kernelcast.launch import Launch
from kernelcast.sass.kernel import Kernel, parse_kernel
from kernelcast.support.side_by_side import SideBySide
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.memory.succession import Shares
from kernelcast.timing.setting import Setting
from kernelcast.trace import Contents
from kernelcast.workload.captured import is_captured
from kernelcast.workload.launches import Launches
from kernelcast.workload.variants import Rejected, Variant

Extents: TypeAlias = tuple[tuple[int, int, int], ...]


class SharedTrace:
    """Of all launches that differ only in the names of their buffers."""

    def __init__(self, setting: Setting, known_extents: dict[str, Extents]) -> None:
        self._setting, self.trace, self.known_extents = setting, setting.trace, known_extents

    def extents(self, gpu: Gpu) -> Extents:
        """The parts of its buffers that it touches, as far as this card's L2 tells them apart."""
        if (key := repr((gpu.l2_bytes, gpu.timing))) not in self.known_extents:
            traffic = l2_traffic(self.setting(gpu), place(self.trace))
            self.known_extents[key] = tuple(traffic.extents)
        return self.known_extents[key]

    def setting(self, gpu: Gpu, shares: Shares | None = None) -> Setting:
        """With these shares of its extents in L2; with None, as if it ran alone."""
        resident = None if shares is None else dict(zip(self.extents(gpu), shares, strict=True))
        return replace(self._setting, gpu=gpu, resident=resident)


def trace_of(variant: Variant, gpu: Gpu, left: Contents | None = None) -> SharedTrace:
    return SharedTrace(prepare(variant.binary, variant.launch, gpu, left), {})


@dataclass(frozen=True)
class TracedVariant:
    variant: Variant
    trace: SharedTrace
    provisional: bool = False
    """Whether it faults on the file's contents, which earlier launches may yet replace."""
    borrowed_from: int | None = None
    """The entry whose trace it takes, if that is only like its own."""


def trace_entries(launches: Launches, gpu: Gpu) -> dict[int, list[TracedVariant | Rejected]]:
    """Each variant of each entry that runs. An entry's only variant is never merely rejected."""
    traces: dict[Hashable, SharedTrace] = {}
    several, built = len(launches.running) > 1, launches.all_variants(gpu.arch)
    keys, lenders = _keys(launches, built)
    distinct: dict[Hashable, Variant] = {}
    for (index, number), key in keys.items():
        if index not in lenders and isinstance(variant := built[index][number], Variant):
            distinct.setdefault(key, variant)

    def traced(index: int, number: int) -> TracedVariant | Rejected:
        if isinstance(variant := built[index][number], Rejected):
            return variant
        try:
            if (key := keys[index, number]) not in traces:
                traces[key] = tracing.result(key)
        except LaunchError as error:
            return Rejected(variant.config, error)
        except TraceError:
            alone = not several and launches.workload.picked is None
            if alone or is_captured(launches.kernels[index].file):
                raise
            regions = range(1, len(bind(variant.binary, variant.launch).allocations) + 1)
            return TracedVariant(variant, trace_of(variant, gpu, dict.fromkeys(regions)), True)
        return TracedVariant(variant, traces[key])

    entries: dict[int, list[TracedVariant | Rejected]] = {}
    with _tracing(distinct, gpu, in_sequence=several) as tracing:
        for index in sorted(built, key=lambda each: each in lenders):
            if index in lenders:
                [lent], [own] = entries[lenders[index]], built[index]
                assert isinstance(lent, TracedVariant) and isinstance(own, Variant)
                entries[index] = [TracedVariant(own, lent.trace, lent.provisional, lenders[index])]
                continue
            with launches.at(index):
                entries[index] = [traced(index, number) for number in range(len(built[index]))]
                first, *others = entries[index]
                if isinstance(first, Rejected) and not others:
                    raise first.error
    return entries


def _keys(
    launches: Launches, built: Mapping[int, Sequence[Variant | Rejected]]
) -> tuple[dict[tuple[int, int], Hashable], dict[int, int]]:
    """By entry and variant, a key that variants with the same trace share. And `stand_ins`."""
    keys: dict[tuple[int, int], Hashable] = {}
    digests: dict[Hashable, bytes] = {}
    ways = []
    for index, variants in built.items():
        entry = launches.kernels[index]
        is_sampled = is_captured(entry.file) and not launches.workload.exact
        for number, variant in enumerate(variants):
            keys[index, number] = index, number
            if len(built) == 1 or not isinstance(variant, Variant):
                continue
            # Otherwise its trace raises the same error, in its turn.
            with launches.at(index) if is_sampled else contextlib.suppress(LaunchError):
                keys[index, number] = identity = _identity(variant, entry.contents, digests)
                if is_sampled and not number:
                    family = identity.code, variant.launch.block, len(identity.allocations)
                    ways.append(Way(index, family, identity, variant.launch.blocks))
    return keys, stand_ins(ways)


def _tracing(
    variants: Mapping[Hashable, Variant], gpu: Gpu, in_sequence: bool
) -> SideBySide[SharedTrace]:
    kernels: dict[int, Kernel] = {}

    def pack(trace: SharedTrace) -> tuple[SentTrace, dict[str, Extents]]:
        if in_sequence:
            trace.extents(gpu)
        return sent(trace.setting(gpu)), trace.known_extents

    def unpack(key: Hashable, packed: tuple[SentTrace, dict[str, Extents]]) -> SharedTrace:
        binary, launch = variants[key].binary, variants[key].launch
        if id(binary) not in kernels:
            kernels[id(binary)] = parse_kernel(binary)
        return SharedTrace(received(packed[0], kernels[id(binary)], launch, gpu), packed[1])

    jobs = {key: functools.partial(trace_of, each, gpu) for key, each in variants.items()}
    return SideBySide(jobs, pack, unpack)


class _Identity(NamedTuple):
    """All that a trace depends on."""

    code: Hashable
    launch: Launch
    filled: Hashable
    allocations: tuple[Hashable, ...]


def _identity(
    variant: Variant, contents: Mapping[str, str], digests: dict[Hashable, bytes]
) -> _Identity:
    """`digests` keeps those of the named buffers, by name and by the entry's `contents`."""
    arguments, allocations = bind(variant.binary, variant.launch), []
    binary, homes = variant.binary, [name for name, _ in variant.launch.homes]
    given = (variable_named(binary, each.name) for each in variant.launch.symbols)
    as_loaded = {each.name for each in binary.variables}
    as_loaded.difference_update(homes, (each.name for each in given if each))
    of_the_code = {arguments.symbols[name] >> REGION_BITS for name in as_loaded}
    for number, each in enumerate(arguments.allocations, 1):
        if number in of_the_code:
            continue
        key = each.buffer and not variant.launch.placed and (each.buffer, contents.get(each.buffer))
        digest = digests.get(key, b"")
        if each.contents is not None and not digest:
            digest = hashlib.sha256(each.contents.data).digest()
            if key:
                digests[key] = digest
        allocations.append((each.size_bytes, each.dtype, digest, repr(each.texture)))
    launch = replace(variant.launch, arguments=(), symbols=(), placed=(), homes=())
    filled = arguments.parameters, arguments.constants, arguments.unused_symbols
    places = ((name, arguments.symbols[name]) for name in homes)
    return _Identity((binary.cubin, binary.symbol), launch, (*filled, *places), tuple(allocations))
