"""A warp group's matrix products, whose operands lie in shared memory as descriptors say.

Each of the four warps computes 16 rows. The layouts are the PTX ISA's canonical ones.
"""

import numpy as np

from kernelcast.sass.instruction import Operation
from kernelcast.sass.operands import Kind
from kernelcast.sass.signatures import mma_input_bits, mma_shape
from kernelcast.trace.machine import Machine
from kernelcast.trace.meanings import View, matrix
from kernelcast.trace.meanings.table import UnknownFormError
from kernelcast.trace.values import KNOWN, Array

_ROW_BYTES = np.array([16, 128, 64, 32])
"""By a descriptor's swizzle mode. A core matrix has eight such rows; 16 means no swizzle."""


def multiply(machine: Machine, op: Operation, lanes: Array) -> None:
    (_, n, _), (a_type, b_type, sum_type) = mma_shape(op.modifiers), matrix.element_types(op)
    if not (op.sources and op.destinations):
        raise UnknownFormError(op.text)
    rows = np.flatnonzero(lanes.any(1))
    warps, first = len(lanes), op.sources[0]
    descriptors, addend, *rest = op.sources[first.kind is Kind.REGISTER :]
    options = descriptors.suffix.split(".")

    def stored(name: str, element: str, index: Array) -> Array:
        register = descriptors.uniform + 2 * (name == "B")
        tile = _tile(machine, op, rows, register, index, f"tnsp{name}" in options, element)
        return -tile if f"neg{name}" in options else tile

    if first.kind is Kind.REGISTER:
        held = matrix.gathered(machine.read(first, View.WORDS), a_type, warps, 16)
        a = matrix.with_sign(first, held[rows]) * (-1 if "negA" in options else 1)
    else:
        a = stored("A", a_type, (rows % machine.warps % 4 * 16)[:, None] + np.arange(16))
    sums = matrix.gathered(machine.read(addend, View.WORDS), sum_type, warps, 16, run=2)
    for scale in (operand for operand in rest if operand.kind is Kind.PREDICATE):
        sums = np.where(machine.read(scale)[:, :1, None], sums, 0)
    sums[rows] += matrix.product(op, a, stored("B", b_type, np.arange(n)[None, :]))
    machine.write(op.destinations[0], matrix.scattered(op, sums, sum_type), KNOWN, lanes)


def _tile(
    machine: Machine,
    op: Operation,
    rows: Array,
    register: int,
    index: Array,
    transposed: bool,
    element: str,
) -> Array:
    """For each of `rows`, the K elements at each `index` along M or N."""
    low, high = (
        np.broadcast_to(word, machine.shape)[rows, :1, None].astype(np.int64)
        for word in machine.values[register : register + 2]
    )
    start, leading, stride = ((field & 0x3FFF) << 4 for field in (low, low >> 16, high))
    width, index = _ROW_BYTES[high >> 30], index[:, :, None]
    if transposed:
        size, depth = mma_input_bits(op.opcode, op.modifiers) // 8, mma_shape(op.modifiers)[2]
        along, across = index * size, np.arange(depth)
        leading, stride = np.where(width == 16, (stride, leading), (leading, stride))
    else:
        size, along, across = 4, np.arange(0, 32, 4), index
    address = start + along % width + along // width * leading
    address = address + across % 8 * width + across // 8 * stride
    address ^= ((address >> 7) - (high >> 17 & 7) & width // 16 - 1) << 4
    home = machine.block_of_row[rows, :, None] * machine.shared_bytes
    bits, _ = machine.shared.read(home + address % machine.shared_bytes, size)
    return matrix.number(bits, element) if transposed else matrix.elements(bits, element)
