"""A stand-in CUDA card for the suite's runner. Its times are made up.

Every step of every kernel takes `STEP_CYCLES`. Only the fine-grained chase does real work, on a
simulated LRU cache.
"""

import functools
from collections import OrderedDict

import numpy as np

from kernelcast.measure import Device, DeviceInfo, LoadedKernel, Memory, Sensor, State
from kernelcast.measure.device import Clock, Pending
from kernelcast.measure.errors import DeviceError, DeviceLostError, DeviceMemoryError

MHZ, STEP_CYCLES, LAUNCH_S = 1500.0, 3072, 3e-6
IDLE_W, LOAD_W = 30.0, 230.0
SETS, WAYS, LINE_BYTES, HIT_CYCLES, MISS_CYCLES = 4, 6, 64, 50, 240
_KEPT_BYTES = 1 << 20


def cuda_info(arch="sm_120", **changes):
    facts = {
        "sms": 4,
        "memory_bytes": 8 << 30,
        "largest_allocation_bytes": 8 << 30,
        "threads_per_block": 1024,
        "shared_per_block_bytes": 64 << 10,
        "constant_bytes": 64 << 10,
        "fp16": True,
        "fp64": True,
        "arch": arch,
        "uuid": "GPU-1",
        "warp_threads": 32,
        "l2_bytes": 4 << 20,
        "core_mhz": 1200.0,
        "simulated": True,
    }
    return DeviceInfo("cuda:0", "cuda", "Stand-in", "NVIDIA", "13.0", "gpu", **facts | changes)


class _Time(Clock):
    time_s = 0.0

    def now_s(self):
        return self.time_s

    def sleep(self, seconds):
        self.time_s += max(seconds, 2e-3)


class _Board(Sensor):
    def __init__(self, card):
        self.card = card

    def state(self):
        hot = self.card.launched[-1:] and self.card.launched[-1] in self.card.throttling
        return State(MHZ, throttle_reasons=(self.card.reason,) if hot else ())

    def power_w(self):
        return LOAD_W if self.card.free_s > self.card.clock.now_s() else IDLE_W

    def utilisation(self):
        return self.card.neighbour_share


class _Work(Pending):
    def __init__(self, card, times_s):
        card.free_s = max(card.free_s, card.clock.now_s()) + sum(times_s)
        self.clock, self.end_s, self.times_s = card.clock, card.free_s, times_s

    def poll(self):
        return self.times_s if self.clock.now_s() >= self.end_s else None


class Card(Device):
    """`throttling`, `refused` and `faulting` hold names of kernels."""

    def __init__(self, info=None, free_bytes=8 << 30, sensor=True):
        super().__init__(info or cuda_info(), _Board(self) if sensor else Sensor(), _Time())
        self.free_bytes, self.free_s, self.neighbour_share = free_bytes, 0.0, 0.0
        self.memories, self.launched, self.reason = set(), [], "thermal"
        self.throttling, self.refused, self.faulting = set(), set(), set()

    def compile(self, source, kernel=None, options=None):
        raise AssertionError("the suite loads CUDA kernels as binaries")

    def load(self, binary):
        return LoadedKernel(binary.name, None, binary.max_threads, binary)

    def allocate(self, size_bytes):
        if size_bytes + sum(memory.size_bytes for memory in self.memories) > self.free_bytes:
            raise DeviceMemoryError("out of memory")
        memory = Memory(size_bytes, np.zeros(min(size_bytes, _KEPT_BYTES), np.uint8))
        self.memories.add(memory)
        return memory

    def free(self, memory):
        self.memories.remove(memory)

    def _write(self, memory, data, offset_bytes):
        kept = memory.handle[offset_bytes : offset_bytes + data.size]
        kept[:] = data[: kept.size]

    def _read(self, memory, into):
        into[:] = memory.handle[: into.size]

    def enqueue_timed(self, call, count, cold=False):
        return _Work(self, [self._launch(call)] * count)

    def enqueue_batch(self, call, count):
        return _Work(self, [self._launch(call) * count])

    def close(self):
        self.memories.clear()

    def _launch(self, call):
        name, (data, out, cycles, steps, *_) = call.kernel.name, call.arguments
        sizes = [8 if isinstance(each, Memory) else each.nbytes for each in call.arguments]
        assert sizes == [parameter.size for parameter in call.kernel.binary.parameters]
        assert call.block[0] <= call.kernel.threads_per_block
        assert {data, out, cycles} <= self.memories
        self.launched.append(name)
        if name in self.refused:
            raise DeviceError(f"{name} was refused")
        if name in self.faulting:
            self.lost = True
            raise DeviceLostError(f"{name} faulted")
        if name == "fine_chase":
            window = _chase(data.handle.view(np.uint32), 64 * int(steps))[-8192:]
            out.handle.view(np.uint16)[:8192] = np.pad(window, (8192 - window.size, 0))
        cycles.handle.view(np.uint64)[:4096] = int(steps) * STEP_CYCLES
        return LAUNCH_S + int(steps) * STEP_CYCLES / MHZ / 1e6


def _chase(links, loads):
    cache = [OrderedDict() for _ in range(SETS)]
    place, cycles = 0, np.empty(loads, np.uint16)
    link = functools.cache(lambda place: int(links[place]))
    for load in range(loads):
        line = 4 * place // LINE_BYTES
        ways = cache[line % SETS]
        cycles[load] = HIT_CYCLES if ways.pop(line, False) else MISS_CYCLES
        ways[line] = True
        if len(ways) > WAYS:
            ways.popitem(last=False)
        place = link(place)
    return cycles
