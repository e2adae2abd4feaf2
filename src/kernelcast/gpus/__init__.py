"""Cards: the `Gpu` record, the files that fill it, and occupancy."""

from kernelcast.forecast import Occupancy
from kernelcast.gpus.adjust import adjusted, held_at
from kernelcast.gpus.catalogue import load_gpu, shipped_gpus
from kernelcast.gpus.gpu import Gpu, Limits, Origin, Power, Rates, Timing
from kernelcast.gpus.libraries import Libraries
from kernelcast.gpus.residency import l1_bytes, occupancy
from kernelcast.gpus.writer import gpu_to_toml

__all__ = [
    "Gpu",
    "Libraries",
    "Limits",
    "Occupancy",
    "Origin",
    "Power",
    "Rates",
    "Timing",
    "adjusted",
    "gpu_to_toml",
    "held_at",
    "l1_bytes",
    "load_gpu",
    "occupancy",
    "shipped_gpus",
]
