"""Double-precision arithmetic in a kernel whose data is not double."""

import re
from collections.abc import Iterator

import numpy as np

from kernelcast.advice.source_text import DOUBLE_LITERAL
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial, respelled
from kernelcast.sass.instruction import NO_BARRIER, Instruction
from kernelcast.sass.opcodes import Unit
from kernelcast.support.arrays import Array

_SINGLE = {"DADD": "FADD", "DMUL": "FMUL", "DFMA": "FFMA", "DSETP": "FSETP"}
_WIDENING = 1e-2
"""With double buffers too, it is stray only if floats are widened this often per FP64 operation."""


def stray(subject: Subject) -> Array:
    """The FP64 instructions and conversions, outside the functions of floats. There are none if
    the kernel's data is double and few floats are widened."""
    executions, own = subject.totals.executions, np.ones(len(subject.code), bool)
    for calls in (each for each in subject.maths if not each.function.startswith("double")):
        own &= ~calls.instructions
    double = subject.running(*_SINGLE) & own
    converts = subject.running("F2F", "F2I", "I2F", "FRND") & subject.modified("F64") & own
    widenings = executions[converts & (subject.names == "F2F")].sum()
    has_doubles = _has_doubles(subject) or (
        not widenings and 8 in subject.lane_bytes[subject.loads]
    )
    is_meant = has_doubles and widenings <= _WIDENING * executions[double].sum()
    return np.asarray((double | converts) & (double.any() and not is_meant))


def _has_doubles(subject: Subject) -> bool:
    return any(each.dtype == "f64" for each in subject.trace.allocations)


def suspects(subject: Subject) -> Iterator[Suspect]:
    executions, slow, gpu = subject.totals.executions, stray(subject), subject.setting.gpu
    if not slow.any():
        return

    def trial() -> Trial:
        indices = np.flatnonzero(slow).tolist()
        return subject.trial.with_code({index: _single(subject.code[index]) for index in indices})

    cycles = executions * subject.setting.pipe_cycles * slow
    on_unit = subject.setting.units[slow] == Unit.FP64
    yield Suspect(
        cycles,
        f"{executions[slow].sum() / executions.sum():.0%} of the instructions are FP64 or convert "
        f"to it, and this card runs FP64 at 1/{gpu.rates.fp32 / (gpu.rates.fp64 or 2):.0f} of FP32",
        _remedy(subject, subject.worst(subject.at_callers(cycles))),
        "low" if _has_doubles(subject) else "high",
        (2 + 2 * float(on_unit.mean())) * subject.time_share(cycles.sum()),
        trial,
    )


def _remedy(subject: Subject, worst: int) -> str:
    line, source = subject.source.at(worst), subject.source
    literal = next(iter(DOUBLE_LITERAL.findall(line)), None)
    lists = re.findall(r"[;{]\s*(?:const\s+)?double\b([^;]*)", source.whole)
    names = set(re.findall(r"\bdouble\b[\s*&]*(?:const\s+|__restrict__\s+)*(\w+)", source.whole))
    names.update(re.findall(r",\s*(\w+)\s*=", " ".join(lists)))
    doubles = [f"`{name}`" for name in dict.fromkeys(re.findall(r"\w+", line)) if name in names]
    functions = [name for name in source.maths_at(worst) if name[-1] != "f" or name == "erf"]
    steps = [f"if floats have digits enough, make {' and '.join(doubles)} float"] * bool(doubles)
    steps += [f"write its constants as floats ({literal}f, not {literal})"] * bool(literal)
    steps += [f"call {name}f for {name}" for name in functions[:1]]
    text = subject.say(
        ", and ".join(steps)
        or "make its variables and constants float, and call the float functions",
        triton="keep the values in tl.float32, with .to(tl.float32) where a tensor or a "
        "scalar is FP64",
        numba=f"wrap its constants, as in float32({literal or 0.5}): a Python float is a "
        "double, and so is a float32 times an int64",
    )
    return text[0].upper() + text[1:]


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
