"""Writes a recording as a launch file, with its code and data in a folder beside it."""

import math
import re
import struct
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.capture.device.launches import sole
from kernelcast.capture.device.memory import Allocation
from kernelcast.capture.device.recording import RecordedOperator, Recording, Step
from kernelcast.capture.device.values import (
    DeviceAddress,
    Held,
    Recorded,
    Reference,
    TextureView,
    Value,
)
from kernelcast.capture.records import CapturedLaunch
from kernelcast.errors import KernelcastError
from kernelcast.launch import ELEMENT_BYTES, Dim3
from kernelcast.launch_files import (
    CapturedCard,
    CopyEntry,
    Entry,
    KernelEntry,
    LaunchFile,
    LibraryEntry,
    bytes_text,
    compact_order,
    pointer_text,
    read_launch_file,
    tensor_map_text,
    write_launch_file,
)
from kernelcast.launch_files.order import WAIT
from kernelcast.launch_files.writer import write_beside
from kernelcast.toolchain.cache import digest
from kernelcast.toolchain.names import short, unqualified
from kernelcast.workload.captured import is_captured

_INTEGER = re.compile(r"(un)?signed \w+( long)?|char|short|int|long( long)?|bool")
_FLOATS = {"float": "<f", "double": "<d"}
_FUSED_NAME = re.compile(r"^(triton_\w{3}_fused_\w{15})\w{3,}(_\d+)$")
"""Inductor names a kernel after all of its operators."""
_TEXTURE_SETTINGS = ("channels", "edge", "linear", "normalized", "unit_range")


def place_for_partial(path: Path) -> Path:
    """`path`, unless something other than a partial capture is there."""
    while path.exists() and path.stat().st_size and not _is_partial(path):
        path = path.with_suffix(f".partial{path.suffix}")
    return path


def _is_partial(path: Path) -> bool:
    try:
        return bool(read_launch_file(path).partial)
    except KernelcastError:
        return False


def save(
    recording: Recording, path: Path, gpu: str, partial: str | None
) -> tuple[CapturedLaunch, ...]:
    """Files in the folder are named by content, so an older launch file holds until the end."""
    speller = _Speller(re.sub(r"[^\w.-]", "_", path.stem) + ".files")
    is_graph = recording.from_graphs == recording.kept + recording.operators
    steps = _without_idle_marks(recording.steps, is_graph)
    entries: dict[Step, Entry | CopyEntry] = {}
    summaries: dict[Step, CapturedLaunch] = {}
    taken: Counter[str] = Counter()
    for step in dict.fromkeys(steps):
        if isinstance(step, str):
            continue
        stem = re.sub(r"\W", "_", unqualified(short(_label(step))), flags=re.ASCII)
        taken[stem := _FUSED_NAME.sub(r"\1..\2", stem)] += 1
        name = stem if taken[stem] == 1 else f"{stem}.{taken[stem]}"
        if isinstance(step, Recorded):
            entries[step] = speller.entry(name, step)
            summaries[step] = CapturedLaunch(name, _label(step), *step.call.shape)
        elif isinstance(step, RecordedOperator):
            entries[step] = speller.operator(name, step)
        else:
            entries[step] = replace(step, name=name)
    for name, stored in speller.files.items():
        write_beside(path, name, (recording.store.folder / stored).read_bytes())
    order = [step if isinstance(step, str) else entries[step].name for step in steps]
    launches = tuple(each for each in entries.values() if not isinstance(each, CopyEntry))
    content = LaunchFile(
        launches=launches,
        order=compact_order(order) if len(order) > len(launches) else None,
        buffers=speller.buffers,
        mode="graph" if is_graph else "stream",
        notes=tuple(recording.notes),
        partial=partial,
        card=CapturedCard(gpu, recording.asked) if recording.asked else None,
        copies=tuple(each for each in entries.values() if isinstance(each, CopyEntry)),
        peak_memory_bytes=max(recording.peak_memory_bytes, recording.refused_bytes) or None,
        whole_program=recording.choices.range_name is None,
    )
    write_launch_file(path, content, speller.arrays)
    return tuple(summaries[step] for step in recording.steps if step in summaries)


def _without_idle_marks(steps: list[Step], is_graph: bool) -> list[Step]:
    """`mode` can say that all is in graphs. A wait changes nothing at the end, or in a program of
    plain kernels, whose launches cost the host no more than the gaps between them."""
    has_host = any(
        isinstance(x, RecordedOperator) or (isinstance(x, Recorded) and x.triton is not None)
        for x in steps
    )
    kept = [x for x in steps if not isinstance(x, str) or (has_host if x == WAIT else not is_graph)]
    while kept and kept[-1] == WAIT:
        kept.pop()
    return kept


def _label(step: Recorded | RecordedOperator | LibraryEntry | CopyEntry) -> str:
    if isinstance(step, CopyEntry):
        return step.kind
    return step.call.kernel.binary.name if isinstance(step, Recorded) else step.library


class _Speller:
    """Spells launches, and collects the buffers and files that they name."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._names: dict[Allocation, str] = {}
        self._texels: dict[Held, str] = {}
        self.buffers: dict[str, str] = {}
        self.arrays: dict[str, NDArray[Any]] = {}
        self.files: dict[str, str] = {}
        """The name in the store of each."""

    def entry(self, name: str, launch: Recorded) -> KernelEntry:
        call, shape = launch.call, launch.call.shape
        self._texels = texts = {held: self._placed(text) for held, text in launch.contents}
        typed = zip(call.arguments, call.kernel.binary.parameters, strict=True)
        return KernelEntry(
            name=name,
            file=self._placed(call.kernel.module.path.name),
            kernel=call.kernel.spelling,
            grid=_shape(shape.grid),
            block=_shape(shape.block),
            cluster=_shape(shape.cluster),
            shared=shape.shared_bytes,
            args=tuple(self._argument(value, parameter.type or "") for value, parameter in typed),
            symbols={symbol: self._constant(value) for symbol, value in call.constants},
            contents={self._buffer(k): v for k, v in texts.items() if isinstance(k, Allocation)},
            addresses={self._buffer(each): each.address for each in call.placed},
            homes={symbol: self._buffer(home) for symbol, home in call.homes},
            triton=launch.triton,
            **(launch.caller._asdict() if launch.caller else {}),
        )

    def operator(self, name: str, recorded: RecordedOperator) -> Entry:
        reads, writes = (
            tuple(replace(x, buffer=self._buffer(recorded.buffers[x.buffer])) for x in operands)
            for operands in (recorded.entry.reads, recorded.entry.writes)
        )
        return replace(recorded.entry, name=name, reads=reads, writes=writes)

    def _placed(self, text: str) -> str:
        """A file of the store goes into the folder."""
        if not is_captured(Path(text)):
            return text
        self.files[name := f"{self._folder}/{text}"] = text
        return name

    def _argument(self, value: Value, declared: str) -> int | float | str:
        if whole := sole(value):
            return self._reference(whole)
        if not value.references:
            if "*" in declared or _INTEGER.fullmatch(declared):
                return int.from_bytes(value.raw, "little", signed=True)
            if declared in _FLOATS:
                [number] = struct.unpack(_FLOATS[declared], value.raw)
                if math.isfinite(number):
                    return float(str(np.float32(number)) if declared == "float" else number)
        return self._bytes(value)

    def _constant(self, value: Value) -> str:
        if value.references or len(value.raw) <= 32:
            return self._bytes(value)
        name = f"{self._folder}/{digest(value.raw)[:12]}.npy"
        self.arrays[name] = np.frombuffer(value.raw, np.uint8)
        return name

    def _bytes(self, value: Value) -> str:
        return bytes_text(value.raw, {at: self._reference(to) for at, to in value.references})

    def _reference(self, to: Reference) -> str:
        if isinstance(to, TextureView):
            texels = self._texels.get(to, f"{to.dtype}{list(to.shape)}")
            settings = (f"{key}={str(getattr(to, key)).lower()}" for key in _TEXTURE_SETTINGS)
            return f"texture({', '.join([texels, *settings])})"
        pointer = pointer_text(self._buffer(to.allocation), to.offset_bytes)
        if isinstance(to, DeviceAddress):
            return pointer
        return tensor_map_text(pointer, to.dtype, to.shape, to.strides, to.box, to.swizzle_bytes)

    def _buffer(self, allocation: Allocation) -> str:
        if allocation not in self._names:
            name, dtype = f"b{len(self._names) + 1}", allocation.element
            self._names[allocation] = name
            self.buffers[name] = f"{dtype}[{allocation.size_bytes // ELEMENT_BYTES[dtype]}]"
        return self._names[allocation]


def _shape(extents: Dim3) -> int | tuple[int, ...]:
    if extents[1:] == (1, 1):
        return extents[0]
    return extents[:2] if extents[2] == 1 else extents
