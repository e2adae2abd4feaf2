"""The difference between two forecasts: as text, JSON and Markdown."""

import re
from dataclasses import asdict

from kernelcast.comparison.changes import Change
from kernelcast.comparison.difference import Difference, compared
from kernelcast.comparison.gates import Gate
from kernelcast.forecaster.saved import Figure
from kernelcast.support.documents import Document
from kernelcast.support.terminal import (
    counted,
    duration,
    energy,
    figures,
    paragraph,
    printable,
    size,
)

_MOST_CHANGES, _MOST_OF_A_LAUNCH = 40, 10
_LABELS = {
    "copies_s": "copies and memsets",
    "core_mhz": "clock in MHz",
    "count": "runs",
    "dram_bytes": "DRAM traffic",
    "host_wait_s": "waiting for the host",
    "l2_bytes": "L2 traffic",
    "peak_memory_bytes": "peak memory",
    "power_limit_w": "power limit in W",
    "registers": "registers per thread",
    "shared_bytes": "shared memory per block",
    "spill_bytes": "spills per thread",
    "step_s": "time of a step",
    "time_s": "time of the whole run",
    "total_s": "time",
    "warps_per_sm": "warps per SM",
}
_BASIS = "These figures are forecasts, not measurements."


def difference_document(difference: Difference) -> Document:
    sides = {"old": difference.old, "new": difference.new}
    return {
        "time_ratio": difference.time_ratio,
        "energy_ratio": difference.energy_ratio,
        "by_step": difference.by_step,
        "changes": [{**asdict(each), "text": change_text(each)} for each in difference.changes],
        "passed": difference.passed,
        "gates": [{**asdict(each), "text": gate_text(each)} for each in difference.gates],
        "warnings": difference.warnings,
        **{
            side: {"kernel": one.name, "time_s": one.time_s, "energy_j": one.figures["energy_j"]}
            for side, one in sides.items()
        },
        "cards": {gpu: difference_document(each) for gpu, each in difference.cards.items()},
    }


def difference_text(difference: Difference) -> list[str]:
    lines = [*paragraph(headline(difference)), *paragraph(_subject(difference))]
    for title, items in _sections(difference):
        lines += ["", title, *(line for item in items for line in paragraph(item, "  - "))]
    return [*lines, "", _BASIS]


def difference_markdown(difference: Difference) -> str:
    lines = [f"### {_literal(headline(difference))}", "", _literal(_subject(difference))]
    for title, items in _sections(difference):
        lines += ["", f"**{title}**", "", *(f"- {_literal(item)}" for item in items)]
    return "\n".join([*lines, "", _BASIS, ""])


def headline(difference: Difference) -> str:
    old, new, ratio = difference.old, difference.new, difference.time_ratio
    (old_s, old_j), (new_s, new_j) = compared(old, new), compared(new, old)
    of = " a step" * difference.by_step
    if abs(ratio - 1) < 0.0005:
        text = f"The same time: {duration(new_s)}{of}"
    else:
        word = "Slower" if ratio > 1 else "Faster"
        text = f"{word}: {_moved('time_s', old_s, new_s)}{of}"
    if difference.energy_ratio is not None:
        text += f"; energy {_moved('energy_j', old_j, new_j)}"
    return text


def change_text(change: Change) -> str:
    name, old, new = change.name.replace("_", " "), change.old, change.new
    if change.kind == "assumption":
        text = f"now assumed: {new}" if old is None else f"no longer assumed: {old}"
    elif change.kind == "finding":
        text = f"new finding, {name}, at {new}" if old is None else f"{name} is gone from {old}"
    elif old is None or new is None:
        added = old is None
        text = f"{'added' if added else 'removed'}, {_value('time_s', new if added else old)}"
    elif change.kind == "busy":
        text = f"time for which {name} is busy: {_moved('time_s', old, new)}"
    elif change.kind == "stall":
        text = f"warp time in {name}: {_moved('time_s', old, new)}"
    else:
        text = f"{_LABELS.get(change.name, name)}: {_moved(change.name, old, new)}"
    return f"{change.launch}: {text}" if change.launch else text


def gate_text(gate: Gate) -> str:
    values = ", ".join(f"{name} is {_value(name, value)}" for name, value in gate.values.items())
    launch = f" for {gate.launch}" * bool(gate.launch) + f" on {gate.gpu}" * bool(gate.gpu)
    verdict = "passed" if gate.passed else "FAILED"
    return f"{verdict}{launch}: {gate.condition}" + (f" ({values})" if values else "")


def _subject(difference: Difference) -> str:
    text = f"Forecast for {difference.new.name} on {difference.new.conditions['gpu']}"
    if len(difference.cards) > 1:
        text += f", which fares worst of {len(difference.cards)} cards"
    if failed := sum(not gate.passed for gate in difference.gates):
        return f"{text}: {counted(failed, 'gate')} failed"
    return f"{text}: every gate passed" if difference.gates else text


def _sections(difference: Difference) -> list[tuple[str, list[str]]]:
    failed = [gate for gate in difference.gates if not gate.passed]
    gates = [gate_text(gate) for gate in failed]
    for condition in dict.fromkeys(gate.condition for gate in difference.gates):
        own = [gate for gate in difference.gates if gate.condition == condition]
        if all(gate.passed for gate in own):
            gates.append(gate_text(own[0]) if len(own) == 1 else f"passed for all: {condition}")
    shown: list[Change] = []
    for change in difference.changes:
        if sum(each.launch == change.launch for each in shown) < _MOST_OF_A_LAUNCH:
            shown.append(change)
        if len(shown) == _MOST_CHANGES:
            break
    changed = [change_text(each) for each in shown] or ["nothing of note"]
    if rest := len(difference.changes) - len(shown):
        changed.append(f"and {rest:,} more, which --json lists")
    sections = [
        ("Each card", [f"{gpu}. {headline(each)}" for gpu, each in difference.cards.items()]),
        ("Gates", gates),
        ("Not like for like", list(difference.warnings)),
        ("What changed, most important first", changed),
    ]
    return [(title, items) for title, items in sections if items]


def _moved(name: str, old: Figure, new: Figure) -> str:
    text = f"{_value(name, old)} -> {_value(name, new)}"
    if not isinstance(old, int | float) or not isinstance(new, int | float) or not old:
        return text
    ratio = new / old
    return f"{text} ({figures(ratio)} times)" if ratio >= 2 else f"{text} ({ratio - 1:+.1%})"


def _value(name: str, value: Figure) -> str:
    if value is None or isinstance(value, str):
        return "unknown" if value is None else value
    if name.endswith("_s"):
        return duration(value)
    if name.endswith("_j"):
        return energy(value)
    if name.endswith("_bytes"):
        return size(round(value))
    return f"{value:,.0f}" if value == int(value) else figures(value)


def _literal(text: str) -> str:
    """With nothing that Markdown would take for markup, a mention, a reference or a link."""
    text = re.sub(r"[\\`*_\[\]<>|&~$#]|^[-+]", r"\\\g<0>", " ".join(printable(text).split()))
    text = re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)
    return re.sub(r"@|#|:(?=//|[a-z]\w*:)|www(?=\.)", r"\g<0>&#8203;", text)
