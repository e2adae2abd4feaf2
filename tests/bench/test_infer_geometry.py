"""Cache geometry from pointer chases: simulated caches, and traces from two real cards."""

import csv
import random
from dataclasses import dataclass, replace

import numpy as np
import pytest

from kernelcast.bench.inference.chases import recorded_geometry
from kernelcast.bench.inference.geometry import infer_geometry
from kernelcast.bench.inference.readings import Readings
from kernelcast.bench.results import Point, Results, ResultsHeader


@dataclass(frozen=True)
class Cache:
    sector_bytes: int
    line_bytes: int
    sets: int
    ways: int
    lru: bool
    hit_cycles: float = 30
    miss_cycles: float = 200
    noise: float = 0.03
    spike_rate: float = 0.0
    hashed: bool = False

    @property
    def capacity_bytes(self):
        return self.line_bytes * self.sets * self.ways

    def set_of(self, line):
        # Each run of `sets` lines still covers every set, but from a start of its own.
        start = (line // self.sets * 2654435761 >> 11) if self.hashed else 0
        return (line + start) % self.sets

    def probe(self, seed, passes=1, most_loads=None):
        choices, noise = random.Random(seed), np.random.default_rng(seed)

        def chase(array_bytes, stride_bytes):
            assert array_bytes % stride_bytes == 0 and stride_bytes % 4 == 0
            sets = [{} for _ in range(self.sets)]
            offsets = list(range(0, array_bytes, stride_bytes))
            missed = [self.load(sets, offset, choices) for offset in offsets * (1 + passes)]
            missed = np.array(missed[len(offsets) :][:most_loads])
            cycles = np.where(missed, self.miss_cycles, self.hit_cycles)
            cycles = cycles * noise.normal(1, self.noise, len(missed))
            return np.round(cycles + 900 * (noise.random(len(missed)) < self.spike_rate))

        return chase

    def load(self, sets, offset, choices):
        line, sector = offset // self.line_bytes, offset // self.sector_bytes
        held = sets[self.set_of(line)]
        sectors = held.pop(line, set())
        if len(held) == self.ways:
            del held[next(iter(held)) if self.lru else choices.choice(list(held))]
        missed = sector not in sectors
        sectors.add(sector)
        held[line] = sectors
        return missed


def drawn(seed):
    draw = random.Random(seed)
    while True:
        line = draw.choice([16, 32, 64, 128, 256])
        hit = draw.uniform(20, 130)
        cache = Cache(
            sector_bytes=max(16, line // draw.choice([1, 1, 2, 4])),
            line_bytes=line,
            sets=draw.choice([1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 31, 32, 64]),
            ways=draw.choice([1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 96]),
            lru=draw.random() < 0.5,
            hit_cycles=hit,
            miss_cycles=hit * draw.uniform(1.8, 8),
            noise=draw.uniform(0, 0.04),
            spike_rate=draw.choice([0, 2e-5]),
        )
        if 512 <= cache.capacity_bytes <= 16384:
            return cache


@pytest.mark.parametrize("seed", range(80))
def test_a_drawn_cache_is_recovered_exactly(seed):
    cache = drawn(seed)
    found = infer_geometry(cache.probe(seed, passes=1 + seed % 2))
    assert found.capacity_bytes == cache.capacity_bytes
    assert (found.sector_bytes, found.line_bytes) == (cache.sector_bytes, cache.line_bytes)
    assert (found.sets, found.ways) == (cache.sets, cache.ways)
    assert found.lru is (cache.lru if cache.ways > 1 else None)
    assert found.hit_latency_cycles == pytest.approx(cache.hit_cycles, rel=0.03)
    assert found.miss_latency_cycles == pytest.approx(cache.miss_cycles, rel=0.03)


@pytest.mark.parametrize("seed", range(30))
def test_nothing_is_invented_for_a_hashed_cache(seed):
    cache = replace(drawn(seed), sets=8 + seed % 5, ways=4 + seed % 13, hashed=True)
    found = infer_geometry(cache.probe(seed))
    assert (found.capacity_bytes, found.sector_bytes) == (cache.capacity_bytes, cache.sector_bytes)
    assert (found.sets, found.ways) == (None, None)
    assert found.line_bytes in (cache.line_bytes, None)
    assert found.lru is (None if cache.lru else False)


def test_the_line_of_a_hashed_cache_with_many_ways_shows():
    cache = Cache(32, 128, sets=4, ways=64, lru=True, hashed=True)
    assert infer_geometry(cache.probe(0)).line_bytes == 128


def test_a_cache_beyond_the_largest_array_has_only_a_latency():
    found = infer_geometry(Cache(32, 32, 64, 8, True).probe(0), max_bytes=4096)
    assert (found.hit_latency_cycles, found.capacity_bytes, found.sector_bytes) == (30, None, None)


def test_traces_shorter_than_a_pass_give_no_sets():
    found = infer_geometry(Cache(32, 128, 16, 8, True).probe(0, most_loads=256))
    assert (found.capacity_bytes, found.sector_bytes) == (16384, 32)
    assert (found.line_bytes, found.sets, found.ways, found.lru) == (None,) * 4


def test_saved_traces_give_the_geometry_again_unless_one_is_disturbed():
    chase, points = Cache(32, 128, 12, 4, lru=False).probe(0, passes=12), {}

    def probe(*shape):
        if shape not in points:
            parameters = dict(zip(("array_bytes", "stride_bytes"), shape, strict=True))
            points[shape] = Point("fine_chase", parameters, trace_cycles=tuple(chase(*shape)))
        return points[shape].trace_cycles

    live, header = (
        infer_geometry(probe),
        ResultsHeader("cuda", "card", "nvidia", "sm_86", "1", 1, 1000),
    )
    *others, last = points.values()
    assert (live.sets, live.ways, live.lru) == (12, 4, False)
    assert recorded_geometry(Readings(Results(header, (*others, last)))) == live
    assert recorded_geometry(Readings(Results(header, (*others, replace(last, busy=True))))) is None


@pytest.mark.parametrize("gpu", ["h100_sxm", "a100_pcie"])
def test_recorded_traces_give_the_published_l1_size(data_dir, gpu):
    def rows(name):
        with (data_dir / "microbench" / name).open() as file:
            return [row for row in csv.DictReader(file) if row["gpu"] == gpu]

    traces = {
        int(row["parameter_bytes"]): [float(word) for word in row["latencies_cycles"].split()]
        for row in rows("pchase_traces.csv")
    }
    facts = {row["fact"]: row["value"] for row in rows("device_facts.csv")}

    def replay(array_bytes, _stride_bytes):
        return traces[min((size for size in traces if size >= array_bytes), default=max(traces))]

    capacity = infer_geometry(replay).capacity_bytes
    assert capacity == max(size for size, trace in traces.items() if max(trace) < 2 * min(trace))
    assert capacity == pytest.approx(int(facts["memory.l1.size"]), rel=0.01)
