"""Blackwell's `tcgen05` products. Only their size is traced, from the instruction descriptor."""

import numpy as np

from kernelcast.sass.instruction import Instruction
from kernelcast.sass.operands import NONE
from kernelcast.trace.access_costs import LANES, TARGET, WAVEFRONTS
from kernelcast.trace.accesses import Accesses
from kernelcast.trace.values import ZERO, Array

_PASS_FMAS = 16 * 8 * 16
"""A product is recorded as so many passes of the smallest matrix instruction."""
_DEPTHS = {"UTCHMMA": 16, "UTCOMMA": 64}


def record_product(accesses: Accesses, index: int, instruction: Instruction, lanes: Array) -> None:
    machine, op = accesses.machine, instruction.op
    if not machine.whole_warps:
        return
    accesses.notes.add(
        "tcgen05 products are timed at the tensor cores' peak rate, and their results are not "
        "computed; tensor memory is not modelled",
        instruction,
    )
    number = next((o.uniform for o in op.sources if o.text.startswith("idesc")), NONE)
    bits = (ZERO if number == NONE else machine.values[number])[:, 0].astype(np.int64)
    # The fields of the PTX ISA's instruction descriptor: N / 8 from bit 17, M / 16 from bit 24.
    fmas = (bits >> 17 & 63) * 8 * (bits >> 24 & 31) * 16 * _DEPTHS.get(op.opcode, 32)
    pattern, columns = accesses.recorder.new_pattern()
    columns[:, WAVEFRONTS] = fmas // _PASS_FMAS * lanes.any(1)
    columns[:, LANES], columns[:, TARGET] = lanes.sum(1), -1
    accesses.recorder.access(index, pattern)
