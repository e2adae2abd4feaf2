"""Each finding about a workload: a flawed one has it, and saves what its fixed twin does."""

from dataclasses import replace
from pathlib import Path

import pytest
from library_calls import call, product, tensor

from kernelcast.advice.workloads import KINDS, workload_findings
from kernelcast.forecaster.forecaster import Forecaster
from kernelcast.gpus import load_gpu
from kernelcast.launch_files import CopyEntry, KernelEntry, LaunchFile, write_launch_file

GPU = load_gpu("a100-sxm4-40gb")
SOURCE = str(Path(__file__).with_name("streams.cu"))
N, ROWS, WIDTH = 1 << 23, 8192, 4096
OPTIMISER = "Optimizer.step"


class Judged:
    def __init__(self, path):
        forecaster = Forecaster(path)
        self.total = forecaster.forecast(GPU)
        self.forecast = self.total.script_step or self.total
        self.findings = workload_findings(forecaster, GPU, self.total)
        for each in self.findings:
            assert each.kind in KINDS and each.address is None
            assert 0 < each.saves_s < self.forecast.time_s
            assert each.remedy.endswith(".") and not each.evidence.endswith(".")

    def saying(self, words):
        return [each for each in self.findings if words in each.text]


@pytest.fixture
def judged(tmp_path):
    def judge(order, *entries, elements=N, **more):
        launches = tuple(each for each in entries if not isinstance(each, CopyEntry))
        copies = tuple(each for each in entries if isinstance(each, CopyEntry))
        buffers = dict.fromkeys(("x", "between", "bias", "y"), f"f32[{elements}]")
        content = LaunchFile(launches, order, buffers, copies=copies, **more)
        write_launch_file(tmp_path / "l.toml", content, {})
        return Judged(tmp_path / "l.toml")

    return judge


def kept(flawed, fixed, kind, words):
    """The one finding with these words, once its promise has been held against the twin."""
    [found] = flawed.saying(words)
    assert found.kind == kind and not fixed.saying(words)
    assert found.saves_s == pytest.approx(flawed.forecast.time_s - fixed.forecast.time_s, rel=0.25)
    saved_j = flawed.forecast.energy_j - fixed.forecast.energy_j
    assert found.saves_j == pytest.approx(saved_j, rel=0.25)
    return found


def kernel(name, *args, elements=N, called=None):
    return KernelEntry(called or name, SOURCE, elements // 256, 256, args, name)


def matrix(name, buffer, *shape, **more):
    return tensor(name, *(shape or (ROWS, WIDTH)), buffer=buffer, **more)


def op(name, kind, reads, writes, line=1, library=None, settings=(), **place):
    entry = call(library or f"aten::{name.split('.')[0]}", kind, reads, writes, **dict(settings))
    return replace(entry, name=name, line=f"net.py:{line}", **place)


def mapped(name, *buffers, shape=(), line=1, **place):
    *sources, target = buffers
    reads = [matrix(role, x, *shape) for role, x in zip(("self", "other"), sources, strict=False)]
    return op(name, "elementwise", reads, [matrix("result", target, *shape)], line, **place)


def mm(name, left, right, result, m=ROWS, n=WIDTH, k=WIDTH, line=1, order=None):
    reads = [matrix("self", left, m, k), matrix("mat2", right, k, n, order=order)]
    return op(name, "product", reads, [matrix("result", result, m, n)], line)


def copied(name, source, target, shape=(), types=("bf16", "bf16"), order=None, line=1):
    reads = [matrix("self", source, *shape, dtype=types[0], order=order)]
    return op(name, "copy", reads, [matrix("result", target, *shape, dtype=types[1])], line)


def blas(entry):
    return replace(entry, library="cublasGemmEx", line="")


SCALE, SHIFT = kernel("scale", "@x", "@between"), kernel("shift", "@between", "@bias", "@y")
BOTH = kernel("both", "@x", "@bias", "@y")
SMOOTH, BACK = kernel("smooth", "@x", "@y", N), kernel("smooth", "@y", "@x", N, called="back")
TINY = [
    kernel("smooth", *buffers, 4096, elements=4096, called=name)
    for name, *buffers in (("there", "@x", "@y"), ("back", "@y", "@x"))
]
LAYERS = [mm(f"mm.{n}", f"h{n}", f"w{n}", f"h{n + 1}", 16, 256, 256, 10 + n) for n in range(4)]
FORWARD = " ".join(each.name for each in LAYERS)
SCALAR = CopyEntry("to_host", 4, pinned=True, name="item")


def test_a_program_is_told_of_a_graph(judged):
    flawed, fixed = judged("50*(there back)", *TINY), judged("[50*(there back)]", *TINY)
    found = kept(flawed, fixed, "small_launches", "cudaStreamBeginCapture")
    assert "100 launches" in found.evidence and found.line is None and "torch" not in found.text
    assert not judged("50*(there back)", *TINY, mode="graph").findings


def test_a_script_is_told_of_a_graph_for_one_step(judged):
    flawed = judged(f"5*({FORWARD})", *LAYERS, whole_program=True)
    fixed = judged(f"5*([{FORWARD}])", *LAYERS, whole_program=True)
    found = kept(flawed, fixed, "small_launches", "reduce-overhead")
    assert flawed.total.step.count == 5 and "4 launches a step" in found.evidence
    assert "for the host" in found.evidence and found.file == "net.py"
    assert found.confidence == "medium" and "cudaStream" not in found.remedy


def test_a_graph_stops_where_the_host_reads(judged):
    flawed = judged("10*(5*(there back) item)", *TINY, SCALAR)
    fixed = judged("10*([5*(there back)] item)", *TINY, SCALAR)
    found = kept(flawed, fixed, "small_launches", "cudaGraphLaunch")
    assert "reads results back between them (9 times)" in found.remedy
    assert found.confidence == "low"
    assert not judged("50*(there item)", *TINY, SCALAR).saying("cudaGraphLaunch")


def test_a_graph_needs_fixed_sizes(judged):
    def steps(rows):
        entries = [
            mm(f"mm.{step}.{n}", f"h{n}", f"w{n}", f"h{n + 1}", m, 256, 256, 10 + n)
            for step, m in enumerate(rows)
            for n in range(4)
        ]
        return judged(None, *entries, whole_program=True)

    assert steps([8, 16, 24, 32]).saying("sizes change")
    assert not steps([8] * 4).saying("sizes change")


def test_small_products_are_batched(judged):
    heads = [mm(f"mm.{n}", f"q{n}", f"k{n}", f"s{n}", 64, 64, 64, line=7) for n in range(16)]
    batched = replace(product(64, 64, 64, batch=(16,)), line="net.py:7")
    flawed = judged(None, *heads)
    assert kept(flawed, judged(None, batched), "small_launches", "torch.bmm").line == 7
    assert judged(None, *map(blas, heads)).saying("cublasGemmStridedBatchedEx")


def test_dependent_or_repeated_products_are_not_batched(judged):
    chain = [mm(f"mm.{n}", f"h{n}", f"k{n}", f"h{n + 1}", 64, 64, 64) for n in range(8)]
    assert not judged(None, *chain).saying("do not depend")
    assert not judged("8*mm.0", *chain).saying("do not depend")


def test_small_kernels_are_batched(judged):
    items = [
        kernel("scale", f"@x+{n << 14}", f"@y+{n << 14}", elements=4096, called=f"item{n}")
        for n in range(8)
    ]
    whole = kernel("scale", "@x", "@y", elements=8 * 4096)
    flawed, fixed = (judged(None, *each, elements=8 * 4096) for each in (items, [whole]))
    kept(flawed, fixed, "small_launches", "blockIdx.y")


def test_streaming_kernels_are_fused(judged):
    flawed, fixed = judged("4*(scale shift)", SCALE, SHIFT), judged("4*both", BOTH)
    found = kept(flawed, fixed, "fusable", "in one kernel")
    assert found.evidence.startswith("scale and shift hand 'between' (f32[8388608]) on")


def test_a_stencil_is_not_fused_with_its_producer(judged):
    stencil = kernel("smooth", "@between", "@y", N)
    assert not judged("4*(scale smooth)", SCALE, stencil).saying("through memory")


CHAIN = mapped("mul", "a", "t", line=4), mapped("add", "t", "b", "u", line=5)
CHAIN += (mapped("relu", "u", "c", line=6),)


def test_operators_are_fused(judged):
    fixed = judged(None, mapped("fused", "a", "b", "c"))
    found = kept(judged(None, *CHAIN), fixed, "fusable", "torch.compile, which makes")
    assert found.evidence.startswith("mul, add and relu hand 't' (bf16[8192, 4096]) on")
    assert (found.file, found.line, found.other_lines) == ("net.py", 5, (4, 6))
    assert found.launch == "add"


def test_a_tensor_that_is_read_later_is_still_stored(judged):
    later = mm("mm", "t", "w", "z", n=64)
    [alone], [saved] = (judged(None, *CHAIN, *x).saying("through memory") for x in ([], [later]))
    assert saved.saves_s == pytest.approx(0.75 * alone.saves_s, rel=0.1)  # 3 passes of 4


def test_what_cannot_be_fused_or_is_compiled_gets_no_advice(judged):
    compiled = [replace(each, module="OptimizedModule._orig_mod") for each in CHAIN]
    assert not judged(None, *compiled).saying("through memory")
    assert not judged("mul | add | relu", *CHAIN).saying("through memory")
    total = op("sum", "reduction", [matrix("self", "a")], [tensor("result", WIDTH, buffer="s")])
    reads = [matrix("self", "a"), tensor("other", WIDTH, buffer="s")]
    divided = op("div", "elementwise", reads, [matrix("result", "c")])
    assert not judged(None, total, divided).saying("through memory")


def test_an_optimiser_is_fused(judged):
    def lists(name, reads, writes):
        sides = (
            [
                tensor(role, 1 << 22, dtype="f32", buffer=f"{x}{n}")
                for role, x in own
                for n in (0, 1)
            ]
            for own in (reads, writes)
        )
        return op(name, "elementwise", *sides, line=30, module=OPTIMISER)

    weight, state, gradient = ("self", "p"), ("self", "m"), ("other", "g")
    plain = [
        lists("_foreach_mul_", [state], [state]),
        lists("_foreach_add_", [state, gradient], [state]),
        lists("_foreach_add_.2", [weight, ("other", "m")], [weight]),
    ]
    fused = lists("_fused_sgd_", [weight, gradient, ("state", "m")], [weight, ("state", "m")])
    work = mm("mm", "a", "w", "c", m=1024)
    flawed, fixed = (judged(None, work, *x, repeat=3, whole_program=True) for x in (plain, [fused]))
    found = kept(flawed, fixed, "fusable", "fused=True")
    assert found.line == 30 and "3 foreach calls a step" in found.evidence


UP, DOWN = (
    CopyEntry("to_device", 4 * N, True, name="up"),
    CopyEntry("to_host", 4 * N, True, name="down"),
)


def test_an_upload_is_moved_out_of_the_loop(judged):
    flawed, fixed = judged("8*(up scale)", SCALE, UP), judged("up 8*scale", SCALE, UP)
    found = kept(flawed, fixed, "needless_copy", "Repeated uploads")
    assert "'x'" in found.evidence and found.confidence == "low"
    unnamed = judged(None, SCALE, replace(UP, name=""), repeat=8)
    kept(unnamed, fixed, "needless_copy", "Repeated uploads")
    assert not judged("8*(up smooth back)", SMOOTH, BACK, UP).saying("Repeated uploads")


def test_a_scripts_weight_should_stay_but_its_batch_need_not(judged):
    def uploading(size_bytes, order="4*(up | mm)"):
        up = CopyEntry("to_device", size_bytes, True, name="up")
        return judged(order, mm("mm", "a", "w", "c", line=9), up, whole_program=True)

    weight_bytes = 2 * WIDTH * WIDTH
    fixed = uploading(weight_bytes, "up | 4*mm")
    found = kept(uploading(weight_bytes), fixed, "needless_copy", "Repeated uploads")
    assert "'w'" in found.evidence and found.line == 9
    assert not uploading(2 * ROWS * WIDTH).findings


def test_a_round_trip_is_dropped(judged):
    flawed = judged("scale down up shift", SCALE, SHIFT, UP, DOWN)
    found = kept(flawed, judged(None, SCALE, SHIFT), "needless_copy", "round trips")
    assert "'between'" in found.evidence and found.confidence == "medium"


def test_a_steps_result_and_its_next_batch_are_no_round_trip(judged):
    up, down = (replace(each, bytes=2 * ROWS * WIDTH) for each in (UP, DOWN))
    entries = mm("mm", "a", "w", "c"), mm("mm.2", "c", "v", "d", line=2), up, down
    assert not judged("4*(up mm mm.2 down |)", *entries, whole_program=True).saying("round trips")
    assert judged("4*(mm down | up mm.2)", *entries, whole_program=True).saying("round trips")


def test_pageable_memory_is_pinned(judged):
    flawed, fixed = (
        judged("4*(scale down)", SCALE, replace(DOWN, pinned=x)) for x in (False, True)
    )
    assert kept(flawed, fixed, "needless_copy", "cudaMallocHost").launch == "down"


def test_pointers_are_swapped(judged):
    copy = CopyEntry("on_device", 4 * N, name="copy")
    flawed, fixed = judged("8*(smooth copy)", SMOOTH, copy), judged("4*(smooth back)", SMOOTH, BACK)
    kept(flawed, fixed, "needless_copy", "swap the two pointers")


def test_reading_a_loss_in_each_step_stalls_the_host(judged):
    layers = [mm(f"mm.{n}", f"h{n}", f"w{n}", f"h{n + 1}", 2048, 1024, 1024, n + 1) for n in (0, 1)]
    flawed, fixed = (
        judged(f"5*(mm.0 mm.1 {x})", *layers, SCALAR, whole_program=True) for x in ("item |", "")
    )
    kept(flawed, fixed, "needless_copy", ".item()")


def test_a_clone_is_needless_unless_one_of_the_two_changes(judged):
    clone, reader = copied("clone", "a", "t", line=3), mm("mm", "t", "w", "c", n=64)
    fixed = judged(None, mm("mm", "a", "w", "c", n=64))
    assert kept(judged(None, clone, reader), fixed, "needless_copy", ".clone()").line == 3
    for buffer in ("a", "t"):
        in_place = op("relu_", "elementwise", *[[matrix("self", buffer)]] * 2)
        assert not judged(None, clone, in_place, reader).saying(".clone()")


def test_a_product_needs_no_contiguous_factor(judged):
    turned = copied("clone", "w", "t", (WIDTH, WIDTH), order=(1, 0))
    flawed = judged(None, turned, mm("mm", "a", "t", "c", m=512))
    fixed = judged(None, mm("mm", "a", "w", "c", m=512, order=(1, 0)))
    kept(flawed, fixed, "needless_copy", ".contiguous()")
    other_reader = mapped("relu", "t", "c", shape=(WIDTH, WIDTH))
    assert not judged(None, turned, other_reader).saying(".contiguous()")


def test_a_cast_and_its_reverse_are_dropped(judged):
    up = copied("_to_copy", "a", "wide", types=("bf16", "f32"))
    down = copied("_to_copy.2", "wide", "t", types=("f32", "bf16"))
    flawed, fixed = (
        judged(None, up, down, mm("mm", "t", "w", "c")),
        judged(None, mm("mm", "a", "w", "c")),
    )
    assert kept(flawed, fixed, "needless_copy", "Drop both casts").confidence == "high"


def test_weights_are_cast_once_unless_they_are_trained(judged):
    cast, reader = (
        copied("_to_copy", "w", "t", (WIDTH, WIDTH), ("f32", "bf16")),
        mm("mm", "a", "t", "c", m=512),
    )
    flawed, fixed = (judged(None, *x, repeat=4) for x in ([cast, reader], [reader]))
    kept(flawed, fixed, "needless_copy", "model.to(torch.bfloat16)")
    backward = replace(mm("mm.2", "c", "t", "d", m=512), backward=True)
    assert not judged(None, cast, reader, backward, repeat=4).saying("model.to")


def test_a_vocabulary_is_padded(judged):
    def head(words):
        forward = mm("mm", "h", "w", "scores", 4096, words, 768, line=20, order=(1, 0))
        return judged(None, forward, mm("mm.2", "scores", "w", "dh", 4096, 768, words, line=20))

    flawed, fixed = head(50257), head(50304)
    assert kept(flawed, fixed, "gemm_shape", "Pad 50257 to 50304").line == 20
    assert not fixed.findings and len(flawed.findings) == 1


def test_plain_fp32_needs_no_padding(judged):
    assert not judged(None, product(4096, 50257, 768, "f32")).findings


def test_a_leading_dimension_is_aligned(judged):
    def with_step(step):
        entry = blas(product(4096, 4096, 4096, "f16"))
        return judged(
            None, replace(entry, reads=(replace(entry.reads[0], strides=(step, 1)), entry.reads[1]))
        )

    kept(with_step(4097), with_step(4104), "gemm_shape", "leading dimension 4104")


def test_a_size_that_just_starts_a_wave_is_cut(judged):
    flawed, fixed = (judged(None, product(2304, n, 4096)) for n in (1544, 1536))
    assert kept(flawed, fixed, "gemm_shape", "make it 1536").confidence == "low"
    assert not fixed.findings


def test_the_workload_is_left_as_it_was(tmp_path):
    write_launch_file(path := tmp_path / "l.toml", LaunchFile(CHAIN), {})
    forecaster = Forecaster(path)
    total = forecaster.forecast(GPU)
    found = workload_findings(forecaster, GPU, total)
    assert found and forecaster.forecast(GPU) == total
    forecaster.forecast("h100-sxm")
    assert workload_findings(forecaster, GPU, total) == found
