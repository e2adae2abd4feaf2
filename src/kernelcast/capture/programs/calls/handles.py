"""The handles and descriptors of cuBLAS and cuDNN, and the two ways in which a call gives up."""

from dataclasses import dataclass
from typing import TypeVar

from kernelcast.capture.programs.calls.table import Int, Stream, call, stream_of
from kernelcast.capture.programs.process import Process

_T = TypeVar("_T")
_BLAS_NOT_INITIALIZED, _BLAS_INVALID_VALUE, _DNN_BAD_PARAM = 1, 7, 2000


class UndescribedError(Exception):
    """The call succeeds, and is listed as not forecast."""


class RefusedError(Exception):
    """The call fails, as it would in the library. The message says why."""

    blas_status = _BLAS_INVALID_VALUE

    def status(self, name: str) -> int:
        return _DNN_BAD_PARAM if name.startswith("cudnn") else self.blas_status


class _NoHandleError(RefusedError):
    blas_status = _BLAS_NOT_INITIALIZED


@dataclass
class Handle:
    stream: int = 0
    math_mode: int = 0
    pointer_mode: int = 0
    """Not 0 if scalars are on the card."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise RefusedError(otherwise)


def handle_of(process: Process, handle: int) -> Handle:
    if not isinstance(found := process.objects.get(handle), Handle):
        raise _NoHandleError("its handle was not created")
    return found


def stream_in(process: Process, handle: int) -> Stream:
    return stream_of(process, handle_of(process, handle).stream)


def described(process: Process, descriptor: int, kind: type[_T]) -> _T:
    """One that is not known may have been set by a call that is not followed."""
    require(descriptor, "a descriptor is null")
    if not isinstance(found := process.objects.get(descriptor), kind):
        raise UndescribedError
    return found


def hand_out(process: Process, answer: int, made: object) -> None:
    process.objects[handle := process.new_handle()] = made
    process.host.put(answer, "Q", handle)


@call("cublasCreate cublasLtCreate cudnnCreate")
def create(process: Process, answer: int) -> None:
    hand_out(process, answer, Handle())


@call("""
    cublasDestroy cublasLtDestroy cublasLtMatmulDescDestroy cublasLtMatrixLayoutDestroy
    cublasLtMatmulPreferenceDestroy cudnnDestroy cudnnDestroyConvolutionDescriptor
""")
def destroy(process: Process, handle: int) -> None:
    process.objects.pop(handle, None)


@call("cublasSetStream cudnnSetStream")
def set_stream(process: Process, handle: int, stream: int) -> None:
    handle_of(process, handle).stream = stream


@call("cublasGetStream cudnnGetStream")
def get_stream(process: Process, handle: int, answer: int) -> None:
    process.host.put(answer, "Q", handle_of(process, handle).stream)


@call("cublasSetMathMode")
def set_math_mode(process: Process, handle: int, mode: Int) -> None:
    handle_of(process, handle).math_mode = mode


@call("cublasGetMathMode")
def get_math_mode(process: Process, handle: int, answer: int) -> None:
    process.host.put(answer, "i", handle_of(process, handle).math_mode)


@call("cublasSetPointerMode")
def set_pointer_mode(process: Process, handle: int, mode: Int) -> None:
    require(mode in (0, 1), f"{mode} is no pointer mode")
    handle_of(process, handle).pointer_mode = mode


@call("cublasGetPointerMode")
def get_pointer_mode(process: Process, handle: int, answer: int) -> None:
    process.host.put(answer, "i", handle_of(process, handle).pointer_mode)
