"""cuDNN's questions about algorithms and workspaces. No answer changes a forecast."""

from kernelcast.capture.programs.calls.dnn.convolutions import Convolution
from kernelcast.capture.programs.calls.handles import described, require
from kernelcast.capture.programs.calls.libraries import WORKSPACE_BYTES
from kernelcast.capture.programs.calls.table import Int, call_by_keyword
from kernelcast.capture.programs.process import Process

_ALGORITHMS = (1, 0)
"""Those that are offered, the best first. As in cuDNN, 0 needs no workspace."""
_PERFORMANCE, _PERFORMANCE_BYTES = "2ifQ2i16x", 48
_TIME_MS, _DETERMINISTIC = 1.0, 1
_ANSWERS = {
    "GetReductionWorkspaceSize": 4,
    "GetBatchNormalizationForwardTrainingExWorkspaceSize": 8,
    "GetBatchNormalizationBackwardExWorkspaceSize": 10,
    "GetBatchNormalizationTrainingExReserveSpaceSize": 5,
    "DropoutGetStatesSize": 1,
    "DropoutGetReserveSpaceSize": 1,
}
"""Which argument of each call takes a size in bytes."""


def find(process: Process, *, descriptor: int, wanted: Int, count: int, results: int) -> None:
    require(wanted > 0 and results, "it asks for no algorithm")
    math, offered = described(process, descriptor, Convolution).math, _ALGORITHMS[:wanted]
    for place, algorithm in enumerate(offered):
        values = algorithm, 0, _TIME_MS, WORKSPACE_BYTES * algorithm, _DETERMINISTIC, math
        process.host.put(results + place * _PERFORMANCE_BYTES, _PERFORMANCE, *values)
    process.host.put(count, "i", len(offered))


def most(process: Process, *, answer: int, count: int) -> None:
    process.host.put(answer, "i", count)


def workspace(process: Process, *, answer: int, algorithm: Int) -> None:
    process.host.put(answer, "Q", WORKSPACE_BYTES * bool(algorithm))


for _way, _count in (("Forward", 8), ("BackwardData", 6), ("BackwardFilter", 7)):
    _find, _get = f"cudnnFindConvolution{_way}Algorithm", f"cudnnGetConvolution{_way}"
    call_by_keyword(f"{_find} {_get}Algorithm_v7", find, "_ _ _ descriptor _ wanted count results")
    call_by_keyword(f"{_find}Ex", find, "_ _ _ _ _ descriptor _ _ wanted count results")
    call_by_keyword(f"{_get}AlgorithmMaxCount", most, "_ answer", count=_count)
    call_by_keyword(f"{_get}WorkspaceSize", workspace, "_ _ _ _ _ algorithm answer")
for _name, _place in _ANSWERS.items():
    call_by_keyword(f"cudnn{_name}", workspace, "_ " * _place + "answer", algorithm=1)
