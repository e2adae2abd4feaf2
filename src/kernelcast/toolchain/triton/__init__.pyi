# `__init__.py` imports each name from here on first use.

from .compiled import Compiled as Compiled
from .compiled import cached_kernels as cached_kernels
from .compiled import read_cache_folder as read_cache_folder
from .compiler import compile_call as compile_call
from .compiler import from_object as from_object
from .compiler import is_compiled_object as is_compiled_object
from .decorators import TritonCall as TritonCall
from .decorators import calls as calls
from .decorators import jit_function as jit_function
from .decorators import option_names as option_names
from .host import Host as Host
from .host import hosted as hosted
from .host import import_triton as import_triton
from .launcher import lowered_launch as lowered_launch
from .paths import is_cache_folder as is_cache_folder
from .paths import split_kernel_path as split_kernel_path
from .script import load_script_kernel as load_script_kernel
from .script import script_kernels as script_kernels
from .tensors import Tensor as Tensor
from .tensors import stand_in as stand_in
