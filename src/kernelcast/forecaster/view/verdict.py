"""The sentences that say what a forecast comes to, for the terminal and for the report."""

from kernelcast.forecast import Forecast, SequenceForecast
from kernelcast.gpus import Gpu
from kernelcast.gpus.evidence import Kind
from kernelcast.gpus.view import evidence_note
from kernelcast.support.terminal import counted, duration, percent, size
from kernelcast.toolchain.names import short

_NEARLY_FULL = 0.9


def answers(forecast: Forecast, gpu: Gpu) -> list[str]:
    step = forecast.script_step if isinstance(forecast, SequenceForecast) else None
    shown = step or forecast
    low, high = map(duration, shown.time_range_s)
    time = time_phrase(shown, bool(step))
    time += f" (80% range {low} to {high}), limited by {shown.limiter_phrase}"
    if isinstance(forecast, SequenceForecast) and forecast.fits is False:
        return [f"Does not fit: {shortage(forecast, gpu, gpu.name)}", f"With enough memory: {time}"]
    return [time]


def time_phrase(forecast: Forecast, is_step: bool = False) -> str:
    calls = (
        sum(x.count for x in forecast.not_forecast) if isinstance(forecast, SequenceForecast) else 0
    )
    left_out = f", leaving out {counted(calls, 'call')}" * bool(calls)
    return duration(forecast.time_s) + " a step" * is_step + left_out


def subject(total: SequenceForecast, gpu: Gpu) -> str:
    step = total.script_step
    shown = step or total
    launches = f"{len(shown.order):,} launch{'es' * (len(shown.order) > 1)}"
    launches += " a step" if step else f" in a {shown.mode}"
    return f"{short(total.kernel)}: {launches}, on {gpu.name} at {shown.core_mhz:.0f} MHz"


def shortage(total: SequenceForecast, gpu: Gpu, card: str = "the card") -> str:
    needed, room = size(total.peak_memory_bytes or 0), size(gpu.memory_bytes or 0)
    return f"it needs at least {needed} of memory, and {card} has {room}"


def memory_warning(forecast: Forecast, gpu: Gpu) -> tuple[str, ...]:
    if not isinstance(forecast, SequenceForecast) or not forecast.fits or not gpu.memory_bytes:
        return ()
    share = (forecast.peak_memory_bytes or 0) / gpu.memory_bytes
    text = (
        f"it may not fit: it takes {percent(share)} of the card's memory, without the allocator's "
        "cache, libraries' workspaces and the CUDA context"
    )
    return (text,) * (share > _NEARLY_FULL)


def host_hint(shown: SequenceForecast) -> tuple[str, ...]:
    cures = "CUDA graphs, torch.compile or a larger batch" if shown.is_script else "CUDA graphs"
    text = (
        f"The card waits for the host for {percent(shown.host_wait_s / shown.time_s)} of the time, "
        f"so a faster card would gain little. Try {cures}."
    )
    return (text,) * (shown.limiter == "host")


def workload_facts(forecast: Forecast, gpu: Gpu) -> list[tuple[str, str]]:
    if not isinstance(forecast, SequenceForecast) or not (peak := forecast.peak_memory_bytes):
        return step_facts(forecast)
    text = f"{size(peak)} at its peak"
    if room := gpu.memory_bytes:
        text += f", {percent(peak / room)} of the card's {size(room)}"
    return [*step_facts(forecast), ("Memory", text)]


def step_facts(total: Forecast) -> list[tuple[str, str]]:
    if not isinstance(total, SequenceForecast) or not (step := total.step):
        return []
    parts = [f"{duration(step.setup_s)} of set-up"] * (step.setup_s > 0)
    if total.script_step:
        parts.append(counted(step.count, "step"))
    else:
        parts.append(f"{counted(step.count, 'step')} of {time_phrase(step.forecast)}")
    parts += [f"{duration(step.after_s)} after them"] * (step.after_s > 0)
    text = ", then ".join(parts)
    return [
        ("Whole run", f"{time_phrase(total)}: {text}") if total.script_step else ("Steps", text)
    ]


def basis(forecast: Forecast) -> list[str]:
    compiler = f", compiled by {forecast.compiler}" if forecast.compiler else ""
    text = f"These figures are forecasts, not measurements (model {forecast.model}{compiler})."
    return [text, *model_notes(forecast)]


def kinds_of(forecast: Forecast) -> tuple[Kind, ...]:
    """Of the measurements that say something of it."""
    if not isinstance(forecast, SequenceForecast):
        return ("kernels",)
    called = {bool(each.operator) for each in forecast.launches}
    kinds: tuple[Kind, ...] = ("models", "operators") if True in called else ()
    return (*kinds, "kernels") if False in called else kinds


def evidence(forecast: Forecast, gpu: Gpu) -> str:
    return evidence_note(gpu, kinds_of(forecast))


def model_notes(forecast: Forecast) -> list[str]:
    if not isinstance(forecast, SequenceForecast):
        return []
    notes = []
    if any(each.operator for each in forecast.launches):
        notes.append("Library operators are modelled from their shapes, not simulated from SASS.")
    if forecast.host_wait_s or "host" in forecast.utilisation:
        notes.append(
            "The host's cost of each call is that of a typical server; its other work, such as "
            "loading data, is left out."
        )
    return [" ".join(notes)] * bool(notes)
