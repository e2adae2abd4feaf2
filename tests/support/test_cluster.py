"""The executor on a real Dask scheduler with two workers, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from kernelcast.errors import KernelcastError, LaunchError, MissingExtraError
from kernelcast.support.executor import open_executor
from kernelcast.support.workers import Crash

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")
pytest.importorskip("cloudpickle").register_pickle_by_value(sys.modules[__name__])

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options, *LOOPBACK]
        environment = {**os.environ, "TMPDIR": str(self.folder)}
        self.processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))

    def add_worker(self):
        self.start("worker", self.address, "--nthreads", "1", "--no-nanny")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    file = cluster.folder / "scheduler.json"
    try:
        cluster.start("scheduler", "--port", "0", "--scheduler-file", str(file))
        until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        cluster.address = json.loads(file.read_text())["address"]
        cluster.add_worker()
        cluster.add_worker()
        with distributed.Client(cluster.address, set_as_default=False) as cluster.client:
            cluster.client.wait_for_workers(2, timeout=60)
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def act(task):
    verb, path = task
    if verb == "refuse":
        raise LaunchError("refused")
    if verb == "die":
        with path.open("a") as file:
            file.write("x")
        os.kill(os.getpid(), signal.SIGKILL)
    if verb == "hang once" and not path.exists():
        child = subprocess.Popen(["sleep", "600"])
        path.write_text(f"{os.getppid()} {child.pid}\n")
        child.wait()
    return os.getpid()


def hanging(path):
    """The ids of the Dask worker and of the program that the task started."""
    until(lambda: path.exists() and path.read_text().endswith("\n"))
    return map(int, path.read_text().split())


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@dataclass(frozen=True)
class Reading:
    path: Path

    def files(self):
        return [self.path]

    def relocated(self, root):
        return Reading(root / self.path.relative_to("/"))

    def __call__(self, task):
        return self.path, self.path.read_text(), os.getpid()


def test_workers_get_the_files_and_reuse_their_subprocess(cluster, tmp_path):
    (header := tmp_path / "a b.h").write_text("content")
    with open_executor(Reading(header), cluster=cluster.address) as executor:
        header.unlink()
        assert executor.slots == 2
        for key in range(8):
            executor.submit(key, None)
        results = dict(executor.wait() for _ in range(8))
    assert sorted(results) == list(range(8))
    copies, texts, processes = map(set, zip(*results.values(), strict=True))
    assert texts == {"content"} and len(copies) == len(processes) == 2
    assert not any(copy.exists() for copy in copies) and all(map(gone, processes))


def test_tune_gives_the_same_ranking_on_a_cluster(cluster, tmp_path):
    import kernelcast

    def tuned(**where):
        (folder := tmp_path / str(len(where)) / "include").mkdir(parents=True)
        (folder / "step.h").write_text("#if STEP == 3\n#error odd\n#endif\n")
        (source := folder.parent / "fill.cu").write_text(
            '#include "step.h"\n__global__ void fill(int* x) { x[threadIdx.x * STEP] = 1; }\n'
        )
        launch = source, "t4", 4096, 256, ["i32[4096]"]
        return kernelcast.tune(*launch, params={"STEP": [1, 3, 16]}, include_dirs=[folder], **where)

    local, remote = tuned(), tuned(cluster_address=cluster.address)
    assert [(e.config, e.time_s) for e in remote.ranked] == [
        (e.config, e.time_s) for e in local.ranked
    ]
    assert len(remote.ranked) == 2 and "odd" in remote.rejected[0].reason


def test_time_limits_crashes_and_errors(cluster, tmp_path):
    with open_executor(act, cluster=cluster.address, timeout_s=60) as executor:
        executor.submit("hang", ("hang once", tmp_path / "hang"), timeout_s=1)
        executor.submit("die", ("die", tmp_path / "die"))
        executor.submit("fine", ("return", None))
        results = dict(executor.wait() for _ in range(3))
        assert results["hang"] == Crash("it overran the time limit of 1 s", timed_out=True)
        _, program = hanging(tmp_path / "hang")
        until(lambda: gone(program))
        assert "Killed" in results["die"].reason and (tmp_path / "die").read_text() == "xx"
        assert isinstance(results["fine"], int)
        executor.submit("refuse", ("refuse", None))
        with pytest.raises(LaunchError, match="refused"):
            executor.wait()


def test_a_lost_worker_s_task_is_run_again_and_a_late_one_joins(cluster, tmp_path):
    with open_executor(act, cluster=cluster.address) as executor:
        executor.submit("task", ("hang once", tmp_path / "hang"))
        worker, program = hanging(tmp_path / "hang")
        next(process for process in cluster.processes if process.pid == worker).kill()
        key, result = executor.wait()
        assert key == "task" and isinstance(result, int) and executor.slots == 1
        until(lambda: gone(program))
        cluster.add_worker()
        until(lambda: executor.slots == 2)


def test_leaving_stops_a_running_task(cluster, tmp_path):
    with open_executor(act, cluster=cluster.address) as executor:
        executor.submit("task", ("hang once", tmp_path / "hang"))
        _, program = hanging(tmp_path / "hang")
    until(lambda: gone(program))


def test_a_worker_with_another_version_is_refused(cluster):
    import kernelcast

    def pretend(version):
        sys.modules["kernelcast"].__version__ = version

    cluster.client.run(__import__, "kernelcast")
    cluster.client.run(pretend, "0.0.0")
    try:
        with (
            pytest.raises(KernelcastError, match=r"worker at tcp://.* has kernelcast 0\.0\.0"),
            open_executor(act, cluster=cluster.address),
        ):
            pass
    finally:
        cluster.client.run(pretend, kernelcast.__version__)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}", ""])
def test_a_bad_address_is_named(address, monkeypatch):
    monkeypatch.setattr("kernelcast.support.cluster._CONNECT_S", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            pytest.raises(KernelcastError, match="cannot reach a Dask scheduler"),
            open_executor(act, cluster=address.format(deaf.getsockname()[1])),
        ):
            pass


def test_the_missing_extra_is_named(cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with (
        pytest.raises(MissingExtraError, match="'cluster' extra"),
        open_executor(act, cluster=cluster.address),
    ):
        pass


def test_losing_the_scheduler_is_an_error(cluster, tmp_path):
    with open_executor(act, cluster=cluster.address) as executor:
        executor.submit("task", ("hang once", tmp_path / "hang"))
        cluster.client.close()
        cluster.processes[0].kill()
        with pytest.raises(KernelcastError, match="lost the Dask scheduler"):
            executor.wait()
