"""NVTX ranges, as runtime/ranges.c reports them."""

from kernelcast.capture.programs.calls.table import call
from kernelcast.capture.programs.process import Process

_ASCII, _REGISTERED = 1, 3


def _entered(process: Process, text: int, event: int) -> str:
    if event:
        kind, message = process.host.get(event + 32, "iQ")
        text = message if kind in (_ASCII, _REGISTERED) else 0
    name = process.host.text(text).decode(errors="replace") if text else ""
    process.recording.enter(name)
    process.recording.hold(process.device.space.used_bytes)
    return name


@call("range_push")
def push(process: Process, text: int, event: int) -> None:
    process.pushed_ranges.setdefault(process.thread, []).append(_entered(process, text, event))


@call("range_pop")
def pop(process: Process) -> None:
    if pushed := process.pushed_ranges.get(process.thread):
        process.recording.leave(pushed.pop())


@call("range_start")
def start(process: Process, text: int, event: int) -> int:
    process.ranges[handle := process.new_handle()] = _entered(process, text, event)
    return handle


@call("range_end")
def end(process: Process, handle: int) -> None:
    if handle in process.ranges:
        process.recording.leave(process.ranges.pop(handle))
