"""The keys of a GPU file and the values that they take, derived from the `Gpu` record."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Any, TypeAlias, get_args

from kernelcast.errors import KernelcastError
from kernelcast.gpus.gpu import Gpu, Limits, Power, Rates, Timing
from kernelcast.gpus.libraries import Libraries

FORMAT_VERSION = 1
SECTIONS = {
    "rates": Rates,
    "limits": Limits,
    "timing": Timing,
    "power": Power,
    "libraries": Libraries,
}
IDENTITY = ("id", "name", "aliases", "validated")
"""Keys that belong to one card, so that a file never inherits them from its base."""
LABELS = (*IDENTITY, "arch", "vendor")
"""Keys that are not figures, and so have no origin."""

_MAY_BE_ZERO = (
    "limits.shared_reserved_bytes",
    "limits.shared_carveouts_kib",
    "timing.sfu_int_pipe_cycles",
    "timing.unit_queue_instructions",
    "timing.instruction_l2_share",
    "timing.load_write_back_slots",
    "timing.l1_fill_wavefronts",
    "timing.l2_write_request_cycles",
    "timing.l2_partial_write_sectors",
    "timing.l2_atomic_sectors",
    "timing.tlb_miss_cycles",
    "timing.page_walk_misses",
    "timing.dram_page_opening_bytes",
    "timing.l1_in_order_share",
    "timing.memory_burst_cycles",
    "timing.l2_jitter_share",
    "timing.dram_ecc_bytes",
    "timing.dram_ecc_share",
    "timing.dram_cold_bytes",
    "timing.flush_launch_s",
    "timing.flush_dirty_share",
    "timing.block_drift_share",
    "timing.wide_conflict_share",
    "timing.l2_unfair_share",
    "timing.copy_latency_cycles",
    "timing.block_stray_share",
    "timing.copy_fill_wavefronts",
    "timing.dram_spread_share",
    "timing.l2_queue_cycles",
    "timing.lsu_idle_cycles",
    "timing.fall_through_cycles",
    "timing.l2_cold_far_share",
    "timing.l2_pending_wait_share",
    "timing.instruction_stream_cycles",
    "timing.dram_mixed_queue_growth",
)
_LARGEST = 1e18

Value: TypeAlias = bool | int | float | str | tuple[int, ...] | tuple[str, ...]


@dataclass(frozen=True)
class Key:
    """One key of a GPU file. `section` is empty at the top level."""

    section: str
    field: str
    type: Any
    required: bool

    @property
    def name(self) -> str:
        return f"{self.section}.{self.field}" if self.section else self.field

    def checked(self, value: object) -> Value:
        """The value as the record holds it; raises if it does not suit this key."""
        if element := get_args(self.type):
            if not isinstance(value, list) or (self.required and not value):
                raise KernelcastError(f"'{self.name}' must be a list of values, not {value!r}")
            return tuple(self._scalar(element[0], item) for item in value)
        scalar: Value = self._scalar(self.type, value)
        return scalar

    def _scalar(self, kind: type, value: object) -> Any:
        if kind is str:
            wanted = "text in quotes"
            if isinstance(value, str) and value.strip():
                return value.strip()
        elif kind is bool:
            wanted = "true or false"
            if isinstance(value, bool):
                return value
        else:
            zero = self.name in _MAY_BE_ZERO
            wanted = f"a {'non-negative' if zero else 'positive'} "
            wanted += "whole number" if kind is int else "number"
            if (
                isinstance(value, int | float)
                and not isinstance(value, bool)
                and (0 < value < _LARGEST or (zero and value == 0))
                and (kind is float or value == int(value))
            ):
                return kind(value)
        raise KernelcastError(f"'{self.name}' must be {wanted}, not {value!r}")


def _keys() -> Iterator[Key]:
    for section, record in {"": Gpu, **SECTIONS}.items():
        for field in dataclasses.fields(record):
            if field.name not in (*SECTIONS, "origins"):
                kind = get_args(field.type)[0] if isinstance(field.type, UnionType) else field.type
                yield Key(section, field.name, kind, field.default is dataclasses.MISSING)


KEYS = {key.name: key for key in _keys()}


def values_of(gpu: Gpu) -> dict[str, Value]:
    """Every known value of a card, by its dotted key."""
    found = {}
    for name, key in KEYS.items():
        record = getattr(gpu, key.section) if key.section else gpu
        if record is not None and (value := getattr(record, key.field)) is not None:
            found[name] = value
    return found
