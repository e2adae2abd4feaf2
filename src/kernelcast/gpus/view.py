"""The list of cards, one card's figures, and occupancy on a card."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import get_args

from kernelcast.gpus import Gpu, Occupancy
from kernelcast.gpus.evidence import CALIBRATED, Kind, Score, scores_of
from kernelcast.gpus.schema import LABELS, Value, values_of
from kernelcast.support.documents import Document
from kernelcast.support.terminal import counted, figures, paragraph, percent, size, table

_RESOURCES = {
    "warps": "the warps that an SM holds",
    "blocks": "the blocks that an SM holds",
    "registers": "registers",
    "shared": "shared memory",
    "barriers": "named barriers",
}


def cards_document(gpus: Sequence[Gpu]) -> Document:
    return {"gpus": [_summary(gpu) for gpu in gpus]}


def card_document(gpu: Gpu) -> Document:
    known = {}
    for name, value in _figures(gpu).items():
        origin = gpu.origins.get(name)
        kind, source = (origin.kind, origin.source) if origin else (None, None)
        known[name] = {"value": value, "origin": kind, "source": source}
    return {**_summary(gpu), "vendor": gpu.vendor, "aliases": gpu.aliases, "figures": known}


def cards_text(gpus: Sequence[Gpu]) -> list[str]:
    count_only = ", ".join(gpu.id for gpu in gpus if gpu.timing is None)
    rows = [("id", "name", "arch", "SMs", "MHz", "GB/s", "scored")]
    for gpu in gpus:
        peak = gpu.dram_peak_bytes_per_s
        numbers = str(gpu.sms), f"{gpu.core_mhz:g}", f"{peak / 1e9:.0f}" if peak else "n/a"
        name = gpu.name.removeprefix("NVIDIA ")
        rows.append((gpu.id, name, gpu.arch, *numbers, error_cell(gpu)))
    note = (
        "MHz is the clock under load, and GB/s the data sheet's DRAM bandwidth. Scored is the "
        "median error on so many measured launches of kernels. 'kernelcast gpus ID' shows every "
        "figure of a card with its origin."
    )
    if count_only:
        note += f" Count-only cards ({count_only}) serve 'kernelcast profile', not 'predict'."
    return [*table(rows, right=(3, 4, 5)), "", *paragraph(note)]


def card_text(gpu: Gpu) -> list[str]:
    rows = []
    for name, value in _figures(gpu).items():
        origin = gpu.origins.get(name)
        rows.append((name, _value_text(value), f"{origin.kind}: {origin.source}" if origin else ""))
    title = f"{gpu.name} ({gpu.id}): {gpu.arch}, {gpu.sms} SMs at {gpu.core_mhz:g} MHz"
    return [*paragraph(title), *paragraph(evidence_note(gpu, get_args(Kind))), "", *table(rows)]


def evidence_note(gpu: Gpu, kinds: Sequence[Kind] = ("kernels",)) -> str:
    own = [each for kind, each in scores_of(gpu).items() if kind in kinds]
    sentences = []
    if own:
        card = "the shipped file of this card" if gpu.id.endswith(CALIBRATED) else "this card"
        errors = (f"{percent(each.median_error)} on {_scored(each)}" for each in own)
        sentences.append(f"Scored on {card}: median error {'; '.join(errors)}.")
    if "kernels" in kinds and all(each.kind != "kernels" for each in own):
        sentences.append(
            "This card's file says that kernels were scored on it, but no error is on record."
            if gpu.validated
            else "No measured kernel has been scored on this card, so the range is wider."
        )
    unscored = "No measured operator has been scored on this card, so the range is wider."
    return " ".join(sentences) or unscored


def _scored(score: Score) -> str:
    rows, programs = f"{score.rows:,}", score.programs
    return {
        "kernels": f"{rows} launches from {counted(programs, 'program')}",
        "operators": f"{rows} library calls",
        "models": f"{rows} steps of {counted(programs, 'model')}",
    }[score.kind]


def error_cell(gpu: Gpu) -> str:
    score = scores_of(gpu).get("kernels")
    return f"{percent(score.median_error)} on {score.rows:,}" if score else "none"


def power_note(gpu: Gpu) -> str:
    return {
        "fitted": "Its power figures are fitted on measurements of this model.",
        "scaled": "Its power figures are scaled from another card's.",
        None: "Its GPU file has no power figures.",
    }[gpu.power_basis]


def occupancy_document(occupancy: Occupancy, gpu: Gpu) -> Document:
    return {**asdict(occupancy), "gpu": gpu.id}


def occupancy_phrase(occupancy: Occupancy, gpu: Gpu) -> str:
    most = gpu.limits.warps_per_sm if gpu.limits else None
    share = f" of {most} warps ({percent(occupancy.warps_per_sm / most)})" if most else " warps"
    return (
        f"{counted(occupancy.blocks_per_sm, 'block')} and {occupancy.warps_per_sm}{share} per SM, "
        f"limited by {_RESOURCES[occupancy.limited_by]}"
    )


def occupancy_text(
    occupancy: Occupancy, gpu: Gpu, threads: int, registers: int, shared_bytes: int
) -> list[str]:
    lines = [
        occupancy_phrase(occupancy, gpu),
        f"{gpu.name}: {counted(threads, 'thread')} and {size(shared_bytes)} of shared memory "
        f"per block, {counted(registers, 'register')} per thread",
    ]
    if not occupancy.blocks_per_sm and (limits := gpu.limits):
        lines[0] = "0 blocks per SM: the card would refuse this launch"
        allowed = {
            "warps": f"{limits.threads_per_block} threads",
            "shared": f"{limits.shared_per_block_bytes:,} bytes of shared memory",
        }.get(
            occupancy.limited_by,
            f"{limits.registers_per_thread} registers per thread, and "
            f"{limits.registers_per_sm:,} in all after rounding",
        )
        lines.append(f"A block may have at most {allowed}.")
    return [line for text in lines for line in paragraph(text)]


def _summary(gpu: Gpu) -> Document:
    labels = {key: getattr(gpu, key) for key in ("id", "name", "arch", "sms", "validated")}
    return {**labels, "count_only": gpu.timing is None}


def _figures(gpu: Gpu) -> dict[str, Value]:
    return {name: value for name, value in values_of(gpu).items() if name not in LABELS}


def _value_text(value: Value) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, float) and value >= 1e9:
        return f"{figures(value / 1e9).replace(',', '')}e9"
    return f"{value:g}" if isinstance(value, float) else str(value)
