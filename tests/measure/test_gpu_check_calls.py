"""The parts of gpu-check that call PyTorch, with the real one on the CPU and a canned profiler."""

import dataclasses
import functools

import pytest
import torch
from gpu_check import calls, durations, models, operators
from gpu_check.archive import Archive, Manifest
from gpu_check.job import Job
from gpu_check.parts import PARTS
from gpu_check.profiler import Seen, seen_in

from kernelcast import KernelcastError
from kernelcast.measure import QUICK

JOB = Job(device="cpu", effort=dataclasses.replace(QUICK, least_s=0.1, settle_s=0, power_s=0.1))
SMALL = dataclasses.replace(next(operators.recipes()), metered=True)
MISSING = functools.partial(calls.missing, lambda: [SMALL], JOB)


@pytest.fixture
def archive(device, tmp_path, monkeypatch):
    for name in ("set_device", "synchronize", "reset_peak_memory_stats"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: 4096)
    timed = calls._time_s  # a busy host must not change how many calls are profiled
    monkeypatch.setattr(calls, "_time_s", lambda *given: min(timed(*given), 1e-3))
    return Archive(tmp_path / "a.zip", Manifest(1, "0", device.info))


@pytest.mark.parametrize("name", operators.OPERATORS)
def test_every_operator_runs_at_every_shape(name):
    for recipe in (each for each in operators.recipes() if each.subject == name):
        settings = dict(recipe.settings)
        if name in ("adamw", "sgd"):  # the fused ones need real memory
            assert recipe.build(torch, "cpu", name, **settings | {"length": 8})() is None
        elif settings["backward"]:
            gradients = recipe.build(torch, "meta", name, **settings)()
            assert (
                gradients[0].dtype == (torch.bfloat16, torch.float32)[settings["dtype"] != "bf16"]
            )
        else:
            assert recipe.build(torch, "meta", name, **settings)().numel() > 0


@pytest.mark.parametrize("recipes", [operators.recipes, models.recipes])
def test_a_third_are_held_out(recipes):
    splits = {each.subject: each.split for each in recipes()}
    assert list(splits.values()).count("held-out") >= len(splits) / 3


def test_a_call_is_timed_and_then_profiled(archive, device, monkeypatch):
    long, short = Seen("long", 3e-6, (8, 1, 1)), Seen("short", 1e-6)
    monkeypatch.setattr(calls, "profiled", lambda torch, work: [short, long, short] * 5)
    for kind in (calls.TimingTask, calls.ProfilingTask):
        (task,) = MISSING(archive)
        assert type(task) is kind
        task.run(JOB, device, archive)
    archive.save()
    stored = Archive.read(archive.path)
    row, profile = stored.calls[SMALL.name], stored.profiles[SMALL.name]
    assert (row.settings, row.peak_memory_bytes, row.power_w) == (SMALL.settings, 4096, 30)
    assert (profile.kernel_s, profile.launches) == (pytest.approx(5e-6), 3)
    assert [(each.kernel, each.launches) for each in profile.kernels] == [(long, 1), (short, 2)]
    assert MISSING(stored) == []


def test_a_profile_that_lost_a_kernel_fails_and_keeps_the_time(archive, device, monkeypatch):
    monkeypatch.setattr(calls, "profiled", lambda torch, work: [Seen("only", 1e-6)] * 4)
    MISSING(archive)[0].run(JOB, device, archive)
    (task,) = MISSING(archive)
    with pytest.raises(KernelcastError, match="saw 4 kernels in 5"):
        task.run(JOB, device, archive)
    task.fail(archive, "lost")
    assert PARTS["operators"].spoilt(archive) == [(archive.profiles, SMALL.name)]


def test_a_duration_is_of_the_kernel_and_not_of_its_helpers(archive, device, card, monkeypatch):
    def profiled(torch, work):
        card.launched.clear()
        work()
        return [Seen(each.name, 2e-6 if each.name == "copy" else 1) for each in card.launched]

    monkeypatch.setattr(durations, "profiled", profiled)
    warm, cold, *_ = PARTS["examples-fit"].missing(JOB, archive)
    for task, card.duration_s in ((warm, lambda _: 1e-3), (cold, lambda _: 5e-6)):
        task.run(JOB, device, archive)
    (task,) = durations.missing(JOB, archive)
    task.run(JOB, device, archive)
    assert {name: each.time_s for name, each in archive.durations.items()} == {cold.name: 2e-6}


def test_a_trace_gives_the_cards_work_in_order():
    facts = {"grid": [2, 1, 1], "block": [64, 1, 1], "registers per thread": 32, "shared memory": 0}
    events = [
        {"cat": "kernel", "name": "second", "ts": 9, "dur": 2.5, "args": facts},
        {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 1, "dur": 4},
        {"cat": "gpu_memset", "name": "first", "ts": 5, "dur": 1},
    ]
    assert seen_in({"traceEvents": events}) == [
        Seen("first", 1e-6),
        Seen("second", 2.5e-6, (2, 1, 1), (64, 1, 1), 32, 0),
    ]
