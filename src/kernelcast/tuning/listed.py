"""The budgeted search over another tuner's list of configurations, with work that cannot be sent.

Workers are forked, so the work may close over the user's kernels and functions.
"""

import contextlib
import math
import multiprocessing
import numbers
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kernelcast.errors import KernelcastError
from kernelcast.support.executor import open_executor
from kernelcast.support.workers import Crash
from kernelcast.tuning.problem import Config
from kernelcast.tuning.search import Judge, explore
from kernelcast.tuning.space import TuningSpace

_Result = TypeVar("_Result")
_TIMEOUT_S = 120.0


@dataclass(frozen=True)
class Failed:
    """The work raised an error, crashed or overran its limit."""

    reason: str


def check_counts(**counts: object) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, numbers.Integral) and int(count) >= 1):
            raise KernelcastError(f"{name} must be a whole number of at least 1, not {count!r}")


def search_listed(
    configs: Sequence[Mapping[str, Any]],
    work: Callable[[int], _Result],
    cost: Callable[[_Result], float | None],
    *,
    budget: int | None,
    jobs: int | None,
    seed: int = 0,
    most_s: float = math.inf,
) -> dict[int, _Result | Failed]:
    """The result of `work` for each position that was tried. No work starts after `most_s`."""
    rows = [{name: _plain(value) for name, value in config.items()} for config in configs]
    judge, deadline = _Judge(rows, cost), time.monotonic() + most_s

    def run(positions: list[int]) -> list[Any]:
        return [_attempt(work, at) if time.monotonic() < deadline else _Late() for at in positions]

    if multiprocessing.current_process().daemon:  # it may have no children
        jobs = 1
    judge.timeout_s = None if jobs == 1 else _TIMEOUT_S
    with open_executor(run, jobs=jobs) as executor, contextlib.suppress(_Late):
        explore(
            TuningSpace.of_rows(rows if any(rows) else [{"": 0}]), executor, judge, budget, seed
        )
    return dict(sorted(judge.results.items()))


class _Late(Exception):
    """In place of the result of work that was not started, and raised to end the search."""


class _Judge(Judge[Any], Generic[_Result]):
    def __init__(self, rows: Sequence[Config], cost: Callable[[_Result], float | None]) -> None:
        self._names = tuple(dict.fromkeys(name for row in rows for name in row))
        self._positions = {self._key(row): at for at, row in reversed(list(enumerate(rows)))}
        self._cost = cost
        self.results: dict[int, _Result | Failed] = {}

    def cost(self, result: Any) -> float | None:
        return None if isinstance(result, Failed) else self._cost(result)

    def crashed(self, config: Config, crash: Crash) -> Failed:
        return Failed(crash.reason)

    def task(self, configs: Sequence[Config]) -> list[int]:
        return [self._positions[self._key(config)] for config in configs]

    def finished(self, config: Config, result: Any) -> None:
        if isinstance(result, _Late):
            raise result
        self.results[self._positions[self._key(config)]] = result

    def _key(self, config: Config) -> tuple[Any, ...]:
        return tuple(map(config.get, self._names))


def _plain(value: Any) -> Any:
    """A number or a text, as the search needs."""
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value if isinstance(value, str) else repr(value)


def _attempt(work: Callable[[int], _Result], position: int) -> _Result | Failed:
    try:
        return work(position)
    except KernelcastError as error:
        return Failed(str(error))
    except Exception as error:
        return Failed(f"{type(error).__name__}: {error}")
