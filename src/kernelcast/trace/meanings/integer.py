"""Integer, bit and predicate instructions."""

import functools
from collections.abc import Sequence

import numpy as np

from kernelcast.sass.instruction import Operation
from kernelcast.sass.operands import Kind
from kernelcast.trace.meanings.table import (
    UnknownFormError,
    View,
    both_senses,
    compare,
    meaning,
    modifier,
    relation_of,
)
from kernelcast.trace.values import FALSE, TRUE, ZERO, Array, constant, join, signed

Results = Array | tuple[Array, ...]


def as_typed(op: Operation, value: Array) -> Array:
    """Signed, unless a modifier says otherwise."""
    return value if "U32" in op.modifiers or "U64" in op.modifiers else signed(value)


def _addend(op: Operation, position: int, value: Array) -> Array:
    """A source widened for a sum with carry. The adder negates as ~x + 1, so -0 carries."""
    wide = value.astype(np.uint64)
    return np.where(value == 0, np.uint64(1 << 32), wide) if op.sources[position].negate else wide


@meaning("MOV MOV32I", View.WORDS)
def move(op: Operation, value: list[Array], *_: object) -> list[Array]:
    return value


@meaning("SEL")
def select(op: Operation, a: Array, b: Array, chosen: Array) -> Array:
    return np.where(chosen, a, b)


@meaning("IADD3 IADD IADD32I", fewest=1)
def add(op: Operation, *terms: Array) -> Results:
    if len(op.destinations) == 1 or op.destinations[0].width == 2:
        return functools.reduce(np.add, terms)
    total = functools.reduce(np.add, (_addend(op, i, term) for i, term in enumerate(terms)))
    return total, total >> 32 >= 1, total >> 32 >= 2


def _packing(op: Operation) -> str | None:
    """The type of the fields, where a register holds several: `S16` for `.S16x2`."""
    packed = next((m[:-2] for m in op.modifiers if m.endswith(("16x2", "8x4"))), None)
    return "U" + packed if packed and packed[0].isdigit() else packed


def _fields(value: Array, name: str) -> list[Array]:
    bits = int(name[1:])
    kind = f"{'i' if name[0] == 'S' else 'u'}{bits // 8}"
    return [(value >> shift).astype(kind).astype(np.int64) for shift in range(0, 32, bits)]


def _packed(fields: list[Array]) -> Array:
    bits = 32 // len(fields)
    words = ((field & (1 << bits) - 1) << bits * i for i, field in enumerate(fields))
    return functools.reduce(np.bitwise_or, words).astype(np.uint32)


@meaning("VIADD")
def vector_add(op: Operation, a: Array, b: Array) -> Array:
    name = _packing(op)
    if name is None and "ISAT" not in op.modifiers:
        return a + b
    name = name or ("U32" if "U32" in op.modifiers else "S32")
    first, second = (
        [-field for field in _fields(-value, name)] if source.negate else _fields(value, name)
        for source, value in zip(op.sources, (a, b), strict=False)
    )
    sums = [x + y for x, y in zip(first, second, strict=True)]
    return _packed([saturate(x, name) for x in sums] if "ISAT" in op.modifiers else sums)


@meaning("IMAD IMUL IMUL32I")
def multiply_add(
    op: Operation, a: Array, b: Array, c: Array = ZERO, carry: Array = FALSE
) -> Results:
    if "WIDE" not in op.modifiers and "HI" not in op.modifiers:
        low: Array = a * b + c
        return low if carry is FALSE else low + carry
    product = (as_typed(op, a).astype(np.int64) * as_typed(op, b)).view(np.uint64)
    partial = product + c
    total = partial + carry
    result = total if "WIDE" in op.modifiers else total >> 32
    return (result, (partial < product) | (total < partial)) if op.destinations[1:] else result


@meaning("LEA", fewest=3)
def shift_add(op: Operation, a: Array, b: Array, *rest: Array) -> Results:
    carry = FALSE
    if op.sources[-1].kind is Kind.PREDICATE:
        carry, rest = rest[-1], rest[:-1]
    if not rest:
        raise UnknownFormError(op.text)
    shift, negated = rest[-1], op.sources[0].negate
    shifted: Array
    if "HI" in op.modifiers:
        low = -a if negated else a
        high = signed(low) >> 31 if "SX32" in op.modifiers else rest[0]
        if op.sources[0].invert and "SX32" not in op.modifiers:
            high = ~high
        shifted = (join(low, high) << shift >> 32).astype(np.uint32)
        shifted = -shifted if negated else shifted
    else:
        shifted = a << shift
    if len(op.destinations) == 1:
        return shifted + b + carry
    total = _addend(op, 0, shifted) + _addend(op, 1, b) + carry
    return total, total >> 32 != 0


@meaning("SHF")
def funnel_shift(op: Operation, low: Array, shift: Array, high: Array) -> Array:
    if shift.dtype == bool:
        raise UnknownFormError(op.text)
    bits = 64 if "U64" in op.modifiers or "S64" in op.modifiers else 32
    shift = shift & bits - 1 if "W" in op.modifiers else np.minimum(shift, bits)
    pair = join(low, high)
    if "L" in op.modifiers:
        pair = pair << shift
    elif "S32" in op.modifiers or "S64" in op.modifiers:
        pair = signed(pair) >> shift
    else:
        pair = pair >> shift
    return pair >> 32 if "HI" in op.modifiers else pair


def _truth_table(table: int, inputs: tuple[Array, ...]) -> Array | bool:
    """Shannon expansion, so that common tables cost one or two array operations."""
    size = 1 << len(inputs)
    if table in (0, (1 << size) - 1):
        return table != 0
    first, half = inputs[0], size // 2
    high, low = table >> half, table & (1 << half) - 1
    if high == low:
        return _truth_table(low, inputs[1:])
    one, zero = _truth_table(high, inputs[1:]), _truth_table(low, inputs[1:])
    if isinstance(one, bool):
        rest = first if one else ~first
        return rest if isinstance(zero, bool) else rest | zero if one else rest & zero
    if isinstance(zero, bool):
        return ~first | one if zero else first & one
    return first & one | ~first & zero


@meaning("LOP3")
def logic(
    op: Operation, a: Array, b: Array, c: Array, table: Array, other: Array = FALSE
) -> Results:
    result = _truth_table(int(table[0, 0]), (a, b, c))
    if isinstance(result, bool):
        result = constant(-result)
    if len(op.destinations) == 1:
        return result
    return ((result != 0) & other if "PAND" in op.modifiers else (result != 0) | other), result


@meaning("PLOP3")
def predicate_logic(op: Operation, a: Array, b: Array, c: Array, *tables: Array) -> Results:
    inputs = tuple(x if x.dtype == bool else signed(x) < 0 for x in (a, b, c))
    results = (_truth_table(int(table[0, 0]), inputs) for table in tables)
    return tuple((TRUE if r else FALSE) if isinstance(r, bool) else r for r in results)


@meaning("ISETP")
def set_predicate(
    op: Operation, a: Array, b: Array, other: Array = TRUE, low_half: Array = FALSE
) -> Results:
    test = compare(relation_of(op), as_typed(op, a), as_typed(op, b))
    if "EX" in op.modifiers:
        test = np.where(a == b, low_half, test)
    return both_senses(op, test, other)


def _extreme(op: Operation, values: tuple[Array, ...], least: Array) -> Array:
    def best(rivals: Sequence[Array]) -> Array:
        low, high = functools.reduce(np.minimum, rivals), functools.reduce(np.maximum, rivals)
        chosen = np.where(least, low, high)
        return np.maximum(chosen, 0) if "RELU" in op.modifiers else chosen

    if name := _packing(op):
        return _packed([best(x) for x in zip(*(_fields(v, name) for v in values), strict=True)])
    return best([as_typed(op, value) for value in values])


@meaning("IMNMX VIMNMX VIMNMX3")
def min_max(op: Operation, *sources: Array) -> Results:
    values = tuple(source for source in sources if source.dtype != bool)
    if not 0 < len(values) < len(sources):
        raise UnknownFormError(op.text)
    best = _extreme(op, values, sources[len(values)])
    took_first = best.astype(values[0].dtype) == values[0]
    return tuple(took_first if d.kind is Kind.PREDICATE else best for d in op.destinations)


@meaning("VIADDMNMX")
def add_min_max(op: Operation, a: Array, b: Array, c: Array, least: Array) -> Array:
    return _extreme(op, (vector_add(op, a, b), c), least)


@meaning("IABS")
def absolute(op: Operation, a: Array) -> Array:
    return np.abs(signed(a))


@meaning("VABSDIFF")
def absolute_difference(op: Operation, a: Array, b: Array, c: Array) -> Array:
    return np.abs(as_typed(op, a).astype(np.int64) - as_typed(op, b)) + c


@meaning("VABSDIFF4")
def byte_differences(op: Operation, a: Array, b: Array, c: Array) -> Array:
    name = "U8" if "U8" in op.modifiers else "S8"
    gaps = [np.abs(x - y) for x, y in zip(_fields(a, name), _fields(b, name), strict=True)]
    return sum(gaps, c.astype(np.int64)) if "ACC" in op.modifiers else _packed(gaps)


@meaning("IDP")
def dot_product(op: Operation, a: Array, b: Array, c: Array) -> Array:
    first = _fields(a, modifier(op, -2))
    second = _fields(b >> 16 if "HI" in op.modifiers else b, modifier(op, -1))
    return sum((x * y for x, y in zip(first, second, strict=False)), c.astype(np.int64))


_PERMUTE_MODES = {
    "F4E": (0x3210, 0x4321, 0x5432, 0x6543),
    "B4E": (0x5670, 0x6701, 0x7012, 0x0123),
    "RC8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ECL": (0x3210, 0x3211, 0x3222, 0x3333),
    "ECR": (0x0000, 0x1110, 0x2210, 0x3210),
    "RC16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@meaning("PRMT")
def permute(op: Operation, a: Array, selector: Array, b: Array) -> Array:
    if selector.dtype == bool:
        raise UnknownFormError(op.text)
    if op.modifiers:
        selector = np.array(_PERMUTE_MODES[modifier(op, 0)], np.uint32)[selector & 3]
    pair, result = join(a, b), ZERO
    for position in range(4):
        nibble = selector >> 4 * position
        byte = (pair >> (nibble & 7) * 8).astype(np.uint32) & 0xFF
        if (nibble & 8).any():
            byte = np.where(nibble & 8, (byte >> 7) * 0xFF, byte)
        result = result | byte << 8 * position
    return result


@meaning("SGXT")
def extend(op: Operation, a: Array, bits: Array) -> Array:
    spare = 32 - (bits & 31 if "W" in op.modifiers else np.minimum(bits, 32))
    return np.where(spare == 32, 0, as_typed(op, a << spare) >> spare)


@meaning("BMSK")
def bit_mask(op: Operation, position: Array, bits: Array) -> Array:
    if "W" in op.modifiers:
        position, bits = position & 31, bits & 31
    return (constant(1) << bits) - 1 << position


@meaning("POPC")
def population_count(op: Operation, a: Array) -> Array:
    return np.bitwise_count(a)


@meaning("FLO")
def find_leading_one(op: Operation, a: Array) -> Results:
    if "U32" not in op.modifiers:
        a = np.where(signed(a) < 0, ~a, a)
    position = np.frexp(a.astype(np.float64))[1] - 1
    found = np.where(a == 0, -1, 31 - position) if "SH" in op.modifiers else position
    return found, a != 0


@meaning("BREV")
def reverse_bits(op: Operation, a: Array) -> Array:
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        a = (a & mask) << shift | a >> shift & mask
    return a.byteswap()


@meaning("I2I")
def narrow(op: Operation, a: Array) -> Array:
    return saturate(signed(a), modifier(op, 0))


@meaning("I2IP")
def narrow_pack(op: Operation, a: Array, b: Array, c: Array) -> Array:
    bits = int(modifier(op, 0)[1:])
    high, low = (saturate(signed(x), modifier(op, 0)) & (1 << bits) - 1 for x in (a, b))
    return (c.astype(np.int64) << bits | high) << bits | low


def saturate(value: Array, name: str) -> Array:
    """Clamp to the range of an integer type such as `U8` or `S32`."""
    bits = int(name[1:]) - (name[0] == "S")
    return np.clip(value, -(1 << bits) if name[0] == "S" else 0, (1 << bits) - 1)
