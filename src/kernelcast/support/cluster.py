"""The executor on a Dask cluster, whose workers need share no files with this machine.

Dask cannot interrupt a task, so each one is passed on to a subprocess that can be killed. Tasks
are pinned to workers, so that a worker is checked before it is used and every loss is counted.
"""

import contextlib
import functools
import logging
import os
import pickle
import pkgutil
import queue
import shutil
import tempfile
import threading
import time
import uuid
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernelcast.errors import KernelcastError, MissingExtraError
from kernelcast.support.interpreter import fresh_worker
from kernelcast.support.limits import read_bounded
from kernelcast.support.workers import ONE_THREAD, Crash, Executor, QueuedTask, Worker

_CONNECT_S = 5
_FETCH_S = 60
_SURVEY_EVERY_S = 1.0
_VERSION_NAME = "kernelcast:__version__"
_LOST = Crash("its Dask worker was lost; if memory ran out, give the workers more")


@contextlib.contextmanager
def open_cluster(
    work: Callable[[Any], Any], address: str, jobs: int | None, timeout_s: float | None
) -> Iterator[Executor[Any, Any]]:
    """If `work` has `files()` and `relocated(root)`, workers get copies of those below `root`."""
    try:
        import cloudpickle
        from distributed import Client
    except ImportError as error:
        raise MissingExtraError("--cluster", "cluster") from error
    paths = work.files() if hasattr(work, "files") and hasattr(work, "relocated") else None
    files = None if paths is None else {str(p.absolute()): read_bounded(p) for p in paths}
    parcel = _Parcel(uuid.uuid4().hex, cloudpickle.dumps(work), files)
    try:
        if not address.strip():
            raise ValueError("the address is empty")
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise KernelcastError(
            f"cannot reach a Dask scheduler at '{address}' ({error}); "
            "give --cluster the address that `dask scheduler` prints, such as tcp://HOST:8786"
        ) from error
    with (
        contextlib.closing(client),
        contextlib.closing(_Cluster(client, address, parcel, jobs, timeout_s)) as cluster,
    ):
        yield cluster


@dataclass(frozen=True)
class _Parcel:
    """What each worker receives once."""

    run: str
    work: bytes
    files: dict[str, bytes] | None


class _Cluster:
    def __init__(
        self, client: Any, address: str, parcel: _Parcel, jobs: int | None, timeout_s: float | None
    ) -> None:
        self._client, self._address, self._run = client, address, parcel.run
        self._jobs, self._timeout_s = jobs, timeout_s
        self._queue: deque[QueuedTask] = deque()
        self._running: dict[Any, tuple[QueuedTask, str]] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads: dict[str, int] = {}
        self._sites: dict[str, Any] = {}
        self._next_survey = 0.0
        with self._connected():
            try:
                version = client.run_on_scheduler(pkgutil.resolve_name, _VERSION_NAME)
            except ImportError as error:
                version = error
            _check_version(f"scheduler at {address}", version)
            # A task and not scattered data, so that it outlives the worker that holds it.
            self._parcel = client.submit(pickle.loads, pickle.dumps(parcel), pure=False)
            self._survey()
        if not self._threads:
            logging.getLogger(__name__).warning("Waiting for a worker to join %s", address)

    @property
    def slots(self) -> int:
        with self._connected():
            self._survey()
        threads = max(1, sum(self._threads.values()))
        return min(threads, self._jobs or threads)

    def submit(self, key: Any, task: Any, timeout_s: float | None = None) -> None:
        limit_s = self._timeout_s if timeout_s is None else timeout_s
        self._queue.append(QueuedTask(key, pickle.dumps(task), limit_s))
        with self._connected():
            self._dispatch()

    def wait(self) -> tuple[Any, Any]:
        while self._queue or self._running:
            with self._connected():
                self._survey()
                self._dispatch()
            try:
                future = self._ended.get(timeout=_SURVEY_EVERY_S)
            except queue.Empty:
                continue
            if future not in self._running:
                continue
            job, _ = self._running.pop(future)
            result = self._result(future)
            if isinstance(result, Crash) and not result.timed_out and not job.retried:
                self._queue.appendleft(replace(job, retried=True))
                continue
            with self._connected():
                self._dispatch()
            return job.key, result if isinstance(result, Crash) else pickle.loads(result)
        raise RuntimeError("there is no task to wait for")

    def close(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.run(_close_site, self._run, on_error="ignore")

    def _result(self, future: Any) -> bytes | Crash:
        from distributed import KilledWorker

        if future.status == "error" and not isinstance(error := future.exception(), KilledWorker):
            raise error
        if future.status == "finished":
            with contextlib.suppress(OSError):  # the worker was lost just now
                result: bytes | Crash = future.result(_FETCH_S)
                return result
        future.release()
        self._next_survey = 0.0
        return _LOST

    def _survey(self) -> None:
        """Admit the workers that have joined, and end the tasks of those that have gone."""
        if time.monotonic() < self._next_survey:
            return
        threads = self._client.nthreads()
        if new := [worker for worker in threads if worker not in self._sites]:
            versions = self._client.run(
                pkgutil.resolve_name, _VERSION_NAME, workers=new, on_error="return"
            )
            for worker, version in versions.items():
                if not isinstance(version, OSError):
                    _check_version(f"worker at {worker}", version)
                    self._sites[worker] = self._submit(worker, _Site, self._parcel)
        self._sites = {worker: site for worker, site in self._sites.items() if worker in threads}
        self._threads = {worker: threads[worker] for worker in self._sites}
        for future, (_, worker) in self._running.items():
            if worker not in threads:
                self._ended.put(future)
        self._next_survey = time.monotonic() + _SURVEY_EVERY_S

    def _dispatch(self) -> None:
        if not self._queue:
            return
        free = Counter(self._threads) - Counter(worker for _, worker in self._running.values())
        while self._queue and free and len(self._running) != self._jobs:
            job, worker = self._queue.popleft(), max(free, key=free.__getitem__)
            free -= Counter([worker])
            arguments = self._sites[worker], job.task, job.timeout_s, job.retried
            future = self._submit(worker, _Site.run, *arguments)
            self._running[future] = job, worker
            future.add_done_callback(self._ended.put)

    def _submit(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, workers=[worker], pure=False)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError("the connection was closed")
            yield
        except OSError as error:
            raise KernelcastError(
                f"lost the Dask scheduler at {self._address} ({error}); start it and run this again"
            ) from error


def _check_version(who: str, version: object) -> None:
    if version != (ours := pkgutil.resolve_name(_VERSION_NAME)):
        found = f"has kernelcast {version}" if isinstance(version, str) else "lacks kernelcast"
        raise KernelcastError(
            f"the Dask {who} {found}; install kernelcast {ours} there and start it again"
        )


class _Site:
    """One run's files and subprocesses on a Dask worker. They go when Dask lets go of this."""

    def __init__(self, parcel: _Parcel) -> None:
        self._parcel, self._lock = parcel, threading.Lock()
        self._root = Path(tempfile.mkdtemp(prefix="kernelcast-"))
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self.close = weakref.finalize(self, _clear, self._root, self._idle, self._busy)
        _SITES.add(self)
        for name, content in (parcel.files or {}).items():
            copy = self._root / Path(name).relative_to("/")
            if not Path(os.path.normpath(copy)).is_relative_to(self._root):
                copy = self._root / os.path.normpath(name).lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Site, (self._parcel,)  # Dask copies the data of a worker that retires

    def run(self, task: bytes, timeout_s: float | None, fresh: bool) -> Any:
        with self._lock:
            worker = self._idle.pop() if self._idle else None
        if worker and (fresh or not worker.usable):
            worker.stop()
            worker = None
        started = worker is not None
        self._busy.add(worker := worker or fresh_worker(env={**os.environ, **ONE_THREAD}))
        try:
            if not started:  # imports are not charged to the task's limit
                root = None if self._parcel.files is None else self._root
                worker.begin(functools.partial(_install, self._parcel.work, root), None)
                started = (crash := worker.finish()) is None
                if not started:
                    return crash
            if not self.close.alive:
                return _LOST
            worker.begin(functools.partial(_answer, task), timeout_s)
            return worker.finish()
        finally:
            self._busy.discard(worker)
            if started and self.close.alive:
                self._idle.append(worker)
            else:
                worker.stop()


_SITES: "weakref.WeakSet[_Site]" = weakref.WeakSet()


def _close_site(run: str) -> None:
    for site in list(_SITES):
        if site._parcel.run == run:
            site.close()


def _clear(root: Path, idle: list[Worker], busy: set[Worker]) -> None:
    for worker in list(busy):
        worker.kill()
    while idle:
        idle.pop().stop()
    shutil.rmtree(root, ignore_errors=True)


_work: Callable[[Any], Any]
"""In a site's subprocess, what it does with each task."""


def _install(pickled: bytes, root: Path | None) -> None:
    global _work
    _work = pickle.loads(pickled).relocated(root) if root else pickle.loads(pickled)


def _answer(task: bytes) -> bytes:
    return pickle.dumps(_work(pickle.loads(task)))
