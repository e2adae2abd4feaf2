"""The suite's kernels and buffers on one device."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.bench.suite import Case, PointerCycle, Random
from kernelcast.bench.suite.case import LOADS_PER_CHASE_STEP, SMALL_BYTES
from kernelcast.bench.suite.target import MIB, SuiteTarget, power_of_two_above, power_of_two_below
from kernelcast.errors import CompileError
from kernelcast.measure import Call, Device, DeviceError, DeviceMemoryError, LoadedKernel, Memory
from kernelcast.toolchain import BuildOptions, KernelBinary, list_kernels

KERNELS = Path(__file__).with_name("kernels")
_TILE_BYTES = 8 * MIB
_LEAST_BUDGET_BYTES = 4 * MIB
_HEADROOM = 0.9
"""Small buffers, code and the buffer that empties L2 need room beside the large arrays."""


def memory_budget_bytes(device: Device) -> int:
    """What the suite may take: up to half of the memory, as far as it can be allocated now."""
    info = device.info
    size_bytes = min(info.memory_bytes // 2, info.largest_allocation_bytes)
    if info.backend == "opencl":
        # OpenCL allocates on first use, so a trial shows nothing.
        return size_bytes
    size_bytes = power_of_two_below(size_bytes)
    while size_bytes >= _LEAST_BUDGET_BYTES:
        try:
            device.free(device.allocate(round(size_bytes / _HEADROOM)))
        except DeviceMemoryError:
            size_bytes //= 2
        else:
            return size_bytes
    raise DeviceMemoryError(f"{info.id} has almost no free memory; stop other programs on it")


def random_array(data: Random) -> NDArray[Any]:
    generator = np.random.default_rng(0)
    if data.element in ("bits", "e4m3"):
        raw = generator.integers(0, 256, data.size_bytes, np.uint8)
        return raw if data.element == "bits" else raw & np.uint8(0xB7)
    if data.element == "bf16":
        singles = generator.uniform(-1, 1, data.size_bytes // 2).astype(np.float32)
        return (singles.view(np.uint32) >> 16).astype(np.uint16)
    dtype = np.dtype(f"float{data.element[1:]}")
    return generator.uniform(-1, 1, data.size_bytes // dtype.itemsize).astype(dtype)


class Workspace:
    """Compiles each source once, and keeps a buffer for as long as the next point can use it."""

    def __init__(self, device: Device, target: SuiteTarget) -> None:
        self.device, self.target = device, target
        self._binaries: dict[str, dict[str, KernelBinary]] = {}
        self._rejected: dict[str, CompileError] = {}
        self._kernels: dict[str, LoadedKernel] = {}
        self._buffers: dict[str, Memory] = {}
        self._contents: Random | PointerCycle | None = None

    def kernel(self, source: str, name: str) -> LoadedKernel:
        if source in self._rejected:
            raise self._rejected[source]
        if name not in self._kernels:
            try:
                self._kernels[name] = self._build(source, name)
            except CompileError as error:
                self._rejected[source] = error
                raise
        return self._kernels[name]

    def prepare(self, case: Case) -> None:
        """Allocate and fill what `call` passes."""
        self.kernel(case.source, case.kernel)
        sizes = {"in": case.data.size_bytes, "out": case.output_bytes}
        if self.target.cuda:
            sizes["cycles"] = max(8 * case.warps * case.counts_cycles, SMALL_BYTES)
        # All go before any comes, so that two large arrays of different points never coexist.
        for role, memory in list(self._buffers.items()):
            if memory.size_bytes != sizes[role]:
                self._release(role)
        for role in sizes.keys() - self._buffers.keys():
            self._buffers[role] = self.device.allocate(sizes[role])
        held, self._contents = self._contents, None
        if isinstance(case.data, PointerCycle):
            self._link(case, case.data)
        elif case.data != held:
            self._fill(case.data)
        self._contents = case.data

    def call(self, case: Case, steps: int) -> Call:
        roles = ("in", "out", "cycles") if self.target.cuda else ("in", "out")
        return Call(
            self.kernel(case.source, case.kernel),
            (case.blocks, 1, 1),
            (case.threads, 1, 1),
            (*(self._buffers[role] for role in roles), *map(np.uint32, case.scalars(steps))),
            case.shared_bytes,
        )

    def write_input(self, array: NDArray[Any]) -> None:
        self._contents = None
        self.device.upload(self._buffers["in"], array)

    def read_output(self, dtype: type[np.generic], count: int) -> NDArray[Any]:
        return self.device.download(self._buffers["out"], dtype, count)

    def read_cycles(self, case: Case) -> NDArray[np.uint64]:
        """What each warp of the last launch reported."""
        return self.device.download(self._buffers["cycles"], np.uint64, case.warps)

    def close(self) -> None:
        """Freeing would wait for a kernel that hangs, so a lost device is left to its `close`."""
        if not self.device.lost:
            for role in list(self._buffers):
                with contextlib.suppress(DeviceError):
                    self._release(role)

    def _release(self, role: str) -> None:
        if role == "in":
            self._contents = None
        self.device.free(self._buffers.pop(role))

    def _build(self, source: str, name: str) -> LoadedKernel:
        if not self.target.cuda:
            text = "".join((KERNELS / f"{stem}.cl").read_text() for stem in ("common", source))
            defines = {"ON_CPU": "1"} if self.target.cpu else {}
            return self.device.compile(text, name, BuildOptions(defines, flags=("-w",)))
        if source not in self._binaries:
            info = self.device.info
            options = info.runnable(BuildOptions())
            binaries = list_kernels(KERNELS / f"{source}.cu", info.arch or "", options)
            self._binaries[source] = {binary.name: binary for binary in binaries}
        return self.device.load(self._binaries[source][name])

    def _fill(self, data: Random) -> None:
        tile = random_array(replace(data, size_bytes=min(data.size_bytes, _TILE_BYTES)))
        for offset_bytes in range(0, data.size_bytes, tile.nbytes):
            self.device.upload(self._buffers["in"], tile, offset_bytes)

    def _link(self, case: Case, chain: PointerCycle) -> None:
        """Link the chain, and follow it once round, so that the caches hold what they then will."""
        threads = self.target.threads
        linking = replace(
            case,
            kernel="link_chain",
            blocks=-(-chain.links // threads),
            threads=threads,
            arguments=(chain.links, chain.stride_bytes, chain.skew_bytes),
        )
        self.device.run(self.call(linking, power_of_two_above(chain.links) - 1))
        # In pieces, since a card that drives a display stops a kernel after two seconds.
        steps = -(-chain.links // LOADS_PER_CHASE_STEP)
        for done in range(0, steps, 1 << 14):
            self.device.run(self.call(case, min(steps - done, 1 << 14)))
