"""How many blocks an SM holds at once, and how much L1 they leave."""

from kernelcast.errors import KernelcastError, LaunchError
from kernelcast.forecast import Occupancy, Resource
from kernelcast.gpus.gpu import Gpu, Limits

_WARP_THREADS = 32
_PARTITIONS = 4
"""Each scheduler owns a quarter of the register file, and a warp cannot straddle two."""


def occupancy(
    gpu: Gpu, block_threads: int, registers: int, shared_bytes: int = 0, barriers: int = 1
) -> Occupancy:
    """Occupancy as the CUDA runtime computes it.

    `registers` is per thread. `shared_bytes` is a block's static and dynamic shared memory, without
    what the driver reserves; the kernel is taken to have opted in to more than 48 KiB.
    """
    limits = _limits(gpu)
    if block_threads < 1:
        raise LaunchError(f"a block needs at least one thread, not {block_threads}")
    asked = {"registers": registers, "shared memory": shared_bytes, "barriers": barriers}
    for resource, amount in asked.items():
        if amount < 0:
            raise LaunchError(f"{resource} cannot be negative: {amount}")

    warps = _round_up(block_threads, _WARP_THREADS) // _WARP_THREADS
    blocks: dict[Resource, int] = {
        "warps": limits.warps_per_sm // warps if block_threads <= limits.threads_per_block else 0,
        "blocks": limits.blocks_per_sm,
    }
    if registers:
        blocks["registers"] = _warps_by_registers(limits, registers) // warps
    if allocated := _allocated_shared_bytes(limits, shared_bytes):
        fits = allocated <= limits.shared_per_block_bytes + limits.shared_reserved_bytes
        blocks["shared"] = limits.shared_per_sm_bytes // allocated if fits else 0
    if barriers and limits.barriers_per_sm:
        blocks["barriers"] = limits.barriers_per_sm // barriers
    scarcest = min(blocks, key=blocks.__getitem__)
    return Occupancy(blocks[scarcest], blocks[scarcest] * warps, scarcest)


def l1_bytes(gpu: Gpu, shared_bytes_per_block: int, blocks_per_sm: int) -> int:
    """The L1 cache left after the smallest shared-memory carve-out that holds these blocks."""
    limits = _limits(gpu)
    needed = blocks_per_sm * _allocated_shared_bytes(limits, shared_bytes_per_block)
    enough = [kib * 1024 for kib in limits.shared_carveouts_kib if kib * 1024 >= needed]
    if not enough:
        raise LaunchError(
            f"{blocks_per_sm} blocks need {needed} bytes of shared memory, but the largest "
            f"carve-out of {gpu.name} is {max(limits.shared_carveouts_kib)} KiB"
        )
    return max(0, limits.l1_and_shared_bytes - min(enough))


def _limits(gpu: Gpu) -> Limits:
    if gpu.limits is None and gpu.vendor != "nvidia":
        raise KernelcastError(
            f"occupancy follows CUDA's rules and needs [limits], which {gpu.name} lacks; "
            "choose an NVIDIA card"
        )
    if gpu.limits is None:
        raise KernelcastError(
            f"occupancy needs the [limits] of {gpu.name}; add them to its GPU file, "
            'or give it a base such as base = "sm_86"'
        )
    return gpu.limits


def _round_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit


def _warps_by_registers(limits: Limits, registers: int) -> int:
    per_warp = _round_up(registers * _WARP_THREADS, limits.register_granularity)
    largest = _round_up(limits.registers_per_thread * _WARP_THREADS, limits.register_granularity)
    if per_warp > largest:
        return 0
    return limits.registers_per_sm // _PARTITIONS // per_warp * _PARTITIONS


def _allocated_shared_bytes(limits: Limits, shared_bytes: int) -> int:
    return _round_up(shared_bytes + limits.shared_reserved_bytes, limits.shared_granularity_bytes)
