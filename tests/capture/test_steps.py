"""The step is found in scripts as users write them, with their waits, graphs and memory."""

import itertools
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from kernelcast import predict, time_split
from kernelcast.capture import capture
from kernelcast.launch_files import expand_order, read_launch_file, write_launch_file

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
SCRIPT, GPU = Path(__file__).with_name("step_scenes.py"), "a100-sxm4-80gb"
STEPS = {
    "inference": 7,
    "accumulation": 3,
    "epochs": 10,
    "warm_up": 13,
    "generation": 9,
    "graph": 7,
    "collective": 3,
    "one_pass": None,
    "initialisation": None,
    "one_update": None,
    "functional_layers": None,
    "norms_of_weights": None,
    "large": 3,
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One process runs them all, and its launch file is cut up."""
    folder = tmp_path_factory.mktemp("steps")
    whole = read_launch_file(capture([sys.executable, SCRIPT, *STEPS], GPU, folder / "l.toml").path)
    names = [each.name for each in (*whole.launches, *whole.copies)] + list("|[]")
    order = expand_order(whole.order, {name: [name] for name in names}, int)
    parts = itertools.groupby(order, lambda name: name.startswith("erfinv"))
    for scene, own in zip(STEPS, (list(x) for is_end, x in parts if not is_end), strict=True):
        launches = tuple(each for each in whole.launches if each.name in own)
        part = replace(whole, launches=launches, order=" ".join(own))
        write_launch_file(folder / f"{scene}.toml", part, {})
    return folder


@pytest.fixture(scope="module")
def forecasts(files):
    return {scene: predict(files / f"{scene}.toml", GPU) for scene in STEPS}


def calls(forecast, operator):
    return sum(each.count for each in forecast.launches if each.operator == f"aten::{operator}")


def test_steps_are_counted_and_layers_and_chores_are_none(forecasts):
    assert {name: each.step and each.step.count for name, each in forecasts.items()} == STEPS


@pytest.mark.parametrize(
    ("scene", "passes"), [("inference", 1), ("accumulation", 4), ("epochs", 1), ("generation", 1)]
)
def test_a_step_holds_its_forward_passes(forecasts, scene, passes):
    assert calls(forecasts[scene].step.forecast, "gelu") == 4 * passes


def test_the_set_up_is_the_loading_of_the_weights_and_evaluation_is_no_step(forecasts):
    loading, epochs = forecasts["inference"].step, forecasts["epochs"].step
    assert epochs.setup_s == pytest.approx(loading.setup_s, rel=0.05)
    assert epochs.after_s > 0 and not epochs.forecast.copies


def test_a_graph_spares_the_hosts_calls(forecasts, files):
    eager, replayed = (forecasts[name].step.forecast for name in ("warm_up", "graph"))
    assert eager.limiter == "host" and replayed.host_wait_s < eager.host_wait_s / 4
    assert read_launch_file(files / "graph.toml").order.count("[") == 6


def test_reading_a_result_and_synchronising_are_waits(files):
    def waits(scene):
        return read_launch_file(files / f"{scene}.toml").order.partition("randn")[2].count("|")

    assert (waits("inference"), waits("warm_up"), waits("accumulation")) == (7, 2, 0)


def test_a_collective_is_left_out_in_the_headline(files, cli):
    text = cli.text(f"predict {files}/collective.toml --gpu {GPU}")
    assert " a step, leaving out 2 calls (" in text.partition("\n")[0]
    assert "Not forecast: c10d::allreduce_ (2)" in text and "leaving out 6 calls" in text


def test_the_time_goes_to_modules_in_both_directions(forecasts):
    split = time_split(forecasts["accumulation"].step.forecast)
    modules = {each.name: each for each in split.by_module}
    assert {"Net.h.*.0", "Net.h.*.1", "Net.h.*.2", "Net.head", "Optimizer.step"} < set(modules)
    assert 0 < modules["Net.h.*.1"].backward_s < modules["Net.h.*.1"].total_s
    assert all(SCRIPT.name in each.name for each in split.by_line)


def test_the_peak_of_memory_is_that_of_the_largest_model(forecasts, files):
    assert 20 << 30 < forecasts["large"].peak_memory_bytes < (20 << 30) + (64 << 20)
    assert (forecasts["large"].fits, predict(files / "large.toml", "t4").fits) == (True, False)
