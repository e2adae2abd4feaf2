"""Times loopy kernels on a device, and remembers the times."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import KernelcastError
from kernelcast.measure import Call, Device, Effort, Measurement, Memory, measure_call, open_device
from kernelcast.measure.contents import index_bound
from kernelcast.symbolic.records import KernelCase, TimedCase
from kernelcast.symbolic.sources import ArrayArgument, CaseSource, ScalarArgument, case_source
from kernelcast.toolchain.cache import CacheEntry

ROUNDS = 12
_ROUND = Effort(warmup_s=0.001, least_samples=3, least_s=0.002, most_s=0.004, power_s=0.0)
_QUANTILE = 0.1
"""Other load only ever adds time."""
_QUARTILES_PER_DEVIATION = 1.349


def measure_cases(
    cases: Iterable[KernelCase],
    device: Device | str,
    progress: Callable[[int, int], None] | None = None,
    fresh: bool = False,
    rounds: int = ROUNDS,
) -> list[TimedCase]:
    """Time each case on random data, unless the cache has its time on this device and driver.

    The cases take turns, so that drift falls on all alike. A time is the tenth percentile over
    the rounds, and its noise their spread. `fresh` measures again and replaces the cached times.
    """
    if rounds < 1:
        raise KernelcastError(f"measuring needs at least 1 round, not {rounds}")
    cases = list(cases)
    with _opened(device) as opened:
        info = opened.info
        sources = [case_source(case, info.backend) for case in cases]
        entries = [_entry(opened, source, rounds) for source in sources]
        known = {each: found for each in entries if not fresh and (found := _stored(each))}
        missing = {e: each for e, each in zip(entries, sources, strict=True) if e not in known}
        results = _take_turns(opened, list(missing.values()), rounds, progress)
    for entry, taken in zip(missing, results, strict=True):
        calm = [each for each in taken if not each.disturbed]
        known[entry] = _summary(calm or taken)
        if calm and not info.simulated:
            entry.write([json.dumps(known[entry]).encode()])
    name = f"{info.name} (simulated)" if info.simulated else info.name
    return [TimedCase(case, *known[e], name) for case, e in zip(cases, entries, strict=True)]


def run_case(
    case: KernelCase, device: Device | str, inputs: Mapping[str, Any]
) -> dict[str, NDArray[Any]]:
    """Launch once on `inputs`, and return the arrays that it writes. These start as zeros."""
    with _opened(device) as opened, contextlib.ExitStack() as cleanup:
        source = case_source(case, opened.info.backend)
        arrays = [each for each in source.arguments if isinstance(each, ArrayArgument)]
        memories = {}
        for each in arrays:
            memories[each.name] = opened.put(_laid_out(case, each, inputs))
            cleanup.callback(opened.free, memories[each.name])
        opened.run(_call(opened, source, memories, inputs))
        return {
            each.name: _view(each, opened.download(memories[each.name], each.dtype)).copy()
            for each in arrays
            if each.is_written
        }


def _opened(device: Device | str) -> contextlib.AbstractContextManager[Device]:
    return open_device(device) if isinstance(device, str) else contextlib.nullcontext(device)


def _view(array: ArrayArgument, flat: NDArray[Any]) -> NDArray[Any]:
    strides = [step * flat.itemsize for step in array.strides]
    return np.lib.stride_tricks.as_strided(flat, array.shape, strides)


def _laid_out(case: KernelCase, array: ArrayArgument, inputs: Mapping[str, Any]) -> NDArray[Any]:
    flat = np.zeros(array.elements, array.dtype)
    if array.name in inputs or not array.is_written:
        if array.name not in inputs or np.shape(inputs[array.name]) != array.shape:
            raise KernelcastError(f"{case.name} needs '{array.name}' with the shape {array.shape}")
        _view(array, flat)[...] = inputs[array.name]
    return flat


def _call(
    device: Device, source: CaseSource, memories: Mapping[str, Memory], inputs: Mapping[str, Any]
) -> Call:
    def scalar(each: ScalarArgument) -> Any:
        is_free = each.name in inputs and not isinstance(each.value, np.integer)
        return each.value.dtype.type(inputs[each.name]) if is_free else each.value

    arguments = tuple(
        memories[each.name] if isinstance(each, ArrayArgument) else scalar(each)
        for each in source.arguments
    )
    return Call(device.compile(source.source, source.kernel), source.grid, source.block, arguments)


def _entry(device: Device, source: CaseSource, rounds: int) -> CacheEntry:
    info = device.info
    identity = (info.backend, info.vendor, info.name, info.uuid, info.sms, info.simulated)
    arguments = [
        (str(each.dtype), each.elements) if isinstance(each, ArrayArgument) else str(each.value)
        for each in source.arguments
    ]
    launch = (source.source, source.grid, source.block, arguments)
    return CacheEntry.of("symbolic-times-1", identity, info.driver, launch, rounds)


def _stored(entry: CacheEntry) -> tuple[float, float | None] | None:
    if not (parts := entry.read()):
        return None
    time_s, noise = json.loads(parts[0])
    return time_s, noise


def _summary(taken: Sequence[Measurement]) -> tuple[float, float | None]:
    time_s, low, high = np.quantile([each.low_s for each in taken], (_QUANTILE, 0.25, 0.75))
    if len(taken) < 2 or not time_s:
        return float(time_s), None
    return float(time_s), float((high - low) / _QUARTILES_PER_DEVIATION / time_s)


def _take_turns(
    device: Device,
    sources: Sequence[CaseSource],
    rounds: int,
    progress: Callable[[int, int], None] | None,
) -> list[list[Measurement]]:
    results: list[list[Measurement]] = [[] for _ in sources]
    with _shared_memories(device, sources) as memories:
        calls = [_call(device, *each, {}) for each in zip(sources, memories, strict=True)]
        for turn in range(rounds * len(calls)):
            place = turn % len(calls)
            results[place].append(measure_call(device, calls[place], _ROUND))
            if progress:
                progress(turn + 1, rounds * len(calls))
    return results


@contextlib.contextmanager
def _shared_memories(
    device: Device, sources: Sequence[CaseSource]
) -> Iterator[list[dict[str, Memory]]]:
    """Cases share buffers, so that all fit at once. No case writes to another's inputs."""
    slots: list[dict[str, Any]] = []
    lengths: dict[Any, int] = {}
    for source in sources:
        arrays = [each for each in source.arguments if isinstance(each, ArrayArgument)]
        slots.append({})
        for place, each in enumerate(arrays):
            bound = index_bound(a.elements for a in arrays) if each.dtype.kind in "iu" else None
            slots[-1][each.name] = slot = (each.dtype, bound, place, each.is_written)
            lengths[slot] = max(lengths.get(slot, 1), each.elements)
    random, memories = np.random.default_rng(0), {}
    with contextlib.ExitStack() as cleanup:
        for slot, length in lengths.items():
            dtype, bound = slot[:2]
            memories[slot] = memory = device.allocate(length * dtype.itemsize)
            cleanup.callback(device.free, memory)
            if bound is None:
                device.upload(memory, (2 * random.random(length, np.float32) - 1).astype(dtype))
            else:
                bound = min(bound, np.iinfo(dtype).max)
                device.upload(memory, random.integers(0, bound, length, dtype))
        yield [{name: memories[slot] for name, slot in each.items()} for each in slots]
