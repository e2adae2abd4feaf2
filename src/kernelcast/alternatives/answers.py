"""What a launch would take with other blocks, fewer registers or another occupancy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from kernelcast.alternatives import launches
from kernelcast.alternatives.launches import Alternative
from kernelcast.alternatives.parallelism import ParallelismPoint, parallelism_curves
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.configs import rank_variants
from kernelcast.forecaster.prediction import BuildAndLaunch, build_options, resolve
from kernelcast.forecaster.stages import forecast_setting, prepare
from kernelcast.gpus import Gpu, load_gpu, occupancy
from kernelcast.sass.costs import timing_of
from kernelcast.timing.setting import Setting
from kernelcast.workload.notation import GivenArgument, Shape
from kernelcast.workload.triton_launch import TritonRequest, Variant, config_text

_MOST_POINTS = 7


@dataclass(frozen=True)
class OccupancyPoint:
    warps_per_sm: int
    blocks_per_sm: int
    time_s: float
    current: bool


@dataclass(frozen=True)
class WhatIf:
    forecast: Forecast
    """Of the launch as given."""
    gpu: Gpu
    varied: str | None
    """The name whose values `block_sizes` holds, if the user chose one."""
    block_sizes: tuple[Alternative, ...]
    register_caps: tuple[Alternative, ...]
    occupancy: tuple[OccupancyPoint, ...]
    parallelism: tuple[ParallelismPoint, ...]
    """By the latency-hiding model, where the others are simulated."""
    notes: tuple[str, ...]


def what_if(
    file: str | Path,
    gpu: str | Path | Gpu,
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    *,
    vary: tuple[str, Sequence[float]] | None = None,
    **options: Unpack[BuildAndLaunch],
) -> WhatIf:
    """Forecast one launch with other block sizes, register caps and occupancies.

    The launch is given as to `predict`. Where the kernel's tile follows its block, `vary` takes
    the place of the block sizes: a name among `defines` or `variables`, and its values.
    """
    card = load_gpu(gpu)
    timing_of(card)
    args = args if isinstance(args, str) else list(args)
    defines, variables = options.get("defines") or {}, options.get("variables") or {}
    if vary and vary[0] not in {**defines, **variables}:
        raise KernelcastError(
            f"--vary needs the present value of {vary[0]}; give it with -D or --set, "
            "and use the name in --block and --grid"
        )

    def built(changed: BuildAndLaunch) -> Variant:
        variant = resolve(file, card, grid, block, args, {**options, **changed})
        assert isinstance(variant, Variant)
        return variant

    def capped(cap: int) -> Variant:
        return built({"flags": launches.with_cap(build_options(options).flags, cap)})

    def valued(name: str, value: float) -> Variant:
        if name in defines:
            return built({"defines": {**defines, name: value}})
        return built({"variables": {**variables, name: value}})

    given = resolve(file, card, grid, block, args, options)
    if isinstance(given, TritonRequest):
        if vary:
            raise KernelcastError("--vary is for CUDA kernels; use 'predict --sweep' for Triton")
        return _of_triton(given, card)
    if not isinstance(given, Variant):
        raise KernelcastError(
            f"what-if takes one launch, and {file} is a launch file; "
            "name the kernel's own file, with --grid, --block and --arg"
        )
    setting = prepare(given.binary, given.launch, card)
    found = _of_occupancy(setting)
    if vary:
        name, values = vary
        sizes = launches.named_values(setting, found.forecast, values, lambda v: valued(name, v))
    else:
        sizes = launches.block_sizes(setting, found.forecast)
    caps, note = launches.register_caps(setting, found.forecast, capped)
    return replace(
        found,
        varied=vary[0] if vary else None,
        block_sizes=tuple(sizes),
        register_caps=tuple(caps),
        notes=(note,) if note else (),
    )


def occupancy_curve(setting: Setting) -> tuple[OccupancyPoint, ...]:
    """The same code and blocks, with fewer or more of them resident on each SM.

    It stops where the card's warps, block slots or shared memory, or the grid, run out. Points
    beyond the current one are what fewer registers would give at no cost.
    """
    launch, now = setting.trace.launch, setting.resident_blocks
    shared_bytes = setting.trace.kernel.binary.shared_bytes + launch.shared_bytes
    room = occupancy(setting.gpu, launch.threads_per_block, 0, shared_bytes).blocks_per_sm
    most = max(min(room, setting.blocks_on_busiest_sm), now)
    counts = range(1, most + 1) if most <= _MOST_POINTS else np.geomspace(1, most, _MOST_POINTS - 1)
    points = []
    for blocks in sorted({now, *(round(count) for count in counts)}):
        warps = blocks * launch.warps_per_block
        held = replace(setting.occupancy, blocks_per_sm=blocks, warps_per_sm=warps)
        at = setting if blocks == now else replace(setting, occupancy=held)
        points.append(
            OccupancyPoint(warps, blocks, forecast_setting(at, "sim").time_s, blocks == now)
        )
    return tuple(points)


def _of_occupancy(setting: Setting) -> WhatIf:
    curve = occupancy_curve(setting)
    parallelism = parallelism_curves(setting, [point.blocks_per_sm for point in curve])
    return WhatIf(
        forecast_setting(setting, "sim"), setting.gpu, None, (), (), curve, parallelism, ()
    )


def _of_triton(request: TritonRequest, card: Gpu) -> WhatIf:
    config = rank_variants(request, card, "sim").ranked[0].config
    variants = request.variants(card.arch, card.sms)
    best = next(each for each in variants if isinstance(each, Variant) and each.config == config)
    notes = ["Triton chooses the block and the registers; autotune over num_warps and maxnreg"]
    if config:
        notes.append(f"the autotune config is {config_text(config)}")
    return replace(_of_occupancy(prepare(best.binary, best.launch, card)), notes=tuple(notes))
