"""From a Triton kernel and its arguments to the cubin and the launch that Triton would make.

Nothing here imports Triton until it is needed, and nothing touches a driver.
"""

from kernelcast.toolchain.triton.compiled import (
    Compiled,
    cached_kernels,
    is_cache_folder,
    read_cache_folder,
)
from kernelcast.toolchain.triton.compiler import compile_call, from_object, is_compiled_object
from kernelcast.toolchain.triton.decorators import TritonCall, calls, jit_function, option_names
from kernelcast.toolchain.triton.host import Host, hosted, import_triton
from kernelcast.toolchain.triton.launcher import lowered_launch
from kernelcast.toolchain.triton.script import load_script_kernel, script_kernels, split_kernel_path
from kernelcast.toolchain.triton.tensors import Tensor, stand_in

__all__ = [
    "Compiled",
    "Host",
    "Tensor",
    "TritonCall",
    "cached_kernels",
    "calls",
    "compile_call",
    "from_object",
    "hosted",
    "import_triton",
    "is_cache_folder",
    "is_compiled_object",
    "jit_function",
    "load_script_kernel",
    "lowered_launch",
    "option_names",
    "read_cache_folder",
    "script_kernels",
    "split_kernel_path",
    "stand_in",
]
