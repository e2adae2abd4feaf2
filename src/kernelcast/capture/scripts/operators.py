"""PyTorch's own operators, a script's copies, and the values that were assumed for it."""

from collections.abc import Sequence
from typing import Any

from kernelcast.capture.device.recording import RecordedOperator
from kernelcast.capture.scripts.requests import Script, request
from kernelcast.launch_files import CopyEntry, CopyKind, LibraryEntry, Operand
from kernelcast.launch_files.operators import frozen


@request
def describe(
    script: Script,
    number: int,
    name: str,
    reads: Sequence[Sequence[Any]],
    writes: Sequence[Sequence[Any]],
    settings: dict[str, Any],
    **more: Any,
) -> None:
    """Each operand is an `Operand`'s fields, with an address for its buffer."""

    def operands(described: Sequence[Sequence[Any]]) -> tuple[Operand, ...]:
        return tuple(
            Operand(name, str(address), *frozen(rest)) for name, address, *rest in described
        )

    entry = LibraryEntry(
        "", name, 1, operands(reads), operands(writes), frozen(list(settings.items())), **more
    )
    buffers = {str(address): script.place(address)[0] for _, address, *_ in (*reads, *writes)}
    script.operators[number] = RecordedOperator(entry, buffers)


@request
def operator(script: Script, number: int) -> None:
    script.device.recording.add_operator(script.operators[number], script.in_graph)


@request
def replaying(script: Script, now: bool) -> None:
    script.in_graph = now
    script.device.recording.mark_graph(False)


@request
def wait(script: Script) -> None:
    script.device.recording.add_wait()


@request
def copy(script: Script, kind: CopyKind, size_bytes: int, pinned: bool, waits: bool) -> None:
    script.device.recording.add_copy(CopyEntry(kind, size_bytes, bool(pinned)))
    if waits and not script.in_graph:
        wait(script)


@request
def assume(script: Script, line: str, what: str) -> None:
    note = f"{line} reads a value that was not computed, and is assumed to be {what}"
    script.device.recording.note(note)
    script.device.count_unknown_read()
