"""Generators of calibration kernels: what one is, and the built-in ones."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from kernelcast.symbolic.extra import require_loopy
from kernelcast.symbolic.records import LoopyKernel

FLOATS = ("float32", "float64")
_GRID = {"threads": (256,), "groups": (512, 1024)}
_WIDE_GRID = {**_GRID, "groups": (2048, 4096)}
_VALUES = 16
"""Independent chains: enough to hide a unit's latency, and few enough to stay in registers."""
_STEPS = {
    "madd": "v[j] * 0.9921875 + 0.0078125",
    "add": "v[j] + 0.0078125",
    "mul": "v[j] * 0.99999237060546875",
    "div": "v[j] / 1.00000762939453125",
}
"""Rounding keeps a compiler from folding these. The constants are exact in float32, since loopy
takes any other for a float64."""

Built = tuple[LoopyKernel, Mapping[str, int]]


@dataclass(frozen=True)
class Generator:
    """Makes one calibration kernel for each combination of its arguments' values."""

    name: str
    """Also its first tag."""
    build: Callable[..., Built] = field(repr=False)
    """Takes each argument by keyword, and returns a loopy kernel and its sizes."""
    arguments: Mapping[str, tuple[int, ...] | tuple[str, ...]] = field(default_factory=dict)
    """Each argument's default values: words, or whole numbers."""
    tags: tuple[str, ...] = ()
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The words that an argument accepts, where there are more than its defaults."""
    least: Mapping[str, int] = field(default_factory=dict)
    """The least value of a number, where it is not 1."""


@functools.cache
def _grid_kernel(
    name: str,
    body: str,
    threads: int,
    dtype: str = "float32",
    arrays: tuple[tuple[str, str], ...] = (),
    unrolled: tuple[tuple[str, int], ...] = (),
    local: tuple[int, ...] = (),
    repeats: bool = False,
) -> LoopyKernel:
    """`body`, in order, for work-item `l` of group `g`. `t` counts `iterations` if it `repeats`.

    `arrays` are global, each with its length. `local` is the shape of `tile`.
    """
    lp = require_loopy()
    sizes = ("groups", "iterations") if repeats else ("groups",)
    extents = {"g": "groups", "l": threads, **({"t": "iterations"} if repeats else {})}
    extents |= dict(unrolled)
    data = [lp.GlobalArg(array, dtype, shape=length) for array, length in arrays]
    data += [lp.ValueArg(size, "int32") for size in sizes]
    if local:
        data.append(lp.TemporaryVariable("tile", dtype, local, lp.AddressSpace.LOCAL))
    kernel = lp.make_kernel(
        [f"{{[{iname}]: 0 <= {iname} < {extent}}}" for iname, extent in extents.items()],
        f"for g, l\n{body}\nend",
        data,
        name=name,
        assumptions=" and ".join(f"{size} >= 1" for size in sizes),
        seq_dependencies=True,
        lang_version=(2018, 2),
    )
    return lp.tag_inames(kernel, {"g": "g.0", "l": "l.0"} | {each: "unr" for each, _ in unrolled})


def arithmetic(op: str, dtype: str, iterations: int, threads: int, groups: int) -> Built:
    body = f"""
        <{dtype}> v[i] = l + i + 1
        for t
            v[j] = {_STEPS[op]}
        end
        out[{threads}*g + l] = {" + ".join(f"v[{n}]" for n in range(_VALUES))}
    """
    arrays, unrolled = (("out", f"{threads}*groups"),), (("i", _VALUES), ("j", _VALUES))
    kernel = _grid_kernel("arithmetic", body, threads, dtype, arrays, unrolled, repeats=True)
    return kernel, {"groups": groups, "iterations": iterations}


def local_memory(
    dtype: str, loads: int, stores: int, stride: int, iterations: int, threads: int, groups: int
) -> Built:
    """The barriers keep a compiler from holding the tile in registers."""
    rows, step = max(loads, stores), max(stride, 1)
    body = f"""
        <{dtype}> total = 0
        tile[i, {step}*l] = l
        for t
            tile[j, {step}*l] = t
            ... lbarrier
            total = total + tile[k, {stride}*l]
            ... lbarrier
        end
        out[{threads}*g + l] = total
    """
    arrays, unrolled = (("out", f"{threads}*groups"),), (("i", rows), ("j", stores), ("k", loads))
    tile = (rows, step * threads)
    kernel = _grid_kernel("local_memory", body, threads, dtype, arrays, unrolled, tile, True)
    return kernel, {"groups": groups, "iterations": iterations}


def global_memory(
    dtype: str, loads: int, stride: int, store_stride: int, threads: int, groups: int
) -> Built:
    """Sums `loads` arrays. With a stride of 0, a group's work-items all read one element."""
    item = f"({threads}*g + l)"
    index, length = (f"{stride}*{item}", stride * threads) if stride else ("g", 1)
    inputs = [f"in{n}" for n in range(loads)]
    value = " + ".join(f"{name}[{index}]" for name in inputs) or "1"
    arrays = (
        *((name, f"{length}*groups") for name in inputs),
        ("out", f"{store_stride * threads}*groups"),
    )
    body = f"out[{store_stride}*{item}] = {value}"
    return _grid_kernel("global_memory", body, threads, dtype, arrays), {"groups": groups}


def overlap(dtype: str, iterations: int, threads: int, groups: int) -> Built:
    """A copy with four multiply-adds an iteration: bound by memory at first, then by them."""
    body = f"""
        <{dtype}> x = in0[{threads}*g + l]
        <{dtype}> v[i] = x + i
        for t
            v[j] = v[j] * 0.9921875 + 0.0078125
        end
        out[{threads}*g + l] = v[0] + v[1] + v[2] + v[3]
    """
    arrays = tuple((name, f"{threads}*groups") for name in ("in0", "out"))
    kernel = _grid_kernel("overlap", body, threads, dtype, arrays, (("i", 4), ("j", 4)), (), True)
    return kernel, {"groups": groups, "iterations": iterations}


def barrier(iterations: int, threads: int, groups: int) -> Built:
    body = f"""
        for t
            ... lbarrier
        end
        out[{threads}*g + l] = 1
    """
    arrays = (("out", f"{threads}*groups"),)
    kernel = _grid_kernel("barriers", body, threads, arrays=arrays, repeats=True)
    return kernel, {"groups": groups, "iterations": iterations}


def empty(threads: int, groups: int) -> Built:
    return _grid_kernel("empty", "... nop", threads), {"groups": groups}


BUILT_IN = (
    Generator(
        "arithmetic",
        arithmetic,
        {"op": ("madd", "add", "mul"), "dtype": FLOATS[:1], "iterations": (32,), **_GRID},
        ("on_chip",),
        {"op": tuple(_STEPS), "dtype": FLOATS},
    ),
    Generator(
        "local",
        local_memory,
        {
            "dtype": FLOATS[:1],
            "loads": (4, 16),
            "stores": (1, 4),
            "stride": (1,),
            "iterations": (8,),
            **_GRID,
        },
        ("on_chip", "memory"),
        {"dtype": FLOATS},
        {"stride": 0},
    ),
    Generator(
        "global",
        global_memory,
        {
            "dtype": FLOATS[:1],
            "loads": (1, 4),
            "stride": (0, 1, 2),
            "store_stride": (1,),
            **_WIDE_GRID,
        },
        ("memory",),
        {"dtype": FLOATS},
        {"loads": 0, "stride": 0},
    ),
    Generator(
        "overlap",
        overlap,
        {"dtype": FLOATS[:1], "iterations": (1, 4, 16, 64), **_GRID, "groups": (2048,)},
        choices={"dtype": FLOATS},
    ),
    Generator("barrier", barrier, {"iterations": (16, 64), **_GRID}, ("overhead",)),
    Generator("empty", empty, {**_GRID, "groups": (1, 1024, 16384)}, ("overhead", "launch")),
)
