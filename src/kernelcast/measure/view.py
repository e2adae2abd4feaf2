"""A measurement as text and as JSON."""

from dataclasses import asdict

from kernelcast.measure import Measurement
from kernelcast.measure.sensor import disturbances
from kernelcast.measure.sequence import SequenceMeasurement
from kernelcast.support.documents import Document
from kernelcast.support.terminal import (
    bulleted,
    counted,
    duration,
    energy,
    figures,
    paragraph,
    percent,
    table,
)


def measurement_document(result: Measurement) -> Document:
    if not isinstance(result, SequenceMeasurement):
        return asdict(result)
    launches = [
        {"name": each.name, "count": each.count, **asdict(each.measurement)}
        for each in result.launches
    ]
    return {**asdict(result), "launches": launches}


def measurement_text(result: Measurement) -> list[str]:
    verb = "simulated" if result.simulated else "measured"
    answer = f"{result.kernel}: {duration(result.time_s)} {verb} on {result.device}"
    timing = f"median of {result.samples:,}, {result.cache} cache"
    rows = [
        ("time", f"{duration(result.time_s)} ({timing}); a tenth under {duration(result.low_s)}"),
        ("noise", percent(result.noise, 1)),
        ("clock", _clock(result)),
        ("power", _power(result)),
    ]
    if result.energy_j is not None and result.loop_time_s is not None:
        pace = f"at one launch every {duration(result.loop_time_s)}"
        rows.append(("energy", f"{energy(result.energy_j)} a launch, {pace}"))
    lines = paragraph(answer)
    for warning in _warnings(result):
        lines += paragraph(warning, "Warning: ")
    lines += ["", *table(rows, indent="  ")]
    if isinstance(result, SequenceMeasurement):
        each = [(e.name, f"{e.count:,}", duration(e.measurement.time_s)) for e in result.launches]
        lines += ["", *table([("Launch", "Count", "Each"), *each], right=(1, 2), indent="  ")]
    return lines + bulleted("Assumed", result.notes)


def _clock(result: Measurement) -> str:
    if result.core_mhz is None:
        return "not reported by the device"
    parts = [f"{result.core_mhz:,.0f} MHz" + " at the power cap" * bool(result.power_capped)]
    if result.mem_mhz is not None:
        parts.append(f"memory {result.mem_mhz:,.0f} MHz")
    if result.temperature_c is not None:
        parts.append(f"{result.temperature_c:.0f} C")
    return ", ".join(parts)


def _power(result: Measurement) -> str:
    if result.power_w is None:
        return "not measured (no sensor, or --quick)"
    text = f"{figures(result.power_w)} W when launched back to back"
    if result.loop_core_mhz is not None:
        text += f", at {result.loop_core_mhz:,.0f} MHz"
    if result.loop_throttle_reasons:
        text += f" (held down by: {_reasons(result.loop_throttle_reasons)})"
    return text


def _warnings(result: Measurement) -> list[str]:
    warnings, reasons = [], _reasons(disturbances(result.throttle_reasons))
    if result.busy:
        warnings.append("another process was using the device. Measure again when it is idle.")
    if result.throttled:
        warnings.append(f"the clock was throttled ({reasons}), so this is not its full speed.")
    elif result.dropped and reasons:
        warnings.append(f"left out {counted(result.dropped, 'throttled sample')} ({reasons}).")
    if not result.stable:
        warnings.append("the median had not settled when the time for measuring ran out.")
    return warnings


def _reasons(names: tuple[str, ...]) -> str:
    return ", ".join(name.replace("_", " ") for name in names)
