"""The descriptors of cuBLASLt, each a table of attributes."""

import enum
from collections.abc import Callable, Iterable

from kernelcast.capture.programs.calls.handles import described, hand_out, require
from kernelcast.capture.programs.calls.table import Int, Long, call, call_by_keyword
from kernelcast.capture.programs.process import Process


class Layout(enum.IntEnum):
    TYPE = 0
    ORDER = 1
    ROWS = 2
    COLUMNS = 3
    LEADING = 4
    BATCH_COUNT = 5
    BATCH_STRIDE = 6
    BATCH_MODE = 8


class Matmul(enum.IntEnum):
    COMPUTE_TYPE = 0
    SCALE_TYPE = 1
    POINTER_MODE = 2
    TRANSPOSE_A = 3
    TRANSPOSE_B = 4
    TRANSPOSE_C = 5
    EPILOGUE = 7
    BIAS = 8
    BIAS_BATCH_STRIDE = 10
    AUX = 11
    AUX_LEADING = 12
    AUX_BATCH_STRIDE = 13
    RESULT_AMAX = 21
    AUX_TYPE = 22
    AUX_AMAX = 24
    BIAS_TYPE = 26
    RESULT_SCALES = 36


class Attributes(dict[int, int]):
    def __missing__(self, attribute: int) -> int:
        return 0


def _keep(process: Process, place: int, values: Iterable[tuple[int, int]]) -> None:
    """An `Init` call makes it in the program's own memory, whose address is then its handle."""
    if process.called.endswith("Create"):
        hand_out(process, place, Attributes(values))
    else:
        process.objects[place] = Attributes(values)


def make_layout(
    process: Process, place: int, code: Int, rows: Long, columns: Long, leading: Long
) -> None:
    sizes = {Layout.ROWS: rows, Layout.COLUMNS: columns, Layout.LEADING: leading}
    _keep(process, place, {Layout.TYPE: code, Layout.BATCH_COUNT: 1, **sizes}.items())


def make_matmul(process: Process, place: int, compute: Int, scale: Int) -> None:
    types = {Matmul.COMPUTE_TYPE: compute, Matmul.SCALE_TYPE: scale}
    defaults = {Matmul.EPILOGUE: 1, Matmul.AUX_TYPE: -1, Matmul.BIAS_TYPE: -1}
    _keep(process, place, [*types.items(), *defaults.items()])


def make_preference(process: Process, place: int) -> None:
    _keep(process, place, ())


def _declare(name: str, make: Callable[..., None], order: str) -> None:
    call_by_keyword(f"cublasLt{name}Create", make, f"place {order}")
    call_by_keyword(f"cublasLt{name}Init_internal", make, f"place _ {order}")
    call(f"cublasLt{name}SetAttribute")(set_attribute)
    call(f"cublasLt{name}GetAttribute")(get_attribute)


def set_attribute(process: Process, handle: int, attribute: Int, value: int, size: int) -> None:
    require(value and 0 < size <= 8, f"attribute {attribute} is null or has the wrong size")
    [raw] = process.host.get(value, f"{size}s")
    described(process, handle, Attributes)[attribute] = int.from_bytes(raw, "little", signed=True)


def get_attribute(
    process: Process, handle: int, attribute: Int, answer: int, size: int, written: int
) -> None:
    """With no size it tells the room that is enough."""
    value, room = described(process, handle, Attributes)[attribute], min(size, 8)
    process.host.put(answer, f"{room}s", value.to_bytes(8, "little", signed=True))
    process.host.put(written, "Q", room or 8)


_declare("MatrixLayout", make_layout, "code rows columns leading")
_declare("MatmulDesc", make_matmul, "compute scale")
_declare("MatmulPreference", make_preference, "")
