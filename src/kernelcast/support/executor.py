"""Runs one function over many tasks, on this machine's cores or on a cluster."""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

from kernelcast.errors import KernelcastError
from kernelcast.support.workers import Crash, Executor, Processes

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@contextlib.contextmanager
def open_executor(
    work: Callable[[_Task], _Result],
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    timeout_s: float | None = None,
) -> Iterator[Executor[_Task, _Result]]:
    """Run `work` in `jobs` processes, or on the Dask scheduler at `cluster`. Leaving stops them.

    With `jobs=1`, a task with no limit runs in this process, where a debugger can see it.
    On a cluster, `jobs` caps the tasks that run at once.
    """
    if jobs is not None and jobs < 1:
        raise KernelcastError(f"--jobs must be at least 1, not {jobs}")
    if timeout_s is not None and not timeout_s > 0:
        raise KernelcastError(f"the time limit must be above 0 seconds, not {timeout_s:g}")
    if cluster is None:
        with contextlib.closing(Processes(work, jobs, timeout_s)) as processes:
            yield processes
    else:
        from kernelcast.support.cluster import open_cluster

        with open_cluster(work, cluster, jobs, timeout_s) as remote:
            yield remote


def run_tasks(
    function: Callable[[_Task], _Result], tasks: Sequence[_Task], jobs: int | None = None
) -> Generator[tuple[int, _Result | Crash], None, None]:
    """Yield each task's index and result as it finishes. Closing this stops the workers at once."""
    with open_executor(function, jobs=jobs) as executor:
        for index, task in enumerate(tasks):
            executor.submit(index, task)
        for _ in tasks:
            yield executor.wait()
