"""What tiles cost: asynchronous copies, TMA's rows, `tcgen05`, clusters and blocks out of step."""

from dataclasses import replace
from pathlib import Path

import pytest
from kernels import launch_of

from kernelcast import Buffer, load_gpu
from kernelcast.advice.judgement import judge
from kernelcast.forecaster.stages import forecast_setting, prepare
from kernelcast.launch import TensorMap
from kernelcast.sass.costs import cost_of
from kernelcast.sass.instruction import parse_operation
from kernelcast.toolchain import build

H100, B200 = (replace(load_gpu(name), power_limit_w=None) for name in ("h100-sxm", "b200"))
DATA = Buffer("u32", (1 << 28,))


def setting_of(kernel, *launch, gpu=H100, **options):
    binary = build(Path(__file__).with_name("tiles.cu"), gpu.arch, kernel)
    return prepare(binary, launch_of(*launch, **options), gpu)


def run(setting, **figures):
    gpu = replace(setting.gpu, timing=replace(setting.timing, **figures))
    return forecast_setting(replace(setting, gpu=gpu), "sim")


def cycles(setting, **figures):
    gpu = setting.gpu
    return run(setting, **figures).cycles - gpu.launch_s * gpu.core_mhz * 1e6


def copies(grid, steps, width=8, block=128, shared_bytes=64 << 10, cache="warm"):
    launch = grid, block, DATA, DATA, DATA, steps, width
    return setting_of("copies", *launch, shared_bytes=shared_bytes, cache=cache)


def test_a_copy_that_is_waited_for_pays_its_latency_each_time():
    alone = copies(1, 16)
    more = cycles(alone, copy_latency_cycles=300) - cycles(alone, copy_latency_cycles=100)
    assert more == pytest.approx(16 * 200, rel=0.02)


@pytest.mark.parametrize(
    ("figure", "width", "value"),
    [
        ("l2_tile_cost", 8, 2),
        ("l2_tile_request_sectors", 2, 6),
        ("copy_fill_wavefronts", 8, 1),
        ("wide_conflict_share", 2, 1),
    ],
)
def test_tiles_that_many_blocks_copy_follow_the_cards_figures(figure, width, value):
    setting = copies((32, 33), 32, width, shared_bytes=16 << 10)
    roomy = {"l2_bytes_per_cycle": 999, "l1_tags_per_cycle": 99, "l2_read_request_cycles": 0.1}
    others = roomy if "l2" not in figure else {}
    assert cycles(setting, **others, **{figure: value}) > 1.1 * cycles(setting, **others)


def test_blocks_far_apart_in_a_wave_stop_sharing_once_a_wave_outgrows_l2():
    small, large = (copies((128, 64), steps, cache="cold") for steps in (16, 512))
    for setting, least, most in ((small, 1, 1.01), (large, 1.5, 4)):
        apart, in_step = (run(setting, block_drift_share=x).counts.dram_bytes for x in (0.45, 0))
        assert least <= apart / in_step <= most


def test_only_blocks_that_crowd_an_sm_stray_apart():
    for shared_bytes, strays in ((64 << 10, False), (8 << 10, True)):
        setting = copies((8, 1024), 1024, block=32, shared_bytes=shared_bytes)
        found = (run(setting, block_drift_share=0, block_stray_share=x) for x in (0.3, 0))
        apart, in_step = (each.counts.dram_bytes for each in found)
        assert (apart > 1.2 * in_step) == strays


def test_blocks_that_strain_l2_stray_apart_where_it_is_unfair():
    setting = copies((8, 256), 1024)
    apart, in_step = (run(setting, block_drift_share=0, l2_unfair_share=x) for x in (0.3, 0))
    assert apart.counts.dram_bytes > 1.2 * in_step.counts.dram_bytes


def test_boxes_with_short_rows_take_longer():
    wide, narrow = (
        cycles(setting_of("boxes", 1, 1, TensorMap(Buffer("f16", (256, 4096)), (256, x)), x))
        for x in (64, 8)
    )
    assert narrow > 64 * 8 * 256 * H100.timing.tma_row_cycles
    assert narrow / wide == pytest.approx(2.7, rel=0.1)


def test_what_others_multicast_still_has_to_come_in():
    grouped = setting_of("multicast", 4, 1, DATA, cluster=(4, 1, 1))
    slow = cycles(grouped, l2_port_bytes_per_cycle=8)
    assert 32 * 32768 / 8 < slow < 1.3 * 32 * 32768 / 8


def test_a_bulk_reduction_costs_l2_more_than_a_store():
    stored, added = (setting_of(f"send<{x}>", H100.sms, 1, DATA) for x in ("false", "true"))
    assert cycles(added) > 1.15 * cycles(stored)
    assert cycles(stored) > 64 * 16384 / H100.timing.l2_write_port_bytes_per_cycle


@pytest.mark.parametrize(
    ("group", "m", "n", "each"),
    [(1, 128, 256, 128), (1, 64, 256, 128), (1, 128, 64, 96), (2, 256, 256, 128)],
    ids=["at the peak", "half the unit's rows", "bound by its operands", "on a pair of SMs"],
)
def test_the_cycles_of_a_tcgen05_product(group, m, n, each):
    launch = f"products<{group}>", 2 * B200.sms, 1, m, n
    gpu = replace(B200, rates=replace(B200.rates, shared_bytes=64)) if n == 64 else B200
    options = {"gpu": gpu, "cluster": (group, 1, 1), "shared_bytes": 128 << 10}
    few, many = (cycles(setting_of(*launch, count, **options)) for count in (16, 48))
    assert (many - few) / 2 / 32 == pytest.approx(each, rel=0.05)


def test_matrix_units_and_tensor_memory_have_latencies_and_rates():
    single = setting_of("products<1>", 1, 1, 128, 256, 1, gpu=B200)
    late, soon = (cycles(single, group_mma_latency_cycles=x) for x in (500, 100))
    assert late - soon == pytest.approx(400, abs=2)
    wgmma = cost_of(parse_operation("HGMMA.64x256x16.F32 R24, gdesc[UR4], R24, gsb0"), H100)
    assert wgmma[1:] == (128, 128 + H100.timing.group_mma_latency_cycles)
    load = cost_of(parse_operation("LDTM.x64 R4, tmem[UR4]"), B200)
    assert load.issue_cycles == 64 * 128 * 4 / B200.timing.tensor_memory_bytes_per_cycle


@pytest.mark.parametrize(("size", "sms"), [(1, 132), (2, 132), (4, 128), (8, 128)])
def test_large_clusters_leave_some_sms_without_a_block(size, sms):
    options = {"cluster": (size, 1, 1), "shared_bytes": 128 << 10}
    setting = setting_of("multicast", 264, 1, DATA, **options)
    assert (setting.sms, setting.blocks_on_busiest_sm) == (sms, -(-264 // sms))


def test_the_tail_of_clusters_is_that_of_the_sms_which_hold_them():
    options = {"cluster": (4, 1, 1), "shared_bytes": 128 << 10}
    found = judge(setting_of("multicast", H100.sms, 1, DATA, **options)).findings
    [tail] = (each for each in found if each.kind == "tail")
    assert "multiple of 128 blocks" in tail.remedy and tail.saves_s > 0
