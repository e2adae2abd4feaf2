"""What each call of the CUDA runtime, the driver and NVIDIA's libraries does."""

import contextlib

from kernelcast.capture.channel import Reply, Request
from kernelcast.capture.programs.calls import (
    blas,
    copies,
    devices,
    dnn,
    graphs,
    kernels,
    launches,
    libraries,
    memory,
    ranges,
    streams,
    textures,
)
from kernelcast.capture.programs.calls.handles import RefusedError, UndescribedError
from kernelcast.capture.programs.calls.table import answer, has_behaviour, plain_name
from kernelcast.capture.programs.process import CallError, Process, Status

__all__ = [
    "blas",
    "copies",
    "devices",
    "dnn",
    "graphs",
    "kernels",
    "launches",
    "memory",
    "ranges",
    "streams",
    "textures",
]

_FOR_THE_DRIVER = {
    Status.INVALID_CONFIGURATION: Status.INVALID_VALUE,
    Status.INVALID_FUNCTION: Status.INVALID_HANDLE,
}


def reply_to(process: Process, request: Request) -> Reply:
    name, process.thread = request.verb, request.thread
    process.called, process.words = plain_name(name), request.words
    try:
        if has_behaviour(name):
            with contextlib.suppress(UndescribedError):
                return Reply(answer(process, name, request.words))
        if libraries.OF_A_LIBRARY.match(name):
            libraries.list_call(process, process.called, request.words)
            return Reply()
    except RefusedError as error:
        process.recording.note(
            f"a call of {process.called} is left out, as the library would refuse it: {error}"
        )
        return Reply(error.status(name))
    except CallError as error:
        of_driver = name[2].isupper()
        return Reply(_FOR_THE_DRIVER.get(error.status, error.status) if of_driver else error.status)
    raise libraries.lacking(process, name)
