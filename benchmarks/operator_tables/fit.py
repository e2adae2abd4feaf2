"""Fits figures of `[libraries]` on rows of the tables.

A forecast takes too long for a search. So a row's operators are timed again by themselves, its
clock is settled for all rows at once, and that estimate is scaled to agree with the forecast at the
start of each round.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from kernelcast import Gpu, load_gpu
from kernelcast.forecaster.operators import operator_steps
from kernelcast.operators.passes import activity_of_passes
from kernelcast.operators.plans import Plan, passes_of
from kernelcast.power import EVENTS
from kernelcast.power.model import component_watts
from kernelcast.timing.memory.succession import resident_shares
from kernelcast.workload.launches import Launches
from operator_tables.forecasts import card_for, outcome, workload_of
from operator_tables.rows import Case

Figures = Mapping[str, float]
Bounds = Mapping[str, Sequence[float]]
"""The least, the usual and the greatest value."""

_STEP, _SCALE, _PRIOR_ROWS = 0.04, 0.03, 3
_SAFE_STEP = 0.5


def card_with(card: str | Gpu, figures: Figures) -> Gpu:
    gpu = load_gpu(card)
    return replace(gpu, libraries=replace(gpu.libraries, **figures))


class _Noting:
    """Stands for the figures, and notes which are read."""

    def __init__(self, figures: object) -> None:
        self.figures, self.read = figures, set()

    def __getattr__(self, name: str) -> float:
        self.read.add(name)
        return getattr(self.figures, name)


class _Estimate:
    def __init__(self, cases: Sequence[Case], captures: Path, cards: Mapping[str, Gpu]) -> None:
        self._cases, self._cards = cases, cards
        self._workloads = [workload_of(each, captures) for each in cases]
        self._gpus, self._calls, uses = {}, {}, []
        for case, workload in zip(cases, self._workloads, strict=True):
            gpu = card_for(case, cards[case.row["card"]])
            self._gpus[key := (gpu.id, gpu.core_mhz)] = gpu
            file = Launches(workload, gpu.sms)
            steps = operator_steps(file)
            places = {index: number for number, index in enumerate(steps)}
            order, own = [places[x] for x in file.order if x in places], list(steps.values())
            found = resident_shares([each.footprint for each in own], order, gpu, True)
            uses.append(own_uses := Counter())
            for (number, shares), count in Counter(zip(order, found, strict=True)).items():
                for task in own[number].plan.tasks:
                    call = key, Plan("", (task,)), own[number].state(shares)
                    own_uses[self._calls.setdefault(call, len(self._calls))] += count
        self._uses = np.zeros((len(cases), len(self._calls)), np.float32)
        for row, own_uses in zip(self._uses, uses, strict=True):
            row[list(own_uses)] = list(own_uses.values())
        self._figures, self._reads = {}, [None] * len(self._calls)
        self._totals = np.zeros((len(self._calls), 3 + len(EVENTS)))

    def agree(self, figures: Figures) -> None:
        cards = {name: card_with(each, figures) for name, each in self._cards.items()}
        pairs = zip(self._cases, self._workloads, strict=True)
        found = [outcome(case, work, cards[case.row["card"]]) for case, work in pairs]
        wholes = [each.whole for each in found]
        self._idle_s = np.array([x.time_s - sum(y.total_s for y in x.launches) for x in wholes])
        self._scale = 1.0
        self._scale = np.array([each[:2] for each in found]) / self.at(figures)

    def at(self, figures: Figures, keep: bool = True) -> np.ndarray:
        """Each row's time and power."""
        changed = {name for name, value in figures.items() if self._figures.get(name) != value}
        gpus = {key: card_with(each, figures) for key, each in self._gpus.items()}
        noting = {key: replace(x, libraries=_Noting(x.libraries)) for key, x in gpus.items()}
        totals = self._totals if keep else self._totals.copy()
        for number, (key, plan, held) in enumerate(self._calls):
            if self._reads[number] is None or not changed.isdisjoint(self._reads[number]):
                gpu = noting[key] if self._reads[number] is None else gpus[key]
                noting[key].libraries.read = set()
                passes, hz = passes_of(plan, gpu, held), gpu.core_mhz * 1e6
                self._reads[number] = self._reads[number] or noting[key].libraries.read
                time_s = sum(each.cycles for each in passes) / hz
                activity = activity_of_passes(passes, gpu, time_s)
                dram_s = sum(each.bounds["dram"] for each in passes) / hz
                events = (activity.events[name] for name in EVENTS)
                totals[number] = time_s, dram_s**2 / time_s, activity.busy_share * time_s, *events
        self._figures = dict(figures) if keep else self._figures
        return self._scale * self._settled(self._uses @ totals)

    def _settled(self, totals: np.ndarray) -> np.ndarray:
        found = np.zeros((len(totals), 2))
        for (name, mhz), gpu in self._gpus.items():
            own = [n for n, x in enumerate(self._cases) if x.row["card"] == name]
            own = [n for n in own if float(self._cases[n].row.get("set_core_mhz", mhz)) == mhz]
            bursts = np.array([self._cases[n].is_burst for n in own])
            found[own] = _under_the_limit(gpu, totals[own], self._idle_s[own], bursts)
        return found


class _Forecasts:
    """For the host's figures, which the estimate does not follow."""

    def __init__(self, cases: Sequence[Case], captures: Path, cards: Mapping[str, Gpu]) -> None:
        self._rows, self._cards = [(each, workload_of(each, captures)) for each in cases], cards

    def agree(self, figures: Figures) -> None:
        """It always does."""

    def at(self, figures: Figures, keep: bool = True) -> np.ndarray:
        cards = {name: card_with(each, figures) for name, each in self._cards.items()}
        return np.array([outcome(x, work, cards[x.row["card"]])[:2] for x, work in self._rows])


def _under_the_limit(gpu: Gpu, totals: np.ndarray, idle_s: np.ndarray, bursts: np.ndarray):
    (work_s, dram_s, busy_s), power = totals[:, :3].T, gpu.power
    short = np.minimum(power.limit_window_s / (work_s + idle_s), 1) * bursts
    limit_w = gpu.power_limit_w * (1 + (power.burst_limit_share - 1) * short)
    low, high = (np.full(len(totals), x, float) for x in (power.lowest_core_mhz, gpu.core_mhz))
    for _ in range(24):
        mhz, in_dram = (low + high) / 2, np.minimum(dram_s / work_s, 1)
        stretch = np.sqrt(in_dram + (1 - in_dram) * (gpu.core_mhz / mhz) ** 2)
        time_s, ones = work_s * stretch + idle_s, np.ones(len(totals))
        fixed = (
            mhz,
            gpu.sms * ones,
            gpu.sms * busy_s * stretch / time_s,
            gpu.dram_bytes_per_s * ones,
        )
        watts = component_watts(power, np.column_stack([*fixed, totals[:, 3:] / time_s[:, None]]))
        within = watts.sum(1) <= limit_w
        low, high = np.where(within, mhz, low), np.where(within, high, mhz)
    return np.column_stack([time_s, watts.sum(1)])


def fitted(
    cases: Sequence[Case],
    captures: Path,
    bounds: Bounds,
    start: Figures,
    rounds: int,
    given: Figures | None = None,
) -> dict[str, float]:
    """By Gauss-Newton steps in the logarithms. The usual values count as a few rows."""
    cards = {name: card_with(name, given or {}) for name in {x.row["card"] for x in cases}}
    names = list(bounds)
    kind = _Forecasts if any(name.startswith("host_") for name in names) else _Estimate
    estimate = kind(cases, captures, cards)
    low, usual, high = np.log([bounds[name] for name in names]).T
    measured = np.array([(x.time_s, float(x.row.get("power_w", "nan"))) for x in cases])
    # The weights of gemm-power.csv were not initialised, so its clocks are not those of real data.
    measured[[each.table == "gemm-power" for each in cases], 0] = np.nan
    known, now = ~np.isnan(measured), np.clip(np.log([start[name] for name in names]), low, high)

    def figures(values: np.ndarray) -> dict[str, float]:
        return dict(zip(names, np.exp(values).tolist(), strict=True))

    def misses(values: np.ndarray, keep: bool = True) -> np.ndarray:
        errors = np.log(estimate.at(figures(values), keep) / measured)[known]
        return np.concatenate([errors, _PRIOR_ROWS * _SCALE * (values - usual)])

    def cost(errors: np.ndarray) -> float:
        return np.hypot(errors, _SCALE).sum()

    reach = _SAFE_STEP
    for number in range(rounds):
        if number % 4 == 0:
            estimate.agree(figures(now))
        base = misses(now)
        steps = _STEP * np.eye(len(now))
        slopes = np.column_stack([(misses(now + each, False) - base) / _STEP for each in steps])
        for _ in range(5):
            move = least_squares(
                lambda x, base=base, slopes=slopes: base + slopes @ x,
                np.zeros(len(now)),
                lambda _, slopes=slopes: slopes,
                (np.maximum(low - now, -reach) - 1e-9, np.minimum(high - now, reach) + 1e-9),
                loss="soft_l1",
                f_scale=_SCALE,
            ).x
            if cost(misses(now + move)) < cost(base):
                now = np.clip(now + move, low, high)
                break
            reach /= 2
        else:
            break
    return figures(now)
