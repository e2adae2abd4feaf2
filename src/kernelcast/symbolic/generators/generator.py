"""What a generator is, and the frame that the built-in ones share."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from kernelcast.symbolic.extra import require_loopy
from kernelcast.symbolic.records import LoopyKernel

FLOATS = ("float32", "float64")
GRID = {"threads": (256,), "groups": (512, 1024)}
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
def grid_kernel(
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
