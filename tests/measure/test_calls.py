"""Timing, metering and sensors, on a simulated card whose true figures are known."""

import dataclasses

import numpy as np
import pynvml
import pytest
from stand_in import IDLE_W, LOAD_W, Nvml, open_stand_in

from kernelcast.launch import ELEMENT_BYTES, Buffer, Launch
from kernelcast.measure import FULL, QUICK, Call, idle_power_w, measure_call, measure_kernel, staged
from kernelcast.measure.contents import random_values
from kernelcast.measure.hwmon import open_hwmon
from kernelcast.measure.view import measurement_text

ONE = (1, 1, 1)
SOURCE = "__global__ void empty() {} __global__ void three(void* a, void* b, void* c) {}"
NO_POWER = dataclasses.replace(FULL, power_s=0)
ENERGY, AVERAGE = "nvmlDeviceGetTotalEnergyConsumption", "nvmlDeviceGetPowerUsage"


def measured(device, effort=FULL):
    return measure_call(device, Call(device.compile(SOURCE, "empty"), ONE, ONE), effort)


def text_of(result):
    lines = measurement_text(result)
    assert max(map(len, lines)) <= 100
    return " ".join(" ".join(lines).split())


def test_an_undisturbed_launch_reports_every_figure(device):
    result = measured(device)
    assert (result.time_s, result.noise) == pytest.approx((1e-3, 0), abs=1e-9)
    assert (result.core_mhz, result.throttled, result.busy) == (1800, False, False)
    assert (result.power_w, result.energy_j) == pytest.approx((LOAD_W, LOAD_W * 1e-3), rel=0.01)
    assert result.stable and result.simulated and not result.disturbed
    assert text_of(result).startswith("empty: 1.00 ms simulated on NVIDIA GeForce RTX 3090")
    assert "250 mJ a launch" in text_of(result)


def test_a_slow_start_is_waited_out(device, card):
    card.duration_s = lambda launched: 3e-3 if card.worked_s < 0.13 else 1e-3
    assert measured(device, NO_POWER).time_s == pytest.approx(1e-3)


def test_noise_brings_more_samples_and_outliers_do_not_move_the_median(device, card):
    quiet, random = measured(device, NO_POWER), np.random.default_rng(0)
    card.duration_s = lambda _: 1e-3 * (5 if random.random() < 0.02 else random.normal(1, 0.08))
    noisy = measured(device, NO_POWER)
    assert noisy.stable and noisy.samples > 4 * quiet.samples
    assert noisy.time_s == pytest.approx(1e-3, rel=0.015)
    assert noisy.noise == pytest.approx(0.08, rel=0.2)


def test_a_drifting_time_is_called_unstable(device, card):
    card.duration_s = lambda launched: 1e-3 * (1 + card.worked_s)
    result = measured(device, NO_POWER)
    assert not result.stable and "had not settled" in text_of(result)


def test_a_launch_longer_than_the_effort_is_still_measured(device, card):
    card.duration_s = lambda launched: 2.5
    result = measured(device)
    assert (result.time_s, result.samples) == (pytest.approx(2.5), 3)
    assert result.energy_j == pytest.approx(2.5 * LOAD_W, rel=0.01)


def test_throttled_samples_are_left_out(device, card):
    card.throttle_bits = lambda time_s: pynvml.nvmlClocksEventReasonHwSlowdown * (time_s < 0.14)
    result = measured(device, NO_POWER)
    assert (result.time_s, result.core_mhz) == (pytest.approx(1e-3), 1800)
    assert result.dropped and not result.throttled and "throttled sample" in text_of(result)


@pytest.mark.parametrize("from_s", [0, 0.11])
def test_a_run_at_the_power_cap_is_kept_with_its_clock(device, card, from_s):
    card.throttle_bits = lambda time_s: pynvml.nvmlClocksEventReasonSwPowerCap * (time_s > from_s)
    result = measured(device)
    assert (result.time_s, result.core_mhz) == (pytest.approx(2e-3), 900)
    assert result.power_capped and not result.disturbed
    assert "900 MHz at the power cap" in text_of(result) and "Warning" not in text_of(result)


@pytest.mark.parametrize(
    ("bit", "reasons"),
    [
        ("HwThermalSlowdown", ("thermal",)),
        ("SwThermalSlowdown", ("thermal",)),
        ("HwSlowdown", ("hardware",)),
        ("HwPowerBrakeSlowdown", ("power_brake",)),
        ("SyncBoost", ("sync",)),
        ("GpuIdle", ()),
        ("ApplicationsClocksSetting", ()),
    ],
)
def test_lasting_throttling_is_reported(device, card, bit, reasons):
    card.throttle_bits = lambda time_s: getattr(pynvml, f"nvmlClocksEventReason{bit}")
    result = measured(device, QUICK)
    assert (result.throttle_reasons, result.disturbed) == (reasons, bool(reasons))
    assert ("was throttled" in text_of(result)) == bool(reasons)


@pytest.mark.parametrize(("percent", "busy"), [(60, True), (2, False)])
def test_a_neighbour_counts_only_if_it_works(device, card, percent, busy):
    assert measured(device, QUICK).busy is False
    card.neighbour_share = percent
    result = measured(device, QUICK)
    assert result.busy is busy and ("another process" in text_of(result)) == busy


@pytest.mark.parametrize(
    "unsupported", [(), ("instant",), ("instant", ENERGY), ("instant", AVERAGE)]
)
def test_every_kind_of_power_sensor_gives_the_steady_power(card, unsupported):
    with open_stand_in(card, nvml=Nvml(card, unsupported)) as device:
        assert idle_power_w(device) == pytest.approx(IDLE_W, rel=0.03)
        assert measured(device).power_w == pytest.approx(LOAD_W, rel=0.03)


@pytest.mark.parametrize("unsupported", ["nvmlInit", "nvmlDeviceGetHandleByUUID"])
def test_no_sensor_gives_none(card, unsupported):
    with open_stand_in(card, nvml=(nvml := Nvml(card, [unsupported]))) as device:
        result = measured(device)
        assert idle_power_w(device) is None and nvml.sessions == 0
    assert {result.power_w, result.energy_j, result.core_mhz, result.throttled, result.busy} == {
        None
    }


def test_hwmon_is_found_by_pci_address_and_read_in_base_units(tmp_path):
    (folder := tmp_path / "0000:c3:00.0" / "hwmon" / "hwmon4").mkdir(parents=True)
    files = {"power1_average": 212_000_000, "freq1_input": 1_700_000_000, "temp1_input": 61_000}
    for name, value in (files | {"../../gpu_busy_percent": 40}).items():
        (folder / name).write_text(f"{value}\n")
    sensor = open_hwmon(0xC3, 0, 0, tmp_path)
    assert (sensor.power_w(), sensor.power_lag_s(), sensor.utilisation()) == (212, 1, 0.4)
    assert dataclasses.astuple(sensor.state()) == (1700, None, 61, None)
    (folder / "power1_input").write_text("230000000\n")
    assert (sensor.power_w(), sensor.power_lag_s()) == (230, 0)
    assert open_hwmon(0xC4, 0, 0, tmp_path).power_w() is None


@pytest.mark.parametrize("dtype", ELEMENT_BYTES)
def test_every_type_has_varied_values_of_its_width(dtype):
    values = random_values(dtype, 1000, 1 << 40, np.random.default_rng(0))
    assert values.nbytes == 1000 * ELEMENT_BYTES[dtype]
    assert len(set(values)) >= (2 if dtype == "bool" else 100)
    if dtype == "bf16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    assert values.dtype.kind != "f" or np.abs(values).max() <= 1


def test_integers_can_index_every_buffer_and_the_result_says_so(device):
    buffers = (Buffer("i32", (5_000_000,)), np.arange(300, dtype=">f4"), Buffer("f32", (1,)))
    kernel, launch = device.compile(SOURCE, "three"), Launch(ONE, ONE, buffers)
    with staged(device, kernel, launch) as call:
        indices = device.download(call.arguments[0], np.int32)
        assert device.download(call.arguments[1], np.float32).tolist() == list(range(300))
    assert (indices.min(), indices.max(), indices[-5000:].max()) == (0, 299, 299)
    (note,) = measure_kernel(device, kernel, launch, QUICK).notes
    assert note.startswith("argument 1 held random integers from 0 to 299")
