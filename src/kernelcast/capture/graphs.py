"""Stream capture: work sent to a capturing stream is put off until its graph is launched."""

from collections.abc import Callable

from kernelcast.capture.channel import DONE, INVALID_VALUE, Reply

Work = Callable[[], None]


class Graphs:
    def __init__(self) -> None:
        self.replaying = False
        self._streams: dict[int, list[Work]] = {}
        self._events: dict[int, list[Work]] = {}
        self._graphs: dict[int, list[Work]] = {}

    def submit(self, stream: int, work: Work) -> None:
        if stream in self._streams:
            self._streams[stream].append(work)
        else:
            work()

    def any_stream(self) -> int:
        """A capturing stream if there is one, for work whose stream is not known."""
        return next(iter(self._streams), 0)

    def _on_is_capturing(self, _payload: bytes, stream: int, *_: int) -> Reply:
        return Reply(stream in self._streams)

    def _on_begin_graph(self, _payload: bytes, stream: int, *_: int) -> None:
        self._streams[stream] = []

    def _on_record(self, _payload: bytes, event: int, stream: int, *_: int) -> None:
        self._events.pop(event, None)
        if stream in self._streams:
            self._events[event] = self._streams[stream]

    def _on_wait(self, _payload: bytes, event: int, stream: int, *_: int) -> None:
        if event in self._events:
            self._streams.setdefault(stream, self._events[event])

    def _on_end_graph(self, _payload: bytes, stream: int, graph: int, *_: int) -> Reply:
        if stream not in self._streams:
            return INVALID_VALUE
        ended = self._graphs[graph] = self._streams[stream]
        self._streams = {key: work for key, work in self._streams.items() if work is not ended}
        self._events = {key: work for key, work in self._events.items() if work is not ended}
        return DONE

    def _on_launch_graph(self, _payload: bytes, graph: int, *_: int) -> Reply:
        self.replaying = True
        for work in self._graphs.get(graph, ()):
            work()
        self.replaying = False
        return DONE if graph in self._graphs else INVALID_VALUE
