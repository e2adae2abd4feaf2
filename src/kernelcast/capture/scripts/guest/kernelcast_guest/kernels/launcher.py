"""Takes the place of the launcher that Triton would compile from C."""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Iterator
from typing import Any

from kernelcast_guest import link
from kernelcast_guest.kernels import calls, refusals, trials
from kernelcast_guest.kernels.arguments import Passed, lowered, plain
from kernelcast_guest.kernels.code import Code
from kernelcast_guest.kernels.patches import part

_SCRATCH = {"global_scratch": "_allocator", "profile_scratch": "_profile_allocator"}


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._source, self._metadata = source, metadata
        ctas = getattr(metadata, "num_ctas", 1)
        self._cluster = getattr(metadata, "cluster_dims", (ctas, 1, 1)) if ctas > 1 else (1, 1, 1)

    def __call__(self, x: int, y: int, z: int, stream: int, code: Code, *rest: Any) -> None:
        _, described, entering, leaving, *args = rest
        grid = [int(count) * size for count, size in zip((x, y, z), self._cluster)]
        if entering is not None:
            entering(described)
        if math.prod(grid) > 0:
            code.check()
            own = lowered(self._source, self._metadata, args)
            self._launch(code, grid, [*own, *self._scratch(math.prod(grid), stream)])
        if leaving is not None:
            leaving(described)

    def _launch(self, code: Code, grid: list[int], passed: list[Passed]) -> None:
        metadata = self._metadata
        launch: dict[str, Any] = {
            "number": code.number(passed),
            "shape": (grid, (32 * metadata.num_warps, 1, 1), self._cluster, metadata.shared),
            "values": [each.value for each in passed],
        }
        tensors = [each.tensor for each in passed if each.tensor is not None]
        storage, graphs = map(_of_pytorch, ("storage", "graphs"))

        def steering() -> Any:
            return refusals.ask("kernel_steering", code.name, **launch)

        def prepare() -> None:
            storage.before_launch(tensors, steering) if storage else steering()

        if trials.is_rehearsing():
            prepare()
            trials.rehearse(code.cubin, launch)
            return
        rules, places = calls.rules(self._source), _of_pytorch("places")
        place = (
            *(places.here()[:3] if places else ("", "", False)),
            not calls.is_jit(self._source),
        )

        def run() -> None:
            prepare()
            written = link.ask("launch_kernel", rules=rules, place=place, **launch)
            if storage:
                storage.after_launch(tensors, written)

        graphs.submit(run) if graphs else run()

    def _scratch(self, blocks: int, stream: int) -> Iterator[Passed]:
        """The hidden parameters, from the script's own allocators."""
        for name, allocator in _SCRATCH.items():
            if (size := getattr(self._metadata, f"{name}_size", None)) is None:
                continue
            memory = None
            if size:
                allocate = getattr(part("runtime._allocation"), allocator)
                allocate = allocate.get() if hasattr(allocate, "get") else allocate
                memory = allocate(blocks * size, getattr(self._metadata, f"{name}_align"), stream)
            yield plain(name, "*void", memory)


def _of_pytorch(name: str) -> Any:
    """None in a script that does without it."""
    return "torch" in sys.modules and importlib.import_module(f"kernelcast_guest.pytorch.{name}")
