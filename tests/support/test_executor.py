"""The process pool."""

import multiprocessing
import os
import select
import signal
import subprocess
import sys
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kernelcast.errors import KernelcastError, LaunchError
from kernelcast.support.executor import open_executor, run_tasks
from kernelcast.support.workers import Crash


def square(number):
    if number == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if number == "hang":
        signal.pause()
    if number == "refuse":
        raise LaunchError("refused")
    return number * number


@pytest.mark.parametrize("jobs", [None, 1, 3])
def test_every_task_gives_its_result(jobs):
    assert dict(run_tasks(square, range(20), jobs)) == {n: n * n for n in range(20)}
    assert list(run_tasks(square, [], jobs)) == []


def test_workers_are_reused():
    processes = {pid for _, pid in run_tasks(lambda _: os.getpid(), range(20), jobs=2)}
    assert len(processes - {os.getpid()}) == 2


def test_a_crash_loses_one_task():
    results = dict(run_tasks(square, ["die", "die", 2, "die", 3], jobs=2))
    assert (results[2], results[4]) == (4, 9)
    assert all(isinstance(results[n], Crash) and "Killed" in results[n].reason for n in (0, 1, 3))


def test_an_error_is_raised_here_and_stops_the_workers():
    with pytest.raises(LaunchError, match="refused"):
        list(run_tasks(square, ["hang", "refuse"], jobs=2))
    assert multiprocessing.active_children() == []


def test_closing_stops_the_workers():
    results = run_tasks(square, ["hang", 2, "hang"], jobs=2)
    assert next(results) == (1, 4)
    results.close()
    assert multiprocessing.active_children() == []


def test_a_task_whose_worker_dies_gets_one_more_try(tmp_path):
    def die(times):
        with (tmp_path / str(times)).open("ab", buffering=0) as log:
            log.write(b"x")
            return square("die" if log.tell() <= times else 3)

    results = dict(run_tasks(die, [1, 5], jobs=2))
    assert results[0] == 9 and not results[1].timed_out
    assert (tmp_path / "5").read_text() == "xx"


def test_a_worker_killed_while_idle_is_replaced():
    with open_executor(lambda _: os.getpid(), jobs=2) as executor:
        executor.submit(0, None)
        os.kill(first := executor.wait()[1], signal.SIGKILL)
        executor.submit(1, None)
        second = executor.wait()[1]
    assert isinstance(second, int) and second != first


@pytest.mark.parametrize(("default_s", "own_s"), [(0.5, None), (None, 0.5), (600, 0.5)])
def test_a_task_past_its_limit_is_killed_with_its_programs(default_s, own_s):
    reader, writer = os.pipe()

    def work(command):
        return subprocess.run(["sh", "-c", command], stdout=writer).returncode

    with open_executor(work, jobs=1, timeout_s=default_s) as executor:
        executor.submit("hang", "echo started; sleep 600", own_s)
        executor.submit("next", "exit 7", 60)
        assert executor.wait() == ("hang", Crash("it overran the time limit of 0.5 s", True))
        assert executor.wait() == ("next", 7)
    os.close(writer)
    assert read_until_closed(reader) == b"started\n"


def read_until_closed(descriptor):
    """What was written, once every process that holds the other end is gone."""
    content = b""
    while select.select([descriptor], [], [], 30)[0]:
        if not (part := os.read(descriptor, 100)):
            return content
        content += part
    pytest.fail("a process is still running")


def test_tasks_start_in_order_and_waiting_is_not_timed():
    with open_executor(time.sleep, jobs=1, timeout_s=1) as executor:
        for key in range(12):
            executor.submit(key, 0.1)
        assert [executor.wait() for _ in range(12)] == [(key, None) for key in range(12)]


def test_workers_and_their_programs_end_with_a_killed_run():
    script = (
        "import os; from kernelcast.support.executor import run_tasks;"
        "list(run_tasks(os.system, ['echo; sleep 600'] * 2, jobs=2))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as run:
        assert run.stdout.read(2) == b"\n\n"
        run.kill()
        assert read_until_closed(run.stdout.fileno()) == b""


def test_workers_use_one_thread_each():
    import numpy  # noqa: F401  (loads BLAS)

    with threadpool_limits(2):
        ((_, pools),) = run_tasks(lambda _: threadpool_info(), [None], jobs=2)
    assert {pool["num_threads"] for pool in pools} == {1}


@pytest.mark.parametrize("options", [{"jobs": 0}, {"timeout_s": 0}, {"timeout_s": float("nan")}])
def test_bad_settings_are_refused(options):
    with pytest.raises(KernelcastError, match="must be"), open_executor(square, **options):
        pass
