"""The runner's CUDA path, from end to end, on a stand-in card."""

import functools
import re
import shutil

import pytest
from bench import suite_card
from bench.suite_card import IDLE_W, LOAD_W, MHZ, STEP_CYCLES, Card, cuda_info

from kernelcast.bench import fine_chase, results, workspace
from kernelcast.bench.inference.chases import recorded_geometry
from kernelcast.bench.inference.readings import Readings
from kernelcast.bench.results import read_results
from kernelcast.bench.runner import run_suite
from kernelcast.bench.suite import Case, SuiteTarget, plan
from kernelcast.errors import CompileError, KernelcastError
from kernelcast.measure import DeviceLostError, DeviceMemoryError

listed = functools.cache(workspace.list_kernels)


def list_once(path, arch, options):
    return listed(path, arch)


@pytest.fixture(scope="module", autouse=True)
def _read_each_cubin_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workspace, "list_kernels", list_once)
        yield


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    card, path = Card(), tmp_path_factory.mktemp("full") / "raw.jsonl"
    return card, path, run_suite(card, path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "raw.jsonl"


def keys(outcomes):
    return [results.key_of(each.benchmark, each.parameters) for each in outcomes]


def test_a_full_run_measures_every_documented_benchmark(full):
    card, path, found = full
    assert found.failures == ()
    assert read_results(path) == found
    assert not card.memories
    names = {point.benchmark for point in found.points}
    assert len(names) == 39
    assert names <= set(re.findall(r"\w+", results.__doc__))
    assert (found.header.arch, found.header.driver, found.header.simulated) == (
        "sm_120",
        "13.0",
        True,
    )


def test_rates_and_latencies_follow_from_the_times(full):
    (lone,) = full[2].select("fp32", ilp=2, warps_per_sm=1)
    assert lone.latency_cycles == STEP_CYCLES / 128
    assert lone.rate_per_s == pytest.approx(4 * 32 * 256 * MHZ * 1e6 / STEP_CYCLES, rel=1e-3)
    assert (lone.core_mhz, lone.time_s) == (MHZ, pytest.approx(4e-3, rel=0.01))
    assert {point.latency_cycles for point in full[2].select("latency")} == {STEP_CYCLES / 32}
    (dispatch,) = full[2].select("block_dispatch")
    assert dispatch.latency_cycles == pytest.approx(dispatch.time_s * MHZ * 1e6 / (4 * 4096))


def test_every_benchmark_has_power_and_energy(full):
    points = full[2].points
    metered = [point for point in points if point.energy_per_operation_j]
    unmetered = {p.benchmark for p in points} - {p.benchmark for p in metered}
    assert unmetered == {"idle", "fine_chase"}
    assert full[2].select("idle")[0].power_w == IDLE_W
    (point,) = full[2].select("fp32", ilp=4, warps_per_sm=32)
    assert point.power_w == LOAD_W
    expected_j = (LOAD_W - IDLE_W) / point.rate_per_s
    assert point.energy_per_operation_j == pytest.approx(expected_j, rel=0.01, abs=0)


def test_the_schedule_of_a_full_run_fits_in_seven_minutes(full):
    assert full[0].clock.now_s() < 7 * 60


def test_saved_traces_give_the_cache_geometry(full):
    found = recorded_geometry(Readings(read_results(full[1])))
    wanted = suite_card.SETS, suite_card.WAYS, suite_card.LINE_BYTES, True
    assert (found.sets, found.ways, found.line_bytes, found.lru) == wanted


def test_a_trace_longer_than_one_window_is_joined_in_order():
    card = Card()
    space = workspace.Workspace(card, SuiteTarget(card.info, 1 << 30))
    trace = fine_chase.time_loads(space, 20_016, 4)
    assert len(trace) == 6 * 5004 > 3 * fine_chase.WINDOW_LOADS
    misses = [index % 5004 % 16 == 0 for index in range(len(trace))]
    assert (trace == suite_card.MISS_CYCLES).tolist() == misses


def test_a_finished_run_resumes_without_launching(full, path):
    shutil.copy(full[1], path)
    card = Card()
    assert run_suite(card, path) == full[2]
    assert card.launched == []
    assert path.read_bytes() == full[1].read_bytes()


def test_another_card_cannot_resume_a_run(full, path):
    shutil.copy(full[1], path)
    with pytest.raises(KernelcastError, match="uuid is GPU-1 there and GPU-2 here"):
        run_suite(Card(cuda_info(uuid="GPU-2")), path)
    assert path.read_bytes() == full[1].read_bytes()


def test_an_interrupt_keeps_finished_points(path):
    def interrupt(done, total):
        if done == 10:
            raise KeyboardInterrupt

    card = Card()
    with pytest.raises(KeyboardInterrupt):
        run_suite(card, path, quick=True, progress=interrupt)
    assert len(read_results(path).points) == 1 + 10
    assert not card.memories
    card, reports = Card(), []
    run_suite(card, path, quick=True, progress=lambda *report: reports.append(report))
    assert "empty" not in card.launched
    assert reports == [(done, len(reports) - 1) for done in range(len(reports))]


def test_failed_and_throttled_points_are_recorded_and_measured_again(path):
    card = Card()
    card.refused, card.throttling = {"sfu_1"}, {"fp64_4"}
    first = run_suite(card, path, quick=True)
    assert [(f.benchmark, f.reason) for f in first.failures] == [("sfu", "sfu_1 was refused")]
    assert [(p.benchmark, p.throttled) for p in first.points if p.disturbed] == [("fp64", True)]
    second = run_suite(card := Card(), path, quick=True)
    assert set(card.launched) == {"sfu_1", "fp64_4"}
    assert not second.failures and not any(point.disturbed for point in second.points)


def test_points_at_the_power_cap_are_kept_and_give_figures(path):
    card = Card()
    card.reason, card.throttling = "power_cap", {"fp64_4"}
    found = run_suite(card, path, quick=True)
    assert not any(point.disturbed or point.power_throttled for point in found.points)
    (capped,) = (point for point in read_results(path).points if point.power_capped)
    assert capped in Readings(found).points("fp64") and capped.core_mhz == MHZ


def test_a_busy_card_flags_every_point(path):
    card = Card()
    card.neighbour_share = 0.8
    assert all(point.busy for point in run_suite(card, path, quick=True).points)
    assert not any(point.busy for point in run_suite(Card(), path, quick=True).points)


def test_a_fault_ends_the_run_and_the_next_leaves_the_kernel_out(path):
    card = Card()
    card.faulting = {"divergence"}
    with pytest.raises(DeviceLostError, match=r"(?s)divergence faulted.*same command again"):
        run_suite(card, path, quick=True)
    assert read_results(path).select("fp32")
    found = run_suite(card := Card(), path, quick=True)
    assert "divergence" not in card.launched
    assert [failure.benchmark for failure in found.failures] == ["divergence"] * 2
    assert found.select("dram")


def test_a_rejected_source_fails_only_its_own_benchmarks(path, monkeypatch):
    attempts = []

    def reject_tensor(source, arch, options):
        if source.stem == "tensor":
            attempts.append(source)
            raise CompileError("no such shape")
        return list_once(source, arch, options)

    monkeypatch.setattr(workspace, "list_kernels", reject_tensor)
    found = run_suite(Card(), path, quick=True)
    assert {failure.benchmark[:7] for failure in found.failures} == {"tensor_"}
    assert len(attempts) == 1


def test_arrays_shrink_to_the_free_memory(path):
    found = run_suite(Card(free_bytes=100 << 20), path, quick=True)
    assert not found.failures
    assert found.select("dram", access="read", stride=1)[0].operations == 32 << 20


def test_too_little_memory_is_a_reason_until_there_is_enough(path):
    found = run_suite(Card(free_bytes=24 << 20), path, quick=True)
    assert [failure.benchmark for failure in found.failures] == ["dram", "dram_loaded", "roofline"]
    assert "needs 32 MiB" in found.failures[0].reason
    assert not run_suite(Card(), path, quick=True).failures
    with pytest.raises(DeviceMemoryError, match="almost no free memory"):
        run_suite(Card(free_bytes=1 << 20), path, quick=True)


def test_without_a_sensor_the_clock_comes_from_the_cycle_counter(path):
    found = run_suite(Card(sensor=False), path, quick=True)
    assert found.select("fp32")[0].core_mhz == pytest.approx(MHZ, rel=0.01)
    assert {(p.power_w, p.energy_per_operation_j) for p in found.points} == {(None, None)}


@pytest.mark.parametrize("quick", [False, True])
def test_a_large_card_gets_distinct_points_whose_arguments_fit(quick):
    info = cuda_info("sm_100", sms=148, l2_bytes=126 << 20, memory_bytes=180 << 30)
    entries = plan(SuiteTarget(info, 64 << 30, quick))
    assert len(set(keys(entries))) == len(entries)
    for case in (entry for entry in entries if isinstance(entry, Case)):
        assert all(0 <= value < 1 << 32 for value in case.scalars(1))
        assert case.blocks < 1 << 31
