"""The calls of NVIDIA's libraries that are not described. They are listed as not forecast."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kernelcast.capture.device.contents import Rows
from kernelcast.capture.device.memory import Allocation
from kernelcast.capture.programs.calls.copies import copying
from kernelcast.capture.programs.calls.table import Size, call
from kernelcast.capture.programs.linkage import LIBRARIES, read_linkage
from kernelcast.capture.programs.process import Process
from kernelcast.capture.programs.stand_in import preloads
from kernelcast.capture.records import CaptureError
from kernelcast.launch_files import LibraryEntry

OF_A_LIBRARY = re.compile(LIBRARIES)
_SETUP = re.compile(r"Create|Destroy|Set|Get|Init|Finalize|Check|Logger|Plan")
_DESCRIBES = re.compile(r"cusparseCreate(?!Identity)|cusolver(Dn|Sp)Create")
_REPOINTS = re.compile(r"cusparse\w+Set(Values|Pointers)")
_ANSWERS_HOST = re.compile(
    r"cublas\w*([dD]ot|[nN]rm2|[aA]sum|[aA]m(ax|in))|cusparse(SpVV$|\w+[nN]nz|\w+zeroPivot)"
)
_DRAWS = re.compile(r"curandGenerate(?!Seeds)")
_TAKES_TABLES = re.compile(r".*(?<!Strided)Batched")
_LACKING = re.compile(
    r"nccl|cusolver(Mg|Rf|Sp(?!Create|Destroy|Set))|cusparseSpGEMM|.*_bufferSize|cudnn\w+OutputDim"
)
"""The program needs an answer from these, which cannot be made up."""
_WORKSPACES = {
    "cusparse(SparseToDense|DenseToSparse)": (4, "Q"),
    "cusparseSpVV": (6, "Q"),
    "cusparse[SDCZ]gtsv2\\w*": (8, "Q"),
    "cusparseSp(MV|SV)": (9, "Q"),
    "cusparse(SpMM|SpSM|SDDMM)": (10, "Q"),
    "cusparseCsr2cscEx2": (14, "Q"),
    "cusolverDn[SDCZ]gesvd": (3, "i"),
    "cusolverDn[SDCZ](potr[fi]|getrf|geqrf)": (5, "i"),
    "cusolverDn[SDCZ]((or|un)gqr|(sy|he)ev[dj])": (7, "i"),
    "cusolverDn[SDCZ](or|un)mqr": (11, "i"),
}
"""Which argument of each `_bufferSize` call takes the answer, and its type."""
WORKSPACE_BYTES = 256


def list_call(process: Process, name: str, words: Sequence[int]) -> None:
    """It may write every buffer among its arguments, and those of its descriptors and tables."""
    for pattern, (place, layout) in _WORKSPACES.items() if "_bufferSize" in name else ():
        if re.fullmatch(f"{pattern}_bufferSize(Ext)?", name):
            return process.host.put(words[place], layout, WORKSPACE_BYTES)
    if _LACKING.match(name):
        raise lacking(process, name)
    buffers = set(filter(None, map(process.device.space.find, words)))
    if _DESCRIBES.match(name):
        process.descriptors[handle := process.new_handle()] = set() if "Const" in name else buffers
        process.host.put(words[0], "Q", handle)
    elif _REPOINTS.match(name):
        process.descriptors[words[0]] = buffers
    if _SETUP.search(name):
        return None
    if name.startswith("cusparse"):
        buffers.update(*(process.descriptors.get(word, ()) for word in words[1:]))
    # Its stream is not known, so it joins any capture.
    stream = next(iter(process.streams.capturing), 0)
    return process.streams.submit(stream, lambda: run_unseen(process, name, buffers))


def run_unseen(process: Process, name: str, buffers: set[Allocation]) -> None:
    process.recording.add_call(LibraryEntry("", name))
    device, written = process.device, set(buffers)
    for table in buffers if _TAKES_TABLES.match(name) else ():
        if (held := device.addresses_in(table)) and (to := device.space.reached_from(held.data)):
            written = written - {table} | to.keys()
    spoil(process, written)
    if _ANSWERS_HOST.match(name) or (_DRAWS.match(name) and not buffers):
        device.count_unknown_read()


def spoil(process: Process, written: Iterable[Allocation]) -> None:
    for allocation in (spoiled := set(written)):
        process.device.before_use(allocation)
        process.device.results.forget(allocation)
    process.shared.used(spoiled)


def lacking(process: Process, name: str) -> CaptureError:
    return CaptureError(
        f"{process.device.program} calls {name}, which the stand-in for the CUDA runtime lacks; "
        "stop before it with --stop-after, or write the launch by hand"
    )


@call("curandCreateGenerator")
def create(process: Process, answer: int) -> None:
    process.host.put(answer, "Q", process.new_handle())


@call("cublasSetMatrix cublasGetMatrix cublasSetMatrixAsync cublasGetMatrixAsync")
def copy_matrix(
    process: Process,
    rows: Size,
    columns: Size,
    size: Size,
    source: int,
    step: Size,
    to: int,
    to_step: Size,
) -> None:
    ends = (Rows(x, rows * size, columns, n * size) for x, n in ((to, to_step), (source, step)))
    copying(process, *ends)()


@call("cublasSetVector cublasGetVector cublasSetVectorAsync cublasGetVectorAsync")
def copy_vector(
    process: Process, count: Size, size: Size, source: int, step: Size, to: int, to_step: Size
) -> None:
    copy_matrix(process, Size(1), count, size, source, step, to, to_step)


@call("restart")
def restart(process: Process) -> int:
    """Gives a process stand-ins for the real libraries that it has loaded. 1 if it lacked any."""
    peer = process.host.peer
    paths = re.findall(r"/\S*\.so\S*", Path(f"/proc/{peer.pid}/maps").read_text(errors="replace"))
    folders = ":".join(dict.fromkeys(str(Path(each).parent) for each in paths))
    wanted = preloads(process.stand_in_folder, read_linkage(Path(f"/proc/{peer.pid}/exe"), folders))
    assignment = os.fsencode(f"LD_PRELOAD={wanted}\0")
    if assignment in Path(f"/proc/{peer.pid}/environ").read_bytes():
        return 0
    peer.push(place := peer.call("malloc", len(assignment)), assignment)
    peer.call("putenv", place)
    return 1
