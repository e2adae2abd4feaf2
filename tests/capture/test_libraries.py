"""Calls of cuBLAS, cuBLASLt and cuDNN are recorded as operators."""

from pathlib import Path

import pytest

from kernelcast import compare_runs, predict
from kernelcast.capture import capture
from kernelcast.launch_files import expand_order, read_launch_file
from kernelcast.support.terminal import duration


@pytest.fixture(scope="module")
def program(builder, runtime_folder):
    dnn = runtime_folder.parents[1] / "cudnn"
    libraries = [runtime_folder / f"lib{name}.so.13" for name in ("cudart", "cublas", "cublasLt")]
    libraries.append(dnn / "lib/libcudnn.so.9")
    if not all(each.is_file() for each in libraries):
        pytest.skip("needs the cuBLAS and cuDNN that come with PyTorch")
    built = builder.compile(Path(__file__).with_name("libraries.cu"), f"-I{dnn}/include")
    return builder.link("libraries", built, *libraries)


@pytest.fixture
def scene(program, output):
    def run(name):
        capture([program, name], "h100-sxm", output)
        return read_launch_file(output)

    return run


def laid_out(operands):
    return {each.name: (each.shape, each.strides) for each in operands}


def names(entry):
    return [[each.name for each in side] for side in (entry.reads, entry.writes)]


def test_products_keep_their_layouts_and_precision(scene):
    file = scene("products")
    plain, fast, strided, tabled, by_vector = file.launches
    assert {each.kind for each in file.launches} == {"product"}
    assert file.order.startswith("3*cublasSgemm ") and fast.library == "cublasSgemm"
    assert laid_out(plain.reads + plain.writes) == {
        "mat1": ((1024, 256), (1, 1040)),
        "mat2": ((256, 512), (512, 1)),
        "result": ((1024, 512), (1, 1024)),
    }
    assert (plain.reads[0].offset, plain.settings) == (8, ())
    assert (names(fast)[0], fast.settings) == (["mat1", "mat2", "self"], (("tf32", True),))
    assert laid_out(strided.reads) == {
        "mat1": ((12, 128, 32), (4096, 1, 128)),
        "mat2": ((12, 32, 64), (0, 1, 32)),
    }
    assert (strided.writes[0].dtype, strided.settings) == ("f16", (("accumulate", "f16"),))
    together, apart = tabled.reads
    assert (together.buffer, together.strides) == (plain.reads[0].buffer, (5000, 1, 64))
    assert (file.buffers[apart.buffer], apart.strides) == ("i32[8192]", (4096, 1, 64))
    assert [(x.shape, x.strides[0]) for x in by_vector.reads] == [((200, 300), 300), ((300, 1), 2)]


def test_calls_that_pass_once_over_their_operands(scene):
    file = scene("vectors")
    axpy, _, dot, transpose = file.launches
    assert [x.kind for x in file.launches] == ["elementwise", "copy", "reduction", "elementwise"]
    assert laid_out(axpy.writes) == {"self": ((1 << 20,), (2,))}
    assert names(dot) == [["self", "other"], ["result"]]
    assert [(each.kind, each.bytes) for each in file.copies] == [("to_host", 4)]
    assert laid_out(transpose.reads) == {"self": ((512, 256), (256, 1))}


def test_refused_empty_and_unknown_calls_and_what_a_call_leaves_known(scene):
    file = scene("odd")
    from_host, copy, after_input, after_output = file.launches
    assert (from_host.library, from_host.kind, copy.kind) == ("cublasSgemm", None, "copy")
    assert after_input.contents and not after_output.contents
    assert "refuse it: a leading dimension of 7 is too small" in file.notes[0]


def test_a_graph_replays_the_calls_on_its_stream(scene):
    file = scene("graph")
    assert (file.mode, file.order) == ("graph", "2*cublasSscal")


def test_a_program_keeps_its_waits_its_graphs_and_its_peak_of_memory(scene, output, cli):
    file = scene("steps")
    step = ["cublasSscal", "|", *["[", "touch", "]"] * 2, "to_host", "|"]
    names = {name: [name] for name in ("memset", *step)}
    assert expand_order(file.order, names, int) == ["memset", *step * 5][:-1]
    assert file.peak_memory_bytes == 4 * (16 << 20)
    total = predict(output, "h100-sxm")
    assert (total.step.count, total.script_step) == (5, None)
    assert total.step.forecast.host_wait_s > 0
    text = cli.text(f"predict {output} --gpu h100-sxm")
    assert text.startswith(duration(total.time_s))
    assert f"5 steps of {duration(total.step.forecast.time_s)}" in text


@pytest.mark.parametrize("status", ["0", "1"])
def test_a_program_that_gives_up_for_lack_of_memory_is_not_the_fastest(program, status, tmp_path):
    (small := tmp_path / "small.toml").write_text(
        'base = "h100-sxm"\nid = "small"\nmemory_bytes = 17179869184\n'
    )
    comparison = compare_runs([program, "large", status], [small, "h100-sxm"])
    short, able = comparison.cards
    assert comparison.fastest is comparison.least_energy is able and not short.can_run
    assert able.forecast.peak_memory_bytes == (30 << 30) + 3 * (16 << 20)
    if status == "0":
        assert short.forecast.peak_memory_bytes == able.forecast.peak_memory_bytes
    else:
        assert "it needs at least 30.0 GiB" in short.reason


def test_a_product_of_cublaslt_with_an_epilogue(scene):
    [product] = scene("light").launches
    assert [(x.name, x.dtype, x.shape, x.strides) for x in product.reads + product.writes] == [
        ("mat1", "e4m3", (3072, 768), (768, 1)),
        ("mat2", "e4m3", (768, 1024), (1024, 1)),
        ("bias", "bf16", (3072,), (1,)),
        ("result", "bf16", (3072, 1024), (1, 3072)),
        ("aux", "bf16", (3072, 1024), (1, 3072)),
    ]


def test_a_network_takes_its_sizes_from_cudnn(scene):
    forward, add, norm, relu, pool, softmax, by_bias, by_weight, by_data = scene("network").launches
    assert laid_out(forward.reads + forward.writes) == {
        "input": ((8, 64, 56, 56), (200704, 1, 3584, 64)),
        "weight": ((128, 32, 3, 3), (288, 9, 3, 1)),
        "result": ((8, 128, 28, 54), (193536, 1, 6912, 128)),
    }
    shared = {"stride": (2, 1), "padding": (1, 0), "dilation": (1, 1), "groups": 2}
    assert (forward.kind, dict(forward.settings)) == ("convolution", shared | {"tf32": True})
    assert (add.reads[0].strides, relu.kind) == ((0, 1, 0, 0), "elementwise")
    assert names(norm) == [["input", "weight", "bias"], ["result", "save_mean", "save_invstd"]]
    assert (pool.writes[0].shape, dict(pool.settings)["kernel_size"]) == ((8, 128, 14, 27), (3, 3))
    assert (softmax.reads[0].shape, softmax.settings) == ((8, 128 * 14 * 27), (("dim", 1),))
    assert (by_bias.kind, dict(by_bias.settings)["dim"]) == ("reduction", (0, 2, 3))
    assert names(by_weight) == [["grad_output", "input"], ["weight"]]
    assert names(by_data) == [["grad_output", "weight"], ["input"]]
    assert dict(by_data.settings) == shared | {"output_mask": (True, False, False)}
