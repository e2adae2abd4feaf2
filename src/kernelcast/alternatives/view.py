"""The answers of `what-if`: the best change first, then a table for each question."""

import math
from collections.abc import Sequence
from dataclasses import asdict

from kernelcast.alternatives.answers import WhatIf
from kernelcast.alternatives.launches import Alternative
from kernelcast.alternatives.parallelism import ALIKE, WORK_FACTORS, leanest
from kernelcast.forecaster.view.forecast import forecast_document
from kernelcast.gpus.view import evidence_note
from kernelcast.launch import Dim3
from kernelcast.support.documents import Document
from kernelcast.support.terminal import bulleted, counted, duration, paragraph, percent, size, table
from kernelcast.toolchain.names import short

_LEAST_GAIN = 0.02
_FIGURES = (
    "time_s", "energy_j", "limiter", "grid", "block", "registers", "spill_bytes", "shared_bytes",
    "occupancy",
)  # fmt: skip


def what_if_document(found: WhatIf) -> Document:
    return {
        "forecast": forecast_document(found.forecast, found.gpu),
        "varied": found.varied,
        "block_sizes": list(map(_entry, found.block_sizes)),
        "register_caps": list(map(_entry, found.register_caps)),
        "occupancy": list(map(asdict, found.occupancy)),
        "parallelism": list(map(asdict, found.parallelism)),
        "conclusion": conclusion(found),
        "notes": found.notes,
    }


def what_if_text(found: WhatIf) -> list[str]:
    given = found.forecast
    lines = [
        *paragraph(_answer(found)),
        *paragraph(
            f"{short(given.kernel)} on {found.gpu.name} at {given.core_mhz:.0f} MHz; * is as given"
        ),
    ]
    if found.block_sizes:
        lines += ["", "Block size", *_rows(found, found.varied or "Threads", found.block_sizes)]
        if not found.varied and any(
            "same work" in (row.refused or "") for row in found.block_sizes
        ):
            hint = (
                "The kernel seems written for its block size. If a macro sets its tile, use that "
                "name in --block and --grid, and add --vary, as in -D TILE=32 --vary TILE=8,16,32."
            )
            lines += paragraph(hint, "  ")
    if len(found.register_caps) > 1:
        lines += ["", "Register cap, recompiled", *_rows(found, "Cap", found.register_caps)]
    lines += ["", "Occupancy, with the same code", *_occupancy(found)]
    lines += ["", "Independent work per thread (latency-hiding model: compare only within it)"]
    lines += [*_parallelism(found), *paragraph(conclusion(found), "  ")]
    lines += bulleted("Notes", [*found.notes, *given.assumptions])
    basis = "These figures are forecasts, not measurements. Test a new block size's results."
    return [*lines, "", basis, *paragraph(evidence_note(found.gpu))]


def conclusion(found: WhatIf) -> str:
    if math.prod(found.forecast.grid) <= found.gpu.sms:
        return "The grid gives an SM one block at most, so all its work is already in flight."
    plain = leanest([each for each in found.parallelism if each.work_per_thread == 1])
    best = leanest(found.parallelism)
    work = f"{best.work_per_thread}x the work per thread at {counted(best.warps_per_sm, 'warp')}"
    room = f"if it fits in {best.most_registers} registers (now {found.forecast.registers})"
    if best.time_s * ALIKE < plain.time_s:
        return (
            f"Independent work beats more warps: {work} takes "
            f"{percent(1 - best.time_s / plain.time_s)} less time than warps alone "
            f"can reach, {room}."
        )
    warps = counted(plain.warps_per_sm, "warp")
    enough = f"In this model, neither more work per thread nor more than {warps} helps"
    if best.warps_per_sm < plain.warps_per_sm:
        return f"{enough}. But work can replace warps: {work} is as fast, {room}."
    return f"{enough}."


def _answer(found: WhatIf) -> str:
    block = f"{found.varied}={{:g}}" if found.varied else "blocks of {:g} threads"
    choices = [
        (row.forecast.time_s, words.format(row.value))
        for rows, words in ((found.block_sizes, block), (found.register_caps, "-maxrregcount={:g}"))
        for row in rows
        if row.forecast and not row.current
    ]
    now_s = found.forecast.time_s
    best_s, words = min(choices, default=(now_s, ""))
    if best_s > (1 - _LEAST_GAIN) * now_s:
        tried = f"; no block size or register cap tried saves {percent(_LEAST_GAIN)}"
        return f"{duration(now_s)} as given{tried if choices else ''}"
    return f"{duration(best_s)} with {words}, against {duration(now_s)} as given"


def _entry(row: Alternative) -> Document:
    own = asdict(row.forecast) if row.forecast else {}
    figures = {name: own.get(name) for name in _FIGURES}
    return {"value": row.value, "current": row.current, "refused": row.refused, **figures}


def _rows(found: WhatIf, title: str, rows: Sequence[Alternative]) -> list[str]:
    cells = [(title, "Block", "Grid", "Registers", "Spills", "Warps", "Time", "Change", "Limiter")]
    refused: dict[str, list[str]] = {}
    for row in rows:
        label = "none" if row.value is None else f"{row.value:g}"
        if (each := row.forecast) is None:
            refused.setdefault(row.refused or "", []).append(label)
            continue
        cells.append(
            (
                "*" if row.value is None else f"{'* ' * row.current}{label}",
                _shape(each.block),
                _shape(each.grid),
                str(each.registers),
                "n/a" if each.spill_bytes is None else size(each.spill_bytes),
                str(each.occupancy.warps_per_sm),
                duration(each.time_s),
                _change(found, each.time_s, row.current),
                each.limiter,
            )
        )
    lines = table(cells, right=range(8), indent="  ")
    for reason, labels in refused.items():
        lines += paragraph(f"Not {', '.join(labels)}: {reason}", "  ", "    ")
    return lines


def _occupancy(found: WhatIf) -> list[str]:
    rows = [("Warps", "Blocks", "Time", "Change", "")]
    held = found.forecast.occupancy
    room = {each.warps_per_sm: each.most_registers for each in found.parallelism}
    for point in found.occupancy:
        beyond = point.blocks_per_sm > held.blocks_per_sm and held.limited_by == "registers"
        rows.append(
            (
                f"{'* ' * point.current}{point.warps_per_sm}",
                str(point.blocks_per_sm),
                duration(point.time_s),
                _change(found, point.time_s, point.current),
                f"if it ran as well in {room[point.warps_per_sm]} registers" if beyond else "",
            )
        )
    return table(rows, right=range(4), indent="  ")


def _parallelism(found: WhatIf) -> list[str]:
    rows = [["Warps", *(f"{work}x" for work in WORK_FACTORS), "Most registers"]]
    for point in found.occupancy:
        own = [each for each in found.parallelism if each.warps_per_sm == point.warps_per_sm]
        times = (duration(each.time_s) for each in own)
        rows.append(
            [f"{'* ' * point.current}{point.warps_per_sm}", *times, str(own[0].most_registers)]
        )
    return table(rows, right=range(len(rows[0])), indent="  ")


def _change(found: WhatIf, time_s: float, current: bool) -> str:
    return "" if current else f"{time_s / found.forecast.time_s - 1:+z.0%}"


def _shape(extents: Dim3) -> str:
    return "x".join(map(str, extents)).removesuffix("x1").removesuffix("x1")
