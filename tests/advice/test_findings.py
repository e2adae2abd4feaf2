"""Each kind of finding, on a kernel with that one flaw and on its fixed twin."""

import numpy as np
import pytest
from twins import PAIRS, Pair

from kernelcast.advice.bank_layout import Padding, find_padding
from kernelcast.advice.findings import KINDS


def test_every_kind_has_a_pair():
    assert {pair.kind for pair in PAIRS.values()} == set(KINDS)


@pytest.mark.parametrize("name", PAIRS)
def test_the_flaw_ranks_first_on_its_line_and_its_saving_is_the_twins_gain(name):
    pair = PAIRS[name]
    flawed, fixed = pair.advice(fixed=False), pair.advice(fixed=True)
    best = flawed.findings[0]
    assert (best.kind, best.line) == (pair.kind, pair.line)
    assert best.saves_s == pytest.approx(flawed.forecast.time_s - fixed.forecast.time_s, rel=0.25)
    assert 0 < best.saves_j < flawed.forecast.energy_j
    left = [finding.remedy for finding in fixed.findings if finding.kind == pair.kind]
    assert [remedy for remedy in left if not (pair.then and pair.then in remedy)] == []


def test_a_shared_tile_is_priced_and_then_leads_to_a_register_tile():
    pair = Pair("reload", "product", "64,64", n="1024")
    naive, tiled = pair.advice(fixed=False), pair.advice(fixed=True)
    (tile,) = (finding for finding in naive.findings if finding.kind == "reload")
    assert tile.line == pair.line and "into shared memory" in tile.remedy
    assert tile.saves_s == pytest.approx(naive.forecast.time_s - tiled.forecast.time_s, rel=0.25)
    assert "as many outputs" in tiled.findings[0].remedy


def test_a_conflict_comes_with_its_evidence_and_its_padding():
    best = PAIRS["transpose"].advice(fixed=False).findings[0]
    assert best.evidence == "32-way conflict, 31 of 32 wavefronts wasted, in `tile`"
    assert "from 32 to 33" in best.remedy and "column ^ (row % 32)" in best.remedy


LANES = np.arange(32)


@pytest.mark.parametrize(
    ("addresses", "size", "padding"),
    [
        (LANES * 128 + 20, 4, Padding(128, 4, True)),
        (LANES * 256, 16, Padding(256, 16, True)),
        (LANES // 16 * 120 + LANES % 16 * 4, 4, Padding(120, 72, False)),
        (LANES * 8, 4, Padding(None, 4, False)),
        (np.where(LANES < 8, LANES * 128, -1), 4, Padding(128, 4, True)),
    ],
)
def test_the_least_padding(addresses, size, padding):
    assert find_padding(addresses, size) == padding


@pytest.mark.parametrize(
    ("name", "words"),
    [("strided", "scattered"), ("transpose", "bank conflicts"), ("bytes", "narrow")],
)
def test_the_memory_score_names_what_would_move_it(name, words):
    reading = next(x for x in PAIRS[name].advice(fixed=False).readings if x.name == "memory")
    assert words in reading.lever


def test_the_scores_follow_the_flaws():
    def scores(name, fixed):
        return PAIRS[name].advice(fixed).scores

    assert scores("branches", False).compute == pytest.approx(0.5, abs=0.02)
    assert scores("branches", True).compute == 0
    assert scores("small", True).memory_global == 0.75  # 4 of 16 bytes
    assert scores("bytes", True).memory == 0
    assert (
        scores("transpose", False).memory_shared
        > 0.8
        > 0
        == scores("transpose", True).memory_shared
    )
    assert scores("chain", False).pipeline > 3 * scores("chain", True).pipeline
    assert scores("chain", False).ilp < 0.15 < scores("small", True).ilp
