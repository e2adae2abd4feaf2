"""How cuBLAS spells its calls, types, vectors and column-major matrices."""

from dataclasses import replace

from kernelcast.capture.programs.calls.handles import UndescribedError, handle_of, require
from kernelcast.capture.programs.calls.operators import Tensor, is_zero
from kernelcast.capture.programs.calls.table import Behaviour, Int, call_by_keyword
from kernelcast.capture.programs.process import Process

LETTERS = {"S": Int(0), "D": Int(1), "H": Int(2), "C": Int(4), "Z": Int(5), "T": Int(14)}
"""The `cudaDataType` that each stands for in a call's name."""
_DTYPES = {
    0: "f32", 1: "f64", 2: "f16", 3: "i8", 4: "c64", 5: "c128", 6: "c32", 8: "u8", 10: "i32",
    12: "u32", 14: "bf16", 20: "i16", 22: "u16", 24: "i64", 26: "u64", 28: "e4m3", 29: "e5m2",
}  # fmt: skip
_COMPUTE_16F, _COMPUTE_32F, _COMPUTE_FAST = (64, 65), 68, (74, 75, 77)


def declare(names: str, behaviour: Behaviour, order: str, **fixed: object) -> None:
    """With their `_64` forms. The names keep `_v2`, as those without it take no handle."""
    spelt = " ".join(f"cublas{name} cublas{name}_64" for name in names.split())
    call_by_keyword(spelt, behaviour, f"handle {order}", **fixed)


def dtype_of(code: int) -> str:
    if code not in _DTYPES:
        raise UndescribedError
    return _DTYPES[code]


def vector(address: int, code: int, count: int, step: int) -> Tensor:
    """With a negative step too, the address is the lowest."""
    return Tensor(address, dtype_of(code), (max(count, 0),), (abs(step),))


def matrix(
    address: int, code: int, rows: int, columns: int, leading: int, operation: int = 0
) -> Tensor:
    """The rows and columns are those after the `cublasOperation_t`."""
    require(min(rows, columns) >= 0, "a size is negative")
    if is_transposed(operation):
        return transposed(matrix(address, code, columns, rows, leading))
    require(leading >= max(rows, 1), f"a leading dimension of {leading} is too small")
    return Tensor(address, dtype_of(code), (rows, columns), (1, leading))


def is_transposed(operation: int) -> bool:
    require(0 <= operation <= 3, f"{operation} is no cublasOperation_t")
    return operation in (1, 2)


def transposed(tensor: Tensor) -> Tensor:
    return replace(tensor, shape=tensor.shape[::-1], strides=tensor.strides[::-1])


def batched(tensor: Tensor, count: int, stride: int, is_table: bool) -> Tensor:
    require(count >= 0, "the batch count is negative")
    shape, strides = (count, *tensor.shape), (stride, *tensor.strides)
    return Tensor(tensor.address, tensor.dtype, shape, strides, "table" if is_table else "card")


def scaled(
    process: Process, handle: int, factor: int, size_bytes: int, tensor: Tensor
) -> Tensor | None:
    """The tensor, unless it is empty or its factor of zero keeps it from being read."""
    if not all(tensor.shape):
        return None
    on_card = handle_of(process, handle).pointer_mode
    return tensor if on_card or not is_zero(process, factor, size_bytes) else None


def precision(dtype: str, compute: int, allows_tf32: bool = False) -> dict[str, object]:
    """A product's settings, from the type of its factors and a `cublasComputeType_t`."""
    if compute in _COMPUTE_16F:
        return {"accumulate": "f16"}
    is_fast = compute in _COMPUTE_FAST or (compute == _COMPUTE_32F and allows_tf32)
    return {"tf32": True} if is_fast and dtype in ("f32", "c64") else {}
