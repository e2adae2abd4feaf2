"""`triton.testing`'s timers. They record a function's work once, and return its forecast."""

from __future__ import annotations

import inspect
import itertools
import math
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from kernelcast_guest import link
from kernelcast_guest.kernels import trials
from kernelcast_guest.kernels.patches import around, part

_TIMERS = {"do_bench": "cold", "do_bench_cudagraph": "warm"}
"""With the state of L2 that each measures in."""
_DEPTH = 7
"""Of the calls among which an autotuner is looked for."""
_NEVER_CHOSEN_MS = 1e6
_CLOCKS = {"sm": "sm_clock_rate", "graphics": "sm_clock_rate", "memory": "mem_clock_rate"}


def install() -> None:
    testing = part("testing")
    for name, cache in _TIMERS.items():
        for variant in (name, f"{name}_proton"):
            around(testing, variant)(_timer(cache))

    @around(testing, "nvsmi")
    def clocks(original: Any, attrs: list[str]) -> Any:
        fields = [_CLOCKS.get(each.rpartition(".")[2], "") for each in attrs]
        if not all(fields) or not all(each.startswith("clocks.") for each in attrs):
            return original(attrs)
        card = part("runtime.driver").driver.active.utils.get_device_properties(0)
        return [card[field] // 1000 for field in fields]


def _timer(cache: str) -> Any:
    def timed(original: Any, *args: Any, **keywords: Any) -> Any:
        given = inspect.signature(original).bind(*args, **keywords).arguments

        def work() -> None:
            for tensor in given.get("grad_to_none") or ():
                tensor.grad = None
            given["fn"]()

        return summary(trial_ms(work) if _serves_autotuner() else _recorded_ms(work, cache), given)

    return timed


def _serves_autotuner() -> bool:
    """An older Inductor calls these timers, and so do libraries' own autotuners."""
    callers = [
        frame for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe()), _DEPTH)
    ]
    return any(
        frame.f_globals.get("__name__", "").startswith("torch._inductor.runtime")
        or isinstance(frame.f_locals.get("self"), part("runtime.jit").KernelInterface)
        for frame in callers
    )


def _recorded_ms(work: Callable[[], object], cache: str) -> float:
    with trials.unrecorded():  # whatever only a first call does
        work()
    time_ms = trials.time_of(work, cache)
    work()
    link.tell("note", text="a function that triton.testing times is counted once")
    if time_ms is None:
        link.tell("note", text="triton.testing gave NaN for work that is not all forecast")
    return math.nan if time_ms is None else time_ms


def trial_ms(work: Callable[[], object]) -> float:
    """For one of an autotuner's choices."""
    link.tell("note", text="autotuned kernels take the config that is forecast to be fastest")
    if not (time_ms := trials.time_of_launches(work, {}) or trials.time_of(work, "cold")):
        link.tell("note", text="an autotuner passed over a choice that has no forecast")
    return time_ms or _NEVER_CHOSEN_MS


def summary(time_ms: float, given: Mapping[str, Any]) -> Any:
    """In the form that a timer's keywords ask for."""
    if (quantiles := given.get("quantiles")) is not None:
        return [time_ms] * len(quantiles) if len(quantiles) != 1 else time_ms
    return [time_ms] if given.get("return_mode") == "all" else time_ms
