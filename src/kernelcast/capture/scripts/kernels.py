"""A script's Triton kernels: their code and their launches."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath
from typing import Any

from kernelcast import __version__
from kernelcast.capture.device.binder import Binder
from kernelcast.capture.device.code import DeviceKernel
from kernelcast.capture.device.memory import Allocation
from kernelcast.capture.device.properties import limits_of
from kernelcast.capture.device.values import Shape
from kernelcast.capture.scripts.requests import Script, request
from kernelcast.capture.scripts.triton_arguments import map_bytes, packed
from kernelcast.errors import LaunchError
from kernelcast.forecaster.admission import admit
from kernelcast.gpus import occupancy
from kernelcast.launch import Launch
from kernelcast.launch_files import Caller
from kernelcast.toolchain.cache import CacheEntry
from kernelcast.toolchain.call_sites import has_misleading_lines
from kernelcast.toolchain.cubin import Cubin
from kernelcast.toolchain.described import Description, described


def refusable(function: Callable[..., Any]) -> Callable[..., Any]:
    """A request that the card may refuse. The script then raises an error at its own line."""

    @functools.wraps(function)
    def answer(*args: Any, **fields: Any) -> dict[str, Any]:
        try:
            return {"value": function(*args, **fields)}
        except LaunchError as error:
            return {"refused": str(error)}

    return request(answer)


@request
def kernel_resources(script: Script, name: str, data: bytes) -> tuple[int, int, int]:
    """Its registers, its words of local memory, and the most threads that a block can have."""
    binary, gpu = Cubin(data, name).describe(name), script.device.gpu
    sizes = range(limits_of(gpu).threads_per_block, 0, -32)
    most = next((n for n in sizes if occupancy(gpu, n, binary.registers, 0).blocks_per_sm), 0)
    return binary.registers, binary.stack_bytes // 4, most


@request
def load_kernel(script: Script, name: str, data: bytes, ptx: str, **facts: Any) -> int:
    """Its number. `facts` are the other fields of a `Description`."""
    description = Description(**facts, ptx=ptx * has_misleading_lines(ptx))
    script.kernels.append(script.device.load(described(data, description)).kernel(name))
    return len(script.kernels) - 1


@request
def inductor_folder(script: Script) -> str:
    """In place of the user's own, for the code that torch.compile writes.

    It also keeps the forecasts by which max-autotune chose, which hold for one card and version.
    """
    folder = CacheEntry.of("inductor", repr(script.device.gpu), __version__).folder(
        {PurePath("made"): b""}
    )
    return str(folder / "torchinductor_code")


@refusable
def tensor_map(script: Script, **fields: Any) -> str:
    return map_bytes(script.device, **fields).hex()


@refusable
def kernel_steering(script: Script, **launch: Any) -> list[int]:
    """Checks a launch, and gives the allocations whose contents may steer it."""
    kernel, shape, raw = launch_parts(script, **launch)
    plain = Launch(shape.grid, shape.block, (), shape.shared_bytes, cluster=shape.cluster)
    admit(kernel.binary, plain, script.device.gpu)
    return _addresses(Binder(script.device, kernel).bind(shape, raw)[1].steering)


@request
def launch_kernel(
    script: Script, rules: list[str], place: Sequence[Any], **launch: Any
) -> list[int]:
    """The allocations that it may write. `rules` are a `KernelEntry`'s `triton`."""
    kernel, shape, raw = launch_parts(script, **launch)
    uses = script.device.launch(kernel, shape, raw, script.in_graph, tuple(rules), Caller(*place))
    passed = dict(zip((p.name for p in kernel.binary.parameters), launch["values"], strict=True))
    if kernel.effects.stores_tensors and passed.get("global_scratch"):
        # It makes tensor maps there, and the SASS does not tell which buffers those point to.
        for allocation in uses.reached.keys() - uses.steering.keys():
            script.device.results.forget(allocation)
            uses.spoiled.add(allocation)
    return _addresses(uses.written | uses.spoiled)


def launch_parts(
    script: Script, number: int, shape: Sequence[Any], values: Sequence[Any]
) -> tuple[DeviceKernel, Shape, bytes]:
    kernel, (grid, block, cluster, shared_bytes) = script.kernels[number], shape
    raw = packed(script.device, kernel.binary, values)
    return kernel, Shape(tuple(grid), tuple(block), tuple(cluster), shared_bytes), raw


def _addresses(held: Iterable[object]) -> list[int]:
    return sorted(each.address for each in held if isinstance(each, Allocation))
