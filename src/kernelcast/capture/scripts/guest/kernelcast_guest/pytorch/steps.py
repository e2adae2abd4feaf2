"""Steps that run an operator on the CPU."""

from __future__ import annotations

import contextlib
import ctypes
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch

from kernelcast_guest import link
from kernelcast_guest.pytorch.contents import BYTE_S, Step, Version
from kernelcast_guest.pytorch.device import Layout, true_storage

Compute = Callable[[list[torch.Tensor]], Sequence[torch.Tensor]]


class View(NamedTuple):
    version: Version
    layout: Layout


class Work(NamedTuple):
    """`compute` takes the inputs on the CPU. It changes some in place, and returns new outputs."""

    compute: Compute
    cost_s: float
    label: str
    """For a note, should it fail."""
    seed: int | None = None
    ranks: bool = False
    """Whether it only ranks its float input, so that random numbers can take that one's place."""


class Computation(Step):
    """Its outputs are the `changed` versions afterwards, and then one for each of `made`."""

    def __init__(
        self, work: Work, views: list[View], changed: list[Version], made: list[Layout]
    ) -> None:
        ranked = [x.version for x in views if work.ranks and x.layout.dtype.is_floating_point]
        needed = dict.fromkeys(x.version for x in views if x.version not in ranked)
        super().__init__(list(needed), work.cost_s, ranked)
        self._work, self._views, self._changed, self._made = work, views, changed, made

    def run(self) -> list[torch.Tensor | None]:
        own = {version: _to_change(version) for version in self._changed}
        try:
            with _seeded(self._work.seed), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                results = self._work.compute([self._input(view, own) for view in self._views])
            return [*own.values(), *map(stored, results, self._made)]
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0][:120]
            link.tell("note", text=f"{self._work.label} could not be run for its results: {cause}")
            return []

    def _input(self, view: View, own: dict[Version, torch.Tensor]) -> torch.Tensor:
        version, layout = view
        if version in own:
            return layout.among(own[version])
        if version.pending or version.is_unknown:
            self.is_assumed = True
            return torch.rand(layout.shape, generator=torch.Generator().manual_seed(0))
        return layout.among(version.bytes())

    def release(self) -> None:
        super().release()
        del self._work, self._views, self._changed


class Resize(Step):
    def __init__(self, old: Version, size_bytes: int) -> None:
        super().__init__([old], size_bytes * BYTE_S)
        self._size_bytes = size_bytes

    def run(self) -> list[torch.Tensor | None]:
        kept = self.inputs[0].bytes()[: self._size_bytes]
        return [torch.cat([kept, kept.new_zeros(self._size_bytes - len(kept))])]


def stored(values: torch.Tensor | None, layout: Layout) -> torch.Tensor | None:
    """The bytes of a new storage. A CPU's by-products may have other sizes, and are no use."""
    if values is not None and layout.elements not in (0, values.numel()):
        return None
    data = torch.zeros(layout.end_bytes, dtype=torch.uint8)
    if values is not None and layout.elements:
        layout.among(data).copy_(values.reshape(layout.shape))
    return data


def raw_bytes(data: torch.Tensor) -> bytes:
    """Not by `ctypes.string_at`, which cuts a size to 32 bits."""
    return bytes((ctypes.c_char * len(data)).from_address(true_storage(data).data_ptr()))


def _to_change(version: Version) -> torch.Tensor:
    if version.data is None:
        return version.bytes()
    if version.users > 1:
        return version.data.clone()
    data, version.data = version.data, None
    return data


@contextlib.contextmanager
def _seeded(seed: int | None) -> Iterator[None]:
    if seed is None:
        yield
        return
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)
