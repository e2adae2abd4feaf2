"""Spells out the arrays of a numba-cuda kernel, each of which is seven or more parameters."""

import itertools
import math
import re
from dataclasses import replace

import numpy as np

from kernelcast.binding.conversion.arrays import Target, converted
from kernelcast.errors import LaunchError
from kernelcast.launch import ELEMENT_BYTES, Argument, Buffer, Launch
from kernelcast.toolchain import KernelBinary
from kernelcast.toolchain.c_types import SCALARS
from kernelcast.toolchain.names import demangle
from kernelcast.workload.notation import about

_ARRAY = re.compile(r"Array<(?P<type>[^,]+), (?P<rank>\d+), (?P<order>[CFA]), .*>")
_VERSION_TAG = re.compile(r"^_ZN.*B\d+v\d+B\d+")


def is_numba(symbol: str) -> bool:
    return bool(_VERSION_TAG.search(symbol))


def python_parameter(symbol: str, number: int) -> int:
    """Which of the function's parameters one of the compiled kernel's belongs to, both from 0."""
    arrays = map(_ARRAY.fullmatch, demangle(symbol).parameters or ())
    ends = itertools.accumulate(5 + 2 * int(each["rank"]) if each else 1 for each in arrays)
    return sum(end <= number for end in ends)


def with_numba_arrays(binary: KernelBinary, launch: Launch) -> Launch:
    """Any launch but one with an argument for each Python parameter is left as it is."""
    declared = demangle(binary.symbol).parameters or ()
    if len(declared) == len(binary.parameters) or len(declared) != len(launch.arguments):
        return launch
    arguments: list[Argument] = []
    for number, (kind, given) in enumerate(zip(declared, launch.arguments, strict=True), 1):
        if not (array := _ARRAY.fullmatch(kind)):
            arguments.append(given)
            continue
        if not isinstance(given, Buffer | np.ndarray) or len(given.shape) != int(array["rank"]):
            raise LaunchError(
                f"argument {number} of {binary.name} is an array of {array['rank']} dimensions; "
                "give a buffer or a .npy file with as many"
            )
        if isinstance(given, np.ndarray) and (element := SCALARS.get(array["type"])):
            with about(f"argument {number} of {binary.name}"):
                given = converted(given, [Target(f"{element} elements", element)])
        shape, by_column = given.shape, array["order"] == "F"
        width = ELEMENT_BYTES[given.dtype] if isinstance(given, Buffer) else given.itemsize
        inner = (shape[:axis] if by_column else shape[axis + 1 :] for axis in range(len(shape)))
        data = given.T if by_column and isinstance(given, np.ndarray) else given
        # The first two, meminfo and parent, are for the host.
        arguments += [0, 0, math.prod(shape), width, data, *shape]
        arguments += [width * math.prod(extents) for extents in inner]
    return replace(launch, arguments=tuple(arguments))
