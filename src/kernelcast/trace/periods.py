"""Proves that a loop's next periods repeat its last, and skips them.

A period is a few trips. Over one, each live register is seen to change by some amount. The next
is run with those amounts as symbols. If it leaves the whole batch where it was, with the same
changes and the same symbols, then by induction every later period takes the same path and costs
the same, for as long as the conditions hold that the symbols met on the way.
"""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from kernelcast.emulator.core.state import ADDRESSES, CHANNELS, CONTROL, MOST, Prim
from kernelcast.emulator.core.waits import AT_END
from kernelcast.emulator.machine import Machine
from kernelcast.support.arrays import Array
from kernelcast.support.sorting import distinct

BOTH_ROLES = 1 << ADDRESSES | 1 << CONTROL
_LONGEST_PERIOD = 1 << 17


@dataclass(frozen=True)
class Rate:
    """What a trip adds to the counts and the costs, on average around one of a loop's trips."""

    trip: float
    counts: Array
    costs: Array

    def toward(self, earlier: "Rate", trip: float) -> "Rate":
        """At a later trip, if it goes on changing as it has since an earlier one."""
        ahead = min((trip - self.trip) / (self.trip - earlier.trip), 1.5)  # further, noise wins
        pairs = (self.counts, earlier.counts), (self.costs, earlier.costs)
        return Rate(trip, *(np.maximum(now + ahead * (now - then), 0) for now, then in pairs))


class Moment:
    """The state of a batch at a loop's header."""

    def __init__(self, machine: Machine) -> None:
        m, code, core = machine.state, machine.code, machine.core
        self.machine, rows, slots = machine, core.rows, machine.blocks.size
        places = np.flatnonzero(m.blocks["ready"] | m.blocks["parked"])
        numbers = {int(n) for at in places for n in (at, m.blocks[int(at)].following) if n >= 0}
        live = steering = 0
        for number in m.blocks["number"][list(numbers)].tolist():
            live |= code.plan.slice.live[number]
            steering |= code.plan.control.live[number]
        local = range(core.lowest_local - core.common_rows, core.own_rows)
        self.rows = np.array([*code.own_rows(live), *local])
        self.steers = np.isin(self.rows, [*code.own_rows(steering), *local])
        self.values = machine.file[:rows].take(self.rows, 1)
        self.marks = machine.marks[:rows, self.rows]
        parked = m.parked[places]
        waits = [places, m.ready[places], parked, m.tickets[places] * (parked[:, AT_END] > 0)]
        waits += [m.depth[:rows], m.warps["cluster_parity"], self.rows]
        waits += [m.slots[name] for name in ("arrived", "cluster_arrived", "cluster_parity")]
        used = m.mbarriers[:slots][:, : m.slots["mbarriers"].max()]
        waits += [used[name] for name in ("expected", "pending", "bytes_due", "parity")]
        self.position = b"".join(each.tobytes() for each in waits)
        """Where every lane is, and what it waits for."""
        self.changes, self.shared = core.changes, None
        if code.plan.reads_shared or code.plan.draws:
            data, marks = machine.shared
            self.shared = (
                data * (marks == 0),
                marks.copy(),
                m.shared_nodes[: None if core.shares_nodes else 0].copy(),
            )
        self.effort, self.given_reads = core.effort, core.given_reads
        self.counts, self.costs = m.counts[:rows].copy(), m.costs[:slots].copy()
        self.trips, self.visits = m.loops["trips"].copy(), m.loops["visits"].copy()
        self.symbols = {c: self.symbols_in(c) for c in range(CHANNELS) if core.channels >> c & 1}

    @property
    def known(self) -> Array:
        masks = np.ascontiguousarray(~(self.marks | self.marks >> 32), "<u4")
        return np.unpackbits(masks[..., None].view(np.uint8), -1, bitorder="little").view(bool)

    def symbols_in(self, channel: int) -> Array:
        machine, rows = self.machine, self.machine.core.rows
        warps, places = np.nonzero(machine.moving[:rows, self.rows] >> channel & 1)
        symbols = np.zeros(self.values.shape, np.int64)
        symbols[warps, places] = machine.symbols[channel, warps, self.rows[places]]
        return symbols

    def same_memory(self, other: "Moment") -> bool:
        pairs = zip(self.shared or (), other.shared or (), strict=True)
        return self.changes == other.changes and all(np.array_equal(*pair) for pair in pairs)

    def change_since(self, earlier: "Moment") -> Array:
        change = np.subtract(self.values, earlier.values, dtype=np.int32, casting="unsafe")
        return np.multiply(change, self.known, out=change)

    def rate_since(self, earlier: "Moment", loop: int) -> Rate:
        first, last = float(earlier.trips[loop]), float(self.trips[loop])
        counts, costs = self.counts - earlier.counts, self.costs - earlier.costs
        return Rate((first + last) / 2, counts / (last - first), costs / (last - first))

    def roles(self, rows: Array) -> int:
        """Those that depend on the chosen rows."""
        return BOTH_ROLES if (rows & self.steers).any() else int(rows.any()) << ADDRESSES

    def digest(self) -> bytes:
        """Of all that decides what runs from here on."""
        steering = (each.compress(self.steers, 1) for each in (self.values, self.known))
        parts = [np.multiply(*steering), *(self.shared or ())]
        whole = self.position + str(self.changes).encode() + b"".join(x.tobytes() for x in parts)
        return hashlib.sha256(whole).digest()


def likely_periods(machine: Machine, loop: int) -> list[int]:
    """The numbers by which a loop multiplies or masks, as a remainder does by its divisor."""
    code, m = machine.code, machine.state
    flow = code.plan.kernel.flow
    ranks = [flow.rank[number] for number in flow.loops[code.headers[loop]].body]
    spans = (m.blocks[name][ranks].tolist() for name in ("first_step", "last_step"))
    steps = code.steps[:][np.concatenate(list(map(np.arange, *spans)))]
    warp = int(m.ready[machine.core.lowest].argmax())
    rows = np.stack([steps["a"], steps["b"]])
    values = m.file[rows + warp * machine.core.own_rows * (rows >= machine.core.common_rows), 0]
    values = np.abs(values) * ~np.isin(rows, steps["d"])
    fields = 2.0 ** np.frexp(values[:, steps["prim"] == Prim.AND].ravel())[1]
    found = np.r_[values[:, steps["prim"] == Prim.MAD].ravel(), fields]
    found = distinct(found[(found > 4) & (found < _LONGEST_PERIOD)]).astype(int).tolist()
    return [*found[:4], math.lcm(*found[:4])]


@dataclass(frozen=True)
class Verdict:
    broken: int
    """A bit for each role in which the periods are not shown to be alike."""
    limits: Array
    """By role and instruction, the periods after the checked one in which it does the same."""
    erratic: Array
    """Which of the moment's rows did not go on as they began."""

    def periods(self, role: int) -> int:
        """For which the control flow is the same, and with `ADDRESSES` the costs as well."""
        needs = slice(role, None)
        return 0 if self.broken >> role else int(self.limits[needs].min())


class Check:
    """One period, run with symbols in a channel. `ignored` rows are taken not to change."""

    def __init__(self, before: Moment, start: Moment, channel: int, ignored: set[int]) -> None:
        self.start, self.channel, self.machine = start, channel, start.machine
        self.ignored = frozenset(ignored)
        machine, core, rows = start.machine, start.machine.core, start.machine.core.rows
        self.change = start.change_since(before) * ~np.isin(start.rows, list(ignored))[:, None]
        machine.state.moving[: core.common_rows + rows * core.own_rows] &= ~(1 << channel)
        machine.symbols[channel][:rows, start.rows] = self.change
        machine.moving[:rows, start.rows] |= self.change.any(2).astype(np.int64) << channel
        machine.state.limits[channel] = MOST
        core.broken[channel] = core.mixed[channel] = 0
        core.channels |= 1 << channel

    def verdict(self, end: Moment) -> Verdict | None:
        """None if the batch is not back where it was."""
        core, start = self.machine.core, self.start
        core.channels &= ~(1 << self.channel)
        if end.position != start.position:
            return None
        followed = end.symbols[self.channel] * end.known
        erratic = ((end.change_since(start) != self.change) | (followed != self.change)).any((0, 2))
        erratic |= (end.marks != start.marks).any(0)
        broken = core.broken[self.channel] | end.roles(erratic)
        broken |= 0 if end.same_memory(start) else BOTH_ROLES
        return Verdict(broken, self.machine.state.limits[self.channel].copy(), erratic)

    def skip(self, end: Moment, periods: int, erratic: Array) -> None:
        """Move the registers and the loops' counts of trips ahead."""
        machine, core, start = self.machine, self.machine.core, self.start
        change = self.change * ~erratic[:, None]
        ahead = (end.values + change * np.int64(periods & 0xFFFFFFFF)).astype(np.int32)
        machine.file[: core.rows, end.rows] = ahead
        trips = (end.trips - start.trips) * (end.visits == start.visits)
        machine.state.loops["trips"][:] = np.minimum(end.trips + trips * float(periods), MOST >> 3)
        # What other channels have shown for the checked period holds for the skipped ones, if
        # their symbols came round too. The period after the skip gives the far end of each range.
        for channel in end.symbols.keys() & start.symbols.keys() - {self.channel}:
            differ = (end.symbols[channel] != start.symbols[channel]) & end.known
            core.broken[channel] |= end.roles(differ.any((0, 2)))
        core.broken[0] |= core.mixed[self.channel]
