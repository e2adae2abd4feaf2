"""The power model against public measurements. `benchmarks/power.py` prints the full scores."""

import statistics

import power
import power_tables as tables
import pytest

from kernelcast import load_gpu


@pytest.fixture(scope="module")
def priors(data_dir):
    return power.roofline_priors(data_dir)


@pytest.mark.parametrize("name", tables.ROOFLINE_CARDS)
def test_held_out_intensities_are_within_five_percent(data_dir, priors, name):
    assert max(tables.roofline_errors(data_dir, name, priors[name])) < 0.05


@pytest.mark.parametrize("name", tables.ROOFLINE_CARDS)
def test_the_shipped_figures_reproduce_their_table(data_dir, name):
    readings = [row.reading for row in tables.roofline_rows(data_dir, name)]
    shipped = load_gpu(tables.ROOFLINE_CARDS[name]).power
    assert statistics.fmean(tables.power_error(readings, shipped)) < 0.05


def test_microbenchmarks_predict_applications_on_the_titan_x(data_dir):
    assert tables.titan_x_error(data_dir) < 0.08


@pytest.mark.parametrize("card", ["titan-v", "amd-580x"])
def test_unseen_kernels_from_two_thirds_of_the_others(data_dir, card):
    assert tables.left_out_error(data_dir, card, folds=3) < 0.06
