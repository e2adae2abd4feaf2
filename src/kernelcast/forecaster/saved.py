"""Reads what `predict --json` and `advise --json` printed, of this or an earlier version."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeAlias

from kernelcast.counts import Counts
from kernelcast.errors import KernelcastError
from kernelcast.support.limits import load_json
from kernelcast.support.tables import read_text

Figure: TypeAlias = float | str | None

_HOW = "save one with 'kernelcast predict ... --json > saved.json', for one card"
_NUMBERS = (
    "time_s", "energy_j", "power_w", "cycles", "core_mhz", "registers", "spill_bytes",
    "shared_bytes", "power_limit_w",
)  # fmt: skip
_CONDITIONS = ("gpu", "model", "compiler", "flags", "cache", "kernelcast_version")


@dataclass(frozen=True)
class Remark:
    """A hotspot, whose kind is the reason for waiting, or one of the advisor's findings."""

    kind: str
    file: str | None
    line: int | None
    time_s: float
    """Its share of the time, or what it would save."""
    text: str = ""
    launch: str | None = None


@dataclass(frozen=True)
class SavedStep:
    """Of a script, whose answer it is."""

    count: float
    time_s: float
    energy_j: float | None
    outside_s: float
    """Of the run, before the first step and after the last."""


@dataclass(frozen=True)
class SavedForecast:
    """Of a launch, a launch file, or an entry of one. What was not saved is None."""

    name: str
    time_s: float
    figures: Mapping[str, Figure]
    conditions: Mapping[str, str | None]
    """The card, model, compiler and so on."""
    utilisation: Mapping[str, float]
    stalls: Mapping[str, float]
    hotspots: tuple[Remark, ...]
    assumptions: tuple[str, ...]
    count: float
    total_s: float
    resident_share: float
    launches: tuple["SavedForecast", ...]
    findings: tuple[Remark, ...] | None
    partial: str | None = None
    copies_s: float = 0.0
    host_wait_s: float = 0.0
    step_s: float | None = None
    peak_memory_bytes: float | None = None
    fits: bool = True
    script_step: SavedStep | None = None
    not_forecast: Mapping[str, float] = field(default_factory=dict)
    """How often each call that has no time is made."""


@contextlib.contextmanager
def opened(path: str | Path) -> Iterator[Any]:
    """The forecast's JSON object. A missing or mistyped part, when used, is the file's fault."""
    try:
        text = read_text(Path(path))
    except KernelcastError as error:
        raise KernelcastError(f"{error}, so it is not a saved forecast; {_HOW}") from error
    try:
        document = load_json(text.lstrip("\ufeff").rstrip("\x1a"))
        if document["schema_version"] != 1:
            raise KernelcastError(f"{path} is of another version of kernelcast; {_HOW}")
        if "error" in document:
            raise KernelcastError(
                f"{path} is not a saved forecast, since the command that wrote it failed: "
                f"{document['error']}"
            )
        yield {**document, **document.get("forecast", {})}
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as bad:
        raise KernelcastError(f"{path} is not a saved forecast; {_HOW}") from bad


def read_saved(path: str | Path) -> dict[str, SavedForecast | str]:
    """By card. One that could not run the launch has the reason."""
    with opened(path) as facts:
        found: dict[str, SavedForecast | str] = {
            str(each.get("gpu")): _text(each.get("reason")) or _forecast(each)
            for each in facts.get("forecasts", [facts])
        }
        if all(isinstance(each, str) for each in found.values()):
            raise ValueError("no forecast")
        return found


def _forecast(facts: Any) -> SavedForecast:
    if not (time_s := _number(facts["time_s"])):
        raise ValueError("no time")
    held, counts = facts.get("occupancy") or {}, facts["counts"]
    numbers = {
        **{name: facts.get(name) for name in _NUMBERS},
        **{name: held.get(name) for name in ("blocks_per_sm", "warps_per_sm")},
        **{each.name: counts.get(each.name) for each in fields(Counts)},
    }
    figures: dict[str, Figure] = {
        **{name: None if value is None else _number(value) for name, value in numbers.items()},
        "limiter": str(facts["limiter"]),
        "limited_by": _text(held.get("limited_by")),
        **{name: _text(facts.get(name), " x ") for name in ("grid", "block")},
    }
    hotspots = tuple(
        Remark(str(each["reason"]), *_place(each), _number(each["share"]) * time_s)
        for each in facts.get("hotspots") or ()
    )
    findings = facts.get("findings")
    return SavedForecast(
        name=str(facts.get("name") or facts["kernel"]),
        time_s=time_s,
        figures=figures,
        conditions={name: _text(facts.get(name)) for name in _CONDITIONS},
        utilisation=_shares(facts.get("utilisation")),
        stalls=_shares(facts.get("stalls")),
        hotspots=hotspots,
        assumptions=tuple(map(str, facts.get("assumptions") or ())),
        count=_number(facts.get("count", 1)),
        total_s=_number(facts.get("total_s", time_s)),
        resident_share=_number(facts.get("resident_share", 0)),
        launches=tuple(map(_forecast, facts.get("launches") or ())),
        findings=None if findings is None else tuple(map(_finding, findings)),
        partial=_text(facts.get("partial")),
        copies_s=sum(_number(each["total_s"]) for each in facts.get("copies") or ()),
        host_wait_s=_number(facts.get("host_wait_s", 0)),
        step_s=_number(facts["step"]["time_s"]) if facts.get("step") else None,
        peak_memory_bytes=_number(facts.get("peak_memory_bytes") or 0) or None,
        fits=facts.get("fits") is not False,
        script_step=_step(step) if (step := script_step(facts)) else None,
        not_forecast={str(x["name"]): _number(x["count"]) for x in facts.get("not_forecast") or ()},
    )


def script_step(facts: Any) -> Any:
    """The saved step, if it is the answer. A CUDA program's launches have no line or module."""
    step = facts.get("step")
    return step if step and (step["by_line"] or step["by_module"]) else None


def _step(facts: Any) -> SavedStep:
    count, time_s, joules = _number(facts["count"]), _number(facts["time_s"]), facts["energy_j"]
    if not count * time_s:
        raise ValueError("no step")
    outside_s = _number(facts["setup_s"]) + _number(facts["after_s"])
    return SavedStep(count, time_s, None if joules is None else _number(joules), outside_s)


def _finding(facts: Any) -> Remark:
    saves_s = facts["saves_s"]
    # Ranked by power or energy, a finding may cost time.
    saves_s = math.copysign(_number(abs(saves_s)), saves_s)
    launch = _text(facts.get("launch"))
    return Remark(str(facts["kind"]), *_place(facts), saves_s, str(facts["text"]), launch)


def _place(facts: Any) -> tuple[str | None, int | None]:
    return _text(facts["file"]), int(_number(facts["line"])) if facts["line"] else None


def _shares(shares: Any) -> dict[str, float]:
    return {name: _number(share) for name, share in (shares or {}).items()}


def _text(value: Any, between: str = " ") -> str | None:
    if isinstance(value, list):
        return between.join(map(str, value))
    return None if value is None else str(value)


def _number(value: float) -> float:
    if isinstance(value, bool) or not 0 <= float(value + 0) < math.inf:
        raise ValueError(value)
    return value
