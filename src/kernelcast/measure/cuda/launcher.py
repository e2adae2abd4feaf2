"""Checks a call against the card, and lays it out for `cuLaunchKernel`."""

import math
from typing import Any

import numpy as np

from kernelcast.errors import LaunchError
from kernelcast.measure.cuda.driver import Driver
from kernelcast.measure.device import Call, DeviceArgument, DeviceInfo, Local, Memory

_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)
_PORTABLE_CLUSTER = 8


class Launcher:
    """A call that can be launched any number of times."""

    def __init__(self, driver: Driver, info: DeviceInfo, call: Call) -> None:
        _check_shape(call)
        _allow_shared(driver, info, call)
        self._cluster = _cluster_attribute(driver, info, call)
        self._driver, self.call = driver, call
        self._values = [np.frombuffer(raw, np.uint8).copy() for raw in _parameters(call)]
        self._pointers = np.array([value.ctypes.data for value in self._values], np.uintp)

    def launch(self, stream: Any) -> None:
        call, pointers = self.call, self._pointers.ctypes.data if self._values else 0
        if self._cluster is None:
            shape = (*call.grid, *call.block, call.shared_bytes)
            self._driver("cuLaunchKernel", call.kernel.handle, *shape, stream, pointers, 0)
            return
        config = self._driver.api.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = call.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = call.block
        config.sharedMemBytes, config.hStream = call.shared_bytes, stream
        config.attrs, config.numAttrs = [self._cluster], 1
        self._driver("cuLaunchKernelEx", config, call.kernel.handle, pointers, 0)


def _cluster_attribute(driver: Driver, info: DeviceInfo, call: Call) -> Any:
    """None where the launch has no cluster, or the kernel declares its own."""
    size, binary, api = math.prod(call.cluster), call.kernel.binary, driver.api
    if size == 1 or (binary and binary.required_cluster):
        return None
    if int((info.arch or "0").removeprefix("sm_")) < 90:
        raise LaunchError(f"{info.name} has no clusters, which need Hopper or later")
    if any(blocks % extent for blocks, extent in zip(call.grid, call.cluster, strict=True)):
        raise LaunchError(f"the grid {call.grid} must be a multiple of the cluster {call.cluster}")
    if size > _PORTABLE_CLUSTER:
        allowance = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        driver("cuFuncSetAttribute", call.kernel.handle, allowance, 1)
    attribute = api.CUlaunchAttribute()
    attribute.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    extents = attribute.value.clusterDim
    extents.x, extents.y, extents.z = call.cluster
    return attribute


def _check_shape(call: Call) -> None:
    for name, shape, largest in (
        ("grid", call.grid, _LARGEST_GRID),
        ("block", call.block, _LARGEST_BLOCK),
    ):
        for axis, size, most in zip("xyz", shape, largest, strict=True):
            if not 1 <= size <= most:
                raise LaunchError(f"the {name}'s {axis} is {size}; it must be from 1 to {most}")
    kernel = call.kernel
    if (threads := math.prod(call.block)) > kernel.threads_per_block:
        raise LaunchError(
            f"a block of {threads} threads is over the limit of {kernel.threads_per_block} for "
            f"{kernel.name}; use a smaller block"
        )
    if kernel.binary and kernel.binary.required_block not in (None, call.block):
        raise LaunchError(
            f"{kernel.name} must be launched with a block of {kernel.binary.required_block}"
        )


def _allow_shared(driver: Driver, info: DeviceInfo, call: Call) -> None:
    """A block gets more than 48 KiB only if its kernel opts in."""
    if not call.shared_bytes:
        return
    names, function = driver.api.CUfunction_attribute, call.kernel.handle
    static_bytes = driver("cuFuncGetAttribute", names.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
    if (total_bytes := static_bytes + call.shared_bytes) > info.shared_per_block_bytes:
        raise LaunchError(
            f"a block needs {total_bytes:,} bytes of shared memory, but {info.name} allows "
            f"{info.shared_per_block_bytes:,}; use less"
        )
    allowance = names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    if call.shared_bytes > driver("cuFuncGetAttribute", allowance, function):
        driver("cuFuncSetAttribute", function, allowance, call.shared_bytes)


def _parameters(call: Call) -> list[bytes]:
    """The driver copies each parameter's size from its pointer, unchecked, so check it here."""
    name, binary = call.kernel.name, call.kernel.binary
    if binary is None:
        raise LaunchError(f"{name} was not loaded on a CUDA device")
    if len(call.arguments) != len(binary.parameters):
        raise LaunchError(f"got {len(call.arguments)} arguments for {binary.signature}")
    values = list(map(_raw, call.arguments))
    for number, (value, parameter) in enumerate(zip(values, binary.parameters, strict=True), 1):
        if len(value) != parameter.size:
            raise LaunchError(
                f"argument {number} of {name} has {len(value)} bytes, but its parameter has "
                f"{parameter.size}\n  {binary.signature}"
            )
    return values


def _raw(argument: DeviceArgument) -> bytes:
    if isinstance(argument, Memory):
        return np.uint64(argument.address or 0).tobytes()
    if isinstance(argument, Local):
        raise LaunchError("CUDA has no __local parameters; give dynamic shared memory")
    if isinstance(argument, np.generic):
        return argument.tobytes()
    if isinstance(argument, bytes):
        return argument
    raise LaunchError(f"{argument!r} has no size; give a NumPy scalar, such as np.int32(1)")
