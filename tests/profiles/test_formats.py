"""Layouts and faults that the real exports lack, in small made-up files."""

import dataclasses
import re
import shlex

import pytest
from export_samples import (
    DETAILS,
    NVPROF_METRICS,
    NVPROF_SUMMARY,
    NVPROF_TRACE,
    OLD_TEXT,
    RAW,
    TIME,
)

from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.profiles import read_profile
from kernelcast.profiles.counters import collect_command
from kernelcast.profiles.records import Quality


def details(*metrics):
    return DETAILS + "".join('"0","1","k","{}","{}","{}"\n'.format(*one) for one in metrics)


def test_raw_page(read):
    profile = read(RAW)
    (kernel,) = profile.kernels
    assert (profile.device, kernel.grid) == ("NVIDIA A40", (2, 3, 1))
    assert kernel.counts == Counts(dram_read_bytes=1_500_250, fp32_fmas=100 * 15_000)


def test_raw_page_needs_its_units(read):
    header, _, row = RAW.splitlines(keepends=True)
    with pytest.raises(KernelcastError, match="row of units"):
        read(header + row)


def test_old_text_page(read):
    (kernel,) = read(OLD_TEXT).kernels
    assert (kernel.name, kernel.grid) == ("step(float*)", (4096, 1, 1))
    assert kernel.time_s == pytest.approx(12.5e-6)
    assert kernel.quality == Quality(dram_utilisation=0.4647, load_efficiency=0.125)


def test_old_summary_text(read):
    (kernel,) = read(
        "  k(int), Block Size 256, Grid Size 32, Device 0, 2 invocations \n"
        "    Metric Name            Metric Unit Minimum  Maximum  Average \n"
        "    ---------------------- ----------- -------- -------- --------\n"
        "    gpu__time_duration.sum msecond     1.000000 3.000000 2.000000\n"
    ).kernels
    assert (kernel.name, kernel.calls, kernel.time_s) == ("k(int)", 2, 0.002)


def test_a_size_is_never_a_fraction_and_a_total_is_no_kernel(read):
    stats = "NAME;CALLS;TotalDurationNs;Percentage\nk;1.024;2048;99.5\nTotal;1.024;2048;99.5\n"
    (kernel,) = read(stats).kernels
    assert (kernel.calls, kernel.time_s) == (1024, 2e-9)


def test_summary_csv(read):
    header = "Kernel Name,Invocations,Metric Name,Metric Unit,Minimum,Maximum,Average\n"
    (kernel,) = read(header + "k,3,Duration,ms,1.00,4.00,2.00\n").kernels
    assert (kernel.calls, kernel.time_s) == (3, 0.002)


@pytest.mark.parametrize(
    ("value", "other", "time_ns"),
    [
        ("417.088", "61,84", 417_088),
        ("417.088", "2.273.471", 417_088),
        ("417,088", "61.84", 417_088),
        ("417.088", "61.84", 417.088),
        ("417\u202f088", "1", 417_088),
        ("417'088", "1", 417_088),
    ],
)
def test_a_later_number_settles_the_decimal_mark(read, value, other, time_ns):
    profile = read(details((TIME, "ns", value), ("Mem Busy", "%", other)))
    assert profile.kernels[0].time_s == pytest.approx(time_ns / 1e9)
    assert not profile.notes


def test_ambiguity_names_the_flag(read):
    whole = read(details((TIME, "ns", "417.088")))
    assert whole.kernels[0].time_s == pytest.approx(417_088e-9)
    assert "--decimal" in whole.notes[0]
    scaled = details((TIME, "us", "417.088"))
    with pytest.raises(KernelcastError, match=r"'417\.088'.*--decimal point or --decimal comma"):
        read(scaled)
    assert read(scaled, decimal="point").kernels[0].time_s == pytest.approx(417.088e-6)
    assert read(scaled, decimal="comma").kernels[0].time_s == pytest.approx(0.417088)


def test_unfinished_output_before_the_header(read):
    assert read("Running..." + details((TIME, "ms", "2"))).kernels[0].time_s == 0.002


def test_a_cut_off_number_is_not_read(read):
    profile = read(details(("Mem Busy", "%", "1.50"), (TIME, "ns", "21,058,944"))[:-6])
    assert profile.kernels[0].time_s is None
    assert "line 3" in profile.notes[0]


def test_nvprof_text_joins_a_summary(read):
    profile = read(NVPROF_SUMMARY, NVPROF_METRICS)
    (kernel,) = profile.kernels
    assert (kernel.calls, kernel.time_s, profile.device) == (2, 0.001, "Tesla V100")
    assert kernel.counts == Counts(dram_read_bytes=round(2 * 2**30 * 0.001))
    assert kernel.metrics["shared_ld_bank_conflict"] == 20
    assert kernel.quality.dram_utilisation == pytest.approx(0.3)


def test_mean_counters_reach_each_launch_of_a_trace(read):
    profile = read(NVPROF_METRICS, NVPROF_TRACE)
    assert [kernel.time_s for kernel in profile.kernels] == pytest.approx([0.0009, 0.0011])
    last = profile.kernels[1]
    assert (last.grid, last.registers, last.shared_bytes) == ((64, 2, 1), 16, 1536)
    assert last.metrics["dram_utilization"] == 3
    assert "mean" in profile.notes[0]


@pytest.mark.parametrize(
    ("each", "efficiency", "conflicts"), [(4, 100, 0), (8, 50, 800), (1, 3, 0)]
)
def test_nvprof_s_wide_shared_accesses_are_no_conflicts(read, each, efficiency, conflicts):
    names = (f"shared_{x}_transactions{y}" for x in ("load", "store") for y in ("", "_per_request"))
    header = f"Device,Context,Stream,Kernel,{','.join(names)},shared_efficiency"
    (kernel,) = read(f"{header}\nd,1,7,k{f',800,{each}' * 2},{efficiency}").kernels
    assert kernel.quality.shared_conflict_wavefronts == conflicts


def test_nvprof_counters_of_each_launch(read):
    text = "Device,Context,Stream,Kernel,gld_throughput\n,,,,MB/s\nK40 (0),1,7,k(int),2.5\n"
    assert read(text).kernels[0].metrics == {"gld_throughput": 2.5 * 2**20}


def test_names_that_are_prefixes_or_overloads_stay_apart(read):
    counters = "Index,KernelName,SQ_INSTS\n0,k(int).kd,1\n1,k(float).kd,2\n2,k2(int).kd,3\n"
    stats = "Name,Calls,TotalDurationNs\nk2(int),1,30\nk(float),1,20\nk(int),1,10\n"
    found = [(k.counts.warp_instructions, k.time_s) for k in read(counters, stats).kernels]
    assert found == [(1, 10e-9), (2, 20e-9), (3, 30e-9)]


def test_two_runs_of_the_same_counters_are_both_kept(read):
    profile = read(details((TIME, "s", "1")), details((TIME, "s", "2")))
    assert [kernel.time_s for kernel in profile.kernels] == [1, 2]


def test_rocprof_results(read):
    (kernel,) = read(
        "Index,KernelName,gpu-id,grd,wgr,lds,vgpr,obj,FETCH_SIZE,BeginNs,EndNs\n"
        "0,k.kd,0,1000,256,512,8,0x7f,2.5,18014398509481985,18014398509481988\n"
    ).kernels
    assert (kernel.time_s, kernel.grid, kernel.shared_bytes) == (3e-9, (4, 1, 1), 512)
    assert kernel.counts == Counts(dram_read_bytes=2560)
    assert kernel.metrics == {"FETCH_SIZE": 2.5}


def test_instances_of_a_counter_are_added(read):
    rows = "1,k,TCC_HIT,1\n1,k,TCC_HIT,2\n1,k,TCC_MISS,1\n"
    (kernel,) = read("Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n" + rows).kernels
    assert kernel.quality.l2_hit_rate == 0.75


def test_nsys_trace(read):
    (kernel,) = read(
        "Start (ns),Duration (ns),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,Name\n"
        "1,50,,,,,,,,[CUDA memset]\n90,2000,8,1,1,64,1,1,20,k(int)\n"
    ).kernels
    assert (kernel.time_s, kernel.grid, kernel.registers) == (2e-6, (8, 1, 1), 20)


@pytest.mark.parametrize("header", ["timestamp, index, utilization.gpu [%], power.draw [W]\n", ""])
def test_a_log_keeps_gpus_apart_and_is_matched_by_time(read, header):
    log = header + "".join(
        f"2021/08/02 03:37:{second}.500, 0, 0 %, [N/A]\n"
        f"2021/08/02 03:37:{second}.500, 1, {use} %, {watts}.00 W\n"
        for second, use, watts in ((37, 0, 50), (38, 90, 200), (39, 100, 300))
    )
    profile = read(OLD_TEXT, log)
    unused, used = profile.log.gpus
    assert (unused.busy_power_w, used.busy_power_w, used.idle_power_w) == (None, 250, 50)
    assert (profile.kernels[0].power_w, profile.kernels[0].power_source) == (200, "matched by time")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([""], "is empty"),
        (["a\0\0\0b"], "not a text file"),
        (["==ERROR== ERR_NVGPUCTRPERM\n"], "ERR_NVGPUCTRPERM"),
        ([DETAILS], "no kernels"),
        ([details((TIME, "", "5"))], "not one of time"),
        (["2024/01/01 10:00:00.000, 5, 60.10\n"], "columns cannot be told apart"),
        ([RAW, "Index,KernelName,SQ_INSTS\n0,k,1\n"], "AMD and NVIDIA"),
    ],
)
def test_bad_files(read, texts, message):
    with pytest.raises(KernelcastError, match=message):
        read(*texts)


def test_a_binary_report_gets_its_export_command(tmp_path):
    path = tmp_path / "my run; $x.ncu-rep"
    path.write_bytes(b"NVR\0\1\2")
    with pytest.raises(KernelcastError) as raised:
        read_profile([path])
    assert shlex.split(str(raised.value).splitlines()[-1])[:4] == [
        "ncu",
        "--import",
        str(path),
        "--csv",
    ]


@pytest.mark.parametrize("profiler", ["ncu", "nvprof", "rocprofv3"])
def test_the_command_collects_what_the_reader_needs(read, profiler):
    given = 0
    for field in (f.name for record in (Counts, Quality) for f in dataclasses.fields(record)):
        command = collect_command(profiler, [field])
        names = " ".join(re.findall(r"--(?:metrics|pmc) (.*?) (?:--|\./)", command))
        names = re.findall(r"[\w.]+", names)
        if not names:
            continue
        text = {
            "ncu": details(*((name, "ns" if name == TIME else "", 7) for name in names)),
            "nvprof": f"Device,Context,Stream,Kernel,{','.join(names)}\nd,1,7,k{',7' * len(names)}",
            "rocprofv3": f"Index,KernelName,{','.join(names)}\n0,k{',7' * len(names)}",
        }[profiler]
        (kernel,) = read(text).kernels
        known = dataclasses.asdict(kernel.counts) | dataclasses.asdict(kernel.quality)
        assert known[field] is not None, field
        given += 1
    assert given > 25
