"""Kernels of global accesses, alone and beside arithmetic."""

from kernelcast.symbolic.generators.generator import FLOATS, GRID, Built, Generator, grid_kernel

_GRID = {**GRID, "groups": (2048, 4096)}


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
    return grid_kernel("global_memory", body, threads, dtype, arrays), {"groups": groups}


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
    kernel = grid_kernel("overlap", body, threads, dtype, arrays, (("i", 4), ("j", 4)), (), True)
    return kernel, {"groups": groups, "iterations": iterations}


GENERATORS = (
    Generator(
        "global",
        global_memory,
        {"dtype": FLOATS[:1], "loads": (1, 4), "stride": (0, 1, 2), "store_stride": (1,), **_GRID},
        ("memory",),
        {"dtype": FLOATS},
        {"loads": 0, "stride": 0},
    ),
    Generator(
        "overlap",
        overlap,
        {"dtype": FLOATS[:1], "iterations": (1, 4, 16, 64), **GRID, "groups": (2048,)},
        choices={"dtype": FLOATS},
    ),
)
