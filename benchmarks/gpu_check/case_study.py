"""Times the steps of examples/case_study beside cuBLAS and cuDNN."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_check.archive import Comparison, StepTime
from gpu_check.catalogue import ROOT
from gpu_check.libraries import LibraryRun, NoLibraryError, run_library, time_per_launch_s
from kernelcast.errors import KernelcastError
from kernelcast.launch import Buffer, Launch
from kernelcast.measure import Call, Device, is_busy, isolated
from kernelcast.support.terminal import table
from kernelcast.toolchain import BuildOptions, KernelBinary
from kernelcast.workload.inputs import read_workload
from kernelcast.workload.launches import Launches

FOLDER = ROOT / "examples" / "case_study"
TOLERANCE = 1e-4
"""Of the largest value. FP32 sums in another order stay within it, and TF32 does not."""

_NO_OPTIONS = BuildOptions()

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Shape:
    problem: str
    """`sgemm` or `conv`, with which the names of its launch files begin."""
    kind: str
    variables: Mapping[str, int]

    @property
    def name(self) -> str:
        sizes = (f"{name}={size}" for name, size in self.variables.items())
        return " ".join((self.problem, self.kind, *sizes))

    def steps(self) -> list[Path]:
        return sorted(FOLDER.glob(f"{self.problem}_*.toml"))

    def launch(
        self, step: Path, arch: str, sms: int, options: BuildOptions = _NO_OPTIONS
    ) -> tuple[KernelBinary, Launch]:
        """The arguments are the output, the two inputs, and then whole numbers."""
        workload = read_workload(
            step,
            defines=options.defines,
            include_dirs=options.include_dirs,
            flags=options.flags,
            cuda=options.cuda,
            variables=self.variables,
        )
        variant = Launches(workload, sms).only_variant(0, arch)
        return variant.binary, variant.launch

    def inputs(self) -> list[Floats]:
        """The same random values each time."""
        launch = Launches(read_workload(self.steps()[0], variables=self.variables), 1).launch(0)
        shapes = [each.shape for each in launch.arguments[1:] if isinstance(each, Buffer)]
        generator = np.random.default_rng(0)
        return [generator.standard_normal(shape, np.float32) for shape in shapes]


SHAPES = (
    Shape("sgemm", "square", {"M": 4096, "N": 4096, "K": 4096}),
    Shape("sgemm", "square", {"M": 2048, "N": 2048, "K": 2048}),
    Shape("sgemm", "skinny", {"M": 16384, "N": 128, "K": 1024}),
    Shape("sgemm", "skinny", {"M": 4096, "N": 4096, "K": 64}),
    Shape("sgemm", "small", {"M": 256, "N": 256, "K": 256}),
    Shape("conv", "square", {"IMAGES": 32, "C": 128, "K": 128, "H": 64, "W": 64}),
    Shape("conv", "skinny", {"IMAGES": 8, "C": 16, "K": 64, "H": 32, "W": 1024}),
    Shape("conv", "small", {"IMAGES": 1, "C": 64, "K": 64, "H": 32, "W": 32}),
)


def compare(
    shape: Shape,
    device: str,
    open_device: Callable[[str], Device],
    import_torch: Callable[[], Any],
) -> Comparison:
    """The library and the steps each get a process, so that neither disturbs the other."""
    found, expected = Comparison(shape.name), None
    try:
        run = isolated(_library, shape, device, import_torch)
        found, expected = replace(found, library=run.name, library_s=run.time_s), run.result
    except NoLibraryError as reason:
        found = replace(found, skipped=str(reason))
    except (KernelcastError, RuntimeError) as error:  # the second is any unexpected one
        found = replace(found, error=str(error))
    try:
        steps, busy = isolated(_steps, shape, device, open_device, expected)
    except (KernelcastError, RuntimeError) as error:
        return replace(found, error=str(error))
    if wrong := [each.step for each in steps if each.agrees is False]:
        found = replace(found, error=f"the library's result differs from {', '.join(wrong)}")
    return replace(found, steps=steps, busy=busy)


def lines(comparison: Comparison) -> list[str]:
    rows, library_s = [], comparison.library_s
    for each in comparison.steps:
        verdict = "result not checked" if each.agrees is None else "wrong result"
        if each.agrees and library_s:
            verdict = f"{each.time_s / library_s:.2f} times the library's time"
        rows.append((each.step, f"{each.time_s * 1e6:,.1f} us", verdict))
    if comparison.library and library_s:
        rows.append(("library", f"{library_s * 1e6:,.1f} us", comparison.library))
    notes = {"library skipped": comparison.skipped, "failed": comparison.error}
    return [
        comparison.shape + " (the card was busy)" * bool(comparison.busy),
        *(table(rows, indent="  ") if rows else ()),
        *(f"  {label}: {text}" for label, text in notes.items() if text),
    ]


def _library(shape: Shape, device: str, import_torch: Callable[[], Any]) -> LibraryRun:
    return run_library(import_torch(), device, shape.problem, shape.inputs())


def _steps(
    shape: Shape, name: str, open_device: Callable[[str], Device], expected: Floats | None
) -> tuple[tuple[StepTime, ...], bool | None]:
    times = []
    with open_device(name) as device:
        info, busy = device.info, is_busy(device)
        inputs = [device.put(each) for each in shape.inputs()]
        for step in shape.steps():
            binary, launch = shape.launch(
                step, info.arch or "", info.sms, info.runnable(_NO_OPTIONS)
            )
            output, _, _, *sizes = launch.arguments
            assert isinstance(output, Buffer)
            memory = device.put(np.full(output.shape, np.nan, np.float32))
            arguments = (memory, *inputs, *map(np.int32, sizes))
            call = Call(device.load(binary), launch.grid, launch.block, arguments)
            time_s = _time_s(device, call)
            times.append(_checked(step.stem, time_s, device.download(memory, np.float32), expected))
            device.free(memory)
        return tuple(times), busy or is_busy(device)


def _time_s(device: Device, call: Call) -> float:
    return time_per_launch_s(
        min(device.run(call), device.run(call)),  # the first launch also loads the code
        lambda count: lambda: device.wait(device.enqueue_batch(call, count), call)[0],
    )


def _checked(step: str, time_s: float, result: Floats, expected: Floats | None) -> StepTime:
    if expected is None:
        return StepTime(step, time_s)
    difference = float(np.abs(result - expected.ravel()).max() / np.abs(expected).max())
    known = difference if np.isfinite(difference) else None
    return StepTime(step, time_s, difference <= TOLERANCE, known)
