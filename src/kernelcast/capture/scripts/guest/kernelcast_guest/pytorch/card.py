"""Questions about the card, in `torch.cuda`, `torch.accelerator` and `torch.backends`."""

from __future__ import annotations

import functools
import uuid
from types import SimpleNamespace
from typing import Any

import torch

from kernelcast_guest import link
from kernelcast_guest.link import asked
from kernelcast_guest.pytorch import records
from kernelcast_guest.pytorch.device import CARD, CUDA, C, means_card
from kernelcast_guest.pytorch.patches import always, put, unsupported, wrap

_FIELDS = {
    "major": "major",
    "minor": "minor",
    "total_memory": "totalGlobalMem",
    "multi_processor_count": "multiProcessorCount",
    "max_threads_per_multi_processor": "maxThreadsPerMultiProcessor",
    "max_threads_per_block": "maxThreadsPerBlock",
    "regs_per_multiprocessor": "regsPerMultiprocessor",
    "warp_size": "warpSize",
    "L2_cache_size": "l2CacheSize",
    "shared_memory_per_block": "sharedMemPerBlock",
    "shared_memory_per_block_optin": "sharedMemPerBlockOptin",
    "shared_memory_per_multiprocessor": "sharedMemPerMultiprocessor",
    "clock_rate": "clockRate",
    "memory_clock_rate": "memoryClockRate",
    "memory_bus_width": "memoryBusWidth",
    "is_integrated": "integrated",
    "is_multi_gpu_board": "isMultiGpuBoard",
    "pci_bus_id": "pciBusID",
    "pci_device_id": "pciDeviceID",
    "pci_domain_id": "pciDomainID",
}
_SENSORS = "utilization memory_usage temperature power_draw device_memory_used"
_CUDA_VERSION, _CUDNN_VERSION = "12.8", 92000 if torch.__version__ >= "2.11" else 91002
"""What a CPU wheel says that it was built with."""


def capability() -> tuple[int, int]:
    return asked("major"), asked("minor")


class _Properties:
    uuid = uuid.UUID(int=0)

    def __getattr__(self, name: str) -> Any:
        if name in ("name", "gcnArchName"):
            for field in ("major", "minor", "multiProcessorCount", "totalGlobalMem"):
                asked(field)
            return asked("name")
        if name not in _FIELDS:
            raise AttributeError(f"'_CudaDeviceProperties' object has no attribute '{name}'")
        return asked(_FIELDS[name])

    def __repr__(self) -> str:
        shown = ("name", "major", "minor", "total_memory", "multi_processor_count")
        return f"_CudaDeviceProperties({', '.join(f'{x}={getattr(self, x)!r}' for x in shown)})"


def _choose(index: int) -> int:
    """Gives the device that was current."""
    if index >= 0:
        means_card(index)
    return 0 if index >= 0 else -1


def _refuse(name: str, *_: Any, **__: Any) -> None:
    raise unsupported(name)


def _group_as_on_a_card(group: Any, *args: Any, **kwargs: Any) -> dict[Any, Any]:
    """Gradient clipping picks its `foreach` operators by the device in these keys."""
    groups = group(*args, **kwargs).items()
    return {(CUDA if device == CARD else device, dtype): each for (device, dtype), each in groups}


def install() -> None:
    wrap(C, "_group_tensors_by_device_and_dtype")(_group_as_on_a_card)
    cuda: Any = torch.cuda
    link.setting()
    if not torch.version.cuda:
        put(torch.version, cuda=_CUDA_VERSION)
        put(torch.backends.cudnn, version=always(_CUDNN_VERSION))
        profiler = SimpleNamespace(cudaProfilerStart=always(0), cudaProfilerStop=always(0))
        put(cuda, cudart=always(profiler), check_error=always(None))
    put(torch.backends.cuda, is_built=always(True))
    put(torch.backends.cudnn, is_available=always(True), is_acceptable=lambda x: x.is_cuda)
    put(
        cuda,
        _initialized=True,
        _lazy_init=always(None),
        _is_in_bad_fork=always(False),
        _is_compiled=always(True),
        _exchange_device=_choose,
        _maybe_exchange_device=_choose,
        _get_device_properties=always(_Properties()),
        _CudaDeviceProperties=_Properties,
        is_available=always(True),
        device_count=always(1),
        is_bf16_supported=lambda including_emulation=True: (
            including_emulation or asked("major") > 7
        ),
        get_arch_list=lambda: ["sm_{}{}".format(*capability())],
        clock_rate=lambda device=None: asked("clockRate") // 1000,
        _sleep=always(None),
        current_blas_handle=functools.partial(_refuse, "torch.cuda.current_blas_handle"),
        can_device_access_peer=always(False),
    )
    for name in _SENSORS.split():
        put(cuda, **{name: functools.partial(_refuse, f"torch.cuda.{name}")})
    put(cuda.profiler, start=always(None), stop=always(None))
    put(
        C,
        _cuda_getDeviceCount=always(1),
        _cuda_getDevice=always(0),
        _cuda_setDevice=_choose,
        _cuda_synchronize=records.wait,
        _cuda_ipc_collect=always(None),
        _cuda_hasPrimaryContext=always(True),
        _cuda_set_sync_debug_mode=always(None),
        _cuda_get_sync_debug_mode=always(0),
        _get_accelerator=always(torch.device("cuda")),
        _accelerator_getAccelerator=always(torch.device("cuda")),
        _accelerator_deviceCount=always(1),
        _accelerator_getDeviceIndex=always(0),
        _accelerator_setDeviceIndex=_choose,
        _accelerator_exchangeDevice=_choose,
        _accelerator_maybeExchangeDevice=_choose,
        _accelerator_synchronizeDevice=records.wait,
    )
