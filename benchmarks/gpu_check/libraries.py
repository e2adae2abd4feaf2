"""cuBLAS and cuDNN in plain FP32, through PyTorch."""

import functools
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelcast.errors import KernelcastError
from kernelcast.measure.rounds import launches_in

BATCH_S = 0.02
BATCHES = 9
_WARM_UP_CALLS = 3


class NoLibraryError(KernelcastError):
    """The libraries cannot be reached here, which is no failure of the card or the kernels."""


@dataclass(frozen=True)
class LibraryRun:
    name: str
    time_s: float
    result: NDArray[np.float32]


def time_per_launch_s(launch_s: float, batch_of: Callable[[int], Callable[[], float]]) -> float:
    """The one method for both sides: the median over graphs of launches back to back, so that
    Python's cost is in neither time. `batch_of(count)` gives a function that times one graph."""
    count = launches_in(BATCH_S, launch_s)
    batch_s = batch_of(count)
    times_s = [batch_s() for _ in range(2 * BATCHES)]
    return median(times_s[BATCHES:]) / count  # the first half raises the clock


def import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise NoLibraryError(f"PyTorch cannot be imported ({error}); install torch") from error


def require_card(load_torch: Callable[[], Any]) -> None:
    if not (torch := load_torch()).cuda.is_available():
        raise NoLibraryError(f"PyTorch {torch.__version__} sees no card; install a CUDA build")


def run_library(
    torch: Any, device: str, problem: str, inputs: Sequence[NDArray[np.float32]]
) -> LibraryRun:
    """`problem` is `sgemm`, of A and B, or `conv`, of the images and the filters."""
    require_card(lambda: torch)
    if problem == "conv" and not torch.backends.cudnn.is_available():
        raise NoLibraryError(f"PyTorch {torch.__version__} was built without cuDNN")
    allow_tf32(torch.backends, False)
    torch.backends.cudnn.benchmark = True  # tries its algorithms, and keeps the fastest
    try:
        torch.cuda.set_device(device)
        tensors = [torch.from_numpy(each).to(device) for each in inputs]
        if problem == "conv":
            name = f"cuDNN {torch.backends.cudnn.version()}"
            call = functools.partial(torch.nn.functional.conv2d, *tensors, padding=1)
        else:
            name, call = f"cuBLAS of CUDA {torch.version.cuda}", lambda: torch.mm(*tensors)
        result = call().cpu().numpy()
        batch_of = functools.partial(_graph_timer, torch, call)
        time_s = time_per_launch_s(batch_of(1)(), batch_of)
    except RuntimeError as error:
        raise KernelcastError(f"PyTorch failed: {error}") from error
    return LibraryRun(f"{name}, PyTorch {torch.__version__}", time_s, result)


def allow_tf32(backends: Any, allowed: bool) -> None:
    """PyTorch 2.9 replaced the switches, and the two kinds may not be mixed."""
    if hasattr(backends.cudnn, "conv"):
        precision = "tf32" if allowed else "ieee"
        backends.cuda.matmul.fp32_precision = backends.cudnn.conv.fp32_precision = precision
    else:
        backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = allowed


def _graph_timer(torch: Any, call: Callable[[], Any], count: int) -> Callable[[], float]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):  # a capture needs calls on a side stream before it
        for _ in range(_WARM_UP_CALLS):
            call()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(count):
            call()

    def batch_s() -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()  # keeps the card busy while the host queues the timed one
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000

    return batch_s
