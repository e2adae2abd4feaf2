"""Every form of launch, and what a card would refuse."""

import functools
import math
from typing import NamedTuple

from kernelcast.capture.device.code import DeviceKernel
from kernelcast.capture.device.values import Shape
from kernelcast.capture.programs.calls.kernels import (
    LARGE_CLUSTERS,
    blocks_per_sm,
    most_shared_bytes,
    required_cluster,
)
from kernelcast.capture.programs.calls.table import Int, Stream, call, stream_of
from kernelcast.capture.programs.graphs import Work
from kernelcast.capture.programs.process import CallError, Process, Status
from kernelcast.errors import LaunchError
from kernelcast.forecaster.admission import admit, check_launch
from kernelcast.gpus.properties import card_properties
from kernelcast.launch import Dim3, Launch
from kernelcast.timing.clusters import resident_clusters

_COOPERATIVE, _CLUSTER = 2, 4
"""Of `cudaLaunchAttributeID`."""
_ATTRIBUTE_BYTES = 72
_PORTABLE_CLUSTER, _LARGEST_CLUSTER = 8, 16
_BUFFER_POINTER = 1


class Config(NamedTuple):
    shape: Shape
    stream: Stream
    cooperative: bool = False


def _dim3(first: int, second: int) -> Dim3:
    """One that was passed by value, in two words."""
    return first & 0xFFFFFFFF, first >> 32, second & 0xFFFFFFFF


def _config(process: Process, address: int, layout: str) -> Config:
    x, y, z, *block, shared, stream, attributes, count = process.host.get(address, layout)
    cluster, cooperative = (1, 1, 1), False
    for number in range(count):
        which, *value = process.host.get(attributes + number * _ATTRIBUTE_BYTES, "i4x3I")
        cluster = (value[0], value[1], value[2]) if which == _CLUSTER else cluster
        cooperative |= which == _COOPERATIVE and bool(value[0])
    shape = Shape((x, y, z), (block[0], block[1], block[2]), cluster, shared)
    return Config(shape, stream_of(process, stream), cooperative)


def _parameters(process: Process, kernel: DeviceKernel, arguments: int, extra: int) -> bytes:
    host, parameters = process.host, kernel.binary.parameters
    raw = bytearray(max((each.offset + each.size for each in parameters), default=0))
    if parameters and not arguments:
        while extra and (pair := host.get(extra, "2Q"))[0]:
            if pair[0] == _BUFFER_POINTER:
                return host.peer.pull([(pair[1], len(raw))])[0]
            extra += 16
        raise CallError
    spans = [(arguments + 8 * number, each.size) for number, each in enumerate(parameters)]
    for each, value in zip(parameters, host.peer.pull(spans, indirect=True), strict=True):
        raw[each.offset : each.offset + each.size] = value
    return bytes(raw)


def _refusal(process: Process, kernel: DeviceKernel, config: Config) -> tuple[Status, str] | None:
    gpu, (grid, block, cluster, shared) = process.gpu, config.shape
    launch, status = Launch(grid, block), Status.INVALID_CONFIGURATION
    try:
        check_launch(launch, gpu)
        if shared > (most := most_shared_bytes(kernel)):
            cause = (
                f"{shared:,} bytes of dynamic shared memory, with the kernel's limit at {most:,}"
            )
            return Status.INVALID_VALUE, f"it asks for {cause}; raise it with cudaFuncSetAttribute"
        if math.prod(cluster) > _PORTABLE_CLUSTER and not kernel.attributes.get(LARGE_CLUSTERS):
            return Status.INVALID_CLUSTER_SIZE, "clusters of over 8 blocks have to be allowed first"
        status = Status.INVALID_CLUSTER_SIZE if math.prod(cluster) != 1 else Status.OUT_OF_RESOURCES
        resident = admit(kernel.binary, Launch(grid, block, (), shared, cluster=cluster), gpu)
    except LaunchError as error:
        return status, str(error)
    if config.cooperative and launch.blocks > resident.blocks_per_sm * gpu.sms:
        return Status.COOPERATIVE_LAUNCH_TOO_LARGE, "its blocks cannot all run at once"
    return None


def launching(
    process: Process, handle: int, config: Config, arguments: int, extra: int = 0
) -> Work:
    kernel = process.kernel(handle)
    shape = config.shape._replace(cluster=required_cluster(kernel) or config.shape.cluster)
    if (
        key := (kernel, shape, config.cooperative, *kernel.attributes.items())
    ) not in process.allowed:
        if refusal := _refusal(process, kernel, config._replace(shape=shape)):
            process.recording.note(
                f"a launch of {kernel.label} is left out, as the card would refuse it: {refusal[1]}"
            )
            raise CallError(refusal[0])
        process.allowed.add(key)
    raw = _parameters(process, kernel, arguments, extra)

    def launch() -> None:
        process.use_stream(config.stream)
        uses = process.device.launch(kernel, shape, raw, process.streams.replaying)
        process.shared.used(uses.written | uses.spoiled)

    return launch


def _submit(process: Process, handle: int, config: Config, arguments: int, extra: int = 0) -> None:
    process.streams.submit(config.stream, launching(process, handle, config, arguments, extra))


def _by_runtime(
    cooperative: bool, process: Process, handle: int, grid: int, depth: int, block: int,
    block_depth: int, arguments: int, shared: int, stream: Stream,
) -> None:  # fmt: skip
    shape = Shape(_dim3(grid, depth), _dim3(block, block_depth), shared_bytes=shared)
    _submit(process, handle, Config(shape, stream, cooperative), arguments)


def _by_driver(
    cooperative: bool, process: Process, handle: int, x: Int, y: Int, z: Int, block_x: Int,
    block_y: Int, block_z: Int, shared: Int, stream: Stream, arguments: int, extra: int,
) -> None:  # fmt: skip
    shape = Shape((x, y, z), (block_x, block_y, block_z), shared_bytes=shared)
    _submit(
        process, handle, Config(shape, stream, cooperative), arguments, extra * (not cooperative)
    )


call("cudaLaunchKernel __cudaLaunchKernel")(functools.partial(_by_runtime, False))
call("cudaLaunchCooperativeKernel")(functools.partial(_by_runtime, True))
call("cuLaunchKernel")(functools.partial(_by_driver, False))
call("cuLaunchCooperativeKernel")(functools.partial(_by_driver, True))

_RUNTIME_CONFIG, _DRIVER_CONFIG = "6I3QI", "7I2QI"


@call("cudaLaunchKernelExC")
def launch_configured(process: Process, config: int, handle: int, arguments: int) -> None:
    _submit(process, handle, _config(process, config, _RUNTIME_CONFIG), arguments)


@call("cuLaunchKernelEx")
def launch_by_driver(
    process: Process, config: int, handle: int, arguments: int, extra: int
) -> None:
    _submit(process, handle, _config(process, config, _DRIVER_CONFIG), arguments, extra)


def _active_clusters(layout: str, process: Process, answer: int, handle: int, config: int) -> None:
    kernel, shape = process.kernel(handle), _config(process, config, layout).shape
    process.recording.told |= card_properties(process.gpu)
    size = math.prod(required_cluster(kernel) or shape.cluster)
    if size < 1 or (size > 1 and not card_properties(process.gpu)["clusterLaunch"]):
        raise CallError(Status.INVALID_CLUSTER_SIZE)
    blocks = blocks_per_sm(process, kernel, math.prod(shape.block), shape.shared_bytes)
    process.host.put(answer, "i", resident_clusters(process.gpu, size, blocks))


call("cudaOccupancyMaxActiveClusters")(functools.partial(_active_clusters, _RUNTIME_CONFIG))
call("cuOccupancyMaxActiveClusters")(functools.partial(_active_clusters, _DRIVER_CONFIG))


@call("cudaOccupancyMaxPotentialClusterSize cuOccupancyMaxPotentialClusterSize")
def largest_cluster(process: Process, answer: int, handle: int) -> None:
    kernel, properties = process.kernel(handle), card_properties(process.gpu)
    process.recording.told["clusterLaunch"] = properties["clusterLaunch"]
    largest = _LARGEST_CLUSTER if kernel.attributes.get(LARGE_CLUSTERS) else _PORTABLE_CLUSTER
    size = math.prod(required_cluster(kernel) or [largest])
    process.host.put(answer, "i", size * properties["clusterLaunch"])
