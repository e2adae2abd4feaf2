"""The `Annotation` record: a kernel's instructions, and what each costs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelcast.gpus import Gpu
from kernelcast.listing.chains import Chain, Graph, carried_chain, dependence_graph
from kernelcast.listing.device_source import read_device_lines
from kernelcast.listing.lone_warp import lone_warp_stalls
from kernelcast.sass.costs import SCHEDULERS, Cost, cost_of, timing_of
from kernelcast.sass.flow import Flow, control_flow
from kernelcast.sass.instruction import Instruction
from kernelcast.sass.liveness import live_registers
from kernelcast.sass.opcodes import Unit
from kernelcast.sass.operands import NONE
from kernelcast.support.arrays import Array
from kernelcast.timing.baselines.dag import latencies
from kernelcast.timing.memory.l2 import l2_traffic
from kernelcast.timing.memory.placement import place
from kernelcast.timing.setting import Setting
from kernelcast.timing.sm.instructions import bank_reads
from kernelcast.timing.sm.state import Stall

_ASSUMED_ITERATIONS = 8
_NO_LINES = (
    "The kernel has no line information, so only SASS addresses are shown. Compile it with "
    "-lineinfo, and save a listing with `nvdisasm -g -hex`."
)
_NO_ENCODINGS = (
    "The listing has no encodings, so the compiler's stall counts and scoreboards are unknown, and "
    "waits come from register dependences alone. Save it with `nvdisasm -hex` or `cuobjdump -sass`."
)
_STATIC = (
    "With no launch, every instruction of a loop runs once an iteration, loads hit in L1 with no "
    "conflicts, and barriers and asynchronous work never wait. Give --grid to simulate a launch."
)


@dataclass(frozen=True)
class AnnotatedInstruction:
    address: int
    text: str
    file: str | None
    line: int | None
    executions: float | None
    """By the warps of the whole grid; None with no launch."""
    stall_cycles: Mapping[str, float]
    """By reason: warp cycles on the busiest SM or, with no launch, a lone warp's in one pass."""
    unit: str
    unit_cycles: float
    """For which one execution holds its scheduler's share of the unit."""
    latency_cycles: float
    bank_conflict_cycles: float
    """Register reads from one bank beyond those that fit in its issue time."""
    live_registers: int
    critical: bool
    """Whether it lies on its region's longest chain of dependences."""
    carried: bool
    """Whether it lies on its loop's longest chain from one iteration to the next."""

    @property
    def cycles(self) -> float:
        return sum(self.stall_cycles.values())


@dataclass(frozen=True)
class Region:
    """A loop without its inner loops, or the kernel's code outside all loops."""

    depth: int
    """0 outside loops."""
    instructions: tuple[int, ...]
    """Indices in `Annotation.instructions`. With a launch, only of those that run."""
    cycles: float
    """The sum of their stall cycles."""
    pressure_cycles: Mapping[str, float]
    """For `issue` and each unit, the cycles that one pass takes of one scheduler's share."""
    graph: Graph = field(repr=False)
    carried: Chain | None


@dataclass(frozen=True)
class Annotation:
    kernel: str
    gpu: str
    launched: bool
    instructions: tuple[AnnotatedInstruction, ...] = field(repr=False)
    regions: tuple[Region, ...] = field(repr=False)
    """Hottest first; with no launch, as if each loop ran eight times."""
    sources: Mapping[str, Mapping[int, str]] = field(repr=False)
    """Of each file that could be read, the lines of the device functions that the kernel uses."""
    notes: tuple[str, ...]

    def source_line(self, file: str | None, line: int | None) -> str | None:
        return self.sources.get(file or "", {}).get(line or 0)


@dataclass(frozen=True)
class _Figures:
    """By instruction."""

    costs: Sequence[Cost]
    unit_cycles: Sequence[float]
    latency: Sequence[float]
    executions: Sequence[float] | None
    stalls: Mapping[int, Mapping[Stall, float]]


def annotate_setting(setting: Setting, stalls: Array) -> Annotation:
    """Annotate a traced launch. `stalls` is the simulation's, by instruction and `Stall`."""
    kernel, executions = setting.trace.kernel, setting.trace.totals.executions.tolist()
    waits = defaultdict[int, dict[Stall, float]](dict)
    reasons = list(Stall)
    for index, reason in zip(*(axis.tolist() for axis in (stalls > 1e-9).nonzero()), strict=True):
        waits[index][reasons[reason]] = float(stalls[index, reason])
    figures = _Figures(
        setting.costs,
        (setting.pipe_cycles * SCHEDULERS).tolist(),
        latencies(setting, l2_traffic(setting, place(setting.trace))).tolist(),
        executions,
        waits,
    )
    bodies = [(depth, [i for i in body if executions[i]]) for depth, body in _bodies(kernel.flow)]
    name, sources = kernel.binary.name, read_device_lines(kernel.code, cubin=kernel.binary.cubin)
    made = _annotation(name, setting.gpu, kernel.code, kernel.flow, bodies, figures, sources)
    return replace(made, notes=(*made.notes, *setting.trace.assumptions))


def annotate_code(
    name: str,
    code: Sequence[Instruction],
    gpu: Gpu,
    encoded: bool = True,
    folder: Path | None = None,
    cubin: bytes | None = None,
) -> Annotation:
    """Annotate code with no launch. Source files that have moved are sought in `folder`."""
    flow, costs = control_flow(code), [cost_of(instruction.op, gpu) for instruction in code]
    access = SCHEDULERS * max(
        timing_of(gpu).lsu_issue_cycles, 128 / (gpu.rates.shared_bytes or 128)
    )
    bodies, waits = _bodies(flow), {}
    for depth, body in bodies:
        waits.update(lone_warp_stalls(code, body, costs, encoded, repeats=depth > 0))
    held = [access if cost.unit is Unit.LSU else cost.issue_cycles for cost in costs]
    figures = _Figures(costs, held, [cost.latency_cycles for cost in costs], None, waits)
    made = _annotation(
        name, gpu, code, flow, bodies, figures, read_device_lines(code, folder, cubin)
    )
    return replace(made, notes=(*[_NO_ENCODINGS] * (not encoded), *made.notes, _STATIC))


def _bodies(flow: Flow) -> list[tuple[int, list[int]]]:
    """The depth and the instructions of each region, in the order in which they run."""
    depth, home = defaultdict[int, int](int), {}
    for loop in sorted(flow.loops.values(), key=lambda loop: -len(loop.body)):
        for number in loop.body:
            depth[number] += 1
            home[number] = loop.header
    bodies = defaultdict[int, list[int]](list)
    for number, rank in flow.rank.items():
        # The functions that the kernel calls are ranked before it.
        if number in home or rank >= flow.rank[0]:
            block = flow.blocks[number]
            bodies[home.get(number, -1)] += range(block.start, block.stop)
    return [(depth[header], body) for header, body in bodies.items()]


def _annotation(
    name: str,
    gpu: Gpu,
    code: Sequence[Instruction],
    flow: Flow,
    bodies: Sequence[tuple[int, list[int]]],
    figures: _Figures,
    sources: dict[str, dict[int, str]],
) -> Annotation:
    launched = figures.executions is not None
    regions = [_region(code, depth, body, figures) for depth, body in bodies if body]
    regions.sort(key=lambda region: region.cycles if launched else _guess(region), reverse=True)
    critical = {index for region in regions for index in region.graph.critical.instructions}
    carried = {index for r in regions if r.carried for index in r.carried.instructions}
    live, rows = live_registers(code, flow), []
    cached: tuple[int, ...] = (NONE,) * 3
    for index, (instruction, cost) in enumerate(zip(code, figures.costs, strict=True)):
        _, reads, cached = bank_reads(instruction, cached)
        file, line = instruction.location or (None, None)
        stalls = figures.stalls.get(index, {})
        rows.append(
            AnnotatedInstruction(
                address=instruction.address,
                text=" ".join(instruction.op.text.split()),
                file=file,
                line=line,
                executions=figures.executions[index] if figures.executions else None,
                stall_cycles={reason.name.lower(): cycles for reason, cycles in stalls.items()},
                unit=cost.unit.name.lower(),
                unit_cycles=figures.unit_cycles[index],
                latency_cycles=figures.latency[index],
                bank_conflict_cycles=max(max(reads) - max(cost.issue_cycles, 1), 0),
                live_registers=live[index],
                critical=index in critical,
                carried=index in carried,
            )
        )
    files = dict.fromkeys(row.file for row in rows if row.file)
    notes = [
        f"{file} cannot be read as it was built, so its lines are shown by number only."
        for file in files
        if file not in sources
    ]
    notes += (
        f"No device function is at the kernel's lines of {file}, so they are shown by number only."
        for file, lines in sources.items()
        if not lines
    )
    if unknown := sorted({each.op.opcode for each in code if not each.op.known}):
        notes.append(f"Unknown opcodes are timed as integer arithmetic: {', '.join(unknown)}.")
    said = tuple(notes) if files else (_NO_LINES, *notes)
    return Annotation(name, gpu.name, launched, tuple(rows), tuple(regions), sources, said)


def _guess(region: Region) -> float:
    """How hot it is likely to be. Any loop comes before the code outside loops."""
    passes: int = _ASSUMED_ITERATIONS**region.depth if region.depth else 0
    return passes * max(region.pressure_cycles.values())


def _region(code: Sequence[Instruction], depth: int, body: list[int], figures: _Figures) -> Region:
    runs = [figures.executions[index] if figures.executions else 1.0 for index in body]
    pressure = defaultdict[str, float](float, issue=sum(runs) / runs[0])
    for index, count in zip(body, runs, strict=True):
        if (unit := figures.costs[index].unit) is not Unit.OTHER:
            pressure[unit.name.lower()] += figures.unit_cycles[index] * count / runs[0]
    return Region(
        depth,
        tuple(body),
        sum(sum(figures.stalls.get(index, {}).values()) for index in body),
        dict(sorted(pressure.items(), key=lambda item: -item[1])),
        dependence_graph(code, body, figures.latency),
        carried_chain(code, body, figures.latency) if depth else None,
    )
