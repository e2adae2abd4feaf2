"""Each instruction's unit, issue cost and latency on a card."""

from typing import NamedTuple

from kernelcast.errors import KernelcastError
from kernelcast.gpus import Gpu, Timing
from kernelcast.sass import opcodes
from kernelcast.sass.instruction import Operation
from kernelcast.sass.opcodes import Space, Unit
from kernelcast.sass.operands import Kind
from kernelcast.sass.signatures import mma_input_bits, mma_shape

SCHEDULERS = 4
_LANES = 32 * SCHEDULERS


class Cost(NamedTuple):
    unit: Unit
    issue_cycles: float
    """How long one warp's instruction holds its scheduler's share of the unit."""
    latency_cycles: float
    """From issue to result. For memory, that of a conflict-free hit."""


def timing_of(gpu: Gpu) -> Timing:
    if gpu.timing is None or gpu.limits is None:
        raise KernelcastError(
            f"{gpu.name} has no SASS-level description, so only count-based models apply to it; "
            "choose an NVIDIA card from Turing on, or profile the kernel and run "
            "`kernelcast profile EXPORT --to GPU`"
        )
    return gpu.timing


def cost_of(op: Operation, gpu: Gpu) -> Cost:
    timing, rates, unit = timing_of(gpu), gpu.rates, op.unit
    half_rate = _LANES / (rates.int32 or 64)
    # 64-bit conversions run at the slower of the FP64 and the special-function rates.
    converts_64 = unit is Unit.SFU and not {"F64", "S64", "U64"}.isdisjoint(op.modifiers)
    if converts_64 and (rates.fp64 or 2) < (rates.sfu or 16):
        unit = Unit.FP64
    match unit:
        case Unit.FP32:
            passes = 2 if op.opcode[-1] == "2" else 1
            return Cost(unit, _LANES / rates.fp32 * passes, timing.alu_latency_cycles)
        case Unit.IMAD if "WIDE" in op.modifiers or "HI" in op.modifiers:
            return Cost(unit, 2 * half_rate, timing.wide_multiply_latency_cycles)
        case Unit.INT | Unit.IMAD:
            return Cost(unit, half_rate, timing.alu_latency_cycles)
        case Unit.FP16:
            return Cost(unit, 2 * _LANES / (rates.fp16 or rates.fp32), timing.fp16_latency_cycles)
        case Unit.FP64:
            rate = rates.fp64 or 2
            rate *= timing.slow_fp64_share if rate == 2 else 1
            return Cost(unit, _LANES / rate, timing.fp64_latency_cycles)
        case Unit.SFU:
            return Cost(unit, _LANES / (rates.sfu or 16), timing.sfu_latency_cycles)
        case Unit.TENSOR:
            cycles = tensor_fmas(op) * SCHEDULERS / tensor_rate(op, gpu)
            if op.opcode in opcodes.GROUP_MMA:
                cycles = max(cycles, operand_bytes(op) / (rates.shared_bytes or 128))
                return Cost(unit, cycles, cycles + timing.group_mma_latency_cycles)
            if op.opcode in opcodes.WARP_MMA and _has_a_faster_form(op, gpu):
                cycles /= timing.warp_mma_share
            return Cost(unit, cycles, cycles + timing.tensor_drain_cycles)
        case Unit.LSU if op.space in (Space.SHARED, Space.NONE):
            return Cost(unit, timing.lsu_address_cycles, timing.shared_latency_cycles)
        case Unit.LSU:
            return Cost(unit, timing.lsu_address_cycles, timing.l1_latency_cycles)
        case Unit.TEXTURE:
            latency = timing.l1_latency_cycles + timing.texture_extra_latency_cycles
            return Cost(unit, timing.texture_issue_cycles, latency)
        case Unit.CONSTANT:
            return Cost(unit, timing.constant_issue_cycles, timing.constant_latency_cycles)
        case Unit.UNIFORM if op.opcode in ("S2UR", "REDUX"):
            return Cost(unit, timing.uniform_issue_cycles, timing.special_register_latency_cycles)
        case Unit.UNIFORM:
            return Cost(unit, timing.uniform_issue_cycles, timing.uniform_latency_cycles)
        case Unit.BRANCH:
            return Cost(unit, timing.branch_issue_cycles, timing.branch_cycles)
    if op.opcode in ("LDTM", "STTM"):
        words = max(each.width for each in (*op.destinations, *op.sources))
        cycles = words * 4 * _LANES / timing.tensor_memory_bytes_per_cycle
        return Cost(unit, cycles, cycles + timing.shared_latency_cycles)
    return Cost(unit, 1, timing.special_register_latency_cycles if op.writes else 1)


def _has_a_faster_form(op: Operation, gpu: Gpu) -> bool:
    """`mma.sync` alone reaches the peak of FP64, and of integer units that were cut down."""
    if op.opcode == "IMMA":
        return tensor_rate(op, gpu) >= (gpu.rates.tensor_fp16 or 0)
    return op.opcode != "DMMA"


def operand_bytes(op: Operation) -> float:
    """What a warp group's `wgmma` reads from shared memory: B, and A unless it is in registers."""
    m, n, k = mma_shape(op.modifiers)
    rows = n + m * (op.sources[0].kind is not Kind.REGISTER)
    return rows * k * mma_input_bits(op.opcode, op.modifiers) / 8


def tensor_fmas(op: Operation) -> float:
    """Multiply-adds for one warp. The four warps of a group share a `wgmma`."""
    m, n, k = mma_shape(op.modifiers)
    return m * n * k / (4 if op.opcode in opcodes.GROUP_MMA else 1)


def tensor_rate(op: Operation, gpu: Gpu) -> float:
    """Multiply-adds per cycle and SM at the instruction's types."""
    rates = gpu.rates
    half = rates.tensor_fp16 or 4 * rates.fp32
    single = rates.tensor_fp16_fp32 or half
    if op.opcode in opcodes.TENSOR_MEMORY_MMA:
        return {"UTCHMMA": 1, "UTCOMMA": 4}.get(op.opcode, 2) * single
    bits = mma_input_bits(op.opcode, op.modifiers)
    if bits == 64:
        rate = rates.tensor_fp64 or rates.fp64 or 2
    elif bits == 32:
        rate = rates.tensor_tf32 or single / 2
    elif bits == 16:
        rate = half if "F16" in op.modifiers else single
    elif op.opcode[0] in "QO" and {"F16", "SF"}.isdisjoint(op.modifiers):
        # GeForce cards halve FP32 accumulation, but not in the block-scaled (SF) forms.
        rate = (rates.tensor_fp8 or 2 * single) * 8 / bits
    else:
        rate = (rates.tensor_int8 or 2 * half) * 8 / bits
    return rate * (2 if "SP" in op.modifiers else 1)
