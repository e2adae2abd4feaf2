"""Triton's NVIDIA driver, with no libcuda behind it and no C to compile."""

from __future__ import annotations

import functools
import hashlib
from typing import Any

from kernelcast_guest import link
from kernelcast_guest.kernels import tensor_maps
from kernelcast_guest.kernels.code import Code
from kernelcast_guest.kernels.launcher import Launcher
from kernelcast_guest.kernels.patches import around, part

_FIELDS = {
    "max_shared_mem": "sharedMemPerBlockOptin",
    "max_num_regs": "regsPerBlock",
    "multiprocessor_count": "multiProcessorCount",
    "warpSize": "warpSize",
    "sm_clock_rate": "clockRate",
    "mem_clock_rate": "memoryClockRate",
    "mem_bus_width": "memoryBusWidth",
}


def _card() -> Any:
    return link.setting()["properties"]


@functools.cache
def _told(field: str) -> Any:
    link.later("told", fields=[field])
    return _card()[field]


class _Properties(dict):  # type: ignore[type-arg]
    """Reports what is read, since the launches may then hold for this card alone."""

    def __getitem__(self, name: str) -> Any:
        return _told(_FIELDS[name]) if name in _FIELDS else super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in _FIELDS else super().get(name, default)


class Utils:
    fill_1d_tma_descriptor = staticmethod(tensor_maps.fill_1d)
    fill_2d_tma_descriptor = staticmethod(tensor_maps.fill_2d)

    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        return _Properties({name: _card()[field] for name, field in _FIELDS.items()})

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return _told("major"), _told("minor")

    def load_binary(self, name: str, cubin: bytes, shared: int, device: int) -> tuple[Any, ...]:
        registers, spills, threads = link.ask("kernel_resources", cubin, name=name)
        code, version = Code(name, cubin, threads), part("compiler.compiler").__version__
        with_threads = tuple(map(int, version.split(".")[:2])) >= (3, 4)
        return (code, code, registers, spills, threads)[: 4 + with_threads]

    def cuOccupancyMaxActiveClusters(self, function: Code, shared: int, size: int) -> int:
        """As Triton asks it: for one block on each SM."""
        return int(link.ask("active_clusters", size=size))

    def is_stream_capturing(self, stream: int) -> bool:
        return False

    def _zero(self, *_: object) -> int:
        return 0

    get_current_device = set_current_device = get_default_stream = _zero
    unload_module = set_printf_fifo_size = _zero


def _start(driver: Any) -> None:
    driver.utils, driver.launcher_cls = Utils(), Launcher
    driver.get_current_stream = driver.utils.get_default_stream
    for name in ("get_device_capability", "get_current_device", "set_current_device"):
        setattr(driver, name, getattr(driver.utils, name))


def install() -> None:
    nvidia, compiler = part("backends").backends["nvidia"].driver, part("compiler.compiler")
    nvidia.__init__, nvidia.is_active = _start, staticmethod(lambda: True)
    part("runtime.driver").driver.set_active(nvidia())

    @around(compiler.ASTSource, "hash")
    def with_file(original: Any, source: Any) -> str:
        """Triton's cache ignores a kernel's path, so a hit could name the lines of another file."""
        file = source.fn.fn.__code__.co_filename
        return hashlib.sha256(ascii((original(source), file)).encode()).hexdigest()

    @around(compiler.CompiledKernel, "_init_handles")
    def with_texts(original: Any, kernel: Any) -> None:
        if kernel.module is None:
            original(kernel)
            kernel.function.load(kernel)
