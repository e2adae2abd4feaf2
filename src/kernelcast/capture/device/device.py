"""One process's card. Both the runtime's stand-in and Python scripts work through it."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kernelcast.capture.device.binder import Binder
from kernelcast.capture.device.code import DeviceKernel, Module
from kernelcast.capture.device.contents import Contents, Paged, Rows
from kernelcast.capture.device.execution import Executor
from kernelcast.capture.device.launches import numpy_type
from kernelcast.capture.device.memory import AddressSpace, Allocation, Kind
from kernelcast.capture.device.recording import Recording
from kernelcast.capture.device.results import Results
from kernelcast.capture.device.values import Call, Handles, Held, Recorded, Shape, Uses
from kernelcast.capture.records import CaptureError
from kernelcast.emulator.runs import SECOND
from kernelcast.gpus import Gpu
from kernelcast.launch import Launch
from kernelcast.launch_files import Caller

_MOST_STORED_BYTES = 2 << 30
"""Beyond them, no further version of an allocation is kept. Its first always is."""
_SMALL_BYTES, _MOST_TRIALS = 1 << 20, 16
_ODD_SHARE = 0.02
"""Then about every other warp meets one."""


class Device:
    """`program` is named in messages."""

    def __init__(self, recording: Recording, gpu: Gpu, program: str) -> None:
        self.recording, self.gpu, self.program = recording, gpu, program
        self.space, self.handles = AddressSpace(), Handles()
        self.note: Callable[[str], None] = recording.note
        self.before_use: Callable[[Allocation], None] = lambda _: None
        """Called before a launch looks at an allocation, for what the host has written there."""
        self._executor = Executor(gpu, recording.choices.budget_s)
        self.results = Results(self._executor, recording.note)
        self.results.too_costly = recording.too_costly
        self._needs_contents: dict[DeviceKernel, dict[Call, bool]] = {}
        self._breaks_const: dict[DeviceKernel, dict[Call, bool]] = {}
        self.results.incomplete = recording.incomplete
        self._recorded: set[DeviceKernel] = set()
        self._stored: dict[Held, object] = {}

    @property
    def budget_left_s(self) -> float:
        return self._executor.left / SECOND

    def spend(self, seconds: float) -> None:
        """Of the budget, other than on the emulator."""
        self._executor.left -= seconds * SECOND

    def allocate(self, size_bytes: int, kind: Kind = "device") -> Allocation:
        return self.space.add(Allocation(self.space.new_address(size_bytes), size_bytes, kind))

    def free(self, allocation: Allocation) -> None:
        self.space.remove(allocation)
        self.results.free(allocation)
        self._stored.pop(allocation, None)

    def load(self, image: bytes) -> Module:
        return Module(image, self.recording.store.folder, self.gpu.arch, self.program)

    def variable(self, module: Module, name: str, kind: Kind = "device") -> Allocation | None:
        """It gets its memory when it is first named. None if the module has no such variable."""
        if name not in module.variables and (initial := module.initial_bytes(name)) is not None:
            allocation = module.variables[name] = self.allocate(len(initial), kind)
            self.write(allocation, 0, initial)
        return module.variables.get(name)

    def write(self, allocation: Allocation, offset: int, data: bytes) -> None:
        if data:
            self.results.write(allocation, Rows(offset, len(data)), Contents.known(Paged.of(data)))

    def read(self, allocation: Allocation, rows: Rows) -> Contents:
        """For the host. Launches are run as far as that takes and the budget allows."""
        contents = self.results.contents(allocation).cut(rows)
        if not contents.is_known:
            self.count_unknown_read()
        return contents

    def count_unknown_read(self) -> None:
        if not (recording := self.recording).unknown_reads:
            recording.first_unknown_read = recording.kept
        recording.unknown_reads += 1
        if recording.is_astray:
            raise CaptureError(f"{self.program} was stopped, as it seemed to loop for ever")

    def contents(self, allocation: Allocation) -> Contents:
        self.before_use(allocation)
        return self.results.contents(allocation)

    def addresses_in(self, allocation: Allocation) -> Contents | None:
        self.before_use(allocation)
        return self.results.addresses_in(allocation)

    def launch(
        self,
        kernel: DeviceKernel,
        shape: Shape,
        raw: bytes,
        from_graph: bool,
        triton: tuple[str, ...] | None = None,
        caller: Caller | None = None,
    ) -> Uses:
        """`raw` holds the parameters, laid out as the kernel takes them."""
        call, uses = self._bind(kernel, shape, raw)
        if self.recording.wants(kernel):
            if self._is_falsely_steered(call, uses):
                uses.steering.clear()
            uses.steering.update(
                {each: None for each in uses.divided if self._slows_divisions(each)}
            )
            first = kernel not in self._recorded
            self._recorded.add(kernel)
            with self._executor.with_reserve() if first else contextlib.nullcontext():
                texts = [(held, self._text(held)) for held in uses.steering]
            contents = tuple((held, text) for held, text in texts if text)
            recorded = Recorded(_as_recorded(call, uses), contents, triton, caller)
            self.recording.add(recorded, from_graph)
        self.results.launch(call, uses)
        return uses

    def rehearse(self, kernel: DeviceKernel, shape: Shape, raw: bytes) -> Launch:
        """The launch as it would be now, to be forecast at once. Nothing is recorded."""
        call, uses = self._bind(kernel, shape, raw)
        steering = (
            held if isinstance(held, Allocation) else held.allocation for held in uses.steering
        )
        given = {each: self.contents(each) for each in steering}
        return self._executor.launch(call, {k: v for k, v in given.items() if v.touched})

    def _bind(self, kernel: DeviceKernel, shape: Shape, raw: bytes) -> tuple[Call, Uses]:
        call, uses = Binder(self, kernel).bind(shape, raw)
        for allocation in uses.reached:
            self.before_use(allocation)
        if (promised := uses.promised - uses.written) and self._casts_const_away(call, promised):
            uses.written |= promised
        return call, uses

    def _casts_const_away(self, call: Call, promised: set[Allocation]) -> bool:
        tried = self._breaks_const.setdefault(call.kernel, {})
        if call not in tried and len(tried) < _MOST_TRIALS and not any(tried.values()):
            tried[call] = self._executor.stores_in(call, promised)
        return any(tried.values())

    def _is_falsely_steered(self, call: Call, uses: Uses) -> bool:
        """Worth a trace only where the contents would be large to keep, or have to be computed."""
        buffers = (held for held in uses.steering if isinstance(held, Allocation))
        ready = ((x, isinstance(self.results.version(x), Contents)) for x in buffers)
        if call.placed or all(is_ready and x.size_bytes <= _SMALL_BYTES for x, is_ready in ready):
            return False
        tried = self._needs_contents.setdefault(call.kernel, {})
        if call not in tried and len(tried) < _MOST_TRIALS and not any(tried.values()):
            tried[call] = self._executor.needs_contents(call)
        return not tried.get(call, True)

    def _slows_divisions(self, allocation: Allocation) -> bool:
        """Whether it is known to hold floats that are all alike, or zeros and other odd ones."""
        version = self.results.version(allocation)
        if allocation.element not in ("f32", "f64") or not isinstance(version, Contents):
            return False
        chunks = version.data.chunks
        sample = b"".join(each[:4096] for each in chunks[:: len(chunks) // 16 + 1])
        values = np.abs(np.frombuffer(sample, numpy_type(allocation.element)))
        odd = ~np.isfinite(values) | (values < np.finfo(values.dtype).tiny)
        return values.size > 1 and bool(odd.mean() > _ODD_SHARE or (values == values[0]).all())

    def _text(self, held: Held) -> str | None:
        """Of contents that steer a launch, if they are known and to be kept."""
        allocation = held if isinstance(held, Allocation) else held.allocation
        limit, store = self.recording.choices.data_limit_bytes, self.recording.store
        if limit is not None and allocation.size_bytes > limit:
            return None
        version = self.results.version(allocation)
        if store.size_bytes > _MOST_STORED_BYTES and self._stored.get(held, version) != version:
            self.note(
                "buffers that kept changing are unknown to the later launches that they steer"
            )
            return None
        contents = self._stored[held] = self.results.contents(allocation)
        if not (contents.is_known and contents.touched):
            return None
        if isinstance(held, Allocation):
            return store.text(contents.data, held.element)
        return store.text(contents.data.cut(held.rows), held.dtype, held.shape)


def _as_recorded(call: Call, uses: Uses) -> Call:
    """A variable needs a buffer of its own only if its contents matter, or a pointer shares it."""
    shared = {to.allocation for each in call.arguments for _, to in each.references}
    needed = shared.union(call.placed, (x for x in uses.steering if isinstance(x, Allocation)))
    return replace(call, homes=tuple(home for home in call.homes if home[1] in needed))
