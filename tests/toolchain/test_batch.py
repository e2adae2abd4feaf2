"""Batched listings say what ordinary ones do."""

import dataclasses
import re

import numpy as np
import pytest
from kernels import DISTINCT_ARCHITECTURES, EXAMPLES, example, launch_of

from kernelcast import load_gpu
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.launch import Buffer
from kernelcast.sass import parse_kernel
from kernelcast.toolchain import BuildOptions, batch, build, listing
from kernelcast.toolchain.batch import build_unlisted, with_listings

CARDS = {"sm_75": "t4", "sm_86": "rtx-3090", "sm_90": "h100-sxm", "sm_120": "rtx-5090"}
X = Buffer("f32", (256, 256))
BYTES = np.arange(9000).astype(np.uint8)
LAUNCHES = {
    ("sgemm.cu", "sgemm_tiled"): ((4, 4), (32, 32), X, X, X, 128),
    ("softmax.cu", "softmax"): (64, 96, X, X, 256),
    ("reduction.cu", "reduce"): (5, 96, X, X, 10_001),
    ("convolution.cu", "convolution"): ((2, 5), (32, 8), X, X, X, 40),
    ("histogram.cu", "histogram"): (6, 128, Buffer("u32", (256,)), BYTES, BYTES.size),
}
SCALE = """
__constant__ float table[2] = {1, TABLE};
template <int UNUSED> __global__ void __launch_bounds__(BOUND) scale(float* x) {
    x[threadIdx.x] *= FACTOR + table[threadIdx.x & 1];
}
"""


def scale(path, kernel="scale<0>", **defines):
    options = BuildOptions({"FACTOR": "3", "TABLE": "2", "BOUND": "256", **defines})
    return build_unlisted(path, "sm_86", kernel, options)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "scale.cu").write_text(SCALE)
    return tmp_path / "scale.cu"


@pytest.fixture
def runs(monkeypatch):
    """The commands given to the disassembler."""
    commands, run = [], batch.run
    for module in (batch, listing):
        monkeypatch.setattr(module, "run", lambda c, cwd: commands.append(c) or run(c, cwd))
    return commands


def instructions(binary):
    return [
        (i.address, re.sub(r"\.L_x_\d+", "label", i.op.text).split(), i.control, i.targets)
        for i in parse_kernel(binary).code
    ]


@pytest.mark.parametrize("arch", DISTINCT_ARCHITECTURES)
def test_forecasts_equal_the_ordinary_ones(arch):
    gpu = load_gpu(CARDS[arch])
    builds = [build_unlisted(EXAMPLES / file, arch, name) for file, name in LAUNCHES]
    for (place, launch), batched in zip(LAUNCHES.items(), with_listings(builds), strict=True):
        ordinary = example(*place, arch).binary
        assert "//## File" not in batched.listing
        assert instructions(batched) == instructions(ordinary)
        ours, theirs = (forecast_launch(b, launch_of(*launch), gpu) for b in (batched, ordinary))
        assert dataclasses.replace(ours, hotspots=()) == dataclasses.replace(theirs, hotspots=())


def test_a_batch_takes_one_run_and_then_none(source, runs):
    builds = [scale(source, FACTOR=factor) for factor in ("11", "13", "11", "17")]
    assert builds[0].binary.registers and not builds[0].binary.listing
    assert with_listings([]) == runs == []
    listed = with_listings(builds)
    assert [re.search(r"FADD .*, (\d+) ;", b.listing)[1] for b in listed] == [
        "11",
        "13",
        "11",
        "17",
    ]
    assert with_listings(builds[::-1]) == listed[::-1]
    assert len(runs) == 1


def test_the_key_follows_code_and_loader_facts_alone(source):
    moved = source.with_name("other.cu")
    moved.write_text("\n\n// Other lines.\n" + SCALE)
    same = [scale(source), scale(moved), scale(source, OTHER="1"), scale(source, "scale<1>")]
    assert len({build.code_key for build in same}) == 1
    others = [scale(source, FACTOR="4"), scale(source, TABLE="5"), scale(source, BOUND="128")]
    assert len({build.code_key for build in same + others}) == 4


@pytest.mark.parametrize("body", ['printf("%d", *x);', "x[atomicAdd(x, 1)] = 1;"])
def test_code_that_needs_its_cubin_is_listed_as_usual(source, body):
    path = source.with_name("other.cu")
    path.write_text(f"#include <cstdio>\n__global__ void other(int* x) {{ {body} }}")
    usual, batched = with_listings([build_unlisted(path, "sm_86"), scale(source)])
    assert usual == build(path, "sm_86")
    assert "//## File" not in batched.listing
