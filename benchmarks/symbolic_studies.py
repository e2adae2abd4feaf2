"""The three studies of examples/symbolic, calibrated, forecast and really measured on a device.

Each variant has its own fit, on kernels chosen at one size. No variant is among those kernels.
"""

import argparse
import itertools
import runpy
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, geometric_mean, median

from kernelcast import symbolic
from kernelcast.errors import KernelcastError
from kernelcast.measure import Device, open_device
from kernelcast.support.terminal import table
from kernelcast.symbolic.records import KernelCase
from kernelcast.symbolic.times import ROUNDS, measure_cases

EXAMPLES = Path(__file__).parents[1] / "examples" / "symbolic"
Sizes = Mapping[str, Sequence[int]]
SIZES: dict[str, Sizes] = {
    "cpu": {
        "matmul": (112, 144, 208, 240, 304),
        "dg": (128, 256, 512, 1024, 2048),
        "stencil": (448, 784, 1120, 1568, 2016),
    },
    "gpu": {
        "matmul": (1280, 2048, 2816),
        "dg": (65536, 131072, 262144),
        "stencil": (4480, 6720, 8960),
    },
}
"""The kernels for calibration are chosen at the middle size."""
TARGETS = {"cpu": 0.15, "gpu": 0.06}
DISTINCT = 1.2


@dataclass(frozen=True)
class Point:
    study: str
    variant: str
    size: int
    measured_s: float
    noise: float | None
    forecast_s: float

    @property
    def error(self) -> float:
        return abs(self.forecast_s / self.measured_s - 1)


def study_model(case: KernelCase, overlap: bool) -> "symbolic.Model":
    """A price for each tagged access. With `overlap`, these hide on-chip work or hide behind it.

    A variant's other on-chip work comes in a fixed ratio to its multiply-adds, so `p_on_chip`
    stands for all of it. `p_sum_TAG` takes up the additions of the kernel stripped to that tag:
    x / (x + 1) is near 1 where x is counted and else 0, and a variant has no sink.
    """
    counts = symbolic.count_kernel(case.kernel)
    tagged = {tag: f"f_mem_access_global_tag_{tag}" for tag in (*counts.tags, "sink")}
    has = {tag: f"{name} / ({name} + 1)" for tag, name in tagged.items()}
    sums = [
        f"p_sum_{tag} * f_op_float32_add * {has[tag]} * {has['sink']}"
        for tag in counts.tags
        if counts.value(f"f_mem_access_load_tag_{tag}", case.sizes)
    ]
    memory = " + ".join(f"p_{tag} * {name}" for tag, name in tagged.items())
    on_chip = " + ".join(["p_on_chip * f_op_float32_madd", *sums])
    work = f"smooth_max({memory}, {on_chip}, p_edge)" if overlap else f"{memory} + {on_chip}"
    if counts.value("f_sync_barrier_local", case.sizes):
        work += " + p_barrier * f_sync_barrier_local * f_thread_groups"
    return symbolic.Model(f"p_launch * f_sync_kernel_launch + p_group * f_thread_groups + {work}")


def run_study(
    name: str,
    sizes: Sequence[int],
    device: Device,
    overlap: bool = False,
    rounds: int = ROUNDS,
    ready: str | None = None,
) -> list[Point]:
    study = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    plans = []
    for variant, build in study["VARIANTS"].items():
        kernel = build()
        cases = [KernelCase(variant, kernel, {study["SIZE"]: size}) for size in sizes]
        middle = cases[len(cases) // 2]
        model = symbolic.ready_model(ready, middle) if ready else study_model(middle, overlap)
        plans.append((model, symbolic.choose_kernels(model, middle), cases))
    # All take turns in one measurement, so that a change in load falls on both sides.
    every = [case for _, calibration, cases in plans for case in (*calibration, *cases)]
    timed = iter(measure_cases(every, device, fresh=True, rounds=rounds))
    points = []
    for model, calibration, _ in plans:
        fitted = model.fit(list(itertools.islice(timed, len(calibration))))
        for size, each in zip(sizes, timed, strict=False):
            forecast_s = fitted.predict(each.case.kernel, each.case.sizes).time_s
            points.append(Point(name, each.case.name, size, each.time_s, each.noise, forecast_s))
    return points


def mean_error(points: Sequence[Point]) -> float:
    """The geometric mean. Errors count as 0.1% at least, so that one lucky hit cannot carry it."""
    return geometric_mean(max(point.error, 0.001) for point in points)


def ordering(points: Sequence[Point]) -> list[tuple[Point, Point, bool]]:
    """Each pair of variants over 20% apart at one size, and whether the forecast agrees."""
    return [
        (fast, slow, fast.forecast_s < slow.forecast_s)
        for fast, slow in itertools.permutations(points, 2)
        if (fast.study, fast.size) == (slow.study, slow.size)
        and slow.measured_s > DISTINCT * fast.measured_s
    ]


def report(points: Sequence[Point], target: float | None) -> tuple[list[str], bool]:
    """The lines of the report, and False if the points miss the target."""

    def cells(label: str, some: Sequence[Point]) -> tuple[str, ...]:
        errors = [point.error for point in some]
        noises = [point.noise for point in some if point.noise is not None]
        shares = (mean_error(some), fmean(errors), max(errors))
        return (label, *(f"{x:.1%}" for x in shares), f"{median(noises):.1%}" if noises else "")

    groups = itertools.groupby(points, lambda point: f"{point.study} {point.variant}")
    rows = [("Error", "geometric mean", "mean", "worst", "noise")]
    rows += [*(cells(label, list(some)) for label, some in groups), cells("all", points)]
    pairs = ordering(points)
    wrong = [(fast, slow) for fast, slow, agrees in pairs if not agrees]
    lines = [
        *table(rows, indent="  "),
        f"In the right order: {len(pairs) - len(wrong)} of {len(pairs)} pairs over 20% apart",
        *(
            f"  wrong: {fast.study} at {fast.size}, where {slow.variant} takes "
            f"{slow.measured_s / fast.measured_s:.2f} times as long as {fast.variant}"
            for fast, slow in wrong
        ),
    ]
    if target is None:
        return lines, True
    met = mean_error(points) <= target and not wrong
    return [*lines, f"Target {target:.0%} and right order: {'met' if met else 'MISSED'}"], met


def plot(points: Sequence[Point], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    studies = list(dict.fromkeys(point.study for point in points))
    variants = list(dict.fromkeys((point.study, point.variant) for point in points))
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    for axes, (study, variant) in zip(figure.subplots(2, 4).flat, variants, strict=False):
        own = [point for point in points if (point.study, point.variant) == (study, variant)]
        sizes, colour = [point.size for point in own], f"C{studies.index(study)}"
        bars = [1e3 * point.measured_s * (point.noise or 0) for point in own]
        axes.plot(sizes, [1e3 * point.forecast_s for point in own], color=colour, label="forecast")
        measured = [1e3 * point.measured_s for point in own]
        axes.errorbar(sizes, measured, bars, fmt="ko", markersize=3.5, label="measured, with noise")
        top = max(max(p.measured_s, p.forecast_s) for p in points if p.study == study)
        axes.set(xlabel="Elements" if study == "dg" else "n", ylabel="Time (ms)")
        axes.set_ylim(0, 1150 * top)
        axes.set_title(f"{study} {variant}: {mean_error(own):.1%}", fontsize=10)
        axes.grid(color="0.9", linewidth=0.5)
    figure.axes[0].legend(fontsize=8)
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.savefig(path, dpi=90)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="opencl:0")
    parser.add_argument("--sms", type=int, help="compute units; 1 is calmer on a shared CPU")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--ready", choices=("linear", "overlap"), help="use a ready-made model")
    parser.add_argument("--plot", type=Path, metavar="FILE.png")
    options = parser.parse_args()
    with open_device(options.device, options.sms) as device:
        info = device.info
        kind = "cpu" if info.kind == "cpu" else "gpu"
        points = [
            point
            for name, sizes in SIZES[kind].items()
            for point in run_study(
                name, sizes, device, overlaps(name, kind), options.rounds, options.ready
            )
        ]
    title = f"Measured on {info.name}, {info.driver}, compute units: {info.sms}"
    lines, met = report(points, TARGETS[kind])
    print(title, *lines, sep="\n")
    if options.plot:
        plot(points, title, options.plot)
    return 0 if met else 1


def overlaps(study: str, kind: str) -> bool:
    """On a GPU the models are the paper's: linear for the stencil, and with overlap otherwise."""
    return kind == "gpu" and study != "stencil"


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KernelcastError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
