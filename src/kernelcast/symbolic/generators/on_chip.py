"""Kernels of arithmetic and of local memory."""

from kernelcast.symbolic.generators.generator import FLOATS, GRID, Built, Generator, grid_kernel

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


def arithmetic(op: str, dtype: str, iterations: int, threads: int, groups: int) -> Built:
    body = f"""
        <{dtype}> v[i] = l + i + 1
        for t
            v[j] = {_STEPS[op]}
        end
        out[{threads}*g + l] = {" + ".join(f"v[{n}]" for n in range(_VALUES))}
    """
    arrays, unrolled = (("out", f"{threads}*groups"),), (("i", _VALUES), ("j", _VALUES))
    kernel = grid_kernel("arithmetic", body, threads, dtype, arrays, unrolled, repeats=True)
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
    kernel = grid_kernel("local_memory", body, threads, dtype, arrays, unrolled, tile, True)
    return kernel, {"groups": groups, "iterations": iterations}


GENERATORS = (
    Generator(
        "arithmetic",
        arithmetic,
        {"op": ("madd", "add", "mul"), "dtype": FLOATS[:1], "iterations": (32,), **GRID},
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
            **GRID,
        },
        ("on_chip", "memory"),
        {"dtype": FLOATS},
        {"stride": 0},
    ),
)
