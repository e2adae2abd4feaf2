from dataclasses import replace

import pytest

from kernelcast.counts import Counts
from kernelcast.gpus import Power, load_gpu
from kernelcast.profiles import Profile, ProfiledKernel
from kernelcast.profiles.analysis.analyser import analyse
from kernelcast.profiles.records import Quality

PICOJOULES = {"issue": 50, "shared": 300, "l1": 50, "l2": 10, "dram": 60, "tensor": 0.3}
PICOJOULES |= dict.fromkeys(("fp32", "fp64", "fp16", "int", "sfu"), 10)
POWER = Power(
    voltage_mhz=(1000, 1410),
    voltage=(0.8, 1.0),
    idle_w=40,
    dram_idle_j=1e-11,
    sm_static_w=0.1,
    sm_cycle_j=1e-10,
    lowest_core_mhz=210,
    **{f"{name}_j": 1e-12 * each for name, each in PICOJOULES.items()},
)
A100 = replace(load_gpu("a100-sxm4-40gb"), power=POWER)
CYCLES = 108 * 1410e3
"""Of all its SMs in the millisecond that each kernel here takes."""
STREAM = Counts(
    warp_instructions=10**7,
    global_load_sectors=40_000_000,
    global_store_sectors=0,
    dram_bytes=32 * 40_000_000,
)
SHARED = Counts(warp_instructions=10**7, dram_bytes=10**7, shared_load_wavefronts=int(0.9 * CYCLES))


def analysed(counts=None, gpu=A100, to=None, objective="time", launch=None, **quality):
    fields = {"time_s": 1e-3, **(launch or {})}
    kernel = ProfiledKernel("k", counts=counts or Counts(), quality=Quality(**quality), **fields)
    return analyse(Profile((kernel,), ("ncu",), "ncu"), gpu, to, objective).kernels[0]


@pytest.mark.parametrize(
    ("counts", "quality", "kind", "component", "share"),
    [
        (STREAM, {"load_efficiency": 0.25}, "uncoalesced", "dram", 0.75),
        (SHARED, {"shared_conflict_wavefronts": 0.45 * CYCLES}, "bank_conflict", "shared", 0.5),
        (None, {"active_lanes": 0.25, "issue_utilisation": 0.8}, "divergence", "issue", 0.75),
        (
            Counts(local_sectors=int(2.7 * CYCLES), global_load_sectors=int(0.9 * CYCLES)),
            {},
            "spill",
            "l1",
            0.75,
        ),
        (
            None,
            {"achieved_occupancy": 0.1, "dram_utilisation": 0.1, "sm_utilisation": 0.2},
            "low_occupancy",
            "latency",
            0.5,
        ),
        (
            None,
            {"l2_utilisation": 0.8, "l1_hit_rate": 0.1, "l2_hit_rate": 0.9},
            "reload",
            "l2",
            0.5,
        ),
    ],
)
def test_each_fault_is_found_and_priced(counts, quality, kind, component, share):
    (finding,) = analysed(counts, **quality).findings
    assert (finding.kind, finding.component) == (kind, component)
    assert finding.saves_s == pytest.approx(share * 1e-3, rel=0.01)
    assert finding.saves_j > 0


def test_a_clean_kernel_has_no_findings():
    kernel = analysed(STREAM, load_efficiency=1, active_lanes=1, achieved_occupancy=0.3)
    assert (kernel.findings, kernel.limiter) == ((), "dram")
    assert kernel.components[0].component == "dram"


def test_fp64_is_stray_only_as_a_minority():
    counts = Counts(fp32_fmas=10**9, fp64_fmas=2 * 10**8)
    (finding,) = analysed(counts, load_gpu("rtx-3090")).findings
    assert finding.kind == "stray_fp64" and finding.saves_share > 0.9
    assert not analysed(replace(counts, fp32_fmas=100), load_gpu("rtx-3090")).findings


def test_a_small_grid_leaves_sms_idle():
    (finding,) = analysed(
        launch={"grid": (27, 1, 1)}, dram_utilisation=0.1, sm_utilisation=0.1
    ).findings
    assert (finding.kind, finding.saves_share) == ("tail", 0.75)


def test_waste_that_l1_absorbs_costs_no_dram_time():
    quality = {"dram_utilisation": 0.9, "l1_utilisation": 0.3, "l2_hit_rate": 0}
    (finding,) = analysed(load_efficiency=0.25, l1_hit_rate=0.75, **quality).findings
    assert finding.saves_s == 0 and finding.saves_j > 0


def test_the_objective_changes_the_order():
    counts = replace(STREAM, shared_load_wavefronts=int(0.4 * CYCLES))
    quality = {"load_efficiency": 0.8, "shared_conflict_wavefronts": 0.35 * CYCLES}
    assert analysed(counts, **quality).findings[0].kind == "uncoalesced"
    assert analysed(counts, objective="power", **quality).findings[0].kind == "bank_conflict"


def test_what_is_unknown_stays_unknown():
    kernel = analysed(gpu=None, launch={"time_s": None}, active_lanes=0.5, issue_utilisation=0.8)
    (finding,) = kernel.findings
    assert (finding.saves_share, finding.saves_s, finding.saves_j) == (0.5, None, None)
    assert analysed(active_lanes=0.5).findings[0].saves_share is None
    assert analysed(dram_utilisation=0.05).limiter is None
    assert analysed(to=A100).to is None


def test_a_kernel_scaled_to_its_own_card_keeps_its_time():
    to = analysed(STREAM, to=A100).to
    assert to.scaled.time_s == pytest.approx(1e-3)
    assert to.roofline.time_s == pytest.approx(1.28e9 / 1500e9)
    assert to.roofline.energy_j == pytest.approx(to.roofline.power_w * to.roofline.time_s)


def test_another_vendors_card_has_wider_warps():
    to = analysed(STREAM, to=replace(load_gpu("mi210"), power=None)).to
    assert (to.counts.warp_instructions, to.limiter) == (5_000_000, "dram")
    assert to.scaled.time_s == pytest.approx(1e-3 * 1500 / 1412, rel=0.01)
    assert analysed(STREAM, gpu=None, to=load_gpu("mi210")).to.scaled is None


def test_percentages_are_enough_with_the_card():
    to = analysed(
        to=replace(load_gpu("v100"), power=None), dram_utilisation=0.9, sm_utilisation=0.1
    ).to
    assert to.roofline.time_s == pytest.approx(0.9e-3 * 1555 / 867)
    assert any("percentages" in assumption for assumption in to.assumptions)
    on_chip = analysed(to=replace(A100, sms=216), dram_utilisation=0.1, sm_utilisation=0.9).to
    assert on_chip.scaled.time_s == pytest.approx(0.5e-3, rel=0.01)


def test_the_power_limit_slows_the_other_card():
    counts = Counts(fp32_fmas=int(60 * CYCLES), dram_bytes=10**6)
    free = analysed(counts, to=A100).to.roofline
    capped = analysed(counts, to=replace(A100, power_limit_w=0.8 * free.power_w)).to.roofline
    assert capped.power_w == pytest.approx(0.8 * free.power_w, rel=0.01)
    assert capped.time_s == pytest.approx(free.time_s * 1410 / capped.core_mhz)


def test_the_card_is_the_one_that_the_export_names():
    profile = Profile((ProfiledKernel("k"),), ("nvprof",), "nvprof", "Tesla T4")
    assert analyse(profile).gpu.id == "t4"
    assert "check --gpu" in analyse(profile, load_gpu("mi100")).notes[0]
    unknown = analyse(replace(profile, device="GeForce GTX 950"))
    assert unknown.gpu is None and "--gpu" in unknown.notes[0]
    assert "time_s" in unknown.missing and unknown.collect_command.startswith("nvprof")


def test_a_kernel_profiled_under_the_power_limit_is_not_slowed_twice():
    counts = Counts(fp32_fmas=int(45 * CYCLES), dram_bytes=10**6)
    card = replace(A100, power_limit_w=0.8 * analysed(counts).power_w)
    kernel = analysed(counts, card, to=card)
    assert kernel.power_w == pytest.approx(card.power_limit_w, rel=0.01)
    assert kernel.to.scaled.time_s == pytest.approx(1e-3, rel=0.01)
