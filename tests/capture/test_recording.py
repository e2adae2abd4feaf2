"""What the launch file says for each thing that a program can do."""

import subprocess

import numpy as np
import pytest

from kernelcast.capture import CaptureError, capture
from kernelcast.capture.device.properties import device_properties, packed_properties
from kernelcast.gpus import load_gpu
from kernelcast.launch_files import read_launch_file
from kernelcast.toolchain.locate import cuda_include_dirs, header_version


def test_a_launch_names_the_contents_that_it_finds_and_that_steer_it(scene, output):
    file = scene("contents")
    bump, scatter = file.launches
    assert bump.args[0].startswith("bytes(07000000") and "8=@b1+8, 16=@b2)" in bump.args[0]
    assert (file.buffers, bump.contents) == (dict.fromkeys(("b1", "b2"), "i32[32]"), {})
    assert np.load(output.parent / scatter.contents["b2"])[:9].tolist() == [10, *[7] * 7, 0]
    assert not scene("contents", data_limit_bytes=127).launches[1].contents


def test_a_kernel_that_casts_const_away_has_written(scene, output):
    _, scatter = scene("cast").launches
    assert np.load(output.parent / scatter.contents["b1"])[:5].tolist() == [9, 9, 9, 9, 0]


def test_zeros_are_kept_where_they_slow_a_division(scene):
    usual, zeros = scene("divisions").launches
    assert (usual.contents, zeros.contents) == ({}, {"b2": "f32[32]:zeros"})


def test_a_constant_keeps_the_rest_of_its_initialiser(scene, output):
    [launch] = scene("constants").launches
    assert np.load(output.parent / launch.symbols["table"]).view("i4")[:4].tolist() == [5, 1, 7, 0]


def test_every_form_of_launch(scene):
    file = scene("forms")
    assert [(e.kernel, e.grid, e.block, e.cluster, e.shared) for e in file.launches] == [
        ("move", (4, 3), (8, 4), 2, 512),
        ("move", 5, 32, 1, 0),
        ("idle<1>", 6, 64, 1, 0),
    ]
    assert "idle<2>" in file.notes[0] and "refuse" in file.notes[0]


def test_queries_are_answered_from_the_card(scene):
    [launch] = scene("queries").launches
    assert (launch.grid, launch.block) == ((132, 2, 9), 1024)


def test_a_graph_is_recorded_when_it_is_launched(scene):
    file = scene("graph")
    assert (file.mode, file.order) == ("graph", "to_device memset 3*(idle idle.2)")


def test_a_tensor_map_from_the_driver_in_device_memory(scene):
    file = scene("driver")
    assert file.launches[0].args[0] == (
        "tensormap(@b1+192, dtype=f32, shape=[63, 40], strides=[48, 1], box=[16, 8], swizzle=32)"
    )
    assert file.buffers["b1"] == "f32[3072]"


def test_a_library_call_is_listed_and_may_write_its_buffers(scene):
    file = scene("library")
    assert (file.launches[0].library, file.launches[0].kind) == ("cublasStrsv", None)
    assert not file.launches[1].contents and not file.launches[3].contents


def test_a_library_writes_through_its_descriptors_and_nccl_is_a_stop(scene, output):
    with pytest.raises(CaptureError, match="calls ncclCommInitAll"):
        scene("sparse")
    product, after_output, after_input = read_launch_file(output).launches
    assert product.library == "cusparseSpMV" and after_input.block == 256
    assert not after_output.contents and after_input.contents


def test_choosing_launches(classifier, output):
    def names(**options):
        captured = capture([classifier], "h100-sxm", output, **options)
        return [launch.kernel for launch in captured.launches], captured.stopped

    assert names(skip=1, stop_after=2) == (["wgmma_gemm", "scale"], True)
    assert names(kernels=["scale"], skip=1) == (["scale", "scale"], False)
    everything, _ = names()
    assert names(first=1) == (list(dict.fromkeys(everything)), False)
    assert names(kernels=["scale"], first=2, stop_after=2) == (["scale", "scale"], True)


def test_a_script_may_start_several_programs(classifier, output):
    captured = capture(["sh", "-c", f"{classifier} && {classifier}"], "h100-sxm", output)
    assert len(captured.launches) == 18


@pytest.mark.parametrize("cuda", [12, 13])
def test_device_properties_lie_where_the_headers_put_them(cuda, tmp_path):
    if header_version(folders := cuda_include_dirs(cuda)) != cuda:
        pytest.skip(f"needs the headers of CUDA {cuda}")
    card = load_gpu("h100-sxm")
    checks = [f"sizeof(struct cudaDeviceProp) == {len(packed_properties(card, cuda))}"]
    for each in device_properties(card):
        if (offset := each.offset_12 if cuda == 12 else each.offset_13) is not None:
            checks.append(f"offsetof(struct cudaDeviceProp, {each.field}) == {offset}")
            checks.append(f"sizeof(((struct cudaDeviceProp*)0)->{each.field}) == {each.size}")
    lines = ["#include <driver_types.h>", *(f'_Static_assert({c}, "{c}");' for c in checks)]
    (source := tmp_path / "layout.c").write_text("\n".join(lines))
    command = ["gcc", "-fsyntax-only", *(f"-I{folder}" for folder in folders), source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
