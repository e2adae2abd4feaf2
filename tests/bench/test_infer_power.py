from dataclasses import replace

import pytest
from synthetic_results import results_of

from kernelcast import calibrate, load_gpu
from kernelcast.bench.results import Point
from kernelcast.gpus import adjusted
from kernelcast.power import Activity, draw_of

CARD = load_gpu("rtx-3090")
TRUE = replace(CARD, power=replace(CARD.power, fp32_j=4e-12, dram_j=120e-12, shared_j=900e-12))
LOADS = {
    ("fp32", ()): (16e12, {"fp32": 1, "issue": 1 / 32}),
    ("shared", (("conflict", 8),)): (2e12, {"shared": 8 / 128, "issue": 1 / 128}),
    ("l2", (("width_bytes", 16),)): (2e12, {"l1": 1 / 32, "l2": 1, "issue": 1 / 512}),
    ("dram", (("width_bytes", 16),)): (8e11, {"l1": 1 / 32, "l2": 1, "dram": 1, "issue": 1 / 512}),
}


def metered(**changes):
    results = results_of(CARD)
    points = [replace(point, power_w=None) for point in results.points]
    for (benchmark, parameters), (rate, events) in LOADS.items():
        watts = draw_of(Activity(1 / rate, events), TRUE).power_w
        points.append(Point(benchmark, dict(parameters), rate_per_s=rate, power_w=watts, **changes))
    return replace(results, points=tuple(points))


def test_a_run_with_power_fits_the_power_figures():
    gpu = calibrate(metered()).gpu
    assert gpu.power_basis == "fitted"
    assert gpu.origins["power.fp64_j"].kind == "assumed"
    unseen = Activity(1.0, {"fp32": 8e12, "issue": 3e11, "l1": 1e10, "l2": 4e11, "dram": 4e11})
    truth = draw_of(unseen, TRUE).power_w
    assert draw_of(unseen, gpu).power_w == pytest.approx(truth, rel=0.03)
    assert draw_of(unseen, CARD).power_w != pytest.approx(truth, rel=0.05)


def test_power_loops_that_were_throttled_are_left_out():
    assert calibrate(metered(power_throttled=True)).gpu.power == CARD.power


def test_a_power_loop_at_the_cap_is_fitted_at_its_own_clock_and_rate():
    slowed, points = adjusted(TRUE, 1200), []
    for point in metered().points:
        if point.power_w:
            rate, events = LOADS[point.benchmark, tuple(point.parameters.items())]
            watts = draw_of(Activity(1.25 / rate, events), slowed).power_w
            point = replace(point, power_w=watts, loop_core_mhz=1200, loop_rate_per_s=rate / 1.25)
        points.append(point)
    fitted = calibrate(replace(metered(), points=tuple(points))).gpu
    assert fitted.power.dram_j == pytest.approx(calibrate(metered()).gpu.power.dram_j, rel=0.05)
