"""Unedited PyTorch scripts: what they are told, and what is recorded of them."""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from kernelcast import advise, predict, run
from kernelcast.capture import CaptureError, capture
from kernelcast.launch_files import read_launch_file

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
SCRIPT, GPU = Path(__file__).with_name("pytorch_scenes.py"), "h100-sxm"
SCENES = re.findall(r"@scene\ndef (\w+)", SCRIPT.read_text())

WITH_KERNELS = """
import torch, triton, triton.language as tl

@triton.jit
def gather(out, x, at):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, tl.load(x + tl.load(at + i)))

x, at = torch.randint(99, (1024,), device="cuda"), torch.randperm(1024, device="cuda")
twice, out, bias = torch.empty_like(at), torch.empty_like(x), torch.ones(4, device="cuda")
with torch.cuda.nvtx.range("step"):
    gather[(8,)](twice, at, at)
    gather[(8,)](out, x + 1, twice)
    torch.sin(bias.requires_grad_()).sum().backward()
wanted = x[at[at]] + 1
x.zero_()
kept = out.clone()
gather[(8,)](out, x, at)
assert torch.equal(kept, wanted) and not torch.equal(out, wanted)

@triton.jit
def through(out, table):
    at = tl.load(table).to(tl.pointer_type(tl.int64))
    tl.store(out + tl.arange(0, 1024), tl.load(at + tl.load(at + tl.arange(0, 1024))))

at = at.flip(0)
with torch.cuda.nvtx.range("step"):
    through[(1,)](out, torch.tensor([at.data_ptr()], device="cuda"))
assert torch.equal(out, at[at])

from kernelcast_guest import link
left = link.ask("spend", seconds=0)
torch.randperm(1 << 20, device="cuda")[0].item()
assert link.ask("spend", seconds=0) < left - 0.1 < 19.9
"""

TIMED = """import json, sys, torch

def timed(work):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in "ab")
    start.record()
    kept.append(work())
    end.record()
    return start.elapsed_time(end)

x, graph, kept = torch.empty(1 << 27, device="cuda"), torch.cuda.CUDAGraph(), []
with torch.cuda.nvtx.range("timed"):
    times = [
        timed(lambda: x.sin()) for _ in range(70)
    ]
    with torch.cuda.graph(graph):
        x.sin().sin().sin()
    times.append(timed(graph.replay))
json.dump([*times, timed(x.sin)], open(sys.argv[1], "w"))
"""


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pytorch")
    path = capture([sys.executable, SCRIPT, folder / "failures"], GPU, folder / "l.toml").path
    return path, read_launch_file(path), json.loads((folder / "failures").read_text())


def line_of(text):
    lines = enumerate(SCRIPT.read_text().splitlines(), 1)
    return f"{SCRIPT.name}:{next(number for number, line in lines if text in line)}"


def calls(content, text):
    return [each for each in content.launches if each.line.endswith(line_of(text))]


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_passes_its_own_checks(scenes, name):
    assert scenes[2][name] is None, scenes[2][name]


def test_operators_take_a_cards_paths(scenes):
    names = {each.library.removeprefix("aten::") for each in scenes[1].launches}
    kinds = "cudnn", "flash", "efficient"
    attention = {f"_scaled_dot_product_{kind}_attention" for kind in kinds}
    assert {*attention, *(f"{each}_backward" for each in attention)} <= names
    assert {"native_dropout", "_foreach_addcdiv_", "_fused_adamw_", "_cudnn_rnn"} <= names
    clipping = {each.library for each in calls(scenes[1], "clip_grad_norm_")}
    assert {"aten::_foreach_norm", "aten::_foreach_mul_"} <= clipping
    explicit = {x.line for x in scenes[1].launches if x.library == "aten::bmm"}
    fast_paths = map(line_of, ("model.to(x.device)(x, **", "weighed = "))
    assert {Path(each).name for each in explicit} == set(fast_paths)
    assert not names & {"bernoulli_", "view", "t", "detach", "empty", "empty_like"}
    assert scenes[1].card.asked["multiProcessorCount"] == 132


def test_an_encoder_takes_its_fast_path_and_skips_the_padding(scenes):
    whole, packed = (
        {x.library.removeprefix("aten::"): x for x in calls(scenes[1], text)}
        for text in ("assert model(x).shape", "src_key_padding_mask=padding).shape")
    )
    layer = {"addmm", "_addmm_activation", "add_", "native_layer_norm"}
    assert whole.keys() == {*layer, "_scaled_dot_product_cudnn_attention"}
    assert whole["_addmm_activation"].writes[0].shape == (8 * 512, 512)
    assert packed["_addmm_activation"].writes[0].shape == (512 + 7 * 64, 512)
    query, key, _ = (x.shape for x in packed["_scaled_dot_product_flash_attention"].reads)
    assert query[0] * query[2] * key[2] == pytest.approx(512**2 + 7 * 64**2, rel=0.005)
    assert all(each.kind for each in (*whole.values(), *packed.values()))


def test_an_operator_is_recorded_with_its_tensors_and_its_place(scenes):
    found = {x.library: x for x in calls(scenes[1], "functional.cross_entropy(each(")}
    forward, backward = found["aten::convolution"], found["aten::convolution_backward"]
    assert [(x.name, x.dtype, x.shape, x.strides) for x in forward.reads[:2]] == [
        ("input", "f32", (4, 3, 4, 4), (48, 16, 4, 1)),
        ("weight", "f32", (8, 3, 3, 3), (27, 9, 3, 1)),
    ]
    assert {"stride": (1, 1), "groups": 1, "tf32": True}.items() <= dict(forward.settings).items()
    assert (forward.module, forward.backward) == ("Sequential.0", False)
    assert (backward.module, backward.backward) == ("Sequential.0", True)
    assert backward.reads[2].buffer == forward.reads[1].buffer
    halves = [x for x in calls(scenes[1], "model(model(x))") if x.library == "aten::_to_copy"]
    assert sum(x.reads[0].shape == (8, 8) and not x.backward for x in halves) in (1, 2)


def test_only_what_was_not_computed_is_an_assumption(scenes):
    lines = {re.search(r"\w+\.py:\d+", note)[0] for note in scenes[1].notes}
    texts = "assert_close(x, y)", "allclose(x, y)", "y.mean().item()", "y[0, :4]", "bincount"
    assert lines == set(map(line_of, (*texts, "return start.elapsed_time")))


def test_events_tell_the_forecast_of_the_work_between_them(tmp_path):
    (script := tmp_path / "timed.py").write_text(TIMED)
    command = [sys.executable, script, tmp_path / "ms.json"]
    total = run(command, GPU, range_name="timed")
    *turns, graph, unrecorded = json.loads((tmp_path / "ms.json").read_text())
    [each_s] = {x.forecast.time_s for x in total.launches if x.line.endswith(":13")}
    assert len(set(turns)) == 1 and turns[0] == pytest.approx(1e3 * each_s, rel=0.05)
    assert graph == pytest.approx(3 * turns[0], rel=0.05) and unrecorded == 1
    assert sum("1 ms apart" in each for each in total.assumptions) == 1


def test_operators_alone_get_a_forecast(scenes):
    forecast, [exp] = predict(scenes[0], GPU), calls(scenes[1], "y = x.exp()")
    [launch] = (each for each in forecast.launches if each.name == exp.name)
    assert launch.forecast.counts.dram_bytes == 2 * 4 << 33
    [replayed] = (x.name for x in calls(scenes[1], ".neg()") if x.library == "aten::neg")
    assert sum(each.count for each in forecast.launches if each.name == replayed) == 3
    assert "aten::addmm" in {each.operator for each in forecast.launches}
    assert {"aten::_fft_r2c", "c10d::allreduce_"} <= {each.name for each in forecast.not_forecast}
    assert {each.kind for each in forecast.copies} == {"to_device", "to_host"}


def test_tensors_steer_kernels_and_hold_their_results(tmp_path):
    pytest.importorskip("triton")
    (script := tmp_path / "step.py").write_text(WITH_KERNELS)
    command = ["env", "PYTHONPATH=.", f"TRITON_CACHE_DIR={tmp_path}/cache", sys.executable, script]
    forecast = run(command, GPU, path := tmp_path / "l.toml", range_name="step")
    names = [forecast.launches[index].name.partition(".")[0] for index in forecast.order]
    assert names == ["gather", "add", "gather", "sin", "sum", "ones_like", "cos", "mul", "through"]
    assert not [each for each in forecast.assumptions if "assumed" in each]
    second = [each for each in read_launch_file(path).launches if hasattr(each, "args")][1]
    assert list(second.contents) == [second.args[2].removeprefix("@")]
    assert advise(path, GPU).forecast.time_s == forecast.time_s


def test_a_failing_test_shows_its_own_traceback(tmp_path, capfd):
    (script := tmp_path / "test_own.py").write_text(
        "import torch\ndef test_sparse():\n    torch.eye(2, device='cuda').to_sparse()\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--rootdir", tmp_path, script]
    with pytest.raises(CaptureError, match="exited with status 1"):
        run(["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", *command], GPU)
    assert "test_own.py:3: kernelcast does not support sparse" in capfd.readouterr().err
