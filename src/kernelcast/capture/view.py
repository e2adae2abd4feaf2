"""What a capture recorded."""

import functools
import shlex
from collections import Counter
from dataclasses import asdict, replace

from kernelcast.capture import Capture
from kernelcast.launch import Dim3
from kernelcast.support.documents import Document
from kernelcast.support.terminal import counted, paragraph, table
from kernelcast.toolchain.names import short

_MOST_ROWS = 30


def capture_document(capture: Capture) -> Document:
    facts, each = asdict(replace(capture, launches=())), functools.cache(asdict)
    facts["launches"] = tuple(map(each, capture.launches))
    return {"file": str(facts.pop("path")), **facts}


def capture_text(capture: Capture, sms: int | None = None) -> list[str]:
    times, total = Counter(capture.launches), len(capture.launches)
    lines = paragraph(
        f"{total:,} launch{'es' * (total != 1)}"
        + f" and {counted(capture.operators, 'library operator')}" * bool(capture.operators)
        + f" recorded in {capture.path}"
        + f", {len(times):,} distinct" * (len(times) < total)
        + ", and the program stopped there" * capture.stopped
    )
    rows = [
        (f"{count:,}", _shape(launch.grid), _shape(launch.block), short(launch.kernel))
        for launch, count in list(times.items())[:_MOST_ROWS]
    ]
    lines += ["", *table([("Times", "Grid", "Block", "Kernel"), *rows], right={0})] if rows else []
    if len(times) > _MOST_ROWS:
        lines.append(f"and {len(times) - _MOST_ROWS:,} more")
    lines.append("")
    if calls := Counter(capture.not_forecast):
        listed = ", ".join(f"{name} ({count:,})" for name, count in calls.items())
        lines += paragraph(listed, "Not forecast: ")
    if capture.asked:
        text = "the program asked about the card, so capture it again for another card"
        lines += paragraph(text, "Note: ")
    for note in capture.notes:
        lines += paragraph(note, "Note: ")
    command = shlex.join(["kernelcast", "predict", str(capture.path), "--gpu", capture.gpu])
    command += f" --sms {sms}" * (sms is not None)
    return [*lines, *paragraph(command, "Next: ", whole_words=True)]


def _shape(extents: Dim3) -> str:
    return ",".join(map(str, extents)).removesuffix(",1").removesuffix(",1")
