"""A stream that times its launches by events, with the host's delays kept out."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelcast.measure.cuda.driver import Driver
from kernelcast.measure.cuda.launcher import Launcher
from kernelcast.measure.device import Call, DeviceInfo, LoadedKernel, Pending

_LAUNCHES_PER_GATE = 32
"""Few enough to fit the driver's queue, which blocks the host when it is full."""

Span = tuple[Any, Any]


class Stream:
    def __init__(
        self, driver: Driver, info: DeviceInfo, gate: LoadedKernel, cleanup: contextlib.ExitStack
    ) -> None:
        self._driver, self._info, self._gate, self._cleanup = driver, info, gate, cleanup
        self.handle = driver(
            "cuStreamCreate", int(driver.api.CUstream_flags.CU_STREAM_NON_BLOCKING)
        )
        cleanup.callback(driver.release, "cuStreamDestroy", self.handle)
        host = driver("cuMemHostAlloc", 4, driver.api.CU_MEMHOSTALLOC_DEVICEMAP)
        cleanup.callback(driver.release, "cuMemFreeHost", host)
        self._opened = ctypes.c_uint32.from_address(int(host))
        self._opened.value = 0
        self._opened_address = np.uint64(int(driver("cuMemHostGetDevicePointer", host, 0)))
        self._spare: list[Span] = []
        self._graph: tuple[Call, int, Any] | None = None
        cleanup.callback(self._drop_graph)

    def time_each(self, launcher: Launcher, count: int, before: Launcher | None) -> Pending:
        spans = [self._span() for _ in range(count)]
        for first in range(0, count, _LAUNCHES_PER_GATE):
            with self._held():
                for start, end in spans[first : first + _LAUNCHES_PER_GATE]:
                    if before:
                        before.launch(self.handle)
                    self._driver("cuEventRecord", start, self.handle)
                    launcher.launch(self.handle)
                    self._driver("cuEventRecord", end, self.handle)
        return _Spans(self._driver, spans, self._spare)

    def time_batch(self, launcher: Launcher, count: int) -> Pending:
        """As a graph, since Python cannot launch short kernels as fast as the card runs them."""
        graph, (start, end) = self._graph_of(launcher, count), self._span()
        with self._held():
            self._driver("cuEventRecord", start, self.handle)
            self._driver("cuGraphLaunch", graph, self.handle)
            self._driver("cuEventRecord", end, self.handle)
        return _Spans(self._driver, [(start, end)], self._spare)

    @contextlib.contextmanager
    def _held(self) -> Iterator[None]:
        """Nothing that is queued inside starts before the exit."""
        ticket = (self._opened.value + 1) % 2**32
        gate = Call(self._gate, (1, 1, 1), (1, 1, 1), (self._opened_address, np.uint32(ticket)))
        try:
            Launcher(self._driver, self._info, gate).launch(self.handle)
            yield
        finally:
            self._opened.value = ticket

    def _span(self) -> Span:
        return self._spare.pop() if self._spare else (self._event(), self._event())

    def _event(self) -> Any:
        event = self._driver("cuEventCreate", int(self._driver.api.CUevent_flags.CU_EVENT_DEFAULT))
        self._cleanup.callback(self._driver.release, "cuEventDestroy", event)
        return event

    def _graph_of(self, launcher: Launcher, count: int) -> Any:
        if self._graph is None or self._graph[:2] != (launcher.call, count):
            self._drop_graph()
            driver = self._driver
            mode = driver.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            driver("cuStreamBeginCapture", self.handle, mode)
            try:
                for _ in range(count):
                    launcher.launch(self.handle)
            except BaseException:
                driver.release("cuStreamEndCapture", self.handle)
                raise
            template = driver("cuStreamEndCapture", self.handle)
            try:
                self._graph = (launcher.call, count, driver("cuGraphInstantiate", template, 0))
            finally:
                driver.release("cuGraphDestroy", template)
        return self._graph[2]

    def _drop_graph(self) -> None:
        if self._graph:
            self._driver.release("cuGraphExecDestroy", self._graph[2])
            self._graph = None


class _Spans(Pending):
    def __init__(self, driver: Driver, spans: list[Span], spare: list[Span]) -> None:
        self._driver, self._spans, self._spare = driver, spans, spare
        self._times_s: list[float] | None = None

    def poll(self) -> list[float] | None:
        driver = self._driver
        if self._times_s is None and driver.is_done("cuEventQuery", self._spans[-1][1]):
            self._times_s = [driver("cuEventElapsedTime", *span) / 1000 for span in self._spans]
            self._spare += self._spans
        return self._times_s
