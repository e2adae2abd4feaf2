"""Worker processes on this machine.

Compilers run inside the workers, and one that crashes, hangs or runs out of memory takes its
process with it. The standard pools then hang or lose every task; this one loses that task alone.
"""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol, TypeVar

_Task_contra = TypeVar("_Task_contra", contravariant=True)
_Result_co = TypeVar("_Result_co", covariant=True)

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Forking spares users' scripts the `__main__` guard, and workers the imports.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_LONGEST_WAIT_S = 3600.0
_runs_task = ContextVar("runs_task", default=False)


@dataclass(frozen=True)
class Crash:
    """Stands for the result of a task that overran its limit, or whose worker died twice."""

    reason: str
    timed_out: bool = False


class Executor(Protocol[_Task_contra, _Result_co]):
    """Tasks and results must be picklable."""

    @property
    def slots(self) -> int:
        """How many tasks can run at once. On a cluster it changes as workers come and go."""

    def submit(self, key: Any, task: _Task_contra, timeout_s: float | None = None) -> None:
        """Queue a task. Its limit replaces the default, and counts from when it starts."""

    def wait(self) -> tuple[Any, _Result_co | Crash]:
        """The key and result of the next task to finish. An exception in it is raised here."""


def cause_of_exit(status: int) -> str:
    return str(signal.strsignal(-status)) if status < 0 else f"exit status {status}"


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def is_in_task() -> bool:
    """Whether this code is one task of a pool, which has already shared out the cores."""
    return _runs_task.get() or multiprocessing.parent_process() is not None


@dataclass(frozen=True)
class QueuedTask:
    key: Any
    task: Any
    timeout_s: float | None
    retried: bool = False


class Worker:
    """A process that runs `serve`, and leads a process group with the programs that it starts."""

    def __init__(self, pid: int, pipe: Connection, reap: Callable[[], int]) -> None:
        self.pipe, self.deadline = pipe, math.inf
        self._pid, self._reap, self._timeout_s = pid, reap, math.inf
        self._status: int | None = None

    def begin(self, task: Any, timeout_s: float | None) -> None:
        with contextlib.suppress(ConnectionError):  # `finish` tells of its death
            self.pipe.send(task)
        self._timeout_s = math.inf if timeout_s is None else timeout_s
        self.deadline = time.monotonic() + self._timeout_s

    def finish(self) -> Any:
        """Wait for the task's result. After a `Crash`, this worker is gone."""
        if first_to_end([self]).pipe.poll():
            try:
                result, error = self.pipe.recv()
            except (EOFError, OSError):
                how = cause_of_exit(self.stop())
                return Crash(f"the worker process died ({how}); if memory ran out, lower --jobs")
            if error is not None:
                raise error
            return result
        self.stop()
        return Crash(f"it overran the time limit of {self._timeout_s:g} s", timed_out=True)

    @property
    def usable(self) -> bool:
        """Whether an idle worker is still there."""
        return self._status is None and not self.pipe.poll()

    def kill(self) -> None:
        for kill in (os.kill, os.killpg):  # a very young worker has no group yet
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if self._status is None:
                    kill(self._pid, signal.SIGKILL)

    def stop(self) -> int:
        if self._status is None:
            self.kill()
            self._status = self._reap()
            self.pipe.close()
        return self._status


def first_to_end(workers: Sequence[Worker]) -> Worker:
    """Wait until one of these busy workers answers, dies or reaches its deadline."""
    soonest = min(workers, key=lambda worker: worker.deadline)
    while True:
        left_s = max(0.0, soonest.deadline - time.monotonic())
        ready = wait([worker.pipe for worker in workers], min(left_s, _LONGEST_WAIT_S))
        if not left_s:
            return soonest
        if ready:
            return next(worker for worker in workers if worker.pipe in ready)


def serve(work: Callable[[Any], Any], pipe: Connection, lifeline: int) -> None:
    """Answer tasks until the descriptor `lifeline` shows that the parent is gone."""

    def follow_parent() -> None:
        wait([lifeline])
        os.killpg(os.getpid(), signal.SIGKILL)

    _runs_task.set(True)
    threading.Thread(target=follow_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            task = pipe.recv()
            try:
                pipe.send((work(task), None))
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                pipe.send((None, error))


class Processes:
    def __init__(
        self, work: Callable[[Any], Any], jobs: int | None, timeout_s: float | None
    ) -> None:
        self.slots = jobs or usable_cores()
        self._work, self._timeout_s, self._in_process = work, timeout_s, jobs == 1
        self._queue: deque[QueuedTask] = deque()
        self._running: dict[Worker, QueuedTask] = {}
        self._idle: list[Worker] = []

    def submit(self, key: Any, task: Any, timeout_s: float | None = None) -> None:
        self._queue.append(
            QueuedTask(key, task, self._timeout_s if timeout_s is None else timeout_s)
        )
        self._dispatch()

    def wait(self) -> tuple[Any, Any]:
        self._dispatch()
        while self._running:
            worker = first_to_end(list(self._running))
            self._idle.append(worker)
            job, result = self._running.pop(worker), worker.finish()
            if isinstance(result, Crash) and not result.timed_out and not job.retried:
                self._begin(self._start(), replace(job, retried=True))
                continue
            self._dispatch()
            return job.key, result
        if not self._queue:
            raise RuntimeError("there is no task to wait for")
        job = self._queue.popleft()
        token = _runs_task.set(True)
        try:
            return job.key, self._work(job.task)
        finally:
            _runs_task.reset(token)

    def close(self) -> None:
        for worker in (*self._running, *self._idle):
            worker.stop()

    def _dispatch(self) -> None:
        for worker in [worker for worker in self._idle if not worker.usable]:
            worker.stop()
            self._idle.remove(worker)
        while self._queue and len(self._running) < self.slots:
            if self._in_process and self._queue[0].timeout_s is None:
                return
            self._begin(self._idle.pop() if self._idle else self._start(), self._queue.popleft())

    def _begin(self, worker: Worker, job: QueuedTask) -> None:
        self._running[worker] = job
        worker.begin(job.task, job.timeout_s)

    def _start(self) -> Worker:
        ours, theirs = multiprocessing.Pipe()
        process = _CONTEXT.Process(target=_serve_parent, args=(self._work, theirs), daemon=True)
        process.start()
        theirs.close()

        def reap() -> int:
            process.join()
            return process.exitcode or 0

        return Worker(process.pid, ours, reap)


def _serve_parent(work: Callable[[Any], Any], pipe: Connection) -> None:
    os.setsid()  # which also leaves Ctrl-C to the parent
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)  # for the libraries that the parent had loaded
    os.environ.update(ONE_THREAD)
    parent = multiprocessing.parent_process()
    assert parent is not None
    serve(work, pipe, parent.sentinel)
