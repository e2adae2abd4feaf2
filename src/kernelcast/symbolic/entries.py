"""One count of a kernel, with what is known about the thing counted."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from kernelcast.symbolic.features import Feature, Kind
from kernelcast.symbolic.polynomials import ZERO, Polynomial

Granularity: TypeAlias = Literal["work-item", "sub-group", "work-group", "kernel"]
Strides: TypeAlias = tuple[Polynomial | None, ...]


@dataclass(frozen=True)
class Ratio:
    accesses: Polynomial
    footprint: Polynomial

    def __str__(self) -> str:
        return "1" if self.accesses == self.footprint else f"({self.accesses})/({self.footprint})"


@dataclass(frozen=True)
class CountEntry:
    kind: Kind
    granularity: Granularity
    count: Polynomial
    """The total for the whole grid. For barriers, the number that one work-item meets."""
    exact: bool
    """If not, `count` is an upper bound."""
    dtype: str | None = None
    op: str | None = None
    space: str | None = None
    direction: str | None = None
    array: str | None = None
    tags: tuple[str, ...] = ()
    local_strides: Strides = ()
    """In elements, by axis. None where the index is not linear in that axis or depends on data."""
    group_strides: Strides = ()
    afr: Ratio | None = None
    """Accesses by work-items over the distinct elements that they touch. None if not known."""
    work_item_count: Polynomial = field(default=ZERO, repr=False)
    """An operation or access, counted once for each work-item whatever its granularity."""

    @property
    def formula(self) -> str:
        return str(self.count)

    def quantity(self, name: str) -> Polynomial | Ratio | None:
        """`afr`, or `lstride0` and the like, which is 0 along an axis that the kernel lacks."""
        if name == "afr":
            return self.afr
        strides = self.local_strides if name.startswith("l") else self.group_strides
        axis = int(name[-1])
        return strides[axis] if axis < len(strides) else ZERO

    def may_match(self, feature: Feature) -> bool:
        """Whether the feature selects this, leaving aside constraints, which depend on sizes."""
        return (
            feature.kind == self.kind
            and feature.dtype in (None, self.dtype)
            and feature.op in (None, self.op)
            and feature.space in (None, self.space)
            and feature.direction in (None, self.direction)
            and feature.tag in (None, *self.tags)
        )


@dataclass(frozen=True)
class Footprint:
    """The distinct bytes of one global array that a kernel loads, or stores."""

    array: str
    direction: str
    size_bytes: Polynomial | None
