"""Lays out the warp timeline and the dependence graph, which the template draws as SVG."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

from kernelcast.listing.annotation import Annotation, Region
from kernelcast.support.terminal import shortened
from kernelcast.timing.sm.warp_timeline import WarpSpan

_MOST_NODES = 28
_ROW, _LEFT, _SPAN = 20, 400, 640


@dataclass(frozen=True)
class TimelineDiagram:
    """Across is in cycles, and down in warps."""

    warps: Sequence[int]
    cycles: float
    paths: dict[str, str]
    """By reason."""


@dataclass(frozen=True)
class GraphNode:
    instruction: int
    label: str
    x: float
    y: float
    width: float
    cycles: float
    kind: str


@dataclass(frozen=True)
class GraphDiagram:
    nodes: Sequence[GraphNode]
    edges: Sequence[tuple[str, str]]
    """The path and the kind of each."""
    height: float
    instructions: int
    """In the region, of which `nodes` may be a part."""


def timeline_diagram(spans: Sequence[WarpSpan]) -> TimelineDiagram:
    warps = sorted({span.warp for span in spans})
    paths = defaultdict[str, str](str)
    # Issues come last, so that nothing covers them.
    for span in sorted(spans, key=lambda span: -span.reason):
        row = warps.index(span.warp) + 0.5
        paths[span.reason.name.lower()] += f"M{span.start_cycle:.1f} {row}H{span.stop_cycle:.1f}"
    return TimelineDiagram(warps, max(span.stop_cycle for span in spans), dict(paths))


def graph_diagram(annotation: Annotation, region: Region) -> GraphDiagram:
    """A row for each instruction, with a bar from its earliest start for its latency."""
    graph, rows = region.graph, annotation.instructions
    critical = graph.critical.instructions
    carried = region.carried.instructions if region.carried else ()
    wanted = chain(
        critical[: _MOST_NODES * 2 // 3],
        carried[:4],
        carried[-1:],
        (producer for index in (*critical, *carried[:4]) for producer in graph.producers[index]),
        region.instructions,
    )
    chosen = set(list(dict.fromkeys(wanted))[:_MOST_NODES])
    shown = [index for index in region.instructions if index in chosen]
    scale = _SPAN / max(graph.earliest_cycle[i] + rows[i].latency_cycles for i in shown)
    nodes = {
        index: GraphNode(
            index,
            f"{rows[index].address:04x}  {shortened(rows[index].text, 44)}",
            round(_LEFT + scale * graph.earliest_cycle[index], 1),
            _ROW * (position + 0.5),
            round(max(scale * rows[index].latency_cycles, 2), 1),
            rows[index].latency_cycles,
            "critical" if index in critical else "carried" if index in carried else "plain",
        )
        for position, index in enumerate(shown)
    }
    kinds = dict.fromkeys(pairwise(carried), "carried")
    kinds.update(dict.fromkeys(pairwise(critical), "critical"))
    edges = [
        (_edge(nodes[producer], nodes[index]), kinds.get((producer, index), "plain"))
        for index in shown
        for producer in graph.producers[index]
        if producer in nodes
    ]
    if carried:
        edges.append((_edge(nodes[carried[-1]], nodes[carried[0]]), "carried back"))
    return GraphDiagram(list(nodes.values()), edges, _ROW * len(shown), len(region.instructions))


def _edge(producer: GraphNode, consumer: GraphNode) -> str:
    x, y = producer.x + producer.width, producer.y
    turn = f"{x + 14:.1f} {y + 10} {consumer.x - 14:.1f} {consumer.y - 10}"
    return f"M{x:.1f} {y}C{turn} {consumer.x} {consumer.y}"
