"""The simulated SM: four schedulers issue the traced warps' instructions by their control codes.

A scheduler stays with its warp while it can, and otherwise takes one of the oldest block.
New blocks arrive as old ones leave. Time jumps from one event to the next. All of it is compiled.
"""

from kernelcast.emulator.access_costs import AMOUNT, LANES, TARGET, WAVEFRONTS
from kernelcast.sass.instruction import NO_BARRIER
from kernelcast.sass.opcodes import Unit
from kernelcast.support.native import compiled, helper
from kernelcast.timing.sm.front_caches import fetch_code, fetch_constant, load_constants
from kernelcast.timing.sm.memory_pipe import access_memory, copy_in_bulk, fetch_texels
from kernelcast.timing.sm.state import (
    GROUP_BOARD,
    GROUPS,
    NAMED_BARRIERS,
    NEVER,
    Action,
    Block,
    Sm,
    SmState,
    Stall,
    Warp,
    Work,
)


@helper
def _age(block: Block, sm: Sm) -> int:
    """Lower goes first: the oldest block, and in it the warp that issued longest ago."""
    return int((block.serial << 36) + sm.issued)


@helper
def _next_step(work: Work, warp: Warp) -> bool:
    """Move a warp to the next basic block that it runs, if there is one."""
    step = warp.step + 1
    while step < work.step_block.size and not work.lanes[warp.row, step]:
        step += 1
    if step == work.step_block.size:
        return False
    block = work.step_block[step]
    warp.step, warp.pc, warp.stop = step, work.block_start[block], work.block_start[block + 1]
    return True


@helper
def _prepare(
    work: Work, state: SmState, number: int, ready: float, reason: int, jumped: bool
) -> None:
    """Work out when a warp's next instruction can issue, its unit aside."""
    sm, warp, scheduler = state.sm[0], state.warps[number], state.schedulers[number & 3]
    instruction = work.code[warp.pc]
    line = warp.pc >> sm.line_bits
    if jumped or line << sm.line_bits == warp.pc:
        fetched = fetch_code(state, line, ready)
        if fetched > ready:
            ready, reason = fetched, Stall.FETCH.value
    if instruction.wait_mask:
        for board in range(6):
            if instruction.wait_mask >> board & 1 and warp.scoreboard[board] > ready:
                ready, reason = warp.scoreboard[board], warp.scoreboard_reason[board]
    if instruction.action == Action.WAIT_COUNT and instruction.pending < GROUPS:
        board = instruction.scoreboard
        which = warp.result_count[board] - 1 - instruction.pending
        if which >= 0:
            complete = warp.results[board * GROUPS + which % GROUPS]
            if complete > ready:
                ready, reason = complete, warp.scoreboard_reason[board]
    if instruction.constant_line >= 0:
        fetched = fetch_constant(state, instruction.constant_line, ready)
        if fetched > ready:
            ready, reason = fetched, Stall.SHORT_LATENCY.value
    warp.reason = reason
    scheduler.ready[number >> 2], scheduler.unit[number >> 2] = ready, instruction.unit
    scheduler.next = min(scheduler.next, max(ready, scheduler.free))


@helper
def _launch(work: Work, state: SmState, slot: int, now: float) -> None:
    sm, block = state.sm[0], state.blocks[slot]
    # The first blocks of all SMs are dealt out in turn. Later, one SM can take a few at once.
    credit = sm.dispatch * state.blocks.size * (sm.launched >= state.blocks.size)
    now = max(now, sm.dispatch_free)
    sm.dispatch_free = max(sm.dispatch_free, now - credit) + sm.dispatch
    block.serial, block.running = sm.launched, sm.warps_per_block
    for phase in range(work.signals.shape[1]):
        state.phases[slot, phase].missing = work.signals[work.sequence[sm.launched], phase]
    for barrier in range(NAMED_BARRIERS):
        block.arrived[barrier] = 0
    state.launches[sm.launched, 0], state.launches[sm.launched, 1] = now, sm.issued
    sm.launched += 1
    for own in range(sm.warps_per_block):
        number = slot * sm.warps_per_block + own
        warp, scheduler = state.warps[number], state.schedulers[number & 3]
        warp.row, warp.slot = work.sequence[block.serial] * sm.warps_per_block + own, slot
        warp.step, warp.barrier = -1, -1
        sm.launch_free = max(sm.launch_free, now) + sm.warp_launch
        warp.issued, warp.own_ready = sm.launch_free - 1, sm.launch_free
        scheduler.age[number >> 2] = _age(block, sm)
        scheduler.warps = max(scheduler.warps, (number >> 2) + 1)
        _next_step(work, warp)
        _prepare(work, state, number, sm.launch_free, Stall.FETCH.value, True)


@helper
def _release(work: Work, state: SmState, slot: int, barrier: int, now: float) -> None:
    sm = state.sm[0]
    ready, reason = now + sm.barrier, Stall.BARRIER.value
    if barrier < NAMED_BARRIERS:
        state.blocks[slot].arrived[barrier] = 0
    else:
        reason = Stall.MBARRIER.value
    for number in range(slot * sm.warps_per_block, (slot + 1) * sm.warps_per_block):
        if state.warps[number].barrier == barrier:
            state.warps[number].barrier = -1
            _prepare(work, state, number, max(ready, state.warps[number].own_ready), reason, True)


@helper
def _hold(warp: Warp, board: int, until: float, reason: int) -> None:
    if board != NO_BARRIER:
        if until > warp.scoreboard[board]:
            warp.scoreboard[board], warp.scoreboard_reason[board] = until, reason
        warp.results[board * GROUPS + warp.result_count[board] % GROUPS] = warp.scoreboard[board]
        warp.result_count[board] += 1


@helper
def _account(state: SmState, number: int, now: float) -> None:
    """Charge the cycles since a warp's last issue to the instruction that waited."""
    warp, scheduler = state.warps[number], state.schedulers[number & 3]
    stalls, unit = state.stalls[warp.pc], scheduler.unit[number >> 2]
    ready = scheduler.ready[number >> 2]
    accepted = max(ready, scheduler.unit_ready[unit])
    stalls[Stall.ISSUE.value] += 1
    stalls[Stall.DEPENDENCY.value] += warp.own_ready - warp.issued - 1
    stalls[warp.reason] += ready - warp.own_ready
    stalls[Stall.LOAD_STORE_QUEUE.value if unit == Unit.LSU else Stall.UNIT_BUSY.value] += (
        accepted - ready
    )
    stalls[Stall.NOT_SELECTED.value] += now - accepted


@helper
def _log(state: SmState, number: int, now: float) -> None:
    """Keep the times that `_account` is about to add up."""
    sm, warp, scheduler = state.sm[0], state.warps[number], state.schedulers[number & 3]
    entry, unit = state.log[sm.logged], scheduler.unit[number >> 2]
    entry.warp, entry.reason, entry.unit = number, warp.reason, unit
    entry.previous, entry.own_ready, entry.issued = warp.issued, warp.own_ready, now
    entry.ready = scheduler.ready[number >> 2]
    entry.accepted = max(entry.ready, scheduler.unit_ready[unit])
    sm.logged += 1


@helper
def _compute(work: Work, state: SmState, number: int, now: float) -> float:
    """Issue to any unit but the load/store pipe, and return when the work starts."""
    sm, warp, scheduler = state.sm[0], state.warps[number], state.schedulers[number & 3]
    instruction = work.code[warp.pc]
    unit, cost = instruction.unit, instruction.cost
    if instruction.bank >= 0:
        start, ready = load_constants(work, state, number, now)
        scheduler.unit_ready[unit] = max(now + cost, start - sm.constant_queue)
        return ready
    if instruction.action == Action.PRODUCT:
        return now
    if unit == Unit.FP64 and sm.shared_fp64:
        start = max(now, sm.fp64_free)
        sm.fp64_free = start + cost / 4
        scheduler.unit_ready[unit] = start - cost
        return float(start)
    start = max(now, scheduler.unit_free[unit])
    scheduler.unit_free[unit] = start + cost
    scheduler.unit_ready[unit] = start + cost - instruction.queue
    if unit == Unit.SFU:
        # Its operands go through the integer pipe.
        taken = max(scheduler.unit_free[Unit.INT.value], now) + sm.sfu_int_pipe
        scheduler.unit_free[Unit.INT.value] = scheduler.unit_ready[Unit.INT.value] = taken
    elif unit == Unit.IMAD or unit == Unit.FP32:
        # Integer multiplies take 16 of the FP32 lanes, which is all of them or half.
        other = Unit.FP32.value if unit == Unit.IMAD else Unit.IMAD.value
        if sm.fp32_cost > 1:
            scheduler.unit_free[other] = scheduler.unit_ready[other] = start + cost
    return float(start + cost - instruction.cost)


@helper
def _asynchronous(work: Work, state: SmState, number: int, now: float) -> int:
    """Start a TMA copy or a `tcgen05` product, or signal. Returns the phase named, or -1."""
    sm, warp = state.sm[0], state.warps[number]
    instruction = work.code[warp.pc]
    access = work.step_access[warp.step] + instruction.access
    pattern, done = work.patterns[work.access_pattern[access], warp.row], now
    if instruction.action == Action.PRODUCT:
        rows, columns = pattern[AMOUNT] >> 16, pattern[AMOUNT] & 0xFFFF
        # The unit is 128 rows high, and shared memory gives it 32 bytes of each row and column.
        computing = pattern[WAVEFRONTS] * instruction.cost / 4 * max(128 / max(rows, 1), 1)
        reading = (rows * instruction.reads_a + columns) / 4 * sm.wavefront
        sm.tensor_free = max(sm.tensor_free, now) + max(computing, reading) / instruction.sms
    elif instruction.action == Action.BULK_LOAD or instruction.action == Action.BULK_STORE:
        done = copy_in_bulk(work, state, number, now)
        if instruction.action == Action.BULK_STORE:
            warp.copies = max(warp.copies, done)
    elif instruction.action == Action.SIGNAL_COPIES:
        done = max(now, warp.copies)
    elif instruction.action == Action.SIGNAL_PRODUCTS:
        done = max(now, sm.tensor_free) + sm.product_latency
    if pattern[TARGET] >= 0 and instruction.action != Action.WAIT_PHASE:
        phase = state.phases[warp.slot, pattern[TARGET]]
        phase.missing, phase.done = phase.missing - 1, max(phase.done, done)
    return int(pattern[TARGET])


@helper
def _issue(work: Work, state: SmState, number: int, now: float) -> None:
    sm, warp, scheduler = state.sm[0], state.warps[number], state.schedulers[number & 3]
    instruction, block = work.code[warp.pc], state.blocks[warp.slot]
    _account(state, number, now)
    sm.issued += 1

    reads = instruction.bank_reads_reusing if scheduler.last == number else instruction.bank_reads
    for bank in range(2):
        scheduler.bank_free[bank] = max(scheduler.bank_free[bank], now) + reads[bank]
    bubble = max(max(scheduler.bank_free[0], scheduler.bank_free[1]) - now - sm.read_window, 0.0)
    state.stalls[warp.pc, Stall.REGISTER_BANK.value] += bubble
    slots = sm.sfu_slots if instruction.unit == Unit.SFU else 1.0
    scheduler.last, scheduler.free = number, now + slots + bubble
    scheduler.next = scheduler.free
    scheduler.age[number >> 2] = _age(block, sm)

    if instruction.unit == Unit.LSU:
        read, done, reason = access_memory(work, state, number, now)
        if instruction.action == Action.COPY:
            warp.copies = max(warp.copies, done)
        elif instruction.action != Action.LOAD:
            warp.stores = max(warp.stores, done)
    else:
        read = _compute(work, state, number, now) + sm.read_window
        done, reason = read - sm.read_window + instruction.latency, Stall.SHORT_LATENCY.value
        if instruction.action == Action.LOAD:
            done = fetch_texels(work, state, number, read - sm.read_window)
            reason = Stall.GLOBAL_MEMORY.value
        elif instruction.action == Action.COMMIT:
            done, reason = max(done, warp.copies), Stall.GLOBAL_MEMORY.value
            read = done
        elif instruction.write_barrier == GROUP_BOARD:
            reason = Stall.TENSOR.value
    _hold(warp, instruction.write_barrier, done, reason)
    _hold(warp, instruction.read_barrier, read, reason)
    warp.issued = now
    ready = warp.own_ready = now + max(instruction.stall, 1 + instruction.yields)
    reason = Stall.DEPENDENCY.value
    if instruction.bank >= 0 and instruction.unit == Unit.UNIFORM:
        ready, reason = max(ready, read - sm.read_window), Stall.SHORT_LATENCY.value
    elif instruction.action == Action.FENCE and instruction.skips_l1:
        ready, reason = max(ready, warp.stores) + sm.l2_latency, Stall.GLOBAL_MEMORY.value
    elif instruction.action == Action.SLEEP:
        pattern = work.access_pattern[work.step_access[warp.step] + instruction.access]
        ready += work.patterns[pattern, warp.row, AMOUNT] * sm.nanosecond
        reason = Stall.SLEEP.value

    barrier, complete, waits, since = -1, False, instruction.action == Action.BARRIER, now
    if Action.BULK_LOAD <= instruction.action <= Action.WAIT_PHASE:
        named = _asynchronous(work, state, number, now)
        if named >= 0:
            phase, waits = state.phases[warp.slot, named], instruction.action == Action.WAIT_PHASE
            if phase.missing > 0 or not waits:
                barrier, complete, since = NAMED_BARRIERS + named, phase.missing == 0, phase.done
            elif phase.done > ready:
                ready, reason = phase.done, Stall.MBARRIER.value
    elif instruction.action >= Action.BARRIER:
        pattern = work.access_pattern[work.step_access[warp.step] + instruction.access]
        if work.patterns[pattern, warp.row, LANES]:
            barrier = work.patterns[pattern, warp.row, TARGET]
            block.arrived[barrier] += 1
            sm.lsu_free = max(sm.lsu_free, now) + sm.lsu_barrier
            complete = block.arrived[barrier] >= (
                work.patterns[pattern, warp.row, AMOUNT] or block.running
            )

    warp.pc += 1
    following, running = warp.pc, True
    if warp.pc == warp.stop:
        running = _next_step(work, warp)
    scheduler.ready[number >> 2] = NEVER
    if not running:
        block.running -= 1
        sm.end = max(sm.end, now)
        barrier, complete = 0, block.running > 0 and block.arrived[0] >= block.running
        if block.running == 0 and sm.launched < work.sequence.size:
            _launch(work, state, warp.slot, now + sm.block_launch)
    elif barrier >= 0 and waits:
        warp.barrier = barrier
    else:
        if warp.pc != following and now + sm.branch > ready:
            ready, reason = now + sm.branch, Stall.BRANCH.value
        elif (
            warp.pc == following and instruction.unit == Unit.BRANCH and reason != Stall.SLEEP.value
        ):
            ready, reason = ready + sm.fall_through, Stall.BRANCH.value
        _prepare(work, state, number, ready, reason, warp.pc != following)
    if complete:
        _release(work, state, warp.slot, barrier, since)


@compiled
def simulate_sm(work: Work, state: SmState) -> int:
    """Run every block of `work.sequence`, and return the number of instructions issued."""
    sm = state.sm[0]
    for slot in range(state.blocks.size):
        _launch(work, state, slot, slot * sm.stagger)
    latest = 0.0
    while True:
        which = 0
        for other in range(1, 4):
            if state.schedulers[other].next < state.schedulers[which].next:
                which = other
        scheduler = state.schedulers[which]
        now = scheduler.next
        if now >= NEVER:
            # Folding can leave the two sides of a counted barrier an arrival apart.
            stuck = 0
            while stuck < state.warps.size and state.warps[stuck].barrier < 0:
                stuck += 1
            if stuck == state.warps.size:
                return int(sm.issued)
            _release(work, state, state.warps[stuck].slot, state.warps[stuck].barrier, latest)
            continue
        chosen = scheduler.last >> 2
        if max(scheduler.ready[chosen], scheduler.unit_ready[scheduler.unit[chosen]]) > now:
            chosen, soonest, oldest = -1, NEVER, 1 << 62
            for own in range(scheduler.warps):
                at = max(scheduler.ready[own], scheduler.unit_ready[scheduler.unit[own]])
                soonest = min(soonest, at)
                if at <= now and scheduler.age[own] < oldest:
                    chosen, oldest = own, scheduler.age[own]
            if chosen < 0:
                scheduler.next = soonest
                continue
        latest = now
        if sm.logged < state.log.size and which == 0:
            _log(state, chosen * 4, now)
        _issue(work, state, chosen * 4 + which, now)
