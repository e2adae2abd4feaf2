"""The kernels that a piece of work runs, as PyTorch's profiler sees them."""

import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MARGIN_S = 0.004
"""The profiler drops a record that lies outside its window, and the card's clock may be askew."""


@dataclass(frozen=True)
class Seen:
    """One kernel, copy or fill on the card."""

    name: str
    time_s: float
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: int | None = None
    shared_bytes: int | None = None


def profiled(torch: Any, work: Callable[[], object]) -> list[Seen]:
    """In the order of their starts. It sees all of the process's kernels, not only PyTorch's."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        time.sleep(_MARGIN_S)
        work()
        torch.cuda.synchronize()
        time.sleep(_MARGIN_S)
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(str(trace := Path(folder, "trace.json")))
        return seen_in(json.loads(trace.read_bytes()))


def seen_in(trace: dict[str, Any]) -> list[Seen]:
    kinds = ("kernel", "gpu_memcpy", "gpu_memset")
    events = (each for each in trace["traceEvents"] if each.get("cat") in kinds)
    return [_seen(each, each.get("args", {})) for each in sorted(events, key=lambda e: e["ts"])]


def _seen(event: dict[str, Any], facts: dict[str, Any]) -> Seen:
    return Seen(
        event["name"],
        round(event["dur"] * 1e-6, 10),
        tuple(facts.get("grid", ())),
        tuple(facts.get("block", ())),
        facts.get("registers per thread"),
        facts.get("shared memory"),
    )
