"""Jobs run here while they are quick, and in workers once they are slow."""

import multiprocessing
import os
import time

import pytest

from kernelcast.support import side_by_side, workers
from kernelcast.support.executor import run_tasks
from kernelcast.support.side_by_side import SideBySide, call_for_help

HERE = os.getpid()


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    monkeypatch.setattr(side_by_side, "_PATIENCE_S", 0)


def results(*jobs):
    with SideBySide(dict(enumerate(jobs))) as running:
        return [running.result(number) for number in range(len(jobs))]


def test_quick_jobs_and_a_single_one_start_no_process(monkeypatch):
    assert results(os.getpid) == [HERE]
    monkeypatch.setattr(side_by_side, "_PATIENCE_S", 600)
    assert results(*[os.getpid] * 50) == [HERE] * 50


def test_slow_jobs_run_at_the_same_time():
    meeting = multiprocessing.get_context("fork").Barrier(2, timeout=30)
    assert sorted(results(meeting.wait, meeting.wait)) == [0, 1]


def test_the_others_do_not_wait_for_a_long_first_job(monkeypatch):
    monkeypatch.setattr(side_by_side, "_PATIENCE_S", 0.2)
    meeting = multiprocessing.get_context("fork").Barrier(2, timeout=30)

    def long():
        time.sleep(0.2)
        call_for_help()
        return meeting.wait()

    assert sorted(results(long, meeting.wait)) == [0, 1]


def test_a_job_that_fails_or_dies_in_a_worker_runs_here():
    def fails():
        raise KeyError(os.getpid())

    assert results(lambda: os.getpid() == HERE or os._exit(1), lambda: 2) == [True, 2]
    with pytest.raises(KeyError, match=str(HERE)):
        results(os.getpid, fails)


def test_jobs_run_here_if_no_process_can_start(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert results(os.getpid, os.getpid) == [HERE] * 2


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_task_of_a_pool_starts_no_workers(jobs):
    [(_, alone)] = run_tasks(
        lambda _: results(os.getpid, os.getpid) == [os.getpid()] * 2, [0], jobs
    )
    assert alone is True
