"""Double-precision arithmetic in a kernel whose data is not double."""

from collections.abc import Iterator

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial, respelled
from kernelcast.sass.instruction import NO_BARRIER, Instruction
from kernelcast.sass.opcodes import Unit

_SINGLE = {"DADD": "FADD", "DMUL": "FMUL", "DFMA": "FFMA", "DSETP": "FSETP"}
_WIDENING = 1e-2
"""With double buffers too, it is stray only if floats are widened this often per FP64 operation."""


def suspects(subject: Subject) -> Iterator[Suspect]:
    executions, double = subject.totals.executions, subject.running(*_SINGLE)
    wide = np.array(["F64" in instruction.op.modifiers for instruction in subject.code])
    converts = subject.running("F2F", "F2I", "I2F", "FRND") & wide
    widenings = executions[converts & (subject.names == "F2F")].sum()
    has_doubles = any(each.dtype == "f64" for each in subject.trace.allocations)
    has_doubles |= bool((subject.lane_bytes[subject.loads] == 8).any() and not widenings)
    if not double.any() or (has_doubles and widenings <= _WIDENING * executions[double].sum()):
        return

    def trial() -> Trial:
        indices = np.flatnonzero(double | converts).tolist()
        return subject.trial.with_code({index: _single(subject.code[index]) for index in indices})

    gpu, slow = subject.setting.gpu, double | converts
    cycles = executions * subject.setting.pipe_cycles * slow
    on_unit = subject.setting.units[slow] == Unit.FP64
    yield Suspect(
        cycles,
        f"{executions[slow].sum() / executions.sum():.0%} of the instructions are FP64 or convert "
        f"to it, and this card runs FP64 at 1/{gpu.rates.fp32 / (gpu.rates.fp64 or 2):.0f} of FP32",
        "Write constants as floats (0.5f, not 0.5), and call the float functions (expf, sqrtf)",
        "low" if has_doubles else "high",
        (2 + 2 * float(on_unit.mean())) * subject.time_share(cycles.sum()),
        trial,
    )


def _single(instruction: Instruction) -> Instruction | None:
    op, control = instruction.op, instruction.control
    if op.opcode == "F2F":
        return None
    if op.opcode not in _SINGLE:
        return respelled(instruction, op.text.replace(".F64", ""))
    stall = 1 if control.write_barrier != NO_BARRIER else max(control.stall // 2, 1)
    control = control._replace(stall=stall, read_barrier=NO_BARRIER)
    text = op.text.replace(op.opcode, _SINGLE[op.opcode])
    return respelled(instruction, text)._replace(control=control)
