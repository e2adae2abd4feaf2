"""The simulated SM's instruction and constant caches. All of this is compiled."""

from kernelcast.emulator.access_costs import FIRST_LINE, LINES, SECTOR_BITS, WAVEFRONTS
from kernelcast.sass.opcodes import Unit
from kernelcast.support.native import helper
from kernelcast.timing.sm.state import CONSTANT_BANK_BYTES, Moved, SmState, Work


@helper
def fetch_code(state: SmState, number: int, now: float) -> float:
    """When a line of code is there. From a cold start it comes from afar, with those after it,
    unless the launch has sent for it."""
    sm, line = state.sm[0], state.instruction_cache[number]
    if sm.cold_code and not line.ready:
        ahead = number - sm.stream_line
        line.ready = now + sm.cold_code
        if 0 < ahead <= sm.prefetch_lines:
            streamed = sm.stream_ready + sm.cold_code * ahead / sm.prefetch_lines
            line.ready = min(line.ready, streamed)
        if number < sm.launch_lines:
            line.ready = min(line.ready, sm.cold_code + number * sm.launch_line)
        sm.stream_line, sm.stream_ready = number, max(line.ready, now - sm.cold_code)
        sm.instruction_clock += 1
        line.stamp = sm.instruction_clock
    elif sm.instruction_clock - line.stamp >= sm.instruction_lines:
        sm.instruction_clock += 1
        line.ready, line.stamp = now + sm.instruction_miss, sm.instruction_clock
        state.moved[Moved.L2_READ.value] += sm.fetch_sectors
    if sm.near_clock - line.near_stamp >= sm.near_lines:
        sm.near_clock += 1
        sm.code_free = max(sm.code_free + sm.code_stream / sm.code_streams, now)
        before = state.instruction_cache[max(number - 1, 0)].streamed
        line.streamed = max(sm.code_free, before + sm.code_stream)
        line.ready, line.near_stamp = max(line.ready, line.streamed), sm.near_clock
    return line.ready


@helper
def fetch_constant(state: SmState, number: int, now: float) -> float:
    """When a line of constants is there. Misses are served one after another."""
    sm, line = state.sm[0], state.constant_cache[number]
    if sm.constant_clock - line.stamp >= sm.constant_lines:
        sm.constant_clock += 1
        sm.fill_free = max(sm.fill_free, now) + sm.constant_fill
        # The next cache's lines are four times as long.
        far = state.constant_cache[number & -4]
        far.arrived = far.arrived or now + sm.cold_miss
        line.ready = max(sm.fill_free - sm.constant_fill + sm.constant_miss, far.arrived)
        line.stamp = sm.constant_clock
    return line.ready


@helper
def load_constants(work: Work, state: SmState, number: int, now: float) -> tuple[float, float]:
    """When a load with an index is under way, and when its lines are there. All four schedulers
    share the unit, which takes one address at a time."""
    sm, warp = state.sm[0], state.warps[number]
    instruction = work.code[warp.pc]
    access = work.step_access[warp.step] + instruction.access
    pattern = work.patterns[work.access_pattern[access], warp.row]
    start = ready = max(now, sm.constant_free)
    each = sm.uniform_pass if instruction.unit == Unit.UNIFORM else sm.constant_pass
    sm.constant_free = start + pattern[WAVEFRONTS] * each
    for at in range(pattern[FIRST_LINE], pattern[FIRST_LINE] + pattern[LINES]):
        for sector in range(4):
            if work.lines[at] >> sector & 1:
                offset = ((work.lines[at] >> SECTOR_BITS) * 128 + sector * 32) % CONSTANT_BANK_BYTES
                line = instruction.bank * CONSTANT_BANK_BYTES + offset >> sm.constant_bits
                ready = max(ready, fetch_constant(state, line, start))
    return start, max(ready, sm.constant_free - each)
