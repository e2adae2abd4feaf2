"""Whether two runs of the microbenchmarks agree on throughput."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from gpu_check.archive import SUITES, Archive
from kernelcast.bench.results import read_results
from kernelcast.support.terminal import paragraph, percent

MOST_DIFFERENCE = 0.03
_WORST_SHOWN = 5


@dataclass(frozen=True)
class Agreement:
    differences: Mapping[str, float]
    """For each point undisturbed in both runs, the larger rate over the smaller, less 1."""
    same_card: bool

    @property
    def met(self) -> bool:
        return max(self.differences.values()) <= MOST_DIFFERENCE

    def lines(self) -> list[str]:
        worst = sorted(self.differences.items(), key=lambda item: -item[1])
        over = [(name, gap) for name, gap in worst if gap > MOST_DIFFERENCE]
        return [
            *paragraph(
                f"Two runs of the suite on {'one card' if self.same_card else 'two cards'}: "
                f"{len(worst)} rates differ by {percent(median(self.differences.values()), 1)} at "
                f"the median and {percent(worst[0][1], 1)} at most; {len(over)} by over "
                f"{MOST_DIFFERENCE:.0%} ({'met' if self.met else 'MISSED'})"
            ),
            *(f"  {percent(gap, 1):>6}  {name}" for name, gap in over[:_WORST_SHOWN]),
        ]


def compare_suites(archive: Archive) -> Agreement | None:
    """None until both runs have a rate in common."""
    first, second = (_rates(archive.files.get(f"{name}/gpu.results.jsonl")) for name in SUITES)
    differences = {
        name: max(first[name], second[name]) / min(first[name], second[name]) - 1
        for name in first
        if name in second
    }
    cards = {run.device_uuid for name, run in archive.manifest.parts.items() if name in SUITES}
    return Agreement(differences, len(cards) == 1) if differences else None


def _rates(raw: str | None) -> dict[str, float]:
    if not raw:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "gpu.results.jsonl")).write_text(raw)
        points = read_results(path).points
    rates = {}
    for point in points:
        if point.rate_per_s and not point.disturbed:
            settings = [f"{name}={value}" for name, value in sorted(point.parameters.items())]
            rates[" ".join((point.benchmark, *settings))] = point.rate_per_s
    return rates
