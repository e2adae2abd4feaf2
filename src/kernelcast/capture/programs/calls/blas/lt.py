"""The product of cuBLASLt, with its epilogues."""

from kernelcast.capture.programs.calls.blas.lt_descriptors import Attributes, Layout, Matmul
from kernelcast.capture.programs.calls.blas.operands import (
    batched,
    dtype_of,
    is_transposed,
    matrix,
    precision,
    transposed,
)
from kernelcast.capture.programs.calls.handles import UndescribedError, described, require
from kernelcast.capture.programs.calls.operators import Tensor, Tensors, is_zero, record
from kernelcast.capture.programs.calls.table import Int, Stream, call
from kernelcast.capture.programs.process import Process
from kernelcast.launch_files.operators import OPERAND_BYTES

_BY_COLUMN, _BY_ROW = 0, 1
_BETA_ON_HOST, _BETA_ZERO = (0, 4), 3
"""Pointer modes."""
_RELU, _BIAS, _DRELU, _BGRAD, _DGELU, _AUX, _BGRAD_A, _BGRAD_B = 2, 4, 8, 16, 64, 128, 256, 512
"""The bits of an epilogue."""
_HEURISTIC = "96x"
"""A result of zeros is an algorithm that works, and needs no workspace."""


@call("cublasLtMatmulAlgoGetHeuristic")
def heuristic(
    process: Process, handle: int, operation: int, a: int, b: int, c: int, d: int, preference: int,
    wanted: Int, results: int, count: int,
) -> None:  # fmt: skip
    require(wanted > 0, "it asks for no algorithm")
    process.host.put(results, _HEURISTIC)
    process.host.put(count, "i", 1)


@call("cublasLtMatmul")
def matmul(
    process: Process, handle: int, operation: int, alpha: int, a: int, layout_a: int, b: int,
    layout_b: int, beta: int, c: int, layout_c: int, d: int, layout_d: int, algorithm: int,
    workspace: int, workspace_bytes: int, stream: Stream,
) -> None:  # fmt: skip
    asked = described(process, operation, Attributes)
    count = described(process, layout_d, Attributes)[Layout.BATCH_COUNT]
    left = _laid_out(process, a, layout_a, count, asked[Matmul.TRANSPOSE_A])
    right = _laid_out(process, b, layout_b, count, asked[Matmul.TRANSPOSE_B])
    result = _laid_out(process, d, layout_d, count, 0)
    (m, k), (inner, n) = left.shape[-2:], right.shape[-2:]
    require((k, m, n) == (inner, *result.shape[-2:]), "the shapes of its matrices do not fit")
    added = None
    if _has_beta(process, asked, beta):
        added = _laid_out(process, c, layout_c, count, asked[Matmul.TRANSPOSE_C])
    also_read, also_written = _epilogue(asked, result)
    reads = {"mat1": left, "mat2": right, "self": added, **also_read}
    settings = precision(left.dtype, asked[Matmul.COMPUTE_TYPE])
    record(process, stream, "product", reads, {"result": result, **also_written}, **settings)


def _laid_out(process: Process, address: int, descriptor: int, count: int, op: int) -> Tensor:
    layout = described(process, descriptor, Attributes)
    if layout[Layout.ORDER] not in (_BY_COLUMN, _BY_ROW):
        raise UndescribedError
    rows, columns, by_row = layout[Layout.ROWS], layout[Layout.COLUMNS], layout[Layout.ORDER]
    line, lines = (columns, rows) if by_row else (rows, columns)
    leading = layout[Layout.LEADING] if lines > 1 else max(line, 1)
    tensor = matrix(address, layout[Layout.TYPE], line, lines, leading)
    tensor = transposed(tensor) if is_transposed(op) != bool(by_row) else tensor
    is_table = bool(layout[Layout.BATCH_MODE])
    if count == 1 and not is_table:
        return tensor
    stride = layout[Layout.BATCH_STRIDE] * (layout[Layout.BATCH_COUNT] > 1)
    return batched(tensor, count, stride, is_table)


def _has_beta(process: Process, asked: Attributes, beta: int) -> bool:
    if (mode := asked[Matmul.POINTER_MODE]) not in _BETA_ON_HOST:
        return mode != _BETA_ZERO
    return not is_zero(process, beta, OPERAND_BYTES[dtype_of(asked[Matmul.SCALE_TYPE])])


def _epilogue(asked: Attributes, result: Tensor) -> tuple[Tensors, Tensors]:
    """What it reads and what it writes."""
    epilogue, (*batch, m, n) = asked[Matmul.EPILOGUE], result.shape
    reads: dict[str, Tensor] = {}
    writes: dict[str, Tensor] = {}

    def tensor(at: int, dtype: str, apart: int, *steps: tuple[int, int]) -> Tensor:
        """Each step is a size and a stride. `apart` is the stride of the batch."""
        shape, strides = zip(*((count, apart) for count in batch if apart), *steps, strict=True)
        return Tensor(asked[at], dtype, shape, strides)

    if epilogue & (_BIAS | _BGRAD | _BGRAD_A | _BGRAD_B) and asked[Matmul.BIAS]:
        usual = {"e4m3": "bf16", "e5m2": "bf16", "i8": "f32"}.get(result.dtype, result.dtype)
        dtype, length = _or(asked[Matmul.BIAS_TYPE], usual), n if epilogue & _BGRAD_B else m
        bias = tensor(Matmul.BIAS, dtype, asked[Matmul.BIAS_BATCH_STRIDE], (length, 1))
        (reads if epilogue & _BIAS else writes)["bias"] = bias
    if epilogue & _AUX:
        is_mask = epilogue & (_RELU | _DRELU)
        dtype, packed = ("u8", 8) if is_mask else (_or(asked[Matmul.AUX_TYPE], result.dtype), 1)
        steps = (-(-m // packed), 1), (n, asked[Matmul.AUX_LEADING] // packed)
        aux = tensor(Matmul.AUX, dtype, asked[Matmul.AUX_BATCH_STRIDE] // packed, *steps)
        (reads if epilogue & (_DRELU | _DGELU) else writes)["aux"] = aux
    for attribute in (Matmul.RESULT_AMAX, Matmul.AUX_AMAX, Matmul.RESULT_SCALES):
        if asked[attribute]:
            writes[attribute.name.lower()] = Tensor(asked[attribute], "f32", (), ())
    return reads, writes


def _or(code: int, default: str) -> str:
    return default if code < 0 else dtype_of(code)
