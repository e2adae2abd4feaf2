"""Hot loops: compiled once, then run from kernelcast's cache.

Importing Numba takes longer than a forecast. So the first call compiles a loop to machine code
and keeps that, and later processes load it with llvmlite alone. A loop takes C-contiguous arrays,
integers and named tuples of both; it allocates nothing, raises nothing and returns an integer.
"""

import contextlib
import ctypes
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from kernelcast.errors import KernelcastError
from kernelcast.support.files import cache_dir, mark_used, write_cached

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_helpers: dict[Callable[..., Any], bool] = {}
"""Each with whether it is inlined."""
_entries: dict[tuple[Any, ...], Any] = {}
_engines: list[Any] = []


def helper(function: F) -> F:
    """Mark a function that compiled loops call. Python can still call it too."""
    _helpers[function] = True
    return function


def subroutine(function: F) -> F:
    """A helper that is not inlined, as it is large or has many callers."""
    _helpers[function] = False
    return function


def compiled(function: Callable[P, int]) -> Callable[P, int]:
    """Run `function` as machine code."""

    @functools.wraps(function)
    def call(*arguments: P.args, **_: P.kwargs) -> int:
        return bound(function, *arguments)()

    return call


def bound(function: Callable[..., int], *arguments: Any) -> Callable[[], int]:
    """`function` as machine code, for many calls with the same arguments."""
    words: list[int] = []
    types: list[Any] = []
    for leaf in _leaves(arguments):
        if isinstance(leaf, np.ndarray):
            if not leaf.flags.c_contiguous:
                raise ValueError(f"{function.__name__} takes only contiguous arrays")
            words += (leaf.ctypes.data, *leaf.shape)
            types.append((leaf.dtype, leaf.ndim))
        else:
            words.append(leaf)
            types.append(None)
    if (entry := _entries.get(key := (function, *types))) is None:
        entry = _entries[key] = _ENTRY(_load(function, arguments, types))
    packed, result = (ctypes.c_int64 * len(words))(*words), (ctypes.c_int64 * 2)()

    def call(_kept_alive: object = arguments) -> int:
        entry(result, ctypes.byref(result, 8), packed)
        return int(result[0])

    return call


def peek(address: int, kind: type[np.integer]) -> int:
    """The integer of this type at an address of the process. Only compiled loops can call it."""
    raise NotImplementedError


def poke(address: int, kind: type[np.integer], value: int) -> None:
    """Store what `peek` loads. Only compiled loops can call it."""
    raise NotImplementedError


def fill(address: int, byte: int, size: int) -> None:
    """Store a byte so many times. Only compiled loops can call it."""
    raise NotImplementedError


def llvm_function(name: str, *operands: Any) -> Any:
    """One of LLVM's intrinsics, such as `fma`. Only compiled loops can call it."""
    raise NotImplementedError


def _leaves(arguments: tuple[Any, ...]) -> Iterator[Any]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _leaves(argument)
        else:
            yield argument


def _load(function: Callable[..., int], arguments: tuple[Any, ...], types: object) -> int:
    """The address of the compiled function."""
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=cpu, features=features, opt=2, jit=True
    )
    recipe = repr((function.__name__, types, cpu, features, llvmlite.__version__)).encode()
    key = hashlib.sha256(recipe + _sources(function)).hexdigest()[:24]
    name, stored = Path("native", f"{function.__name__}-{key}.o"), b""
    with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: no home folder
        stored = (cache_dir() / name).read_bytes()
        mark_used(cache_dir() / name)
    code = stored[32:]
    if hashlib.sha256(key.encode() + code).digest() != stored[:32]:
        from kernelcast.support.lowering import object_code

        if sys.stderr.isatty():
            print(f"First run: compiling {function.__name__.strip('_')}...", file=sys.stderr)
        code = object_code(
            function, arguments, _helpers, (peek, poke, fill, llvm_function), machine
        )
        with contextlib.suppress(KernelcastError, RuntimeError):
            write_cached(cache_dir() / name, hashlib.sha256(key.encode() + code).digest() + code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address("entry"))


def _sources(function: Callable[..., int]) -> bytes:
    """The text of the function's module, and of every kernelcast module that it imports from."""
    names: set[str] = set()
    pending, helpers = [function.__module__], set(map(id, _helpers))
    while pending:
        if (name := pending.pop()) not in names and name.startswith("kernelcast."):
            names.add(name)
            used = vars(sys.modules[name]).values()
            pending += [
                item.__module__ for item in used if isinstance(item, type) or id(item) in helpers
            ]
    files = [sys.modules[name].__file__ for name in sorted(names)]
    own = [Path(__file__), Path(__file__).with_name("lowering.py")]
    return b"".join(Path(file).read_bytes() for file in (*files, *own) if file)
