"""Kernels of barriers, and of nothing at all."""

from kernelcast.symbolic.generators.generator import GRID, Built, Generator, grid_kernel


def barrier(iterations: int, threads: int, groups: int) -> Built:
    body = f"""
        for t
            ... lbarrier
        end
        out[{threads}*g + l] = 1
    """
    arrays = (("out", f"{threads}*groups"),)
    kernel = grid_kernel("barriers", body, threads, arrays=arrays, repeats=True)
    return kernel, {"groups": groups, "iterations": iterations}


def empty(threads: int, groups: int) -> Built:
    return grid_kernel("empty", "... nop", threads), {"groups": groups}


GENERATORS = (
    Generator("barrier", barrier, {"iterations": (16, 64), **GRID}, ("overhead",)),
    Generator("empty", empty, {**GRID, "groups": (1, 1024, 16384)}, ("overhead", "launch")),
)
