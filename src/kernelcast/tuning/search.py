"""Runs the forecasts of a space on an executor: all of them, or a guided choice within a budget."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from kernelcast.errors import KernelcastError
from kernelcast.support.workers import Crash, Executor
from kernelcast.tuning.problem import Config
from kernelcast.tuning.space import Point, TuningSpace

_Result = TypeVar("_Result")

_MOST_WITHOUT_BUDGET = 500_000
_MOST_LISTED_WITH_BUDGET = 150_000
_LEAST_ROUND = 6
_ROUNDS = 50
_MOST_PER_TASK = 8


class Judge(Generic[_Result]):
    """What the search needs to know about results. Only `cost` and `crashed` have no default.

    The executor's work takes what `task` gives, and returns a result for each configuration.
    """

    timeout_s: float | None = None
    """For one configuration."""

    def cost(self, result: _Result) -> float | None:
        """Positive, and lower is better; None for a failure."""
        raise NotImplementedError

    def crashed(self, config: Config, crash: Crash) -> _Result:
        raise NotImplementedError

    def refusal(self, config: Config) -> _Result | None:
        """A failure that is known without work. It does not count against the budget."""
        return None

    def stored(self, config: Config) -> _Result | None:
        """The result of an earlier run. It counts, so that a rerun makes the same choices."""
        return None

    def task(self, configs: Sequence[Config]) -> Any:
        return list(configs)

    def finished(self, config: Config, result: _Result) -> None:
        """Called once for each new result, as it arrives."""


def explore(
    space: TuningSpace,
    executor: Executor[Any, Any],
    judge: Judge[_Result],
    budget: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> list[tuple[Config, _Result]]:
    """Each configuration that was tried or refused, in the order of the space.

    The outcome does not depend on the number of workers, or on the order in which they finish.
    """
    if budget is not None and budget < 1:
        raise KernelcastError(f"--budget must be at least 1, not {budget}")
    listed = space.listed(_MOST_WITHOUT_BUDGET if budget is None else _MOST_LISTED_WITH_BUDGET)
    if listed == [] or (listed is None and not space.draw(random.Random(seed), 30)):
        raise space.emptied()
    run = _Run(space, executor, judge, progress)
    if listed is not None and (budget is None or budget >= len(listed)):
        usable = list(filter(run.usable, listed))
        run.total = len(usable)
        run.start(usable)
        run.finish(usable)
    elif budget is None:
        raise KernelcastError(
            f"the space has {space.combinations:,} combinations, too many to forecast them all; "
            "search it with --budget N, or add restrictions"
        )
    else:
        _search(run, listed, budget, seed)
    return [(space.config(point), result) for point, result in sorted(run.results.items())]


def _search(run: "_Run[Any]", listed: list[Point] | None, budget: int, seed: int) -> None:
    """A round is chosen from all before the last, which is still running and keeps workers busy."""
    from kernelcast.tuning.proposals import Proposer

    run.total, size = budget, max(_LEAST_ROUND, budget // _ROUNDS)
    proposer = Proposer(run.space, listed, budget, seed, run.usable)
    costs: dict[Point, float | None] = {}
    running: list[Point] = []
    while True:
        count = min(size, budget - len(costs) - len(running))
        chosen = proposer.propose(count, costs, running) if count else []
        run.start(chosen)
        if not (chosen or running):
            return
        run.finish(running)
        costs |= {point: run.judge.cost(run.results[point]) for point in running}
        running = chosen


class _Run(Generic[_Result]):
    def __init__(
        self,
        space: TuningSpace,
        executor: Executor[Any, Any],
        judge: Judge[_Result],
        progress: Callable[[int, int], None] | None,
    ) -> None:
        self.space, self.judge, self._executor, self._progress = space, judge, executor, progress
        self.results: dict[Point, _Result] = {}
        self.total = self._done = self._submitted = 0
        self._waiting: deque[Point] = deque()

    def usable(self, point: Point) -> bool:
        if (refusal := self.judge.refusal(self.space.config(point))) is not None:
            self.results[point] = refusal
        return refusal is None

    def start(self, points: Iterable[Point]) -> None:
        for point in points:
            if (stored := self.judge.stored(self.space.config(point))) is None:
                self._waiting.append(point)
            else:
                self.results[point] = stored
                self._done += 1
        self._feed()

    def finish(self, points: Iterable[Point]) -> None:
        for point in points:
            while point not in self.results:
                self._receive()
                self._feed()

    def _feed(self) -> None:
        """A task holds several configurations, which share one run of the disassembler."""
        slots = max(self._executor.slots, 1)
        while self._waiting and self._submitted <= slots:
            # They shrink towards the end, so that the workers finish together.
            size = min(-(-len(self._waiting) // (2 * slots)), _MOST_PER_TASK)
            self._submit(tuple(self._waiting.popleft() for _ in range(size)))
        if self._progress and self.total:
            self._progress(self._done, self.total)

    def _submit(self, points: tuple[Point, ...]) -> None:
        limit_s = self.judge.timeout_s and self.judge.timeout_s * len(points)
        self._executor.submit(
            points, self.judge.task(list(map(self.space.config, points))), limit_s
        )
        self._submitted += 1

    def _receive(self) -> None:
        points, results = self._executor.wait()
        self._submitted -= 1
        if isinstance(results, Crash) and len(points) > 1:
            for point in points:  # alone, to find which one was at fault
                self._submit((point,))
            return
        if isinstance(results, Crash):
            results = [self.judge.crashed(self.space.config(points[0]), results)]
        for point, result in zip(points, results, strict=True):
            self.judge.finished(self.space.config(point), result)
            self.results[point] = result
            self._done += 1
