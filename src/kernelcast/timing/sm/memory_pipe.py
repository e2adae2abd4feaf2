"""The simulated SM's path to memory: the load/store pipe, L1, and its shares of L2 and DRAM.

Each stage is a queue that knows when it will be free, so an access's completion time is known as
soon as it issues. All of this is compiled.
"""

import math

from kernelcast.emulator.access_costs import (
    AMOUNT,
    FIRST_LINE,
    LANES,
    LINES,
    SECTOR_BITS,
    SECTORS,
    SPACE,
    TARGET,
    WAVEFRONTS,
    sector_count,
)
from kernelcast.sass.opcodes import Space, Unit
from kernelcast.support.arrays import Array
from kernelcast.support.native import helper
from kernelcast.timing.memory.placement import within
from kernelcast.timing.memory.touches import line_hash
from kernelcast.timing.sm.state import Action, Moved, Sm, SmState, Stall, Work

_STORES_OF_A_LOOP = 3


@helper
def _uniform(sm: Sm) -> float:
    sm.random = sm.random * 1103515245 + 12345 & 0x7FFFFFFF
    return float(sm.random >> 7) / (1 << 24)


@helper
def _load_with(sm: Sm, load: float, elapsed: float, busy: float) -> float:
    """A running mean of the share of time that something is busy."""
    return load / (1 + max(elapsed, 0.0) / sm.load_window) + busy / sm.load_window


@helper
def _through_l2(state: SmState, now: float, sectors: int, writes: bool, more: float) -> float:
    """When a request for some sectors of a line is answered, not counting the time in L1.

    `more` is what L2 has to do beyond moving them, in sectors.
    """
    sm, way = state.sm[0], int(writes)
    load = max(sectors, sm.least_request) + more
    state.moved[Moved.L2_READ.value + way] += sectors
    state.moved[Moved.L2_READ_LOAD.value + way] += load
    sent = sm.request[way] + sectors * sm.port_sector[1] * way
    sm.port_free[1] = max(sm.port_free[1], now) + sent
    sm.port_free[0] = max(sm.port_free[0], now) + sectors * sm.port_sector[0] * (1 - way)
    state.moved[Moved.SENT.value] += sent
    sm.first_request = min(sm.first_request, now)
    busy = load * sm.l2_sector[way]
    sm.l2_free[way] = max(sm.l2_free[way], now - sm.burst, sm.first_request) + busy
    sm.l2_load, sm.l2_seen = _load_with(sm, sm.l2_load, now - sm.l2_seen, busy), now
    answered = max(sm.port_free[1] - sent, sm.port_free[way], sm.l2_free[way])
    sm.lsu_free = max(sm.lsu_free, answered - sm.backlog)
    answered += sm.l2_queue * min(sm.l2_load, 1.0)
    return float(answered + sm.l2_latency * (1 + (2 * _uniform(sm) - 1) * sm.jitter))


@helper
def _load_dram(sm: Sm, now: float, sectors: float) -> float:
    """Returns what a miss now takes beyond a hit in L2, bandwidth aside.

    An access misses or it does not, but it loads DRAM by the sectors that it is expected to take
    from there: one SM's luck evens out over the card.
    """
    slow = min(sectors, sm.cold_sectors)
    busy, sm.cold_sectors = (sectors + slow) * sm.dram_sector, sm.cold_sectors - slow
    sm.first_request = min(sm.first_request, now)
    sm.dram_free = max(sm.dram_free, now - sm.burst, sm.first_request + sm.page_walk) + busy
    sm.lsu_free = max(sm.lsu_free, sm.dram_free - sm.backlog)
    sm.dram_load, sm.dram_seen = _load_with(sm, sm.dram_load, now - sm.dram_seen, busy), now
    load = min(sm.dram_load, sm.fullest)
    queueing = sm.dram_queue * load / (1 - load) * 2 * _uniform(sm)
    luck = 1 - sm.dram_spread * (1 + math.log(1 - _uniform(sm)))
    return float((sm.dram_latency - sm.l2_latency) * luck + queueing)


@helper
def _is_renewed(age: float, capacity: float) -> bool:
    """Whether a use takes an entry back to the head of a cache whose clock counts such moves. That
    is near to LRU, and the cache never holds more than its capacity."""
    return age >= capacity / 2


@helper
def _translate(state: SmState, page: int, now: float) -> float:
    """When the TLB has a page's address. From a cold start, a new page needs a walk."""
    sm, entry = state.sm[0], state.tlb[line_hash(page) * state.tlb.size >> 31]
    age = sm.tlb_clock - entry.used
    if entry.tag != page or _is_renewed(age, sm.tlb_entries):
        sm.tlb_clock += 1
        entry.used = sm.tlb_clock
    if entry.tag != page or age >= sm.tlb_entries:
        sm.tlb_free = max(sm.tlb_free, now) + sm.tlb_miss
        sm.lsu_free = max(sm.lsu_free, sm.tlb_free - sm.tag_backlog)
        entry.ready = max(sm.tlb_free, now + sm.page_walk * (entry.tag != page))
        entry.tag = page
    return max(now, entry.ready)


@helper
def _l1_slot(state: SmState, sm: Sm, tag: int) -> int:
    """Of the line with this tag, put in place of the least recently used if it is absent."""
    first = (line_hash(tag) * sm.l1_sets >> 31) * sm.l1_ways
    oldest = first
    sm.l1_clock += 1
    for way in range(first, first + sm.l1_ways):
        if state.l1[way].tag == tag:
            state.l1[way].used = sm.l1_clock
            return way
        if state.l1[way].used < state.l1[oldest].used:
            oldest = way
    line = state.l1[oldest]
    line.tag, line.used, line.sectors, line.ready = tag, sm.l1_clock, 0, 0.0
    return oldest


@helper
def _partial_cost(sm: Sm, pattern: Array, lane_bytes: int) -> float:
    """For each line of a store, what it costs L2 that sectors are not filled."""
    partial = 2 * (1 - pattern[LANES] * lane_bytes / 32 / max(pattern[SECTORS], 1))
    return float(min(max(partial, 0.0), 1.0) * sm.partial_cost)


@helper
def _local_in_l2(state: SmState, number: int, tag: int, mask: int, writes: bool) -> int:
    """The sectors that DRAM supplies or will have to take. Local memory is the SM's own, so its
    share of L2 is followed line by line.

    Warps that loop over their stacks all advance, but in no fixed order, so a part always stays.
    """
    sm, line = state.sm[0], state.stacks[line_hash(tag) * state.stacks.size >> 31]
    warp, first, by_all = state.warps[number], line.tag != tag, 0.0
    block, luck = state.blocks[warp.slot].serial, sm.l2_lines + _uniform(sm) * sm.l2_more_lines
    line.block, line.stores = block, line.stores * (line.block == block and not first) + writes
    if line.stores >= _STORES_OF_A_LOOP:
        luck = (sm.l2_lines + sm.l2_more_lines / 2) / (1 - _uniform(sm))
        by_all = min((warp.local_stores - line.turn) * state.warps.size, sm.stack_lines)
    if writes:
        line.turn, warp.local_stores = warp.local_stores, warp.local_stores + 1
    if first or max(sm.l2_clock - line.renewed, by_all) >= luck:
        line.tag, line.sectors = tag, 0
    if not line.sectors or _is_renewed(sm.l2_clock - line.renewed, sm.l2_lines):
        sm.l2_clock += 1
        line.renewed = sm.l2_clock
    if writes and max(sm.dirty_clock - line.dirtied, by_all) >= luck * sm.dirty_share:
        line.sectors &= 15
    dirty_lines = sm.l2_lines * sm.dirty_share
    if writes and (line.sectors < 16 or _is_renewed(sm.dirty_clock - line.dirtied, dirty_lines)):
        sm.dirty_clock += 1
        line.dirtied = sm.dirty_clock
    moved = sector_count(mask & ~(line.sectors >> 4 * writes))
    line.sectors |= mask | mask << 4 * writes
    # The first block to use a stack stands for all later ones, which find it in L2 or do not.
    return 0 if first and (not writes or _uniform(sm) >= sm.stack_overflow) else moved


@helper
def _local_access(work: Work, state: SmState, number: int, pattern: Array, now: float) -> float:
    sm, done = state.sm[0], now
    instruction = work.code[state.warps[number].pc]
    writes = instruction.action != Action.LOAD
    more = _partial_cost(sm, pattern, instruction.lane_bytes) * writes
    for at in range(pattern[FIRST_LINE], pattern[FIRST_LINE] + pattern[LINES]):
        tag, mask = (work.lines[at] >> SECTOR_BITS) - (number + 1 << 20), work.lines[at] & 15
        line = state.l1[_l1_slot(state, sm, tag)]
        mask = mask if writes else mask & ~line.sectors
        line.sectors |= mask
        if mask:
            arrival = _through_l2(state, now, sector_count(mask), writes, more)
            moved = _local_in_l2(state, number, tag, mask, writes)
            if moved:
                state.moved[Moved.LOCAL_DRAM_READ.value + writes] += moved
                arrival += _load_dram(sm, now, moved * sm.spill_cost)
                arrival = max(arrival, sm.dram_free + sm.dram_latency)
            if not writes:
                line.ready = max(line.ready, arrival)
                sm.lsu_free += sector_count(mask) * sm.l1_fill * sm.wavefront
        done = max(done, line.ready)
    return done


@helper
def _through_l1(work: Work, state: SmState, number: int, access: int, now: float) -> float:
    """When a warp's global or local access has all its data."""
    sm, warp = state.sm[0], state.warps[number]
    instruction, fate = work.code[warp.pc], work.fates[access]
    pattern = work.patterns[work.access_pattern[access], warp.row]
    if pattern[SPACE] == Space.LOCAL:
        return _local_access(work, state, number, pattern, now)
    stores = instruction.action in (Action.STORE.value, Action.BULK_STORE.value)
    writes, more = stores or instruction.action == Action.ATOMIC, 0.0
    if instruction.action == Action.ATOMIC:
        more = pattern[AMOUNT] * sm.atomic_cost / max(pattern[LINES], 1)
        # A compare-and-swap brings two operands.
        more += instruction.swaps * (more + sm.least_request)
    elif instruction.action == Action.STORE:
        more = _partial_cost(sm, pattern, instruction.lane_bytes)
    elif instruction.reduces:
        more = pattern[SECTORS] * sm.atomic_cost / max(pattern[LINES], 1)
    elif instruction.action in (Action.COPY.value, Action.BULK_LOAD.value):
        each = pattern[SECTORS] / max(pattern[LINES], 1)
        more = max(each * sm.tile_cost, sm.tile_request) - max(each, sm.least_request)
        more *= 1 - fate.fresh * fate.missed

    serial, beyond = state.blocks[warp.slot].serial, sm.dram_latency - sm.l2_latency
    missed = pattern[SECTORS] * fate.fresh * fate.missed
    if missed:
        beyond = _load_dram(sm, now, missed * fate.dram_cost)
        sm.l2_clock += missed * pattern[LINES] / pattern[SECTORS]
    # A block's loads in one step share their fate, as they tend to reach for the same rows.
    draw = (serial * 0.7548776662466927 + warp.step * 0.5698402909980532) % 1.0
    shift, sweep = work.shifts[serial, instruction.column], 0
    if fate.epoch:
        sweep = fate.epoch + (serial // state.blocks.size % 16 << 10) << 46
    done, page, translated = now, -1, now
    home = sm.to_home * (writes or instruction.coherent != 0)
    for at in range(pattern[FIRST_LINE], pattern[FIRST_LINE] + pattern[LINES]):
        tag, mask = (work.lines[at] >> SECTOR_BITS) + shift, work.lines[at] & 15
        tag = within(work.region_lines, tag) if shift else tag
        slot = -1 if writes or instruction.skips_l1 else _l1_slot(state, sm, tag + sweep)
        mask = mask if slot < 0 else mask & ~state.l1[slot].sectors
        arrival = now
        if mask:
            if tag >> sm.page_bits != page:
                page = tag >> sm.page_bits
                translated = _translate(state, page, now)
            arrival = _through_l2(state, now, sector_count(mask), writes, more)
            arrival += home
            arrival = max(arrival, translated + sm.l2_latency * (translated > now))
            luck = 1.0 if stores else _uniform(sm) if fate.scattered else draw
            if luck < fate.missed:
                arrival = max(arrival + beyond - home, sm.dram_free + sm.dram_latency)
            elif luck < fate.missed + fate.pending * sm.pending_wait:
                arrival += beyond
        if slot >= 0:
            line = state.l1[slot]
            line.sectors, line.ready = line.sectors | mask, max(line.ready, arrival)
            sm.lsu_free += sector_count(mask) * sm.l1_fill * sm.wavefront
            arrival = line.ready
        done = max(done, arrival)
    return done


@helper
def copy_in_bulk(work: Work, state: SmState, number: int, now: float) -> float:
    """When a TMA load has arrived, or a store has left shared memory. The unit takes one copy
    after another, row by row, and goes round the load/store pipe and L1."""
    sm, warp = state.sm[0], state.warps[number]
    access = work.step_access[warp.step] + work.code[warp.pc].access
    pattern, pipe_free = work.patterns[work.access_pattern[access], warp.row], sm.lsu_free
    start = max(now, sm.tma_free)
    sm.tma_free = start + max(pattern[AMOUNT], pattern[LINES]) * sm.tma_row
    done = _through_l1(work, state, number, access, start)
    sm.lsu_free = pipe_free
    if work.code[warp.pc].action == Action.BULK_STORE:
        taken = max(sm.l2_free[1], sm.dram_free) - sm.backlog
        return float(max(sm.tma_free, sm.port_free[1], taken) + sm.tma_latency)
    # For each part that it sends to other blocks, one of theirs arrives.
    sm.port_free[0] += max(4 * pattern[WAVEFRONTS] - pattern[SECTORS], 0) * sm.port_sector[0]
    arrived = max(sm.tma_free, sm.port_free[0]) + sm.l2_latency
    return float(max(done, arrived) + sm.tma_latency)


@helper
def fetch_texels(work: Work, state: SmState, number: int, now: float) -> float:
    """When a texture fetch is done. It shares L1 with loads, but not their pipe."""
    warp = state.warps[number]
    instruction = work.code[warp.pc]
    access = work.step_access[warp.step] + instruction.access
    return float(_through_l1(work, state, number, access, now) + instruction.latency)


@helper
def _lost_to_other_warps(state: SmState, number: int, pattern: Array, now: float) -> float:
    """The time for which a shared compare-and-swap goes on failing. The trace has only the retries
    within a warp, but one word takes one success for each round of a load and a swap."""
    sm, block = state.sm[0], state.blocks[state.warps[number].slot]
    if pattern[WAVEFRONTS] <= pattern[AMOUNT]:
        return 0.0
    rival = block.swapped_word == pattern[TARGET] and block.swapping_warp != number
    success = max(now, block.swapped + sm.swap_round) if rival else now
    block.swapped_word, block.swapping_warp, block.swapped = pattern[TARGET], number, success
    return success - now


@helper
def access_memory(work: Work, state: SmState, number: int, now: float) -> tuple[float, float, int]:
    """Issue a warp's load or store: when its sources are read, when it completes, and the stall."""
    sm, warp, scheduler = state.sm[0], state.warps[number], state.schedulers[number & 3]
    instruction = work.code[warp.pc]
    access = work.step_access[warp.step] + instruction.access
    space, wavefronts, lines, idle, lost = Space.SHARED.value, 1.0, 0, False, 0.0
    if instruction.access >= 0:
        pattern = work.patterns[work.access_pattern[access], warp.row]
        space, wavefronts, lines = pattern[SPACE], pattern[WAVEFRONTS], pattern[LINES]
        if instruction.action == Action.COPY:
            reading = max(wavefronts - pattern[AMOUNT], 0)
            wavefronts = pattern[AMOUNT] + reading * (sm.wide if instruction.skips_l1 else 1)
            wavefronts += pattern[SECTORS] * sm.copy_fill
        elif instruction.action == Action.LOAD and space == Space.GLOBAL and instruction.words == 4:
            wavefronts -= max(wavefronts - 4, 0) * (1 - sm.wide)
        elif instruction.action == Action.ATOMIC and space == Space.SHARED:
            wavefronts *= sm.shared_atomic
            if instruction.swaps:
                lost = _lost_to_other_warps(state, number, pattern, now)
                wavefronts = pattern[AMOUNT] * (2 + 3 * lost / sm.swap_round)
        idle = not pattern[LANES] and not wavefronts
    held = max(sm.lsu_issue, wavefronts * sm.wavefront)

    formed = max(now, scheduler.unit_free[Unit.LSU.value])
    scheduler.unit_free[Unit.LSU.value] = formed + instruction.cost
    if idle:
        sm.lsu_free = max(sm.lsu_free, now) + sm.lsu_idle
        return formed + sm.operand_read, formed + sm.operand_read, Stall.SHORT_LATENCY.value
    start = max(formed, sm.lsu_free)
    sm.lsu_free = max(sm.lsu_free, now) + held
    queues = state.lsu_queues
    queues[number & 3, scheduler.queued] = start
    scheduler.queued = scheduler.queued + 1 if scheduler.queued + 1 < queues.shape[1] else 0
    scheduler.unit_ready[Unit.LSU.value] = queues[number & 3, scheduler.queued]

    if instruction.action == Action.LOAD:
        taken = (
            max(scheduler.unit_free[Unit.FP32.value], now)
            + instruction.words * sm.write_back * sm.fp32_cost
        )
        scheduler.unit_free[Unit.FP32.value] = scheduler.unit_ready[Unit.FP32.value] = taken
    done, reason = max(start + held - sm.lsu_issue, now + lost), Stall.SHARED_MEMORY.value
    if space != Space.SHARED:
        reason = Stall.LOCAL_MEMORY.value if space == Space.LOCAL else Stall.GLOBAL_MEMORY.value
        # Tags are looked up beside the data banks, which shared memory uses too.
        sm.tags_free = max(sm.tags_free, start) + max(lines * sm.tag, 1.0)
        sm.lsu_free = max(sm.lsu_free, sm.tags_free - sm.tag_backlog)
        done = max(done, _through_l1(work, state, number, access, sm.tags_free - 1))
        if instruction.action == Action.COPY:
            done += sm.copy_latency
        elif instruction.action == Action.LOAD:
            earlier, scheduler.loads_done = scheduler.loads_done, max(scheduler.loads_done, done)
            done += max(earlier - done, 0.0) * sm.in_order
    return start + sm.operand_read, done + instruction.latency, reason
