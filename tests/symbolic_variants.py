"""The variants of examples/symbolic, at a small size."""

import functools
import runpy

from kernels import EXAMPLES

from kernelcast.symbolic.records import KernelCase


@functools.cache
def study(name):
    return runpy.run_path(str(EXAMPLES / "symbolic" / f"{name}.py"))


@functools.cache
def variant(name, kind, steps=2):
    own = study(name)
    return KernelCase(kind, own["VARIANTS"][kind](), {own["SIZE"]: steps * own["STEP"]})
