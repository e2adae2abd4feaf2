"""The products of cuBLAS."""

from kernelcast.capture.programs.calls.blas.operands import (
    LETTERS,
    batched,
    declare,
    is_transposed,
    matrix,
    precision,
    scaled,
    transposed,
    vector,
)
from kernelcast.capture.programs.calls.handles import handle_of, require, stream_in
from kernelcast.capture.programs.calls.operators import Tensor, record
from kernelcast.capture.programs.calls.table import Int, Long, Size
from kernelcast.capture.programs.process import Process

_COMPUTE_16F, _COMPUTE_32F, _COMPUTE_64F = Int(64), Int(68), Int(70)
_COMPUTES = {"H": _COMPUTE_16F, "D": _COMPUTE_64F, "Z": _COMPUTE_64F}
_SCALAR_BYTES = {64: 2, 65: 2, 70: 8, 71: 8, 79: 8}
"""Of alpha and beta, by `cublasComputeType_t`, where it is not 4."""
_TENSOR_MATH = 1
"""The bit that `CUBLAS_TF32_TENSOR_OP_MATH` and `CUBLAS_TENSOR_OP_MATH` have."""
_TENSOR_ALGORITHMS = range(99, 116)
_DEFAULT_ALGORITHM, _NO_STRIDE, _ONE = Int(-1), Long(0), Size(1)


def _multiply(
    process: Process, handle: int, a: Tensor, b: Tensor, c: Tensor, beta: int, compute: int,
    algorithm: int = _DEFAULT_ALGORITHM,
) -> None:  # fmt: skip
    allows = handle_of(process, handle).math_mode & _TENSOR_MATH or algorithm in _TENSOR_ALGORITHMS
    beta_bytes = _SCALAR_BYTES.get(compute, 4) * (2 if c.dtype.startswith("c") else 1)
    reads = {"mat1": a, "mat2": b, "self": scaled(process, handle, beta, beta_bytes, c)}
    settings = precision(a.dtype, compute, bool(allows))
    record(process, stream_in(process, handle), "product", reads, {"result": c}, **settings)


def gemm(
    process: Process, *, handle: int, op_a: Int, op_b: Int, m: Size, n: Size, k: Size, beta: int,
    a: int, type_a: Int, lda: Size, b: int, type_b: Int, ldb: Size, c: int, type_c: Int, ldc: Size,
    compute: Int, algorithm: Int = _DEFAULT_ALGORITHM, batch: str = "", count: Size = _ONE,
    stride_a: Long = _NO_STRIDE, stride_b: Long = _NO_STRIDE, stride_c: Long = _NO_STRIDE,
) -> None:  # fmt: skip
    """`batch` is that part of the call's name."""
    left, right = matrix(a, type_a, m, k, lda, op_a), matrix(b, type_b, k, n, ldb, op_b)
    result = matrix(c, type_c, m, n, ldc)
    if batch:
        strided = (left, stride_a), (right, stride_b), (result, stride_c)
        left, right, result = (batched(x, count, s, batch == "Batched") for x, s in strided)
    _multiply(process, handle, left, right, result, beta, compute, algorithm)


def gemv(
    process: Process, *, handle: int, op_a: Int, m: Size, n: Size, beta: int, a: int, lda: Size,
    b: int, step_b: Size, c: int, step_c: Size, type_a: Int, type_c: Int, compute: Int,
    batch: str = "", count: Size = _ONE,
    stride_a: Long = _NO_STRIDE, stride_b: Long = _NO_STRIDE, stride_c: Long = _NO_STRIDE,
) -> None:  # fmt: skip
    left = matrix(a, type_a, m, n, lda)
    left = transposed(left) if is_transposed(op_a) else left
    right = _column(b, type_a, left.shape[1], step_b)
    result = _column(c, type_c, left.shape[0], step_c)
    if batch:
        strided = (left, stride_a), (right, stride_b), (result, stride_c)
        left, right, result = (batched(x, count, s, batch == "Batched") for x, s in strided)
    _multiply(process, handle, left, right, result, beta, compute)


def ger(
    process: Process, *, handle: int, m: Size, n: Size, x: int, step_x: Size, y: int, step_y: Size,
    a: int, lda: Size, code: Int,
) -> None:  # fmt: skip
    result = matrix(a, code, m, n, lda)
    left, right = _column(x, code, m, step_x), transposed(_column(y, code, n, step_y))
    reads = {"mat1": left, "mat2": right, "self": result}
    record(process, stream_in(process, handle), "product", reads, {"result": result})


def symm(
    process: Process, *, handle: int, side: Int, m: Size, n: Size, a: int, lda: Size, b: int,
    ldb: Size, beta: int, c: int, ldc: Size, code: Int, compute: Int,
) -> None:  # fmt: skip
    require(side in (0, 1), f"{side} is no cublasSideMode_t")
    order = n if side else m
    square, other = matrix(a, code, order, order, lda), matrix(b, code, m, n, ldb)
    left, right = (other, square) if side else (square, other)
    _multiply(process, handle, left, right, matrix(c, code, m, n, ldc), beta, compute)


def _column(address: int, code: int, count: int, step: int) -> Tensor:
    require(step, "an increment is 0")
    flat = vector(address, code, count, step)
    return Tensor(address, flat.dtype, (count, 1), (abs(step), count * abs(step)))


def _gemm_order(batch: str, typed: bool) -> str:
    a, b, c = (
        f"{x} {f'type_{x}' * typed} ld{x} {f'stride_{x}' * (batch == 'StridedBatched')}"
        for x in "abc"
    )
    return f"op_a op_b m n k _ {a} {b} beta {c} {'count' * bool(batch)}"


def _gemv_order(batch: str) -> str:
    a, b, c = (f"stride_{x}" * (batch == "StridedBatched") for x in "abc")
    return f"op_a m n _ a lda {a} b step_b {b} beta c step_c {c} {'count' * bool(batch)}"


def _declare_batch(batch: str) -> None:
    order = f"{_gemm_order(batch, True)} compute algorithm"
    declare(f"Gemm{batch}Ex", gemm, order, batch=batch)
    for letter in "SDHCZ":
        names = f"{letter}gemm{batch or '_v2' * (letter != 'H')}"
        names += f" {letter}gemm3m{batch}" * (letter == "C" or letter + batch == "Z")
        types = dict.fromkeys(("type_a", "type_b", "type_c"), LETTERS[letter])
        compute = _COMPUTES.get(letter, _COMPUTE_32F)
        declare(names, gemm, _gemm_order(batch, False), batch=batch, compute=compute, **types)
    for letters in (*"SDCZ", *(("HSH", "HSS", "TST", "TSS") if batch else ())):
        declare(
            f"{letters}gemv{batch or '_v2'}", gemv, _gemv_order(batch), batch=batch,
            type_a=LETTERS[letters[0]], type_c=LETTERS[letters[-1]],
            compute=_COMPUTES.get(letters, _COMPUTE_32F),
        )  # fmt: skip


for _batch in ("", "Batched", "StridedBatched"):
    _declare_batch(_batch)
declare("SgemmEx CgemmEx Cgemm3mEx", gemm, _gemm_order("", True), compute=_COMPUTE_32F)
for _name in ("Sger", "Dger", "Cgeru", "Cgerc", "Zgeru", "Zgerc"):
    declare(f"{_name}_v2", ger, "m n _ x step_x y step_y a lda", code=LETTERS[_name[0]])
for _name in ("Ssymm", "Dsymm", "Csymm", "Zsymm", "Chemm", "Zhemm"):
    declare(
        f"{_name}_v2", symm, "side _ m n _ a lda b ldb beta c ldc", code=LETTERS[_name[0]],
        compute=_COMPUTES.get(_name[0], _COMPUTE_32F),
    )  # fmt: skip
