"""Shared-memory accesses whose lanes meet in a bank."""

import math
from collections.abc import Iterator

import numpy as np

from kernelcast.advice.bank_layout import Padding, find_padding
from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.emulator.access_costs import WAVEFRONTS
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import Array
from kernelcast.support.terminal import counted


def wasted_wavefronts(subject: Subject) -> Array:
    totals, words = subject.totals, np.maximum(subject.lane_bytes // 4, 1)
    wasted = np.maximum(totals.wavefronts - words * totals.executions, 0)
    return np.asarray(wasted * subject.accesses(Space.SHARED) * (wasted > 1e-3 * totals.wavefronts))


def suspects(subject: Subject) -> Iterator[Suspect]:
    totals, words = subject.totals, np.maximum(subject.lane_bytes // 4, 1)
    wasted = wasted_wavefronts(subject)
    if not (chosen := wasted > 0).any():
        return
    worst = subject.worst(wasted)
    taken = totals.wavefronts[worst] / totals.executions[worst]
    padding = padding_for(subject, wasted)

    is_certain = subject.source.language != "triton" and not subject.trace.guessed_data

    def conflict_free(patterns: Array, owners: Array) -> None:
        patterns[..., WAVEFRONTS] = np.minimum(patterns[..., WAVEFRONTS], words[owners, None])

    def trial() -> Trial:
        clean = subject.trial.with_patterns(chosen, conflict_free)
        if padding is None or padding.swizzles:
            return clean
        grown = math.ceil(subject.forecast.shared_bytes * padding.growth)
        return clean.with_resources(shared_bytes=grown)

    yield Suspect(
        wasted,
        f"{taken / words[worst]:.3g}-way conflict, {taken - words[worst]:.3g} of {taken:.3g} "
        f"wavefronts wasted{subject.array(worst, ', in ')}",
        subject.say(
            by_hand := _remedy(padding, int(subject.lane_bytes[worst]), _widest(subject)),
            triton="Triton lays this tile out itself: try other block sizes or another num_warps, "
            "or avoid the tl.trans or reshape that makes it",
            numba=by_hand,
        ),
        "high" if padding and is_certain else "low",
        2 * subject.time_share(wasted.sum() * subject.setting.wavefront_cycles),
        trial,
    )


def padding_for(subject: Subject, wasted: Array) -> Padding | None:
    seen = subject.trace.timeline.conflicts
    sample = next((i for line in subject.by_line(wasted) for i in line if i in seen), None)
    if sample is None:
        return None
    size, totals = int(subject.lane_bytes[sample]), subject.totals
    ways = totals.wavefronts[sample] / totals.executions[sample] / max(size // 4, 1)
    # With too few lanes for the usual conflict, it is one level of a tree, whose step is no row.
    has_rows = bool(np.count_nonzero(seen[sample] >= 0) >= ways - 0.5)
    return find_padding(seen[sample], size, _widest(subject), has_rows)


def _widest(subject: Subject) -> int:
    return int(subject.lane_bytes[subject.accesses(Space.SHARED)].max())


def _remedy(padding: Padding | None, size: int, widest: int) -> str:
    if padding is None:
        return "No padding suits these addresses: let neighbouring threads use neighbouring words"
    words = padding.pad_bytes // 4
    pad = counted(words, "word")
    if padding.pitch_bytes is None:
        return (
            f"Let neighbouring threads use neighbouring words, or pad by {pad} after every 32 "
            f"(index i + {f'{words} * ' * (words > 1)}(i / 32))"
        )
    row = padding.pitch_bytes // 4
    text = f"Pad each row by {pad}, from {row} to {row + words} four-byte words"
    if padding.swizzles:
        unit = max(size, 4)
        elements = f", in units of {unit} bytes" * (size != 4)
        text += f", or swizzle the column as column ^ (row % {128 // unit}){elements}"
    if padding.pad_bytes % widest:
        text += f". If the kernel's {widest}-byte accesses reach this array, that misaligns them"
    return text
