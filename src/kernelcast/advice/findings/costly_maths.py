"""Calls of the maths library, and divisions, that have a much cheaper form."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernelcast.advice.maths_calls import Calls, spelled
from kernelcast.advice.powers import powers_in
from kernelcast.advice.records import Confidence
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial, respelled
from kernelcast.sass.instruction import NO_BARRIER, Instruction

_SHORT = 12
_OFTEN = 0.02
"""The share of calls from which a slow path is worth naming."""
_SPECIAL, _MULTIPLY, _DOUBLE = "MUFU.RCP R0, R0", "FMUL R0, R0, R0", "DMUL R0, R0, R0"
_BY_MULTIPLIER = "IMAD.HI.U32 R0, R0, R0, RZ", "SHF.R.U32.HI R0, RZ, R0, R0", "IMAD R0, R0, R0, R0"


class _Fast(NamedTuple):
    """A function of floats, and its approximate form."""

    name: str
    cuda: str
    libdevice: str | None
    instructions: tuple[str, ...]
    """As it compiles without -ftz, when it also scales very small values."""
    caveat: str


_SCALED = "FSETP.GEU.AND P0, PT, R0, R0, PT", _MULTIPLY, _SPECIAL, _MULTIPLY
_SELECT = "FSEL R0, R0, R0, P0"
_FAST = {
    "pow": _Fast(
        "powf", "__powf", "fast_powf", (*_SCALED, _MULTIPLY, *_SCALED), "for a positive base"
    ),
    "sine": _Fast(
        "sinf or cosf",
        "__sinf or __cosf",
        "fast_sinf or fast_cosf",
        (_MULTIPLY, _SPECIAL),
        "for angles within about ±π",
    ),
    "log": _Fast(
        "logf", "__logf", "fast_logf", (*_SCALED, _MULTIPLY), "with an error of about 2^-21"
    ),
    "exp": _Fast(
        "expf",
        "__expf",
        "fast_expf",
        (_MULTIPLY, *_SCALED),
        "with an error that grows with the argument",
    ),
    "tanh": _Fast("tanhf", "__tanhf", None, (_SPECIAL,), "which keeps about 11 bits"),
    "sqrt": _Fast("sqrtf", "x * rsqrtf(x)", None, (*_SCALED, _MULTIPLY), "for x above 0"),
}


class _Change(NamedTuple):
    remedy: str
    instructions: tuple[str, ...]
    confidence: Confidence = "medium"


def suspects(subject: Subject) -> Iterator[Suspect]:
    runs = subject.totals.executions
    for calls in subject.maths:
        chosen = calls.instructions
        blame = subject.at_callers(runs * chosen)
        worst, count = subject.worst(blame), runs[calls.marks].sum()
        share, slow = runs[chosen].sum() / runs.sum(), min(calls.slow_calls / count, 1)
        evidence = (
            f"{_name(subject, calls, worst)} takes {runs[chosen].sum() / count:.0f} instructions "
            f"each time, {share:.0%} of all"
        )
        if slow >= _OFTEN and calls.function in _SLOW_FOR:
            evidence += f"; {slow:.0%} of the warps take its slow path, {_SLOW_FOR[calls.function]}"
        change = _change(subject, calls, worst, slow >= _OFTEN)
        yield Suspect(
            blame,
            evidence,
            change.remedy,
            "low" if slow >= _OFTEN and subject.trace.guessed_data else change.confidence,
            float(min(max(share, subject.stalls[chosen].sum()) * 1.5, 1)),
            functools.partial(_replaced, subject, calls, change.instructions),
        )


_SLOW_FOR = {
    "division": "which is for a zero, an infinity or a very large or small operand",
    "double division": "which is for a zero or a very large or small operand",
    "reciprocal": "which is for a zero or a very large or small operand",
    "sqrt": "which is for a zero, a negative or a very small operand",
    "sine": "which reduces angles beyond 105,615, partly in FP64",
    "double sine": "which reduces angles beyond 2^31",
    "integer division": "which is for operands of over 32 bits",
}


def _name(subject: Subject, calls: Calls, worst: int) -> str:
    if written := spelled(calls.function, subject.source.maths_at(worst)):
        return f"`{written[0]}`" + " in double precision" * calls.function.startswith("double")
    return {
        "division": "A division",
        "reciprocal": "A division of 1",
        "double division": "A division of doubles",
        "integer division": "An integer division or remainder by a run-time value",
        "double pow": "pow in double precision",
        "double sine": "sin or cos in double precision",
    }.get(calls.function) or _FAST[calls.function].name


def _change(subject: Subject, calls: Calls, worst: int, slow: bool) -> _Change:
    function = calls.function
    if function.endswith("pow"):
        return _power(subject, worst, double=function != "pow")
    if function.endswith("sine") and (slow or function != "sine"):
        remedy = "Keep the angle small: count in turns, drop the whole ones, and then scale by 2π"
        if function != "sine":
            return _Change(remedy, ())
        return _Change(
            f"{remedy}. Then {_fast(subject, _FAST['sine'])}",
            (_MULTIPLY,) * 2 + _FAST["sine"].instructions,
        )
    if function == "integer division":
        return _integer_division(subject, calls)
    if function == "double division":
        remedy = "Where a divisor is used again, take its reciprocal once and multiply by that"
        return _Change(remedy, (_DOUBLE,), "low")
    if function in ("division", "reciprocal"):
        fast = subject.say(
            "__fdividef(x, y)", triton="the operator /", numba="fastmath=True in cuda.jit"
        )
        remedy = (
            f"Use {fast}, which has no slow path and errs in the last two bits. Where a divisor "
            "is used again, multiply by its reciprocal"
        )
        return _Change(remedy, (*_SCALED, _SELECT, _SELECT), "high")
    remedy = _fast(subject, _FAST[function])
    return _Change(remedy[:1].upper() + remedy[1:], _FAST[function].instructions)


def _fast(subject: Subject, fast: _Fast) -> str:
    in_triton = (
        f"libdevice.{fast.libdevice}" if fast.libdevice else "tl.sqrt" * (fast.name == "sqrtf")
    )
    in_numba = f"cuda.libdevice.{fast.libdevice}" if fast.libdevice else "fastmath=True in cuda.jit"
    form = subject.say(fast.cuda, triton=in_triton or "2 * tl.sigmoid(2 * x) - 1", numba=in_numba)
    return f"use {form} if an approximation will do, {fast.caveat}"


def _power(subject: Subject, worst: int, double: bool) -> _Change:
    if powers := list(powers_in(subject.source.expanded_at(worst), subject.source.language)):
        first = powers[0]
        each = (_DOUBLE if double else _MULTIPLY,) * first.operations
        written = f"`{first.replacement}`"
        if len(first.base) > _SHORT:
            written = f"`{replace(first, base='t').replacement}`, with its base as t,"
        return _Change(f"Write {written} for `{first.written}`", each, "high")
    remedy = "If the exponent is a small whole number, multiply"
    if (
        double
    ):  # it has no approximate form, so an exponent that is seen to be another has no remedy
        return _Change("" if subject.source.at(worst) else remedy, (_DOUBLE,), "low")
    fast = _FAST["pow"]
    return _Change(f"{remedy}. Otherwise {_fast(subject, fast)}", fast.instructions)


def _integer_division(subject: Subject, calls: Calls) -> _Change:
    constant = subject.say(
        "a template parameter", triton="a tl.constexpr", numba="a global or a closure's value"
    )
    remedy = (
        f"Make the divisor a constant of the compilation, as {constant}, or pass a multiplier and "
        "a shift that the host has worked out for it. For indices, a grid of more dimensions "
        "needs no division"
    )
    starts = calls.inline & subject.running("I2F") & subject.modified("RP")
    varies = (starts & subject.dataflow.from_data).any()
    wide = calls.apart.any() or any(re.search(r"_[su]64", each.name) for each in subject.routines)
    cheaper: tuple[str, ...] = _BY_MULTIPLIER * 3 if wide else _BY_MULTIPLIER
    if not wide and subject.modified("U32")[starts].all():  # most multipliers then need 33 bits
        cheaper += _BY_MULTIPLIER[1:]
    return _Change(remedy, cheaper, "low" if varies else "medium")


def _replaced(subject: Subject, calls: Calls, cheaper: tuple[str, ...]) -> Trial:
    """For each call, the cheaper instructions take the places of those nearest to its mark."""
    changes: dict[int, Instruction | None] = dict.fromkeys(
        np.flatnonzero(calls.instructions).tolist()
    )
    runs, spare = subject.totals.executions, calls.inline & (subject.names != "BRA")
    for mark in np.flatnonzero(calls.marks).tolist():
        places = np.flatnonzero(spare & np.isclose(runs, runs[mark], rtol=0.05))
        nearest = sorted(places[np.argsort(abs(places - mark))[: len(cheaper)]].tolist())
        for index, text in zip(nearest, cheaper, strict=False):
            old = subject.code[index]
            control = old.control._replace(
                stall=2, write_barrier=NO_BARRIER, read_barrier=NO_BARRIER
            )
            changes[index], spare[index] = respelled(old, text)._replace(control=control), False
    return subject.trial.with_code(changes)
