"""The calls of cuBLAS that pass once over their vectors or matrices."""

from kernelcast.capture.programs.calls.blas.operands import (
    LETTERS,
    declare,
    dtype_of,
    matrix,
    scaled,
    vector,
)
from kernelcast.capture.programs.calls.handles import handle_of, require, stream_in
from kernelcast.capture.programs.calls.operators import Tensor, record
from kernelcast.capture.programs.calls.table import Int, Size, call_by_keyword
from kernelcast.capture.programs.process import Process
from kernelcast.launch_files.operators import OPERAND_BYTES, OperatorKind

_INDEX_TYPES = {"": 10, "_64": 24}
_NO_TYPE, _ONE = Int(0), Size(1)


def update(
    process: Process, *, handle: int, n: Size, x: int, type_x: Int, step_x: Size, y: int,
    type_y: Int, step_y: Size, action: str,
) -> None:  # fmt: skip
    source, target = vector(x, type_x, n, step_x), vector(y, type_y, n, step_y)
    stream = stream_in(process, handle)
    if action == "copy":
        return record(process, stream, "copy", {"self": source}, {"result": target})
    writes = {"self": target, "other": source if action == "swap" else None}
    return record(process, stream, "elementwise", {"self": target, "other": source}, writes)


def scal(process: Process, *, handle: int, n: Size, x: int, type_x: Int, step_x: Size) -> None:
    changed = {"self": vector(x, type_x, n * (step_x > 0), step_x)}
    record(process, stream_in(process, handle), "elementwise", changed, changed)


def reduce(
    process: Process, *, handle: int, n: Size, x: int, type_x: Int, step_x: Size, result: int,
    type_result: Int, y: int | None = None, type_y: Int = _NO_TYPE, step_y: Size = _ONE,
) -> None:  # fmt: skip
    """Only a dot product has `y`, and goes backwards with a negative increment."""
    require(result, "the result's pointer is null")
    count, dtype = n if y is not None or step_x > 0 else 0, dtype_of(type_result)
    on_card = handle_of(process, handle).pointer_mode
    if count <= 0 and not on_card:
        process.host.put(result, f"{OPERAND_BYTES[dtype]}x")
    other = None if y is None else vector(y, type_y, count, step_y)
    reads = {"self": vector(x, type_x, count, step_x), "other": other}
    total = Tensor(result, dtype, (), (), "card" if on_card else "host")
    record(process, stream_in(process, handle), "reduction", reads, {"result": total})


def geam(
    process: Process, *, handle: int, op_a: Int, op_b: Int, m: Size, n: Size, alpha: int, a: int,
    lda: Size, beta: int, b: int, ldb: Size, c: int, ldc: Size, code: Int,
) -> None:  # fmt: skip
    result, size = matrix(c, code, m, n, ldc), OPERAND_BYTES[dtype_of(code)]
    terms = {"self": (alpha, a, lda, op_a), "other": (beta, b, ldb, op_b)}
    reads = {
        name: matrix(address, code, m, n, leading, operation)
        for name, (factor, address, leading, operation) in terms.items()
        if scaled(process, handle, factor, size, result)
    }
    kind: OperatorKind = "elementwise" if reads else "fill"
    record(process, stream_in(process, handle), kind, reads, {"result": result})


def dgmm(
    process: Process, *, handle: int, side: Int, m: Size, n: Size, a: int, lda: Size, x: int,
    step_x: Size, c: int, ldc: Size, code: Int,
) -> None:  # fmt: skip
    require(side in (0, 1), f"{side} is no cublasSideMode_t")
    diagonal = Tensor(x, dtype_of(code), (m, n), (0, abs(step_x)) if side else (abs(step_x), 0))
    reads = {"self": matrix(a, code, m, n, lda), "other": diagonal}
    writes = {"result": matrix(c, code, m, n, ldc)}
    record(process, stream_in(process, handle), "elementwise", reads, writes)


def _declare_search(name: str, order: str, **fixed: object) -> None:
    for suffix, code in _INDEX_TYPES.items():
        call_by_keyword(f"cublas{name}{suffix}", reduce, order, type_result=code, **fixed)


def _declare_letter(letter: str, real: str) -> None:
    """`real` is the letter of its absolute values."""
    code, pair = LETTERS[letter], "x step_x y step_y"
    both = {"type_x": code, "type_y": code}
    for action, alpha in (("axpy", "_"), ("copy", ""), ("swap", "")):
        declare(f"{letter}{action}_v2", update, f"n {alpha} {pair}", action=action, **both)
    names = f"{letter}scal_v2" + f" {letter}{real.lower()}scal_v2" * (letter != real)
    declare(names, scal, "n _ x step_x", type_x=code)
    names = f"{letter}dot_v2" if letter == real else f"{letter}dotu_v2 {letter}dotc_v2"
    declare(names, reduce, f"n {pair} result", type_result=code, **both)
    stem = letter if letter == real else real + letter.lower()
    names = f"{stem}nrm2_v2 {stem}asum_v2"
    declare(names, reduce, "n x step_x result", type_x=code, type_result=LETTERS[real])
    for end in ("max", "min"):
        _declare_search(f"I{letter.lower()}a{end}_v2", "handle n x step_x result", type_x=code)
    declare(f"{letter}geam", geam, "op_a op_b m n alpha a lda beta b ldb c ldc", code=code)
    declare(f"{letter}dgmm", dgmm, "side m n a lda x step_x c ldc", code=code)


for _letter, _real in zip("SDCZ", "SDSD", strict=True):
    _declare_letter(_letter, _real)
_X, _Y = "x type_x step_x", "y type_y step_y"
declare("AxpyEx", update, f"n _ _ {_X} {_Y}", action="axpy")
declare("CopyEx", update, f"n {_X} {_Y}", action="copy")
declare("SwapEx", update, f"n {_X} {_Y}", action="swap")
declare("ScalEx", scal, f"n _ _ {_X}")
declare("DotEx DotcEx", reduce, f"n {_X} {_Y} result type_result")
declare("Nrm2Ex AsumEx", reduce, f"n {_X} result type_result")
for _name in ("IamaxEx", "IaminEx"):
    _declare_search(_name, f"handle n {_X} result")
