"""Streams and events. All work runs in the order in which the script gives it."""

from __future__ import annotations

import itertools
import sys
import threading
from typing import Any

import torch

from kernelcast_guest import link
from kernelcast_guest.pytorch import graphs, places, records
from kernelcast_guest.pytorch.device import CUDA, C, means_card
from kernelcast_guest.pytorch.patches import always, put

_ASSUMED_MS = 1.0
_numbers, _event_numbers = itertools.count(), itertools.count()
_nothing = staticmethod(always(None))


class Event:
    device, cuda_event = CUDA, 0
    wait = _nothing
    synchronize = staticmethod(records.wait)
    query = staticmethod(always(True))

    def __init__(self, *_: Any, **__: Any) -> None:
        self._number, self._is_recorded = next(_event_numbers), False

    def record(self, stream: Any = None) -> None:
        self._is_recorded = True
        graphs.submit(lambda: link.later("record_event", number=self._number))

    def elapsed_time(self, end_event: Event) -> float:
        if not (self._is_recorded and end_event._is_recorded):
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        seconds = link.ask("between_events", first=self._number, second=end_event._number)
        if seconds is None:
            text = f"events were said to be {_ASSUMED_MS:g} ms apart, for want of a forecast"
            link.tell("note", text=f"{places.script_line()}: {text}")
        return _ASSUMED_MS if seconds is None else 1e3 * float(seconds)


class Stream:
    device, device_index, device_type = CUDA, 0, 1
    wait_event = wait_stream = _nothing
    synchronize = staticmethod(records.wait)
    query = staticmethod(always(True))
    is_capturing = staticmethod(graphs.is_capturing)
    priority_range = staticmethod(always((0, -5)))

    def __init__(self, device: Any = None, priority: int = 0, **_: Any) -> None:
        self.priority, self.stream_id = priority, next(_numbers)
        self.cuda_stream = self.native_handle = self.stream_id
        self._before: list[Stream] = []

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record()
        return event

    def __enter__(self) -> Stream:
        self._before.append(_current_stream())
        _set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        _set_stream(self._before.pop())


_DEFAULT, _local = Stream(), threading.local()


def _current_stream(device: Any = None) -> Stream:
    return getattr(_local, "stream", _DEFAULT)


def _set_stream(stream: Stream | None) -> None:
    _local.stream = stream or _current_stream()


def _for_any_device(original: type, own: type) -> type:
    """`torch.Stream` and `torch.Event`, which go by the accelerator unless a device is named."""

    class Chooser(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, (original, own)) and (
                cls is chosen or cls in type(value).mro()
            )

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not chosen:
                return super().__call__(*args, **kwargs)
            on_card = means_card(args[0] if args else kwargs.get("device", "cuda"))
            return (own if on_card else original)(*args, **kwargs)

    chosen = Chooser(original.__name__, (original,), {"__module__": "torch"})
    return chosen


def install() -> None:
    for own in (Stream, Event):
        if hasattr(torch, "accelerator"):
            put(torch, **{own.__name__: _for_any_device(getattr(torch, own.__name__), own)})
        else:
            getattr(sys.modules["torch._streambase"], f"_{own.__name__}Base").register(own)
    put((torch.cuda, torch.cuda.streams), Stream=Stream, Event=Event, ExternalStream=Stream)
    put(
        torch.cuda,
        current_stream=_current_stream,
        default_stream=always(_DEFAULT),
        set_stream=_set_stream,
    )
    put(
        C,
        _cuda_getCurrentRawStream=always(0),
        _accelerator_getStream=_current_stream,
        _accelerator_setStream=_set_stream,
    )
