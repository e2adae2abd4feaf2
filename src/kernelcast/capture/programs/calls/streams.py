"""Streams and events. Work is done in the order in which it is asked for."""

from kernelcast.capture.programs.calls.table import Stream, call
from kernelcast.capture.programs.graphs import Work
from kernelcast.capture.programs.process import Process

_ELAPSED_MS = 1.0
"""Not zero, since programs divide by it."""


@call("""
    cudaStreamCreate cudaStreamCreateWithFlags cudaStreamCreateWithPriority cudaEventCreate
    cudaEventCreateWithFlags cudaDeviceGetDefaultMemPool cudaDeviceGetMemPool cudaMemPoolCreate
    cuStreamCreate cuStreamCreateWithPriority cuEventCreate cuDeviceGetDefaultMemPool
    cuDeviceGetMemPool cuMemPoolCreate
""")
def create(process: Process, answer: int) -> None:
    process.host.put(answer, "Q", process.new_handle())


@call("""
    cudaStreamDestroy cudaEventDestroy cudaStreamSetAttribute cudaStreamCopyAttributes
    cuStreamDestroy cuEventDestroy cuStreamSetAttribute cudaThreadExchangeStreamCaptureMode
""")
def no_effect(process: Process) -> None:
    pass


@call("""
    cudaDeviceSynchronize cudaThreadSynchronize cudaStreamSynchronize cudaStreamQuery
    cudaEventSynchronize cudaEventQuery cuCtxSynchronize cuStreamSynchronize cuStreamQuery
    cuEventSynchronize cuEventQuery
""")
def wait(process: Process) -> None:
    process.shared.wait()
    process.recording.add_wait()


@call("cudaEventElapsedTime cuEventElapsedTime")
def elapsed(process: Process, answer: int) -> None:
    process.host.put(answer, "f", _ELAPSED_MS)


@call("cudaDeviceGetStreamPriorityRange cuCtxGetStreamPriorityRange")
def priorities(process: Process, least: int, greatest: int) -> None:
    process.host.put(least, "i", 0)
    process.host.put(greatest, "i", -5)


@call("""
    cudaStreamGetFlags cudaStreamGetPriority cudaStreamGetDevice cuStreamGetFlags
    cuStreamGetPriority cuStreamGetDevice
""")
def zero(process: Process, stream: int, answer: int) -> None:
    process.host.put(answer, "i", 0)


@call("cudaStreamGetId cuStreamGetId")
def identity(process: Process, stream: Stream, answer: int) -> None:
    process.host.put(answer, "Q", stream)


@call("cudaEventRecord cudaEventRecordWithFlags cuEventRecord cuEventRecordWithFlags")
def record(process: Process, event: int, stream: Stream) -> None:
    streams = process.streams
    streams.events.pop(event, None)
    if stream in streams.capturing:
        streams.events[event] = streams.capturing[stream]


@call("cudaStreamWaitEvent cuStreamWaitEvent")
def wait_for_event(process: Process, stream: Stream, event: int) -> None:
    if event in process.streams.events:
        process.streams.capturing.setdefault(stream, process.streams.events[event])


def calling(process: Process, function: int, *words: int) -> Work:
    def call_back() -> None:
        process.shared.wait()
        process.host.peer.call(function, *words)

    return call_back


@call("cudaLaunchHostFunc cuLaunchHostFunc")
def host_function(process: Process, stream: Stream, function: int, data: int) -> None:
    process.streams.submit(stream, calling(process, function, data))


@call("cudaStreamAddCallback cuStreamAddCallback")
def callback(process: Process, stream: int, function: int, data: int) -> None:
    calling(process, function, stream, 0, data)()
