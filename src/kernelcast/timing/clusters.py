"""How many clusters of blocks a card holds at once."""

from kernelcast.gpus import Gpu
from kernelcast.sass.costs import timing_of


def resident_clusters(gpu: Gpu, size: int, blocks_per_sm: int) -> int:
    """A cluster lies within one GPC. SMs are taken to be dealt to the GPCs evenly, in pairs."""
    if size <= 2:
        return gpu.sms * blocks_per_sm // size
    pairs, gpcs = gpu.sms // 2, -(-gpu.sms // timing_of(gpu).gpc_sms)
    return sum(2 * ((pairs + n) // gpcs) * blocks_per_sm // size for n in range(gpcs))
