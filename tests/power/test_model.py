from dataclasses import replace

import pytest

from kernelcast import Counts, KernelcastError, load_gpu, shipped_gpus
from kernelcast.gpus import Power, adjusted, gpu_to_toml
from kernelcast.power import EVENTS, Activity, activity_of_shares, draw, draw_of, settled_mhz
from kernelcast.power.fit import Reading, fit_power

ROUND = Power(
    voltage_mhz=(1000.0, 2000.0),
    voltage=(0.5, 1.0),
    idle_w=10,
    dram_idle_j=20e-12,
    sm_static_w=0.4,
    sm_cycle_j=1e-9,
    lowest_core_mhz=210,
    **{f"{name}_j": 1e-12 * (n + 1) for n, name in enumerate(EVENTS)},
)
CARD = replace(load_gpu("a40"), power=ROUND, sms=10, core_mhz=2000, dram_bytes_per_s=500e9)
WORK = Counts(fp32_ops=10**12, fp32_fmas=3 * 10**12, dram_bytes=10**12)


def test_energy_is_the_sum_worked_out_by_hand():
    found = draw(WORK, 2.0, CARD)
    assert found.components_j == pytest.approx({"idle": 40, "static": 48, "fp32": 8, "dram": 11})
    assert (found.energy_j, found.power_w) == pytest.approx((107, 53.5))


def test_a_missing_count_is_named_and_not_taken_as_zero():
    found = draw(replace(WORK, l2_bytes=0), 1.0, CARD)
    assert found.components_j["l2"] == 0
    assert set(found.unknown) == set(EVENTS) - {"fp32", "dram", "l2"}


@pytest.mark.parametrize(("mhz", "volts"), [(500, 0.5), (1000, 0.5), (1500, 0.75), (2500, 1.25)])
def test_on_chip_energy_follows_the_square_of_the_voltage(mhz, volts):
    found = draw(WORK, 2.0, adjusted(CARD, mhz)).components_j
    assert (found["fp32"], found["dram"]) == pytest.approx((8 * volts**2, 11))


def test_the_memory_clock_and_idle_sms_lower_the_fixed_power():
    assert draw(WORK, 1.0, adjusted(CARD, mem_mhz=CARD.mem_mhz / 2)).components_j["idle"] == 15
    assert draw_of(Activity(1.0, {}, 0.25), CARD).components_j["static"] == pytest.approx(9)


def test_utilisation_and_counts_agree():
    half = Counts(fp32_fmas=64 * 10 * 2000 * 10**6)
    found = draw_of(activity_of_shares({"fp32": 0.5}, 1.0, CARD), CARD)
    assert found.power_w == pytest.approx(draw(half, 1, CARD).power_w)


def test_the_clock_settles_where_the_power_meets_the_limit():
    def power_at(card):
        return card.core_mhz / 10

    assert settled_mhz(replace(CARD, power_limit_w=123), power_at) == pytest.approx(1230, abs=0.1)
    assert settled_mhz(replace(CARD, power_limit_w=300), power_at) == 2000
    assert settled_mhz(replace(CARD, power_limit_w=1), power_at) == 210


def test_the_fit_recovers_energies_and_voltages():
    truth = replace(ROUND, fp32_j=9e-12, dram_j=40e-12, voltage=(0.7, 1.0))
    readings = []
    for mhz in (800, 1000, 1500, 2000):
        for events in ({}, {"fp32": 5e12}, {"dram": 1e12}, {"fp32": 2e12, "dram": 5e11}):
            activity, card = Activity(1.0, events), adjusted(CARD, mhz)
            watts = draw_of(activity, replace(card, power=truth)).power_w
            readings.append(Reading(activity, card, watts))
    fitted = fit_power(readings, ROUND, (1000, 2000))
    assert (fitted.fp32_j, fitted.dram_j) == pytest.approx((9e-12, 40e-12), rel=0.05, abs=0)
    assert fitted.voltage == pytest.approx((0.7, 1.0), rel=0.03)


@pytest.mark.parametrize("gpu", shipped_gpus(), ids=lambda gpu: gpu.id)
def test_every_shipped_card_idles_well_below_its_limit_and_says_its_basis(gpu):
    fitted = {"a100-sxm4-40gb", "a40", "l40", "h200", "b200", "mi300x", "rtx-4000-ada"}
    assert 0.05 < draw_of(Activity(1.0, {}, 0), gpu).power_w / gpu.power_limit_w < 0.45
    assert gpu.power_basis == ("fitted" if gpu.id in fitted else "scaled")


def test_a_gpu_file_without_power_figures_still_opens(tmp_path):
    (path := tmp_path / "old.toml").write_text(gpu_to_toml(replace(CARD, power=None)))
    assert draw(WORK, 1.0, load_gpu(path)) is None
    with pytest.raises(KernelcastError, match="no power figures"):
        adjusted(load_gpu(path), power_limit_w=100)


def test_a_voltage_curve_of_unequal_lists_is_refused(tmp_path):
    (path := tmp_path / "card.toml").write_text('base = "a40"\n[power]\nvoltage = [1.0]\n')
    with pytest.raises(KernelcastError, match=r"card\.toml.*a value for each"):
        load_gpu(path)
