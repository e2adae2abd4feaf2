"""From a compiled kernel, a launch and a card to a forecast."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kernelcast.binding.arguments import in_order
from kernelcast.errors import KernelcastError
from kernelcast.forecast import Forecast
from kernelcast.forecaster.admission import admit
from kernelcast.forecaster.exposures import exposures
from kernelcast.forecaster.flush import after_flush, flushes, written_back_bytes
from kernelcast.forecaster.power_limit import Paced, Timed, paced, powered
from kernelcast.gpus import Gpu
from kernelcast.launch import Launch
from kernelcast.power import Activity, activity_of
from kernelcast.ranges.doubts import doubts_of, time_range
from kernelcast.sass import parse_kernel
from kernelcast.sass.costs import SCHEDULERS, operand_bytes
from kernelcast.sass.opcodes import BULK_COPIES, GROUP_MMA, Unit
from kernelcast.sass.signatures import access_bytes
from kernelcast.timing import verdict
from kernelcast.timing.baselines.count_models import on_trace
from kernelcast.timing.baselines.dag import dependence_graph
from kernelcast.timing.baselines.latency import latency_hiding
from kernelcast.timing.baselines.mix import instruction_mix
from kernelcast.timing.baselines.roofline import roofline
from kernelcast.timing.bounds import throughput_bounds
from kernelcast.timing.counts import count
from kernelcast.timing.estimate import Estimate
from kernelcast.timing.memory.l2 import Traffic, l2_traffic
from kernelcast.timing.memory.placement import Placement, place
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm.simulation import simulate
from kernelcast.toolchain import KernelBinary
from kernelcast.trace import Contents, trace

_MODELS: dict[str, Callable[[Setting, Placement, Traffic], Estimate]] = {
    "sim": simulate,
    "dag": dependence_graph,
    "latency": latency_hiding,
    "roofline": on_trace(roofline),
    "mix": on_trace(instruction_mix),
}
MODELS = tuple(_MODELS)


def check_model(model: str) -> None:
    """Refuse an unknown model before any time is spent compiling."""
    if model not in _MODELS:
        raise KernelcastError(f"unknown model '{model}'; use one of {', '.join(MODELS)}")


def forecast_launch(binary: KernelBinary, launch: Launch, gpu: Gpu, model: str = "sim") -> Forecast:
    check_model(model)
    return forecast_setting(prepare(binary, launch, gpu), model)


def prepare(
    binary: KernelBinary, launch: Launch, gpu: Gpu, left: Contents | None = None
) -> Setting:
    """Check the launch and trace it."""
    launch = in_order(binary, with_required_cluster(binary, launch))
    resident = admit(binary, launch, gpu)
    traced = trace(parse_kernel(binary), launch, resident.blocks_per_sm * gpu.sms, left)
    return Setting(traced, gpu, resident)


def with_required_cluster(binary: KernelBinary, launch: Launch) -> Launch:
    if binary.required_cluster and launch.cluster == (1, 1, 1):
        return replace(launch, cluster=binary.required_cluster)
    return launch


def forecast_setting(setting: Setting, model: str) -> Forecast:
    return powered_alone(setting, paced_setting(setting, model))


def powered_alone(setting: Setting, launch: Paced) -> Forecast:
    return powered(setting.gpu, launch, flushes(setting.gpu, setting.trace.launch.cache))


def paced_setting(setting: Setting, model: str) -> Paced:
    placement = place(setting.trace)
    traffic = l2_traffic(setting, placement)

    def timed_at(gpu: Gpu) -> Timed:
        at = setting if gpu is setting.gpu else replace(setting, gpu=gpu)
        return timed(at, model, _MODELS[model](at, placement, traffic))

    return after_its_flush(setting, traffic, paced(setting.gpu, timed_at))


def after_its_flush(setting: Setting, traffic: Traffic, launch: Paced) -> Paced:
    """A sequence shares one flush among its launches."""
    if not setting.starts_cold:
        return launch
    brought = max(traffic.dram_read_bytes + traffic.dram_write_bytes, traffic.footprint_bytes)
    return after_flush(launch, written_back_bytes(setting.gpu, brought), brought)


def timed(setting: Setting, model: str, estimate: Estimate) -> Timed:
    gpu, traced = setting.gpu, setting.trace
    binary, launch = traced.kernel.binary, traced.launch
    launch_cycles = gpu.launch_s * gpu.core_mhz * 1e6
    cycles = estimate.cycles + launch_cycles
    time_s = cycles / (gpu.core_mhz * 1e6)
    bounds = throughput_bounds(setting, estimate.movement)
    bounds["launch"] = max(bounds["launch"], launch_cycles)
    utilisation = {name: min(busy / cycles, 1.0) for name, busy in bounds.items()}
    stalls = {} if estimate.stalls is None else verdict.stall_shares(estimate.stalls)
    forecast = Forecast(
        kernel=binary.name,
        gpu=gpu.id,
        model=model,
        core_mhz=gpu.core_mhz,
        cache=launch.cache,
        compiler=binary.compiler,
        flags=binary.flags,
        grid=launch.grid,
        block=launch.block,
        time_s=time_s,
        kernel_time_s=time_s - gpu.unprofiled_s,
        time_range_s=(time_s, time_s),
        cycles=cycles,
        limiter=estimate.limiter or verdict.limiter(utilisation, stalls),
        registers=binary.registers,
        spill_bytes=_spill_bytes(binary.cubin, binary.symbol) if binary.stack_bytes else 0,
        shared_bytes=binary.shared_bytes + launch.shared_bytes,
        occupancy=setting.occupancy,
        counts=count(traced, estimate.movement, setting.timing.dram_ecc_share),
        assumptions=(*traced.assumptions, *estimate.assumptions),
        utilisation=utilisation,
        stalls=stalls,
        hotspots=()
        if estimate.stalls is None
        else verdict.hotspots(traced.kernel, estimate.stalls),
    )
    doubts = doubts_of(exposures(setting, forecast, estimate))
    forecast = replace(forecast, doubts=doubts, time_range_s=time_range(time_s, doubts))
    return Timed(forecast, _activity(setting, forecast, bounds["tensor"]), gpu)


@functools.lru_cache(maxsize=4)
def _spill_bytes(cubin: bytes, symbol: str) -> int | None:
    from kernelcast.toolchain.cubin import Cubin

    return Cubin(cubin, symbol).spill_bytes(symbol) if cubin else None


def _activity(setting: Setting, forecast: Forecast, tensor_cycles: float) -> Activity:
    gpu, blocks = setting.gpu, setting.trace.launch.blocks
    spread = blocks / (setting.blocks_on_busiest_sm * gpu.sms)
    busy_share = spread * (1 - gpu.launch_s / forecast.time_s)
    activity = activity_of(forecast.counts, forecast.time_s, busy_share)
    # Counts do not tell the tensor types apart, so their work is taken as time in the unit.
    rate = gpu.rates.tensor_fp16_fp32 or gpu.rates.tensor_fp16 or 0
    tensor = tensor_cycles * min(gpu.sms, blocks) * rate
    events = {"tensor": tensor, "l1": activity.events["l1"] - _unread_sectors(setting)}
    events["shared"] = activity.events["shared"] + _asynchronous_wavefronts(setting)
    return replace(activity, events={**activity.events, **events})


def _asynchronous_wavefronts(setting: Setting) -> float:
    """Those with which copies fill shared memory and `wgmma` reads it, which `Counts` omits."""
    totals, total = setting.trace.totals, 0.0
    for at, op in enumerate(each.op for each in setting.trace.kernel.code):
        if op.opcode in GROUP_MMA:
            total += totals.executions[at] * operand_bytes(op) / 128 / SCHEDULERS
        elif op.opcode == "LDGSTS" or op.opcode in BULK_COPIES:
            total += totals.wavefronts[at]
    return float(total)


def _unread_sectors(setting: Setting) -> float:
    """L1's banks read only the words that lanes ask for, however many sectors those lie in."""
    totals, ops = setting.trace.totals, (each.op for each in setting.trace.kernel.code)
    size = np.array([access_bytes(op.opcode, op.modifiers) if op.space else 0 for op in ops])
    unread = totals.sectors - totals.wavefronts - totals.threads * size / 32
    return float(np.maximum(unread, 0)[setting.units == Unit.LSU].sum())
