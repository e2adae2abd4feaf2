"""Floating-point arithmetic and conversions. Denormals are kept, whatever `.FTZ` says."""

import functools
from collections.abc import Callable

import numpy as np

from kernelcast.sass.instruction import Operation
from kernelcast.sass.operands import Kind
from kernelcast.sass.signatures import conversion_types
from kernelcast.trace.meanings.formats import decode, encode, half_format, rounded
from kernelcast.trace.meanings.integer import Results, saturate
from kernelcast.trace.meanings.table import (
    UnknownFormError,
    View,
    both_senses,
    combine,
    compare,
    meaning,
    modifier,
    relation_of,
)
from kernelcast.trace.values import TRUE, ZERO, Array, join

_SCALES = {"D2": 0.5, "D4": 0.25, "D8": 0.125, "M2": 2.0, "M4": 4.0, "M8": 8.0}


@meaning("FADD FADD32I", View.FLOAT)
def add(op: Operation, a: Array, b: Array) -> Array:
    return rounded(op, a.astype(np.float64) + b)


@meaning("FMUL FMUL32I", View.FLOAT)
def multiply(op: Operation, a: Array, b: Array) -> Array:
    scale = next((_SCALES[m] for m in op.modifiers if m in _SCALES), 1.0)
    return rounded(op, a.astype(np.float64) * b * scale)


@meaning("FFMA FFMA32I", View.FLOAT)
def multiply_add(op: Operation, a: Array, b: Array, c: Array) -> Array:
    return rounded(op, a.astype(np.float64) * b + c)


@meaning("FADD2 FMUL2 FFMA2", View.WORDS)
def in_pairs(op: Operation, *sources: list[Array]) -> list[Array]:
    """Blackwell's operations on two floats at once. A source without `.F32x2` serves both."""
    if len(sources) != (3 if op.opcode == "FFMA2" else 2):
        raise UnknownFormError(op.text)
    single: Callable[..., Array] = multiply_add
    if op.opcode != "FFMA2":
        single = add if op.opcode == "FADD2" else multiply
    pairs = []
    for operand, words in zip(op.sources, sources, strict=True):
        if operand.kind is Kind.IMMEDIATE:
            words = [np.full((1, 1), operand.value, np.float32)]
        floats = [word.view(np.float32) for word in words]
        low, high = floats if "F32x2" in operand.suffix else floats[:1] * 2
        pair = (high, low) if "LO_HI" in operand.suffix else (low, high)
        sign = -1 if operand.negate else 1
        pairs.append([sign * (np.abs(x) if operand.absolute else x) for x in pair])
    return [single(op, *halves).view(np.uint32) for halves in zip(*pairs, strict=True)]


@meaning("DADD", View.FLOAT)
def double_add(op: Operation, a: Array, b: Array) -> Array:
    return rounded(op, a.astype(np.longdouble) + b, np.float64) if op.modifiers else a + b


@meaning("DMUL", View.FLOAT)
def double_multiply(op: Operation, a: Array, b: Array) -> Array:
    return rounded(op, a.astype(np.longdouble) * b, np.float64) if op.modifiers else a * b


@meaning("DFMA", View.FLOAT)
def double_multiply_add(op: Operation, a: Array, b: Array, c: Array) -> Array:
    """In exact partial products, so that the low bits of a × b survive when c cancels the rest."""
    a_high, b_high = (
        (x.view(np.int64) & -(1 << 27)).view(np.float64).astype(np.longdouble) for x in (a, b)
    )
    a_low, b_low = a - a_high, b - b_high
    total = a_high * b_high + c + (a_high * b_low + a_low * b_high) + a_low * b_low
    plain = a.astype(np.longdouble) * b + c
    return rounded(op, np.where(np.isfinite(total) & (a != 0) & (b != 0), total, plain), np.float64)


@meaning("FSEL", View.FLOAT)
def select(op: Operation, a: Array, b: Array, chosen: Array) -> Array:
    return np.where(chosen, a, b)


@meaning("FMNMX FMNMX3", View.FLOAT, fewest=2)
def min_max(op: Operation, *sources: Array) -> Array:
    *values, least = sources
    low, high = (np.minimum, np.maximum) if "NAN" in op.modifiers else (np.fmin, np.fmax)
    return np.where(least, functools.reduce(low, values), functools.reduce(high, values))


@meaning("FSETP DSETP", View.FLOAT)
def set_predicate(op: Operation, a: Array, b: Array, other: Array = TRUE) -> Results:
    if "MIN" in op.modifiers or "MAX" in op.modifiers:
        first = (a < b if "MIN" in op.modifiers else a > b) | np.isnan(b)
        return combine(op, first, other), combine(op, np.isnan(a) & np.isnan(b), other)
    return both_senses(op, compare(relation_of(op), a, b), other)


@meaning("FSET", View.FLOAT)
def set_value(op: Operation, a: Array, b: Array, other: Array = TRUE) -> Array:
    test = combine(op, compare(relation_of(op), a, b), other)
    return test.astype(np.float32) if "BF" in op.modifiers else -test.astype(np.int32)


@meaning("FCHK", View.FLOAT)
def check_division(op: Operation, a: Array, b: Array) -> Array:
    """Whether a / b needs the slow path: it does near the ends of the exponent range."""

    def ordinary(x: Array) -> Array:
        return (np.abs(x) > 2.0**-100) & (np.abs(x) < 2.0**120)

    return ~(ordinary(a) & ordinary(b) & ordinary(a / b))


_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "RCP": lambda x: 1 / x,
    "RSQ": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "EX2": np.exp2,
    "LG2": np.log2,
    "TANH": np.tanh,
    "SIN": lambda turns: np.sin(2 * np.pi * turns),
    "COS": lambda turns: np.cos(2 * np.pi * turns),
}


@meaning("MUFU", View.FLOAT)
def special_function(op: Operation, a: Array) -> Array:
    name = modifier(op, 0)
    if name.endswith("64H"):
        source = op.sources[0]
        double = join(ZERO, a.view(np.uint32)).view(np.float64)
        if source.kind is Kind.IMMEDIATE and isinstance(source.value, float):
            double = np.full((1, 1), source.value)
        return _FUNCTIONS[name[:3]](double).view(np.uint64) >> 32
    if narrow := next((m for m in op.modifiers if m in ("F16", "BF16")), None):
        return encode(_FUNCTIONS[name](_narrow_source(op, a, narrow)), narrow)
    return _FUNCTIONS[name](a.astype(np.float64)).astype(np.float32)


def _narrow_source(op: Operation, a: Array, name: str) -> Array:
    """A source read as a float, which may in truth be a half in one end of the register."""
    if name not in ("F16", "BF16"):
        return a.astype(np.float64)
    source = op.sources[0]
    if source.suffix.startswith("H1"):
        return decode(a.view(np.uint32) >> 16, name)
    half = decode(a.view(np.uint32), name)
    half = np.abs(half) if source.absolute else half
    return -half if source.negate else half


def _whole(op: Operation, value: Array) -> Array:
    modes = {"FLOOR": np.floor, "CEIL": np.ceil, "TRUNC": np.trunc}
    return next((modes[m] for m in op.modifiers if m in modes), np.rint)(value)


def _as_format(op: Operation, value: Array, name: str) -> Array:
    if name in ("F32", "F64"):
        return rounded(op, value, np.float32 if name == "F32" else np.float64)
    return encode(rounded(op, value, np.float16) if name == "F16" else value, name)


@meaning("F2F FRND", View.FLOAT)
def float_to_float(op: Operation, a: Array) -> Array:
    result, source = conversion_types(op.opcode, op.modifiers)
    value = _narrow_source(op, a, source)
    return _as_format(op, _whole(op, value) if "FRND" in op.opcode else value, result)


@meaning("F2I", View.FLOAT)
def float_to_integer(op: Operation, a: Array) -> Array:
    result, source = conversion_types(op.opcode, op.modifiers)
    value = np.nan_to_num(_whole(op, _narrow_source(op, a, source))).astype(np.longdouble)
    return saturate(value, result).astype(np.uint64 if result[0] == "U" else np.int64)


@meaning("F2IP", View.FLOAT)
def floats_to_bytes(op: Operation, a: Array, b: Array, c: Array) -> Array:
    high, low = (
        saturate(np.nan_to_num(_whole(op, x)), modifier(op, 0)).astype(np.int64) & 0xFF
        for x in (a, b)
    )
    return c.view(np.uint32) << 16 | high << 8 | low


@meaning("I2F I2FP")
def integer_to_float(op: Operation, a: Array) -> Array:
    result, source = conversion_types(op.opcode, op.modifiers)
    part = op.sources[0].suffix
    if part[:1] in ("B", "H"):
        a = a >> int(part[1:2]) * (8 if part[0] == "B" else 16)
    whole = a.astype(f"{'i' if source[0] == 'S' else 'u'}{int(source[1:]) // 8}")
    return _as_format(op, whole.astype(np.longdouble if "64" in source else np.float64), result)


@meaning("F2FP", View.FLOAT, fewest=1)
def pack_floats(op: Operation, *sources: Array) -> Array:
    names = [m for m in op.modifiers if m in ("F16", "BF16", "TF32", "F32", "E4M3", "E5M2")]
    result, source = (*names, "F32")[:2] if names else ("F16", "F32")
    bits = {"E4M3": 8, "E5M2": 8, "TF32": 32}
    if source != "F32":
        word = sources[0].view(np.uint32) >> (16 if op.sources[0].suffix == "H1" else 0)
        values = [decode(word >> bits.get(source, 16), source), decode(word, source)]
    else:
        values = list(sources[:2])
    if "RELU" in op.modifiers:
        values = [np.maximum(value, 0) for value in values]
    if result == "TF32":
        return encode(values[-1], result)
    if len(values) < 2:
        raise UnknownFormError(op.text)
    packed: Array = encode(values[0], result) << bits.get(result, 16) | encode(values[1], result)
    if any(m.endswith("MERGE_C") for m in op.modifiers):
        packed = packed & 0xFFFF | sources[-1].view(np.uint32) << 16
    return packed


def _halves(op: Operation, pair: Array) -> Array:
    if "F32" in op.modifiers:
        return rounded(op, pair[0])
    if "RELU" in op.modifiers:
        pair = np.maximum(pair, 0)
    low, high = encode(rounded(op, pair, np.float64), half_format(op))
    packed: Array = low | high << 16
    return packed


@meaning("HADD2", View.HALVES)
def half_add(op: Operation, a: Array, b: Array) -> Array:
    return _halves(op, a + b)


@meaning("HMUL2", View.HALVES)
def half_multiply(op: Operation, a: Array, b: Array) -> Array:
    return _halves(op, a * b)


@meaning("HFMA2", View.HALVES)
def half_multiply_add(op: Operation, a: Array, b: Array, c: Array, *_: Array) -> Array:
    return _halves(op, a * b + c)


@meaning("HMNMX2 VHMNMX", View.HALVES, fewest=2)
def half_min_max(op: Operation, *sources: Array) -> Array:
    return _halves(op, min_max(op, *sources))


@meaning("HSETP2", View.HALVES)
def half_set_predicate(op: Operation, a: Array, b: Array, other: Array = TRUE) -> Results:
    low, high = compare(relation_of(op), a, b)
    if "H_AND" in op.modifiers:
        low, high = low & high, ~(low & high)
    return combine(op, low, other), combine(op, high, other)


@meaning("HSET2", View.HALVES)
def half_set_value(op: Operation, a: Array, b: Array, other: Array = TRUE) -> Array:
    test = combine(op, compare(relation_of(op), a, b), other)
    if "BF" in op.modifiers:
        return _halves(op, test.astype(np.float64))
    low, high = test * np.uint32(0xFFFF)
    packed: Array = low | high << 16
    return packed
