"""The two ways in: measure a device, or read a file that holds measurements."""

from collections.abc import Callable
from pathlib import Path

from kernelcast.bench.inference.calibration import Calibration, calibrate
from kernelcast.bench.inference.curves import read_curve
from kernelcast.bench.inference.levels import Hierarchy, find_levels


def calibrate_device(
    device: str,
    results_path: str | Path,
    quick: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Calibration:
    """Run the suite on `cuda:N` or `opencl:N`, and infer a GPU file's figures.

    Raw results go to `results_path` as they come, and a run resumes from those already there.
    """
    from kernelcast.bench.runner import run_suite
    from kernelcast.measure import open_device

    with open_device(device) as opened:
        results = run_suite(opened, Path(results_path), quick=quick, progress=progress)
    return calibrate(results)


def infer_levels(path: str | Path, gpu: str | None = None) -> Hierarchy:
    """The memory levels in a table with the columns `footprint_kib` and `latency_cycles`.

    `gpu` chooses among the curves of a table that has a column of that name.
    """
    return find_levels(read_curve(path, gpu))


def holds_raw_results(path: Path) -> bool:
    """Whether a file starts as raw results do, and not as a table."""
    try:
        with path.open("rb") as file:
            return file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    except OSError:
        return False
