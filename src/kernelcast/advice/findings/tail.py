"""SMs that idle while the last blocks run, or that never get one."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernelcast.advice.subject import Subject, Suspect
from kernelcast.advice.trial import Trial
from kernelcast.gpus import Gpu
from kernelcast.support.terminal import counted

_MOSTLY = 0.8
_SIZES = {"block": (0x0, 0x360), "grid": (0xC, 0x370)}
"""Where the driver puts each in constant memory, up to sm_90 and from sm_100 on."""


def suspects(subject: Subject) -> Iterator[Suspect]:
    setting, blocks = subject.setting, subject.trace.launch.blocks
    gpu, wave = setting.gpu, setting.occupancy.blocks_per_sm * setting.sms
    blame = np.zeros(len(subject.code))
    blame[0] = 1  # it is the launch's fault, so it points at the kernel's head
    if blocks < setting.sms:
        yield from _too_few(subject, blame)
        return
    step = wave if blocks > wave else setting.sms
    whole, rest = divmod(blocks, step)
    if not rest:
        return
    # On a card with a few more SMs the blocks would divide evenly. Its time is scaled back.
    sms = -(-blocks * setting.sms // (whole * step))
    cards = (_resized(gpu, count, sms / setting.sms) for count in itertools.count(sms))
    trials = (subject.trial.with_setting(gpu=card) for card in cards)
    even = next(trial for trial in trials if trial.setting.sms >= sms)  # clusters leave some over
    unit = subject.say("blocks", triton="programs", numba="blocks")
    yield Suspect(
        blame,
        f"{blocks:,} {unit} are {blocks / step:.2f} rounds of {step:,}, so the last leaves "
        f"{1 - rest / step:.0%} of the card idle",
        f"Launch a multiple of {step:,} {unit}, with a loop over the work in each, or make the "
        f"{unit} smaller",
        "medium",
        1 - blocks / ((whole + 1) * step),
        lambda: replace(even, time_scale=blocks / (whole * step)),
    )


def _too_few(subject: Subject, blame: np.ndarray) -> Iterator[Suspect]:
    gpu, launch = subject.setting.gpu, subject.trace.launch
    warps = -(-launch.blocks * launch.warps_per_block // gpu.sms)
    evidence = f"The grid has {counted(launch.blocks, 'block')} for {gpu.sms} SMs"
    trips, remedy = (
        _trips(subject, "grid"),
        f"Launch {gpu.sms} or more: the kernel's loop already shares the work among the grid",
    )
    if trips < 2 and launch.blocks == 1:
        trips, remedy = (
            _trips(subject, "block"),
            f"Launch {gpu.sms} or more, and let the loop step over the whole grid, not one block",
        )
    if (times := min(trips, gpu.sms / launch.blocks)) >= 2:
        yield Suspect(
            blame,
            evidence,
            remedy,
            "low" if subject.running("BAR").any() else "medium",
            1 - 1 / times,
            lambda: replace(subject.trial, time_scale=1 / times),
        )
    elif warps < launch.warps_per_block:
        by_hand = (
            f"Spread the threads over at least {gpu.sms} blocks, of about {32 * warps} threads"
        )
        in_triton = (
            f"Split the work among at least {gpu.sms} programs, with smaller blocks of values"
        )
        yield Suspect(
            blame,
            evidence,
            subject.say(by_hand, triton=in_triton, numba=by_hand),
            "medium",
            1 - warps / launch.warps_per_block,
            lambda: _thinned(subject, warps),
        )


def _trips(subject: Subject, step: str) -> float:
    """Of a warp, in the loops whose step is the size of the grid or the block, if those are most
    of the work."""
    kernel, runs = subject.trace.kernel, subject.totals.executions
    size = f"c[0x0][{_SIZES[step][kernel.sm >= 100]:#x}]"
    stepped = subject.dataflow.fed_by(np.array([size in each.op.text for each in kernel.code]))
    loops = [
        loop
        for loop in kernel.flow.loops.values()
        for block in map(kernel.flow.blocks.__getitem__, loop.body)
        if loop.header in block.successors and stepped[block.stop - 1]
    ]
    if runs[subject.within(*loops)].sum() < _MOSTLY * runs.sum():
        return 1
    return float(max(runs[kernel.flow.blocks[x.header].start] for x in loops) / subject.warps)


def _thinned(subject: Subject, warps: int) -> Trial:
    """Each block keeps its first warps, and its share of the bandwidth for those."""
    trace, gpu, trial = subject.trace, subject.setting.gpu, subject.trial
    timeline, launch = trace.timeline, trace.launch
    share = warps / timeline.warps
    rows = np.arange(timeline.lanes.shape[1]) % timeline.warps < warps
    thin = replace(
        timeline,
        warps=warps,
        lanes=timeline.lanes[:, rows],
        patterns=np.ascontiguousarray(timeline.patterns[:, rows]),
        folds=tuple(replace(fold, repeats=fold.repeats[rows]) for fold in timeline.folds),
    )
    trial = trial.with_timeline(thin).with_setting(gpu=_resized(gpu, launch.blocks, share))
    trace = replace(trial.setting.trace, launch=replace(launch, block=(32 * warps, 1, 1)))
    trial = trial.with_setting(trace=trace).with_traffic(
        dram_read_bytes=trial.traffic.dram_read_bytes * share,
        dram_write_bytes=trial.traffic.dram_write_bytes * share,
    )
    return replace(trial, time_scale=1.0)


def _resized(gpu: Gpu, sms: int, bandwidth: float) -> Gpu:
    mixed = gpu.dram_mixed_bytes_per_s
    return replace(
        gpu,
        sms=sms,
        dram_bytes_per_s=gpu.dram_bytes_per_s * bandwidth,
        dram_mixed_bytes_per_s=mixed and mixed * bandwidth,
    )
