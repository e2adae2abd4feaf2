"""The file of raw results."""

import dataclasses

import pytest

from kernelcast.bench.results import Failure, Point, ResultsHeader, ResultStore, read_results
from kernelcast.errors import KernelcastError

HEADER = ResultsHeader(
    "cuda", "A card", "NVIDIA", "sm_86", "13.0", 82, 1695.0, started="2025-01-01"
)
POINTS = (
    Point("fp32", {"ilp": 1, "warps_per_sm": 1}, time_s=1e-3, latency_cycles=4.0),
    Point("fine_chase", {"array_bytes": 256, "stride_bytes": 32}, trace_cycles=(40, 41, 230)),
)


@pytest.fixture
def path(tmp_path):
    store = ResultStore(tmp_path / "new" / "raw.jsonl", HEADER)
    for point in POINTS:
        store.add(point)
    return store.path


def test_a_run_killed_at_any_byte_resumes(path):
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        store = ResultStore(path, HEADER)
        for point in POINTS[len(store.results.points) :]:
            store.add(point)
        assert path.read_bytes() == whole
    assert read_results(path).points == POINTS


def test_a_later_outcome_supersedes_and_the_first_header_stays(path):
    store = ResultStore(path, dataclasses.replace(HEADER, started="2026-01-01"))
    store.add(failure := Failure("fp32", {"warps_per_sm": 1, "ilp": 1}, "failed", "why"))
    found = read_results(path)
    assert (found.header, found.points, found.failures) == (HEADER, POINTS[1:], (failure,))


@pytest.mark.parametrize("change", [{"name": "Another"}, {"driver": "12.9"}, {"quick": True}])
def test_another_run_is_refused(path, change):
    with pytest.raises(KernelcastError, match="holds another run"):
        ResultStore(path, dataclasses.replace(HEADER, **change))


@pytest.mark.parametrize("content", [b"notes", b"a,b\n1,2\n", b"[1]\n", b"\xff\x00\n", b"{}\n"])
def test_another_kind_of_file_is_left_alone(path, content):
    path.write_bytes(content)
    with pytest.raises(KernelcastError, match="does not hold microbenchmark results"):
        ResultStore(path, HEADER)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version":1', '"format_version":2', "format version 2"),
        ('"time_s":0.001', '"time_s":"fast"', "line 2, is damaged: time_s must be a valid number"),
        ('"time_s":0.001', '"time_s":NaN', "line 2, is damaged: time_s must be a finite number"),
        ("[40,41,230]", "[40,41", "line 3, is damaged"),
    ],
)
def test_damage_is_named(path, old, new, message):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(KernelcastError, match=message):
        read_results(path)
