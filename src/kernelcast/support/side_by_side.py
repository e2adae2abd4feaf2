"""Runs jobs in this process while they are quick, and on all cores once they prove slow.

Workers are forked, so a job can be any function, and its inputs are not copied. A job that fails
in a worker is run again here, so errors are the same and come in the same order either way.
"""

import contextlib
import sys
import time
from collections.abc import Callable, Hashable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

if TYPE_CHECKING:
    from kernelcast.support.workers import Processes

_Result = TypeVar("_Result")

_PATIENCE_S = 0.25
"""Several times what starting workers costs."""
_current: ContextVar["SideBySide[Any] | None"] = ContextVar("current", default=None)


def call_for_help() -> None:
    """For a long job to call now and then, so that the other jobs need not wait for its end."""
    if jobs := _current.get():
        jobs.start_if_due(busy=1)


class SideBySide(Generic[_Result]):
    """Jobs by key. Leaving the `with` stops the workers.

    A worker sends `pack(result)`, which `unpack(key, packed)` turns back.
    """

    def __init__(
        self,
        jobs: Mapping[Any, Callable[[], _Result]],
        pack: Callable[[_Result], Any] = lambda result: result,
        unpack: Callable[[Any, Any], _Result] = lambda key, packed: packed,
    ) -> None:
        self._jobs, self._pack, self._unpack = jobs, pack, unpack
        self._waiting = {key: number for number, key in enumerate(jobs)}
        self._keys, self._spent_s, self._began = list(jobs), 0.0, 0.0
        self._may_fork = sys.platform == "linux" and _current.get() is None
        self._workers: Processes | None = None
        self._answers: dict[int, object] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def result(self, key: Hashable) -> _Result:
        """Returns or raises what that job does."""
        self._began = time.perf_counter()
        self.start_if_due(busy=0)
        if (number := self._waiting.pop(key, None)) is not None:
            answer = self._answer(number)
            if isinstance(answer, tuple):
                return self._unpack(key, *answer)
        token = _current.set(self)
        try:
            return self._jobs[key]()
        finally:
            _current.reset(token)
            self._spent_s += time.perf_counter() - self._began

    def start_if_due(self, busy: int) -> None:
        """`busy` jobs are running here."""
        spent_s = self._spent_s + time.perf_counter() - self._began
        if not self._may_fork or spent_s < _PATIENCE_S or busy + len(self._waiting) < 2:
            return
        from kernelcast.support.workers import Processes, is_in_task, usable_cores

        self._may_fork = False
        if usable_cores() > 1 and not is_in_task():
            self._workers = Processes(self._work, usable_cores(), None)
            try:
                for number in self._waiting.values():
                    self._workers.submit(number, number)
            except OSError:  # no more processes are allowed
                self._stop()

    def _answer(self, number: int) -> object:
        try:
            while self._workers and number not in self._answers:
                done, answer = self._workers.wait()
                self._answers[done] = answer
        except OSError:
            self._stop()
        return self._answers.pop(number, None)

    def _work(self, number: int) -> tuple[object] | None:
        with contextlib.suppress(Exception):
            return (self._pack(self._jobs[self._keys[number]]()),)
        return None

    def _stop(self) -> None:
        if self._workers:
            self._workers.close()
        self._workers = None
