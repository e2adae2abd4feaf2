"""Memory statistics: the bytes of the tensors that are alive, with no workspace and no cache."""

from __future__ import annotations

import collections
from typing import Any

import torch

from kernelcast_guest import link
from kernelcast_guest.pytorch.device import C
from kernelcast_guest.pytorch.patches import always, put

_GRAIN_BYTES = 512
_POOLS, _COUNTS = ("all", "large_pool", "small_pool"), ("current", "peak", "allocated", "freed")
_IN_BYTES = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
_OTHERS = ("allocation", "segment", "active", "inactive_split", "inactive_split_bytes")
_EVENTS = "num_alloc_retries num_ooms max_split_size num_device_alloc num_device_free"


class _Usage:
    current = peak = allocated = freed = _told = 0

    def add(self, size_bytes: int) -> None:
        rounded = -(-abs(size_bytes) // _GRAIN_BYTES) * _GRAIN_BYTES
        if size_bytes > 0:
            self.current, self.allocated = self.current + rounded, self.allocated + rounded
            self.peak = max(self.peak, self.current)
            if self.current > self._told:
                self.tell()
        else:
            self.current, self.freed = self.current - rounded, self.freed + rounded

    def tell(self) -> None:
        """From here on, kernelcast hears of each new peak."""
        self._told = self.current
        link.later("held", size_bytes=self.current)

    def forget_told(self) -> None:
        """What kernelcast heard during a trial has gone with that."""
        self._told = 0

    def reset_peak(self, *_: Any) -> None:
        self.peak = self.current


usage = _Usage()


def _statistics(*_: Any) -> dict[str, Any]:
    used, none = {name: getattr(usage, name) for name in _COUNTS}, dict.fromkeys(_COUNTS, 0)
    found: dict[str, Any] = collections.OrderedDict.fromkeys(_EVENTS.split(), 0)
    found.update({name: dict(zip(_POOLS, (used, used, none))) for name in _IN_BYTES})
    found.update(dict.fromkeys(_OTHERS, dict.fromkeys(_POOLS, none)))
    return {**found, "oversize_allocations": none, "oversize_segments": none}


def _free_and_total(*_: Any, **__: Any) -> tuple[int, int]:
    total = link.asked("totalGlobalMem")
    return max(total - usage.current, 0), total


def install() -> None:
    put((torch.cuda, torch.cuda.memory), mem_get_info=_free_and_total)
    put(torch.cuda.memory, _record_memory_history=always(None))
    for prefix in ("_cuda_", "_accelerator_"):
        ignored = "emptyCache resetAccumulatedMemoryStats resetAccumulatedStats emptyHostCache"
        put(C, **{prefix + name: always(None) for name in ignored.split()})
    put(
        C,
        _cuda_memoryStats=_statistics,
        _cuda_resetPeakMemoryStats=usage.reset_peak,
        _host_emptyCache=always(None),
        _cuda_setMemoryFraction=always(None),
        _cuda_getAllocatorBackend=always("native"),
        _cuda_clearCublasWorkspaces=always(None),
        _cuda_cudaCachingAllocator_set_allocator_settings=always(None),
        _cuda_memorySnapshot=always({"segments": [], "device_traces": []}),
        _accelerator_isAllocatorInitialized=always(True),
        _accelerator_getDeviceStats=_statistics,
        _accelerator_resetPeakStats=usage.reset_peak,
        _accelerator_getMemoryInfo=_free_and_total,
    )
