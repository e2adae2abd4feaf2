"""Clocks of a simulated card are unlocked however the process ends."""

import inspect
import os
import signal
import subprocess
import sys

import pynvml
import pytest
from stand_in import UUID, LockingNvml, locks

from kernelcast.measure import DeviceError
from kernelcast.measure.clocks import Clocks, controlled_clocks

CARD = f"GPU-{UUID}"
HOLDER = f"""
import signal, time
from stand_in import LockingNvml
from kernelcast.measure.clocks import controlled_clocks
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with controlled_clocks({CARD!r}, LockingNvml) as clocks:
    clocks.lock("core", 900)
    clocks.lock("memory", 5001)
    print(flush=True)
    time.sleep(60)
"""


@pytest.fixture(autouse=True)
def lock_file(tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_LOCKS", str(tmp_path / "locks.json"))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_to_the_whole_job_unlocks(name):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as holder:
        holder.stdout.readline()
        held = locks()
        os.killpg(holder.pid, getattr(signal, name))
        holder.communicate(timeout=30)  # the guardian holds stderr until it ends
    assert (held, locks()) == ({"core": 900, "memory": 5001}, {})


def test_a_missing_permission_is_explained_and_the_other_clock_unlocked(monkeypatch):
    monkeypatch.setenv("STAND_IN_FORBIDDEN", "memory")
    with pytest.raises(DeviceError, match="needs root"), controlled_clocks(CARD, LockingNvml) as it:
        it.lock("core", 900)
        it.lock("memory", 5001)
    assert locks() == {}


def test_a_clock_that_stays_locked_is_reported(monkeypatch):
    clocks = Clocks(LockingNvml(), CARD, lambda locked: None)
    clocks.lock("core", 900)
    clocks.lock("memory", 810)
    monkeypatch.setenv("STAND_IN_FORBIDDEN", "core")
    with pytest.raises(DeviceError, match=r"core clock is still locked.*nvidia-smi"):
        clocks.unlock()
    assert locks() == {"core": 900}


def test_clocks_go_to_the_nearest_listed_and_the_calls_are_real():
    clocks = Clocks(nvml := LockingNvml(), CARD, lambda locked: None)
    assert (clocks.nearest("core", 1000), clocks.nearest("memory", 5000)) == (1005, 5001)
    with pytest.raises(DeviceError, match="from 210 to 2100"):
        clocks.nearest("core", 1.5)
    clocks.lock("core", 1005)
    clocks.lock("memory", 5001)
    clocks.unlock()
    for name, arguments in nvml.calls.items():
        inspect.signature(getattr(pynvml, name)).bind(*arguments)
