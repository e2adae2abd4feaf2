"""A script's Triton launches: what is recorded, what the script is told, and compiling again."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from kernelcast import advise, predict, tune
from kernelcast.capture import capture
from kernelcast.errors import KernelcastError
from kernelcast.gpus import load_gpu
from kernelcast.launch_files import read_launch_file, write_launch_file
from kernelcast.toolchain.described import split_described
from kernelcast.toolchain.triton.grid_ties import tied_to_grid
from kernelcast.workload.inputs import read_workload
from kernelcast.workload.launches import Launches

triton = pytest.importorskip("triton")
SCRIPT, GPU = Path(__file__).with_name("triton_scenes.py"), load_gpu("h100-sxm")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    settings = f"TRITON_CACHE_DIR={folder}/cache", "TRITON_INTERPRET=1"
    command = ["env", *settings, sys.executable, SCRIPT, folder / "seen"]
    return capture(command, GPU, folder / "l.toml").path


def changed(path, kernel, **values):
    workload = replace(read_workload(path, kernel=kernel, defines=values), recompiles=True)
    return Launches(workload, GPU.sms).only_variant(workload.picked, GPU.arch)


def test_each_launch_is_recorded_once_with_its_arguments(scenes):
    content = read_launch_file(scenes)
    scale, rows, tiles = content.launches
    assert content.order is None
    assert (scale.grid, scale.block) == (4096, 32)
    assert scale.args == ("@b1", "@b2", 1 << 22, 0.5, -3, 0, 0)
    assert (rows.grid, content.card.asked["multiProcessorCount"]) == (132, 132)
    assert tiles.args[0].startswith("tensormap(@b1, dtype=f32, shape=[4096, 1024]")
    assert "box=[64, 32], swizzle=128" in tiles.args[0]
    assert tiles.args[-2:] == ("@b3", 0)
    assert {each.language for each in read_workload(scenes).entries} == {"triton"}


def test_the_script_gets_a_cards_answers(scenes):
    seen = json.loads(scenes.with_name("seen").read_text())
    alone = predict(scenes, GPU, kernel="scale", cache="cold")
    assert seen["ms"] == pytest.approx(1e3 * alone.time_s)
    assert seen["block"] == 1024
    assert not list(scenes.parent.rglob("*.autotune.json"))
    assert seen["registers"] == predict(scenes, GPU, kernel="rows").registers
    assert seen["grid"].startswith("RuntimeError") and "70000" in seen["grid"]
    assert seen["pointer"].startswith("ValueError") and "cpu tensor" in seen["pointer"]
    assert not seen["stale"]
    assert alone.compiler == f"Triton {triton.__version__}"
    assert {"BLOCK=1024", "EVEN=True", "num_warps=1"} <= set(alone.flags)
    assert SCRIPT.name in repr(alone.hotspots[0])
    names = [each.name for each in changed(scenes, "scale").binary.parameters]
    assert names[:5] == ["x", "y", "n", "factors.0", "factors.1"]


def test_the_grid_and_the_heuristics_follow_a_constexpr(scenes):
    variant = changed(scenes, "scale", BLOCK=2, num_warps=2)
    assert (variant.launch.grid, variant.launch.block) == ((1 << 20, 1, 1), (64, 1, 1))
    assert {"BLOCK=2", "num_warps=2"} <= set(variant.binary.flags)


@pytest.mark.parametrize(
    ("kernel", "values", "reason"),
    [
        ("rows", {"ROWS": 4}, "the grid cannot follow ROWS"),
        ("scale", {"EVEN": "False"}, "set by a heuristic"),
        ("tiles", {"SIZE": 32}, "cannot follow SIZE"),
    ],
)
def test_what_cannot_follow_is_refused(scenes, kernel, values, reason):
    with pytest.raises(KernelcastError, match=reason):
        changed(scenes, kernel, **values)


def test_tune_rejects_a_block_that_does_less_work(scenes):
    found = tune(scenes, GPU, kernel="rows", params={"WIDTH": [256, 512]}, jobs=1)
    assert [each.config for each in found.ranked] == [{"WIDTH": 512}]
    assert "writes 0.50 times" in found.rejected[0].reason


def test_a_launch_file_runs_its_code_only_when_it_is_tuned(scenes):
    content, mark = read_launch_file(scenes), scenes.with_name("mark")
    entry = replace(content.launches[1], triton=(f"open({str(mark)!r}, 'w')",))
    write_launch_file(path := scenes.with_name("other.toml"), replace(content, launches=(entry,)))
    advise(path, GPU)
    entry = replace(entry, defines={"num_warps": 8})
    write_launch_file(path, replace(content, launches=(entry,)))
    with pytest.raises(KernelcastError, match="only 'tune"):
        predict(path, GPU)
    assert not mark.exists()


def test_a_damaged_description_is_named(scenes):
    stored = (scenes.parent / read_launch_file(scenes).launches[0].file).read_bytes()
    with pytest.raises(KernelcastError, match="k is damaged"):
        split_described(stored[:-200] + stored[-100:], "k")


def test_tiles_are_tied_to_the_grid_unless_a_loop_hands_them_out():
    helper = "def tile(size):\n return tl.program_id(0) * size"
    kernel = "def k(M, K):\n at = tile(M) + tl.arange(0, M)\n for k in range(9): load(at + k * K)"
    assert tied_to_grid([kernel, helper], ["M", "K"]) == {"M"}
    persistent = "def k(M):\n for tile in range(tl.program_id(0), 99, 8): load(tile * M)"
    assert not tied_to_grid([persistent], ["M"])


def test_compiled_training_and_steered_launches(tmp_path):
    pytest.importorskip("torch")
    script, own_cache = SCRIPT.with_name("compiled_scene.py"), tmp_path / "inductor"
    command = ["env", f"TORCHINDUCTOR_CACHE_DIR={own_cache}", sys.executable, script]
    found = capture(command, GPU, tmp_path / "l.toml", range_name="step")
    forward, *_, backward, first, second = (each.kernel for each in found.launches)
    assert forward.startswith("triton_poi_fused") and "sin" in forward and "cos" in backward
    assert first == second == "count"
    entries = (content := read_launch_file(found.path)).launches
    products = [x.writes[0].shape for x in entries if getattr(x, "library", "") == "aten::mm"]
    assert products == [(256, 256), (8192, 1032), (256, 256)]
    assert content.peak_memory_bytes > 2 * 8192 * (512 + 1032)
    assert next(each for each in entries if each.name == "count").contents
    assert not [each for each in own_cache.rglob("*") if each.is_file()]
