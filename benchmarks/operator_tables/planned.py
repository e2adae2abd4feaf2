"""The fits of plan.toml, each on the `fit` rows of its cards."""

import random
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from kernelcast import load_gpu
from operator_tables.captures import Job, capture_all
from operator_tables.fit import Bounds, Figures, fitted
from operator_tables.rows import Case, cases_of

_PLAN = tomllib.loads(Path(__file__).with_name("plan.toml").read_text())


@dataclass(frozen=True)
class Fit:
    file: str
    groups: list[str]
    rows: dict[str, int]
    cards: list[str] = field(default_factory=list)
    most_ms: dict[str, float] = field(default_factory=dict)
    rounds: int = 8

    @property
    def bounds(self) -> Bounds:
        return {name: x for group in self.groups for name, x in _PLAN["groups"][group].items()}

    def cases(self, data: Path, captures: Path) -> list[Case]:
        cases = []
        for table, most in self.rows.items():
            found = cases_of(data, table, "fit", most)
            if isinstance(found[0].work, Job):
                found = random.Random(0).sample(found, min(most, len(found)))
            longest_s = self.most_ms.get(table, float("inf")) / 1e3
            found = [x for x in found if x.row["card"] in (self.cards or [x.row["card"]])]
            cases += (each for each in found if each.time_s <= longest_s)
        jobs = [each.work for each in cases if isinstance(each.work, Job)]
        capture_all(jobs, captures)
        return [x for x in cases if not isinstance(x.work, Job) or x.work.path(captures).exists()]

    def run(self, data: Path, captures: Path, start: Figures | None = None) -> dict[str, float]:
        """By default from the shipped figures."""
        cases = self.cases(data, captures)
        start = start or vars(load_gpu(cases[0].row["card"]).libraries)
        return fitted(cases, captures, self.bounds, start, self.rounds)


FITS = [Fit(**each) for each in _PLAN["fits"]]
