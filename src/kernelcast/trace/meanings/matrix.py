"""A warp's matrix products, on the fragment layouts of the PTX ISA.

Lane 4g + t holds part of row g of each band of eight rows: the t-th quarter of each run of columns.
Products are summed in double precision and rounded once, so the last bit can differ from a card's.
"""

import re

import numpy as np

from kernelcast.sass.instruction import Operation
from kernelcast.sass.operands import Operand
from kernelcast.sass.signatures import mma_input_bits, mma_shape
from kernelcast.trace.meanings.formats import decode, encode
from kernelcast.trace.meanings.integer import saturate
from kernelcast.trace.meanings.table import UnknownFormError, View, meaning
from kernelcast.trace.values import Array

_INPUT = re.compile(r"BF16|TF32|E\dM\d|[SU][48]")
_PLAIN_INPUT = {"H": "F16", "D": "F64", "B": "U1", "I": "S8", "Q": "E4M3"}
_BITS = {"F64": 64, "F32": 32, "TF32": 32, "S32": 32, "F16": 16, "BF16": 16, "E4M3": 8, "E5M2": 8}
_BITS |= {"S8": 8, "U8": 8, "S4": 4, "U4": 4, "U1": 1}


def element_types(op: Operation) -> tuple[str, str, str]:
    """Those of A, of B and of the sums. Sparse and block-scaled products are refused."""
    inputs = [m for m in op.modifiers if _INPUT.fullmatch(m)] or [_PLAIN_INPUT[op.opcode[0]]]
    if {"SP", "SF"} & {*op.modifiers} or _BITS[inputs[0]] != mma_input_bits(
        op.opcode, op.modifiers
    ):
        raise UnknownFormError(op.text)
    sums = "F16" if "F16" in op.modifiers else "F32"
    return inputs[0], inputs[-1], {"D": "F64", "I": "S32", "B": "S32"}.get(op.opcode[0], sums)


def elements(words: Array, name: str) -> Array:
    """The numbers that are packed in the words along the last axis, as float64."""
    if name == "F64":
        return np.ascontiguousarray(words).view(np.float64)
    bits = _BITS[name]
    fields = words[..., None] >> np.arange(0, 32, bits, dtype=np.uint32) & (1 << bits) - 1
    return number(fields.reshape(*words.shape[:-1], -1), name)


def number(field: Array, name: str) -> Array:
    if name[0] not in "SU":
        return decode(field, name)
    sign = (name[0] == "S") << _BITS[name] - 1
    return ((field.astype(np.int64) ^ sign) - sign).astype(np.float64)


def gathered(words: list[Array], name: str, warps: int, height: int, run: int = 0) -> Array:
    """Each warp's matrix. A lane holds `run` neighbours in a row, or else a register's worth."""
    held = elements(np.stack([np.broadcast_to(word, (warps, 32)) for word in words], -1), name)
    parts = held.reshape(warps, 8, 4, -1, height // 8, run or max(32 // _BITS[name], 1))
    return parts.transpose(0, 4, 1, 3, 2, 5).reshape(warps, height, -1)


def scattered(op: Operation, sums: Array, name: str) -> list[Array]:
    """The registers that hold each warp's matrix of sums."""
    warps, height, _ = sums.shape
    parts = sums.reshape(warps, height // 8, 8, -1, 4, 2).transpose(0, 2, 4, 3, 1, 5)
    held = np.ascontiguousarray(parts).reshape(warps, 32, -1)
    words: Array
    if name == "F64":
        words = held.view(np.uint32)
    elif name == "S32":
        held = saturate(held, name) if "SAT" in op.modifiers else held
        words = held.astype(np.int64).astype(np.uint32)
    else:
        words = encode(held, name)
        words = words[..., ::2] | words[..., 1::2] << 16 if name == "F16" else words
    return list(np.ascontiguousarray(np.moveaxis(words, -1, 0)))


def with_sign(operand: Operand, matrix: Array) -> Array:
    matrix = np.abs(matrix) if operand.absolute else matrix
    return -matrix if operand.negate else matrix


def product(op: Operation, a: Array, b_transposed: Array) -> Array:
    b = b_transposed.swapaxes(1, 2)
    result: Array = a @ (1 - b) + (1 - a) @ b if "XOR" in op.modifiers else a @ b
    return result


@meaning("HMMA IMMA DMMA QMMA BMMA", View.WORDS, across_lanes=True)
def multiply_matrices(
    op: Operation, active: Array, a: list[Array], b: list[Array], c: list[Array], *_: Array
) -> list[Array]:
    (m, n, _depth), (a_type, b_type, sum_type) = mma_shape(op.modifiers), element_types(op)
    if any(modifier.startswith("STEP") for modifier in op.modifiers):
        raise UnknownFormError(op.text)
    warps = len(active)
    left = with_sign(op.sources[0], gathered(a, a_type, warps, m))
    right = with_sign(op.sources[1], gathered(b, b_type, warps, n))
    before = with_sign(op.sources[2], gathered(c, sum_type, warps, m, run=2))
    return scattered(op, product(op, left, right) + before, sum_type)
