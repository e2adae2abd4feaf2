"""How far an access moves in its array from one work-item or work-group to the next."""

import math
from collections.abc import Collection
from numbers import Integral
from typing import Any

import pymbolic.primitives as p
from loopy.kernel.array import FixedStrideArrayDimTag
from loopy.symbolic import get_dependencies

from kernelcast.symbolic.polynomials import ONE, ZERO, Polynomial, atom, constant
from kernelcast.symbolic.statements import LoopyAccess


def stride(
    kernel: Any, access: LoopyAccess, iname: str | None, sizes: Collection[str]
) -> Polynomial | None:
    """In elements, as a formula of the sizes. None if there is no one such step."""
    if iname is None:
        return ZERO
    axes = kernel.get_var_descriptor(access.array).dim_tags
    total = ZERO
    for position, index in enumerate(access.index):
        if _through_temporary(kernel, index, iname):
            return None
        if iname not in get_dependencies(index):
            continue
        step = 1
        if axes and not access.flat:
            if not isinstance(axes[position], FixedStrideArrayDimTag):
                return None
            step = axes[position].stride
        opaque: list[Any] = []
        powers = _polynomial(p.Product((step, index)), opaque).by_power(iname)
        if max(powers, default=0) > 1 or iname in get_dependencies(tuple(opaque)):
            return None
        total += powers.get(1, ZERO)
    return total if all(each in sizes for each in total.atoms) else None


def _polynomial(node: Any, opaque: list[Any]) -> Polynomial:
    """Whatever is not a sum, a product or a name is noted in `opaque` and stands as a variable."""
    if isinstance(node, Integral):
        return constant(int(node))
    if isinstance(node, p.Sum):
        return sum((_polynomial(child, opaque) for child in node.children), ZERO)
    if isinstance(node, p.Product):
        return math.prod((_polynomial(child, opaque) for child in node.children), start=ONE)
    if isinstance(node, p.Variable):
        return atom(node.name)
    opaque.append(node)
    return atom(len(opaque))


def _through_temporary(kernel: Any, index: Any, iname: str) -> bool:
    """Whether the index reads a temporary whose value depends on the iname."""
    temporaries = set(kernel.temporary_variables)
    pending = set(get_dependencies(index)) & temporaries
    while pending:
        name = pending.pop()
        temporaries.discard(name)
        for writer in kernel.writer_map().get(name, ()):
            read = kernel.id_to_insn[writer].read_dependency_names()
            if iname in read:
                return True
            pending |= read & temporaries
    return False
