"""The calibration, on errors that are drawn with known widths."""

import math

import numpy as np
import pytest
import scored_rows
from calibration import fit
from calibration.intervals import of_time
from calibration.report import report
from calibration.rows import evidence_of, on_their_cards
from scored_rows import Place, ScoredRow

from kernelcast.ranges.doubts import WIDTHS

TRUE = {"kernel": 0.05, "atomics": 0.9}
EIGHTY = 1.2816
"""Standard deviations within which four in five lie."""


def drawn(count, seed, factor=1, card="a10", left_out=False):
    random = np.random.default_rng(seed)
    for number in range(count):
        exposures = {"kernel": 1, "atomics": number % 2 * random.random()}
        spread = factor * math.hypot(*(TRUE[k] * v for k, v in exposures.items()))
        place = Place("hecbench", f"p{seed}.{number}", card, "score", left_out)
        yield ScoredRow(place, math.exp(random.normal(0, spread / EIGHTY)), 1, exposures)


def test_the_regression_finds_the_widths():
    found = fit.fitted(list(drawn(1500, 0)), {})
    assert {cause: found[cause] for cause in TRUE} == pytest.approx(TRUE, rel=0.12)
    assert found["textures"] == pytest.approx(fit.PLAN["kernels"]["textures"])


def test_programs_outside_the_fit_widen_a_range_that_is_too_narrow():
    factor = fit.conformal_factor(list(drawn(1000, 1, factor=2)), TRUE)
    others = of_time(list(drawn(1000, 2, factor=2)))
    assert others(TRUE).holds.mean() < 0.55
    assert others(fit.scaled(TRUE, factor)).holds.mean() == pytest.approx(0.8, abs=0.04)


def test_no_program_widens_its_own_cross_validated_range():
    rows = list(drawn(40, 6))
    place = Place("hecbench", "odd", "a10", "score")
    rows.append(ScoredRow(place, 3, 1, {"textures": 1}))
    widths = fit.fitted(rows, {})
    [odd] = (x for x in fit.cross_validated(rows, [], widths, {}) if x.place == place)
    start = fit.PLAN["kernels"]["textures"]
    assert of_time(rows[-1:])(widths).high > 2 * start
    assert of_time([odd])(widths).high == pytest.approx(start)


@pytest.mark.parametrize(("factor", "met"), [(0.5, False), (1, True), (2, False)])
def test_a_range_that_is_too_wide_or_too_narrow_misses(capsys, factor, met):
    assert report(list(drawn(1000, 3, factor)), TRUE) == met
    assert ("MISSED" in capsys.readouterr().out) != met


def test_a_card_that_is_left_out_has_no_evidence():
    rows = [*drawn(99, 4), *drawn(3, 4, left_out=True)]
    own, *_, left = on_their_cards(rows, evidence_of(rows))
    assert (own.exposures["card"], left.exposures["card"]) == (0.1, 1)
    assert (own.exposures["architecture"], left.exposures["architecture"]) == (0.1, 1)


def test_the_worst_card_that_is_left_out_sets_the_width_for_cards():
    def left_out(seed, factor, card):
        return on_their_cards(drawn(500, seed, factor, card, left_out=True), [])

    start = TRUE | {"card": 0.01, "architecture": 0.01}
    found = fit.held_on_each_card(left_out(7, 1, "a10") + left_out(8, 2, "t4"), start)
    others = of_time(left_out(9, 2, "t4"))
    assert others(start).holds.mean() < 0.55
    assert others(found).holds.mean() == pytest.approx(fit.LEAST_ON_A_CARD, abs=0.05)
    assert {cause: found[cause] for cause in TRUE} == TRUE


def test_rows_are_read_as_they_were_kept(tmp_path):
    scored_rows.keep(tmp_path, "some", rows := list(drawn(3, 5)))
    assert scored_rows.read(tmp_path) == rows


def test_the_plan_names_shipped_widths():
    assert {cause for group in fit.PLAN.values() for cause in group} < WIDTHS.keys()
