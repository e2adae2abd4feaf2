"""The simulated SM before its first block: the card's figures, and its caches."""

import numpy as np

from kernelcast.emulator.access_costs import FIRST_LINE, LINES, SECTOR_BITS, SPACE
from kernelcast.sass.costs import SCHEDULERS
from kernelcast.sass.opcodes import Space
from kernelcast.support.arrays import zeros
from kernelcast.timing.bounds import dram_bytes_per_cycle, dram_queue_cycles, throughput_bounds
from kernelcast.timing.estimate import Movement
from kernelcast.timing.memory.l2 import Traffic, capacity_bytes, overflow_share
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm import state as records
from kernelcast.timing.sm.state import CONSTANT_BANK_BYTES, CONSTANT_BANKS, Moved, SmState, Stall
from kernelcast.timing.sm.waves import Schedule
from kernelcast.toolchain.binary import INSTRUCTION_BYTES

_MOST_STACK_LINES = 1 << 17
_TLB_SLOTS = 1024


def _stagger_cycles(setting: Setting, plan: Schedule) -> float:
    """Between the starts of the first blocks.

    Blocks that start together stay in step, loading at one time and computing at another. Over
    many waves they drift apart, so a few waves that stand for many start half spread out.
    """
    if plan.multiple < 2:
        return 0.0
    on_chip = max(throughput_bounds(setting, Movement(0, 0, 0, 0)).values())
    return 0.5 * on_chip / setting.blocks_on_busiest_sm * plan.traced_share


def _overlapping_blocks(setting: Setting) -> int:
    """A block that takes over others' work begins on the next while it finishes one."""
    takes_over = any(each.op.opcode == "UGETNEXTWORKID" for each in setting.trace.kernel.code)
    return max(setting.occupancy.blocks_per_sm, 2 * takes_over)


def _stack_lines(setting: Setting) -> int:
    """That the resident warps use. A line holds one word of each lane."""
    timeline = setting.trace.timeline
    local = timeline.patterns[timeline.patterns[:, 0, SPACE] == Space.LOCAL]
    lines = (
        timeline.lines.take(local[..., FIRST_LINE][local[..., LINES] > 0], mode="clip")
        >> SECTOR_BITS
    )
    words = (
        min(np.ptp(lines) + 4, setting.trace.kernel.binary.stack_bytes // 4) if lines.size else 0
    )
    return int(setting.resident_blocks * timeline.warps * words)


def _set_memory(sm: records.Sm, setting: Setting, traffic: Traffic, plan: Schedule) -> None:
    gpu, timing, totals = setting.gpu, setting.timing, setting.trace.totals
    sm.lsu_issue, sm.operand_read = timing.lsu_issue_cycles, timing.lsu_operand_read_cycles
    sm.lsu_idle, sm.lsu_barrier = timing.lsu_idle_cycles, timing.lsu_barrier_cycles
    sm.wavefront, sm.write_back = setting.wavefront_cycles, timing.load_write_back_slots
    sm.l1_ways, sm.l1_sets = timing.l1_ways, max(setting.l1_bytes // 128 // timing.l1_ways, 1)
    sm.l1_fill, sm.tag = timing.l1_fill_wavefronts, 1 / timing.l1_tags_per_cycle
    sm.shared_atomic, sm.swap_round = timing.shared_atomic_wavefronts, timing.shared_swap_cycles
    sm.in_order, sm.tag_backlog = timing.l1_in_order_share, timing.tag_backlog_cycles
    sm.backlog, sm.burst = timing.memory_backlog_cycles, timing.memory_burst_cycles
    sm.tma_latency, sm.jitter = timing.tma_latency_cycles, timing.l2_jitter_share

    sm.tma_row, sm.product_latency = timing.tma_row_cycles, timing.group_mma_latency_cycles
    sm.copy_fill, sm.tile_cost = timing.copy_fill_wavefronts, traffic.tile_cost
    sm.copy_latency, sm.wide = timing.copy_latency_cycles, timing.wide_conflict_share
    sm.tile_request = timing.l2_tile_request_sectors

    sm.page_bits = max(timing.tlb_page_bytes // 128, 1).bit_length() - 1
    sm.tlb_entries, sm.tlb_miss = timing.tlb_entries, timing.tlb_miss_cycles
    sm.page_walk = setting.runs_first * timing.page_walk_misses * timing.dram_latency_cycles

    sm.port_sector[0] = 32 / timing.l2_port_bytes_per_cycle
    sm.port_sector[1] = 32 / timing.l2_write_port_bytes_per_cycle
    sm.request[0], sm.request[1] = timing.l2_read_request_cycles, timing.l2_write_request_cycles
    sm.least_request, sm.first_request = timing.l2_request_sectors, records.NEVER
    sm.partial_cost, sm.atomic_cost = timing.l2_partial_write_sectors, timing.l2_atomic_sectors
    sm.pending_wait, sm.l2_queue = timing.l2_pending_wait_share, timing.l2_queue_cycles
    sm.l2_latency = traffic.hit_latency_cycles - timing.l1_latency_cycles
    far = timing.l2_far_latency_cycles or timing.l2_latency_cycles
    sm.to_home = max((far + timing.l2_latency_cycles) / 2 - traffic.hit_latency_cycles, 0)
    sm.l2_sector[0] = 32 / (timing.l2_bytes_per_cycle * gpu.sms * plan.grid_share)
    sm.l2_sector[1] = sm.l2_sector[0] * timing.l2_write_cost

    own_lines = capacity_bytes(gpu) / 128 / min(gpu.sms, setting.trace.launch.blocks)
    sm.l2_lines = own_lines * timing.l2_overflow_start_capacities
    sm.l2_more_lines = own_lines * timing.l2_overflow_width_capacities
    sm.dirty_share, sm.stack_lines = timing.l2_dirty_share, _stack_lines(setting)
    sm.stack_overflow = overflow_share(timing, sm.stack_lines / own_lines / sm.dirty_share)
    spilled = 16 * totals.sectors[totals.space == Space.LOCAL].sum() * sm.stack_overflow
    read, written = spilled + traffic.dram_read_bytes, spilled + traffic.dram_write_bytes
    sm.dram_sector = 32 / (dram_bytes_per_cycle(gpu, read, written) * plan.grid_share)
    sm.dram_latency = timing.dram_latency_cycles - timing.l1_latency_cycles
    sm.dram_queue = dram_queue_cycles(setting, read, written)
    sm.fullest, sm.load_window = timing.dram_queue_load_share, timing.dram_load_window_cycles
    sm.spill_cost, sm.dram_spread = timing.spill_dram_cost, timing.dram_spread_share
    sm.cold_sectors = setting.starts_cold * timing.dram_cold_bytes / 32 * plan.grid_share


def _set_core(sm: records.Sm, setting: Setting, plan: Schedule) -> None:
    rates, timing = setting.gpu.rates, setting.timing
    sm.fp32_cost, sm.shared_fp64 = 32 * SCHEDULERS / rates.fp32, (rates.fp64 or 2) < 16
    sm.sfu_int_pipe, sm.read_window = timing.sfu_int_pipe_cycles, timing.register_read_cycles
    sm.nanosecond = setting.gpu.core_mhz / 1000
    sm.branch, sm.barrier = timing.branch_cycles, timing.barrier_cycles
    sm.fall_through, sm.sfu_slots = timing.fall_through_cycles, timing.sfu_issue_slots
    sm.block_launch, sm.warp_launch = timing.block_launch_cycles, timing.warp_launch_cycles
    sm.dispatch = timing.block_dispatch_cycles * min(setting.gpu.sms, setting.trace.launch.blocks)
    sm.dispatch_free = sm.dispatch - timing.block_dispatch_cycles  # the last SM to be served
    sm.warps_per_block, sm.stagger = setting.trace.timeline.warps, _stagger_cycles(setting, plan)

    line_bytes = timing.instruction_line_bytes
    sm.line_bits = (line_bytes // INSTRUCTION_BYTES).bit_length() - 1
    sm.instruction_lines = timing.instruction_cache_bytes // line_bytes
    sm.near_lines = timing.instruction_near_bytes // line_bytes
    sm.code_stream, sm.code_streams = timing.instruction_stream_cycles, timing.instruction_streams
    sm.instruction_miss = timing.instruction_miss_cycles
    sm.fetch_sectors = timing.instruction_l2_share * line_bytes / 32
    sm.constant_lines = timing.constant_cache_bytes // timing.constant_line_bytes
    sm.constant_bits = timing.constant_line_bytes.bit_length() - 1
    sm.constant_miss, sm.constant_fill = timing.constant_miss_cycles, timing.constant_fill_cycles
    sm.constant_pass, sm.uniform_pass = (
        timing.constant_address_cycles,
        timing.uniform_constant_cycles,
    )
    sm.constant_queue = timing.constant_address_cycles * timing.unit_queue_instructions * SCHEDULERS
    sm.cold_miss = setting.runs_first * timing.dram_latency_cycles
    sm.cold_code = sm.cold_miss * timing.cold_code_share
    sm.prefetch_lines = timing.instruction_prefetch_lines
    sm.launch_lines = timing.launch_code_bytes / line_bytes
    sm.launch_line = timing.launch_code_line_cycles


def initial_state(setting: Setting, traffic: Traffic, plan: Schedule, phases: int) -> SmState:
    timing, trace = setting.timing, setting.trace
    size, warps = len(trace.kernel.code), trace.timeline.warps
    resident = min(_overlapping_blocks(setting), plan.sequence.size)
    sm = zeros(records.Sm, 1)
    _set_core(sm[0], setting, plan)
    _set_memory(sm[0], setting, traffic, plan)

    schedulers = zeros(records.Scheduler, SCHEDULERS)
    schedulers["next"][:] = schedulers["ready"][:] = records.NEVER
    instruction_cache = zeros(records.FrontLine, (size >> sm[0].line_bits) + 1)
    bank_lines = CONSTANT_BANK_BYTES // timing.constant_line_bytes
    constant_cache = zeros(records.FrontLine, CONSTANT_BANKS * bank_lines)
    # The driver loads the parameters, and the launch before has left the code if it fits.
    constant_cache["stamp"][bank_lines:] = -sm[0].constant_lines
    executed_bytes = np.count_nonzero(trace.totals.executions) * INSTRUCTION_BYTES
    if executed_bytes > timing.instruction_cache_bytes:
        instruction_cache["stamp"][:] = -size
    if executed_bytes > timing.instruction_near_bytes:
        instruction_cache["near_stamp"][:] = -size
    return SmState(
        sm=sm,
        schedulers=schedulers,
        lsu_queues=np.zeros((SCHEDULERS, timing.lsu_queue_instructions)),
        warps=zeros(records.Warp, resident * warps),
        blocks=zeros(records.Block, resident),
        phases=zeros(records.Phase, resident, phases),
        l1=zeros(records.Line, sm[0].l1_sets * timing.l1_ways),
        stacks=zeros(records.StackLine, min(4 * _stack_lines(setting), _MOST_STACK_LINES) + 4096),
        tlb=zeros(records.Line, _TLB_SLOTS),
        instruction_cache=instruction_cache,
        constant_cache=constant_cache,
        stalls=np.zeros((size, len(Stall))),
        moved=np.zeros(len(Moved)),
        launches=np.zeros((plan.sequence.size, 2)),
        log=zeros(records.Issue, 0),
    )
