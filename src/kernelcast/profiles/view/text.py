"""An analysed profile as text: the best fix, the kernels by cost, then the costliest in detail."""

from collections.abc import Iterator, Sequence

from kernelcast.gpus import Gpu
from kernelcast.profiles import GpuLog
from kernelcast.profiles.analysis.guidance import Saving
from kernelcast.profiles.analysis.other_card import MovedLaunch, Transfer
from kernelcast.profiles.analysis.records import AnalysedKernel, KernelGroup, ProfileAnalysis
from kernelcast.support.terminal import (
    WIDTH,
    counted,
    duration,
    energy,
    figures,
    paragraph,
    percent,
    shortened,
    table,
)

_MOST_LISTED, _MOST_DETAILED, _MOST_COMPONENTS = 12, 3, 4
_NAME_WIDTH = 44
_COMPONENTS = {"sm": "SM's busiest unit"}
_LIMITERS = {"sm": "a unit of the SM", "latency": "latency, as no measured unit is saturated"}


def profile_text(analysis: ProfileAnalysis) -> list[str]:
    groups, log = analysis.groups, analysis.profile.log
    blocks = [_answer(analysis)] if groups else []
    if len(groups) > 1:
        blocks.append(_overview(analysis))
    detailed = [g for g in groups if g.longest.busy or g.longest.findings or len(groups) == 1]
    blocks += [_detail(group, analysis) for group in detailed[:_MOST_DETAILED]]
    if log:
        gpus = [log.busiest, *(gpu for gpu in log.gpus if gpu is not log.busiest)]
        blocks.append([line for gpu in gpus for line in _log(gpu)])
    blocks.append([line for note in _notes(analysis) for line in paragraph(note, "- ")])
    if analysis.missing:
        lacking = paragraph(f"Not in the export: {', '.join(analysis.missing)}. To collect them:")
        blocks.append(lacking + _continued(analysis.collect_command or ""))
    lines = [line for block in blocks if block for line in (*block, "")]
    return lines[:-1] or ["The export holds no kernels."]


def _answer(analysis: ProfileAnalysis) -> list[str]:
    groups, first = analysis.groups, analysis.groups[0]
    name, launches = shortened(first.name, _NAME_WIDTH), sum(g.launches for g in groups)
    times = [group.time_s for group in groups if group.time_s is not None]
    card = analysis.gpu.name if analysis.gpu else analysis.profile.device
    answer = name if len(groups) == 1 else counted(len(groups), "kernel")
    answer += f": {duration(sum(times))}" if len(times) == len(groups) else ": time unknown"
    answer += f" in {launches:,} launches" * (launches > 1) + (f" on {card}" if card else "")
    lines = [answer]
    if analysis.to:
        for label, totals in (
            ("at the measured efficiency", [group.scaled_s for group in groups]),
            ("at its roofline", [group.roofline_s for group in groups]),
        ):
            if None not in totals:
                lines.append(f"{duration(sum(filter(None, totals)))} on {analysis.to.name} {label}")
    best = first.longest.findings[0] if first.longest.findings else None
    if best and (best.saves_share != 0 or best.saves_j):
        where = f" in {name}" * (len(groups) > 1)
        lines.append(f"Fix first: {best.kind}{where}, which {_saves(best)}")
    elif limiter := first.longest.limiter:
        subject = f"{name} is limited" if len(groups) > 1 else "Limited"
        lines.append(f"{subject} by {_LIMITERS.get(limiter, limiter)}")
    return [line for text in lines for line in paragraph(text)]


def _overview(analysis: ProfileAnalysis) -> list[str]:
    listed = analysis.groups[:_MOST_LISTED]
    total = sum(group.time_s or 0.0 for group in analysis.groups)
    columns: dict[str, list[str | None]] = {
        "time": [_time(group.time_s) for group in listed],
        "share": [percent(g.time_s / total) if g.time_s else None for g in listed],
        "launches": [f"{group.launches:,}" for group in listed],
        "energy": [None if g.energy_j is None else energy(g.energy_j) for g in listed],
        "limiter": [group.longest.limiter for group in listed],
        "roofline": [_time(group.roofline_s) for group in listed],
        "scaled": [_time(group.scaled_s) for group in listed],
    }
    known = [[head, *(c or "n/a" for c in cells)] for head, cells in columns.items() if any(cells)]
    room = WIDTH - sum(max(map(len, column)) + 2 for column in known)
    names = ["kernel", *(shortened(group.name, room) for group in listed)]
    lines = table(list(zip(*known, names, strict=True)), right=range(len(known)))
    if rest := len(analysis.groups) - len(listed):
        lines.append(f"... and {rest:,} more; --json lists every launch")
    if analysis.to and any(columns["roofline"]):
        lines += paragraph(f"The roofline and scaled times are on {analysis.to.id}.")
    return lines


def _detail(group: KernelGroup, analysis: ProfileAnalysis) -> list[str]:
    kernel, title = group.longest, shortened(group.name, WIDTH - 36)
    if group.launches > 1:
        calls = kernel.profiled.calls
        which = f"mean of {calls:,}" if calls > 1 else f"longest of {group.launches:,}"
        title += f", the {which} launches"
    lines = [title, *table(list(_facts(kernel, analysis)), indent="  ")]
    for rank, finding in enumerate(kernel.findings, 1):
        lines += paragraph(f"{finding.kind} ({finding.component}) {_saves(finding)}", f"  {rank}. ")
        lines += paragraph(finding.text, "     ")
    if kernel.busy and not kernel.findings:
        lines.append("  No fault shows in these counters.")
    return lines + _components(kernel)


def _facts(kernel: AnalysedKernel, analysis: ProfileAnalysis) -> Iterator[tuple[str, str]]:
    profiled, modelled = kernel.profiled, kernel.modelled
    clock = f" at {profiled.core_mhz:,.0f} MHz" if profiled.core_mhz else ""
    if profiled.time_s is None:
        yield "time", f"unknown: {profiled.time_reason or 'the export has none'}"
    else:
        yield "time", f"{duration(profiled.time_s)}{clock}, measured"
    if limiter := kernel.limiter:
        share = f", {percent(kernel.busy[limiter])} busy" if limiter in kernel.busy else ""
        yield "limited by", _LIMITERS.get(limiter, limiter) + share
    if profiled.power_w is not None:
        used = _power(profiled.power_w, kernel.energy_j)
        yield "power", f"{used}, from the log ({profiled.power_source})"
    if modelled:
        lacking = f"; a lower bound, without {', '.join(modelled.unknown)}" * bool(modelled.unknown)
        yield "power", f"{_power(modelled.power_w, modelled.energy_j)}, modelled{lacking}"
    if kernel.to and analysis.to:
        yield from _elsewhere(kernel.to, analysis.to)


def _elsewhere(transfer: Transfer, gpu: Gpu) -> Iterator[tuple[str, str]]:
    def outcome(each: MovedLaunch) -> str:
        power = "" if each.power_w is None else f", {_power(each.power_w, each.energy_j)}"
        capped = f" (power-capped to {each.core_mhz:,.0f} MHz)" * (each.core_mhz < gpu.core_mhz)
        return f"{duration(each.time_s)}{power}{capped}"

    label = f"on {shortened(gpu.id, 20)}"
    yield label, f"roofline: {outcome(transfer.roofline)}, limited by {transfer.limiter}"
    if transfer.scaled:
        efficiency = percent(transfer.efficiency)
        yield "", f"scaled: {outcome(transfer.scaled)}, at the measured efficiency of {efficiency}"
    for index, assumption in enumerate(transfer.assumptions):
        yield "assumed" * (not index), assumption


def _components(kernel: AnalysedKernel) -> list[str]:
    savings = kernel.components[:_MOST_COMPONENTS]
    columns: dict[str, list[str | None]] = {
        "halving the work of": [_COMPONENTS.get(s.component, s.component) for s in savings],
        "busy": [percent(kernel.busy[saving.component]) for saving in savings],
        "saves time": [_time(s.saves_s) or percent(s.saves_share) for s in savings],
        "energy": [None if s.saves_j is None else energy(s.saves_j) for s in savings],
        "power": [None if s.saves_w is None else f"{s.saves_w:,.1f} W" for s in savings],
    }
    known = [[head, *(c or "n/a" for c in cells)] for head, cells in columns.items() if any(cells)]
    return table(list(zip(*known, strict=True)), right=range(1, 5), indent="  ")


def _saves(saving: Saving) -> str:
    if saving.saves_share is None:
        return "saves an amount that these counters do not give"
    if not saving.saves_share:
        spared = f", but about {energy(saving.saves_j)}" if saving.saves_j else ""
        return f"saves no time while another component is busier{spared}"
    share = percent(saving.saves_share)
    text = f"{duration(saving.saves_s)} ({share})" if saving.saves_s else f"{share} of the time"
    if saving.saves_j is not None:
        text += f" and {energy(saving.saves_j)}"
    if saving.saves_w is not None and abs(saving.saves_w) >= 0.5:
        text += f", at {abs(saving.saves_w):,.0f} W {'less' if saving.saves_w > 0 else 'more'}"
    return f"saves about {text}"


def _log(log: GpuLog) -> list[str]:
    parts = [
        f"{figures(watts)} W {state}"
        for watts, state in ((log.busy_power_w, "busy"), (log.idle_power_w, "idle"))
        if watts is not None
    ]
    name = f" ({log.name})" if log.name else ""
    facts = [f"{sum(log.busy):,} of {counted(len(log.busy), 'sample')} busy"]
    for label, value, unit in (
        ("core", log.core_mhz, "MHz"),
        ("memory", log.mem_mhz, "MHz"),
        ("limit", log.power_limit_w, "W"),
    ):
        facts += [f"{label} {value:,.0f} {unit}"] if value else []
    head = f"GPU {log.gpu}{name}: {', '.join(parts) + ', measured' if parts else 'no power logged'}"
    return [*paragraph(head), *paragraph(", ".join(facts), "  ")]


def _notes(analysis: ProfileAnalysis) -> Sequence[str]:
    longest = [group.longest for group in analysis.groups]
    own, other = any(k.modelled for k in longest), any(k.to for k in longest)
    used = (analysis.gpu if own else None, analysis.to if other else None)
    cards = dict.fromkeys(card.id for card in used if card and card.power_basis == "scaled")
    scaled = f"The power figures of {' and '.join(cards)} are scaled from another card's."
    return [*analysis.notes, *[scaled] * bool(cards)]


def _continued(command: str) -> list[str]:
    """A command over several lines, which a shell joins again even inside a list of metrics."""
    lines = []
    for line in command.splitlines():
        while len(line) > WIDTH:
            cut = max(line.rfind(mark, 0, WIDTH - 2) for mark in ", ") + 1 or WIDTH - 2
            # Within single quotes a backslash would stay, so they are closed around it.
            quote = "'" * (line[:cut].count("'") % 2)
            lines.append(f"{line[:cut]}{quote}\\")
            line = quote + line[cut:]
        lines.append(line)
    return lines


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else duration(seconds)


def _power(power_w: float, energy_j: float | None) -> str:
    return f"{figures(power_w)} W" + ("" if energy_j is None else f", {energy(energy_j)}")
