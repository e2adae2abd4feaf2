"""The stand-in driver as an H100 that is always at its power cap. Its times are made up."""

import ctypes
import mmap

import numpy as np
import pynvml
import stand_in
from stand_in import OK, Card, GreenApi, open_stand_in

ATTRIBUTES = {
    "MULTIPROCESSOR_COUNT": 132,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 232448,
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 233472,
    "L2_CACHE_SIZE": 50 << 20,
    "CLOCK_RATE": 1980000,
    "MEMORY_CLOCK_RATE": 2619000,
    "GLOBAL_MEMORY_BUS_WIDTH": 5120,
}
KEPT_BYTES, STEP_CYCLES, NO_RESERVE = 1 << 20, 3000, 0x4000
SUITE_PARAMETERS = [8, 8, 8, 4, 4, 4, 4]


class H100(GreenApi):
    """Only the start of each buffer is kept."""

    def _cuDeviceGetName(self, length, card):
        return OK, b"NVIDIA H100 80GB HBM3\0"

    def _reserve(self, size):
        return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)

    def _cuMemcpyHtoDAsync(self, target, host, size, stream):
        if int(target) % (1 << 40) < KEPT_BYTES:
            super()._cuMemcpyHtoDAsync(target, host, min(size, KEPT_BYTES), stream)
        return (OK,)

    def _cuMemcpyDtoHAsync(self, host, source, size, stream):
        ctypes.memmove(
            host, bytes(self._span(source, min(size, KEPT_BYTES))), min(size, KEPT_BYTES)
        )
        return (OK,)


def opened(index, sms):
    def duration_s(launched):
        """A kernel of the suite takes as long as its steps, and reports their cycles."""
        if list(map(len, launched.parameters)) != SUITE_PARAMETERS:
            return 2e-3 / card.sm_share
        _, out, cycles, steps = (int.from_bytes(raw, "little") for raw in launched.parameters[:4])
        np.frombuffer(api.memory[cycles], np.uint64)[:4096] = steps * STEP_CYCLES
        if launched.name == "fine_chase":
            np.frombuffer(api.memory[out], np.uint16)[:8192] = 40
        return 1e-3 + steps * STEP_CYCLES / 1.8e9

    card = Card(duration_s)
    card.throttle_bits = lambda time_s: pynvml.nvmlClocksEventReasonSwPowerCap
    api = H100(card, ATTRIBUTES, memory_bytes=80 << 30)
    return open_stand_in(card, api, stand_in.Nvml(card), index, sms)
