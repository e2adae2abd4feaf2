"""The answers of `what-if` as an image. Importing this module loads Matplotlib."""

import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kernelcast.alternatives.answers import WhatIf
from kernelcast.alternatives.launches import Alternative
from kernelcast.alternatives.parallelism import WORK_FACTORS
from kernelcast.support.images import rendered


def what_if_plot(found: WhatIf, file_format: str) -> bytes:
    figure = Figure(figsize=(9.6, 7.2), layout="constrained")
    blocks, caps, warps, work = figure.subplots(2, 2).flat
    sizes, capped = list(map(_bar, found.block_sizes)), list(map(_bar, found.register_caps))
    _bars(blocks, "Block size", found.varied or "Threads per block", sizes)
    _bars(caps, "Register cap, recompiled", "Registers per thread", capped)
    held = [(str(point.warps_per_sm), point.time_s, point.current) for point in found.occupancy]
    _bars(warps, "Occupancy, with the same code", "Warps per SM", held)

    for factor, marker in zip(WORK_FACTORS, "os^", strict=True):
        own = [each for each in found.parallelism if each.work_per_thread == factor]
        across, heights = [each.warps_per_sm for each in own], [1e3 * each.time_s for each in own]
        work.plot(across, heights, marker=marker, markersize=5, label=f"{factor}x")
    work.set(title="Independent work (latency-hiding model)", xlabel="Warps per SM")
    work.set(ylabel="Time (ms)", ylim=(0, None), xlim=(0, None))
    work.legend(title="Work per thread")
    subject = (
        f"{found.forecast.kernel:.160} on {found.gpu.name}: forecasts, the given launch in red"
    )
    figure.suptitle(textwrap.fill(subject, 100), fontsize=11, parse_math=False)
    return rendered(figure, file_format, dpi=120)


def _bar(row: Alternative) -> tuple[str, float | None, bool]:
    label = "as given" if row.value is None else f"{row.value:g}"
    return label, row.forecast.time_s if row.forecast else None, row.current


def _bars(
    axes: Axes, title: str, label: str, rows: Sequence[tuple[str, float | None, bool]]
) -> None:
    for at, (_, time_s, current) in enumerate(rows):
        if time_s is None:
            axes.text(at, 0, " ruled out", rotation=90, ha="center", va="bottom", color="0.4")
        else:
            axes.bar(at, 1e3 * time_s, 0.6, color="crimson" if current else "C0")
    axes.set_xticks(range(len(rows)), [name for name, _, _ in rows])
    axes.set(title=title, xlabel=label, ylabel="Time (ms)", xlim=(-0.7, len(rows) - 0.3))
    axes.set_visible(bool(rows))
