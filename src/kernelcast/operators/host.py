"""What it costs the host to hand a piece of work to the card."""

from kernelcast.gpus import Gpu
from kernelcast.launch_files import LibraryEntry
from kernelcast.operators.passes import libraries_of

_BY_A_LIBRARY = {"product": 1, "convolution": 2, "attention": 2, "recurrent": 2, "norm": 1}
"""How many times `host_library_s` each kind spends on descriptors and on choosing a kernel."""
_CHECK_SHARE = 0.15
"""Assumed: what checking a tensor of a list costs, over allocating one."""


def operator_host_s(entry: LibraryEntry, launches: int, gpu: Gpu) -> float:
    figures = libraries_of(gpu)
    own_s = _BY_A_LIBRARY.get(entry.kind or "", 0) * figures.host_library_s
    own_s += (launches - 1) * figures.host_launch_s
    if "::" not in entry.library:  # a program calls the library itself
        return own_s + figures.host_launch_s
    made = len({x.buffer for x in entry.writes} - {x.buffer for x in entry.reads})
    tensors = (
        max(made - 1, 0) + _CHECK_SHARE * max(len(entry.reads) - 3, 0)
    ) * figures.host_tensor_s
    return own_s + figures.host_operator_s + entry.host_calls * figures.host_call_s + tensors


def triton_host_s(is_compiled: bool, gpu: Gpu) -> float:
    figures = libraries_of(gpu)
    return figures.host_compiled_s if is_compiled else figures.host_triton_s
