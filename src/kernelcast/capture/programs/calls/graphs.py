"""Graphs, from a stream or built node by node. An executable graph is a copy of its graph."""

from collections.abc import Callable

from kernelcast.capture.device.contents import Rows
from kernelcast.capture.device.values import Shape
from kernelcast.capture.programs.calls.copies import copying, copying_box, filling
from kernelcast.capture.programs.calls.launches import Config, launching
from kernelcast.capture.programs.calls.streams import calling
from kernelcast.capture.programs.calls.table import Stream, call
from kernelcast.capture.programs.graphs import Graph, Work
from kernelcast.capture.programs.process import CallError, Process


def _graph(process: Process, handle: int) -> Graph:
    if handle not in process.streams.graphs:
        raise CallError
    return process.streams.graphs[handle]


@call("cudaStreamBeginCapture cuStreamBeginCapture")
def begin(process: Process, stream: Stream) -> None:
    process.streams.capturing[stream] = Graph()


@call("cudaStreamEndCapture cuStreamEndCapture")
def end(process: Process, stream: Stream, answer: int) -> None:
    streams = process.streams
    if (ended := streams.capturing.get(stream)) is None:
        raise CallError
    streams.capturing = {key: each for key, each in streams.capturing.items() if each is not ended}
    streams.events = {key: each for key, each in streams.events.items() if each is not ended}
    process.host.put(answer, "Q", streams.keep(ended))


@call("cudaStreamIsCapturing cuStreamIsCapturing cudaStreamGetCaptureInfo cuStreamGetCaptureInfo")
def is_capturing(process: Process, stream: Stream, answer: int) -> None:
    process.host.put(answer, "i", stream in process.streams.capturing)


@call("cudaGraphCreate cuGraphCreate")
def create(process: Process, answer: int) -> None:
    process.host.put(answer, "Q", process.streams.keep(Graph()))


@call("""
    cudaGraphInstantiate cudaGraphInstantiateWithFlags cudaGraphInstantiateWithParams cudaGraphClone
    cuGraphInstantiate cuGraphInstantiateWithFlags cuGraphInstantiateWithParams cuGraphClone
""")
def instantiate(process: Process, answer: int, graph: int) -> None:
    process.host.put(answer, "Q", process.streams.keep(_graph(process, graph).copy()))


@call("cudaGraphExecUpdate cuGraphExecUpdate")
def update(process: Process, executable: int, graph: int, result: int) -> None:
    process.streams.graphs[executable] = _graph(process, graph).copy()
    process.host.put(result, "i", 0)


@call("cudaGraphDestroy cudaGraphExecDestroy cuGraphDestroy cuGraphExecDestroy")
def destroy(process: Process, graph: int) -> None:
    process.streams.graphs.pop(graph, None)


@call("cudaGraphUpload cuGraphUpload cudaGraphDebugDotPrint")
def no_effect(process: Process) -> None:
    pass


@call("cudaGraphLaunch cuGraphLaunch")
def launch(process: Process, executable: int, stream: Stream) -> None:
    graph = _graph(process, executable)

    def replay() -> None:
        process.streams.replay(graph)
        if not process.streams.replaying:
            process.recording.mark_graph(False)

    process.streams.submit(stream, replay)


@call("cudaGraphGetNodes cuGraphGetNodes")
def nodes(process: Process, graph: int, answer: int, count: int) -> None:
    found = list(_graph(process, graph).nodes)[
        : process.host.get(count, "Q")[0] if answer else None
    ]
    process.host.put(answer, f"{len(found)}Q", *found)
    process.host.put(count, "Q", len(found))


def _add(process: Process, answer: int, graph: int, before: int, count: int, work: Work) -> None:
    node = process.new_handle()
    _graph(process, graph).add(node, work, process.host.get(before, f"{count}Q"))
    process.host.put(answer, "Q", node)


def _kernel(process: Process, parameters: int) -> Work:
    handle, x, y, z, *block, shared, arguments, extra = process.host.get(parameters, "Q7I2Q")
    shape = Shape((x, y, z), (block[0], block[1], block[2]), shared_bytes=shared)
    return launching(process, handle, Config(shape, Stream(0)), arguments, extra)


def _memset(process: Process, parameters: int) -> Work:
    to, pitch, value, size, width, height = process.host.get(parameters, "2Q2I2Q")
    return filling(process, Rows(to, width * size, height, pitch), value, size)


def _node_of(names: str, work_of: Callable[[Process, int], Work]) -> None:
    @call(names)
    def add(process: Process, answer: int, graph: int, before: int, count: int, given: int) -> None:
        _add(process, answer, graph, before, count, work_of(process, given))


_node_of("cudaGraphAddKernelNode cuGraphAddKernelNode", _kernel)
_node_of("cudaGraphAddMemsetNode cuGraphAddMemsetNode", _memset)
_node_of("cudaGraphAddMemcpyNode", copying_box)
_node_of("cudaGraphAddHostNode cuGraphAddHostNode", lambda p, at: calling(p, *p.host.get(at, "2Q")))
_node_of(
    "cudaGraphAddChildGraphNode cuGraphAddChildGraphNode", lambda p, at: _graph(p, at).copy().run
)
_node_of(
    "cudaGraphAddEmptyNode cudaGraphAddEventRecordNode cudaGraphAddEventWaitNode",
    lambda *_: lambda: None,
)


@call("cudaGraphAddMemcpyNode1D")
def add_copy(
    process: Process,
    answer: int,
    graph: int,
    before: int,
    count: int,
    to: int,
    source: int,
    size: int,
) -> None:
    _add(
        process, answer, graph, before, count, copying(process, Rows(to, size), Rows(source, size))
    )


@call("cudaGraphAddDependencies")
def add_edges(
    process: Process, graph: int, sources: int, ends: int, fourth: int, fifth: int
) -> None:
    """CUDA 13 has the edges' data, which is null or an address, where 12 has their count."""
    count, before = fourth if 0 < fourth < 1 << 20 else fifth, _graph(process, graph).before
    for source, node in zip(
        *(process.host.get(x, f"{count}Q") for x in (sources, ends)), strict=True
    ):
        before[node] += (source,)


@call("cudaGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams")
def set_kernel_in(process: Process, graph: int, node: int, parameters: int) -> None:
    if node not in (found := _graph(process, graph).nodes):
        raise CallError
    found[node] = _kernel(process, parameters)


@call("cudaGraphKernelNodeSetParams cuGraphKernelNodeSetParams")
def set_kernel(process: Process, node: int, parameters: int) -> None:
    """In the graph that it was added to, which is older than its copies."""
    holders = (key for key, graph in process.streams.graphs.items() if node in graph.nodes)
    set_kernel_in(process, next(holders, 0), node, parameters)
