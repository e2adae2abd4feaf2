"""What the models of products, convolutions, attention and the other kinds must respect."""

import math
from dataclasses import replace
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from library_calls import attention, call, convolution, norm, on_card, product, tensor, whole

from kernelcast import KernelcastError, load_gpu
from kernelcast.gpus import held_at, shipped_gpus
from kernelcast.launch_files.operators import OPERAND_BYTES, OperatorKind

A100, H100 = (held_at(x, x.core_mhz) for x in map(load_gpu, ("a100-sxm4-80gb", "h100-sxm")))
SIDE = 8192


def time_s(entry, gpu=A100):
    return on_card(entry, gpu).time_s - gpu.launch_s


def peak_s(fmas, rate, gpu=A100):
    return fmas / (rate * gpu.sms * gpu.core_mhz * 1e6)


@pytest.mark.parametrize(
    ("dtype", "given", "rate", "limiter"),
    [
        ("f32", {}, 128, "fp32"),
        ("f32", {"tf32": True}, 1024, "tensor"),
        ("f16", {}, 2048, "tensor"),
        ("bf16", {}, 2048, "tensor"),
        ("e4m3", {}, 4096, "tensor"),
        ("i8", {}, 4096, "tensor"),
        ("f64", {}, 128, "tensor"),
    ],
)
def test_a_large_product_comes_near_the_peak_of_its_type(dtype, given, rate, limiter):
    forecast = on_card(product(SIDE, SIDE, SIDE, dtype, **given), H100)
    assert 0.7 < peak_s(SIDE**3, rate, H100) / forecast.time_s < 1
    assert forecast.limiter == limiter and forecast.counts.flops == 2 * SIDE**3


def test_a_card_without_tensor_cores_for_a_type_uses_its_plain_units():
    assert on_card(product(SIDE, SIDE, SIDE), "t4").limiter == "fp32"
    assert on_card(product(SIDE, SIDE, SIDE, "f16"), "t4").limiter == "tensor"
    assert on_card(product(512, 512, 512, "f64"), "l4").limiter == "fp64"


def test_sums_in_fp16_are_faster_on_a_geforce_card():
    plain, halved = (product(SIDE, SIDE, SIDE, "f16", **x) for x in ({}, {"accumulate": "f16"}))
    gpu = held_at(load_gpu("rtx-4090"), 2500)
    assert 1.5 < time_s(plain, gpu) / time_s(halved, gpu) <= 2


def test_a_few_rows_stream_the_weights():
    forecast = on_card(product(4, 2 * SIDE, SIDE), A100)
    assert 0.7 < 4 * SIDE**2 / A100.dram_bytes_per_s / forecast.time_s < 1
    assert forecast.limiter == "dram"


def test_a_long_sum_is_split_among_the_sms():
    assert on_card(product(64, 64, 1 << 18), A100).grid[0] > A100.sms / 2


def test_rows_that_are_not_aligned_are_slow():
    assert time_s(product(SIDE, 50257, 768)) > 2 * time_s(product(SIDE, 50304, 768))


def test_one_more_tile_than_a_wave_holds_costs_more_than_its_share():
    full, over = (time_s(product(128, 128, 4096, "f32", (n,))) for n in (108, 109))
    assert over > 1.3 * full


def test_a_product_at_the_power_limit_lowers_the_clock():
    forecast = whole(product(2 * SIDE, 2 * SIDE, SIDE), "h100-sxm")
    assert forecast.power_capped and forecast.core_mhz < 1900
    assert forecast.power_w == pytest.approx(700, rel=0.01)


def test_a_run_that_is_too_long_for_a_burst_gains_little_from_one():
    short, long = (whole(product(SIDE, SIDE, SIDE), "h100-sxm", repeat=n) for n in (2, 2000))
    assert short.burst_time_s < 0.97 * short.time_s and long.burst_time_s > 0.99 * long.time_s


def test_a_convolution_is_a_product_and_planar_tensors_are_transposed_for_it():
    last, planar = (on_card(convolution(256, 256, 56, 3, last=x), A100) for x in (True, False))
    fmas = 64 * 56**2 * 256**2 * 9
    assert last.counts.tensor_fmas == fmas and 0.5 < peak_s(fmas, 1024) / last.time_s < 1
    assert planar.counts.dram_bytes > 2.5 * last.counts.dram_bytes and planar.time_s > last.time_s


def test_groups_and_strides_save_arithmetic():
    def fmas(**changed):
        return on_card(convolution(512, 512, 28, 3, **changed), A100).counts.flops

    assert fmas() == 8 * fmas(groups=8) == 4 * fmas(stride=2)
    assert fmas() == pytest.approx(512 * fmas(groups=512))


def test_each_gradient_that_is_wanted_is_worked_out():
    flops = [
        on_card(convolution(256, 256, 28, 3, mask=mask), A100).counts.tensor_fmas
        for mask in (None, (True, False, False), (False, True, False), (True, True, True))
    ]
    assert flops == [flops[0]] * 3 + [2 * flops[0]]


def test_a_transposed_convolution_is_the_gradient_of_another():
    forward = convolution(128, 256, 56, 4, stride=2)
    (image, weight), (output,) = forward.reads, forward.writes
    reads, writes = (replace(output, name="input"), weight), (replace(image, name="result"),)
    turned = call(forward.library, "convolution", reads, writes, stride=2, transposed=True)
    assert time_s(turned) == time_s(convolution(128, 256, 56, 4, stride=2, mask=(True, False)))


def test_winograd_beats_the_peak_of_a_direct_convolution():
    entry = convolution(1024, 1024, 28, 3, dtype="f32", last=False)
    assert time_s(entry) < peak_s(64 * 28**2 * 1024**2 * 9, 64)


@pytest.mark.parametrize("kernel", ["cudnn", "flash", "efficient"])
def test_a_causal_mask_halves_attention_and_its_backward_pass_takes_longer(kernel):
    full = time_s(attention(4, 32, 32, SIDE, SIDE, kernel))
    assert 0.35 < peak_s(4 * 32 * SIDE**2 * 256, 1024) / full < 1
    assert 0.5 < time_s(attention(4, 32, 32, SIDE, SIDE, kernel, is_causal=True)) / full < 0.56
    assert 2.3 < time_s(attention(4, 32, 32, SIDE, SIDE, kernel, "_backward")) / full < 3


def test_decoding_reads_the_cache_once_for_each_group_of_heads():
    grouped, plain = (on_card(attention(64, 32, n, 1, SIDE), H100) for n in (8, 32))
    assert grouped.limiter == "dram" and 3.5 < plain.time_s / grouped.time_s < 4.1
    assert time_s(attention(1, 8, 1, 1, 1 << 17), H100) < grouped.time_s / 8  # the keys are split


def test_a_batch_norm_reads_twice_only_in_training():
    size_bytes = 2 * 256 * 256 * 56 * 56
    for training in (False, True):
        forecast = on_card(norm("batch", 256, 256, 56, 56, training=training), A100)
        assert forecast.counts.dram_read_bytes == size_bytes * (1 + training)


def test_short_rows_slow_a_layer_norm():
    short, long = (time_s(norm("layer", (1 << 28) // n, n)) for n in (64, 4096))
    assert short > 2 * long > 2 * (1 << 30) / A100.dram_bytes_per_s


def test_a_look_up_reads_only_its_rows():
    reads = [tensor("weight", 1 << 20, 1024), tensor("indices", 1 << 16, dtype="i64")]
    entry = call("aten::embedding", "gather", reads, [tensor("result", 1 << 16, 1024)])
    assert on_card(entry, A100).counts.dram_read_bytes == pytest.approx(1 << 27, rel=0.01)


def test_a_scatter_in_place_writes_only_its_rows_and_a_gradient_is_zeroed_first():
    given = [tensor("source", 4096, 1024), tensor("index", 4096, dtype="i64")]
    target = tensor("self", 1 << 20, 1024)
    in_place = call("aten::index_copy_", "scatter", [target, *given], [target])
    new = call("aten::embedding_dense_backward", "scatter", given, [replace(target, name="result")])
    assert on_card(in_place, A100).counts.l2_write_bytes == 1 << 23
    assert on_card(new, A100).counts.l2_write_bytes == (1 << 31) + (1 << 23)


@pytest.mark.parametrize(("axis", "values"), [(0, ()), (1, ()), (0, (SIDE,))])
def test_a_value_is_broadcast_over_all_that_the_indices_name(axis, values):
    target = tensor("self", SIDE, SIDE, dtype="f32")
    reads = [target, tensor("indices", SIDE // 2, dtype="i64"), tensor("values", *values)]
    entry = call("aten::index_put_", "scatter", reads, [target], dims=(axis,))
    assert on_card(entry, A100).counts.dram_write_bytes >= 2 * SIDE**2


def test_a_large_table_is_not_in_l2_because_its_indices_are():
    reads = [tensor("self", 1 << 30), tensor("indices", 1 << 18, dtype="i64")]
    entry = call("aten::index", "gather", reads, [tensor("result", 1 << 18)], dims=(0,))
    assert on_card(entry, A100).counts.dram_read_bytes == pytest.approx(32 << 18, rel=0.02)


def test_what_is_only_sampled_is_not_read_whole():
    few = [tensor("result", 1, 3, 64, 64)]
    search = [tensor("sorted_sequence", 1 << 28), tensor("self", 1, 3, 64, 64)]
    for entry in (
        call("aten::searchsorted", "gather", search, few),
        call("aten::upsample_bilinear2d", "pooling", [tensor("self", 1, 3, SIDE, SIDE)], few),
        attention(1, 3, 3, 64, 1 << 18, "efficient", is_causal=True),
    ):
        assert time_s(entry) < 20e-6


def test_the_gradient_of_an_empty_batch_is_a_fill():
    entry = convolution(64, 64, 8, 3, mask=(False, True))
    assert on_card(replace(entry, reads=entry.reads[2:]), A100).counts.tensor_fmas == 0


def test_groups_of_a_product_part_its_rows():
    reads = [tensor("self", 4096, 512), tensor("mat2", 8, 512, 256), tensor("offs", 8, dtype="i32")]
    entry = call("aten::_grouped_mm", "product", reads, [tensor("result", 4096, 256)])
    assert on_card(entry, A100).counts.tensor_fmas == 4096 * 512 * 256


def test_a_recurrent_layer_takes_a_turn_for_each_place():
    def layer(places, batch):
        reads = [tensor("input", places, batch, 512), tensor("hx", 1, batch, 512)]
        reads += (tensor("weight", 2048, 512, buffer=name) for name in "ab")
        return call("aten::_cudnn_rnn", "recurrent", reads, [tensor("result", places, batch, 512)])

    assert time_s(layer(1024, 4)) > 20 * time_s(layer(4, 1024))


@pytest.mark.parametrize("gpu", [x for x in shipped_gpus() if x.timing], ids=lambda gpu: gpu.id)
def test_no_card_beats_its_own_limits(gpu):
    for entry in (product(4096, 4096, 4096, "f16"), convolution(64, 64, 112, 3, last=False)):
        forecast = on_card(entry, gpu)
        assert 0.3 < max(forecast.utilisation.values()) <= 1
        assert forecast.time_range_s[0] < forecast.time_s < forecast.time_range_s[1]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (replace(product(8, 8, 8), reads=(tensor("a", 8, 8), tensor("b", 8, 8))), "'mat1'"),
        (replace(product(8, 8, 8), reads=(tensor("mat1", 8, 4), tensor("mat2", 8, 8))), "4 col"),
        (replace(convolution(8, 8, 8, 3), reads=(tensor("input", 1, 8, 8, 8),)), "'weight'"),
        (replace(convolution(8, 8, 8, 3), settings=(("stride", "two"),)), "settings.stride"),
        (attention(1, 8, 3, 16, 16), "heads of 'key'"),
    ],
)
def test_a_mistake_is_named_with_its_entry(entry, message):
    with pytest.raises(KernelcastError, match=rf"l.toml: launch\[1\] \(a\): .*{message}"):
        whole(entry, A100)


NAMES = "self mat1 mat2 vec input weight grad_output query key value hx index indices result"
WORDS = "mm convolution_backward batch_norm group_norm layer_norm_backward max_pool2d_backward "
WORDS += "upsample_bilinear2d index_put_ index_fill topk _softmax _foreach_add embedding_bag"
TENSORS = st.builds(
    lambda name, shape, dtype: tensor(name, *shape, dtype=dtype),
    st.sampled_from(NAMES.split()),
    st.lists(st.sampled_from([1, 2, 3, 64, 5000]), max_size=4),
    st.sampled_from(sorted(OPERAND_BYTES)),
)


@settings(max_examples=300, deadline=None)
@given(
    st.sampled_from(WORDS.split()),
    st.sampled_from(get_args(OperatorKind)),
    st.lists(TENSORS, max_size=4),
    st.lists(TENSORS, min_size=1, max_size=2),
    st.dictionaries(
        st.sampled_from(["dim", "kernel_size", "normalized_shape", "training", "group"]),
        st.sampled_from([1, -1, 0, (2, 2), "a", True, ()]),
    ),
)
def test_any_entry_gets_a_time_or_a_message(name, kind, reads, writes, given):
    try:
        entry = call(
            f"aten::{name}", kind, reads or writes * (kind == "reduction"), writes, **given
        )
        assert 0 < whole(entry, A100).time_s < math.inf
    except KernelcastError as error:
        assert "launch[1]" in str(error)
