"""Builds the libraries that take the place of NVIDIA's, and the environment that loads them.

The core, from runtime/, is loaded first and so wins. Next come a program's other calls. Last comes
an empty library under each of NVIDIA's sonames, which keeps the real one from being loaded.
"""

import functools
import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from kernelcast.capture.programs.linkage import Linkage, driver_calls, runtime_calls
from kernelcast.toolchain.cache import digest
from kernelcast.toolchain.host_library import build_host_library

_CORE = "libkernelcast_runtime.so"
_RUNTIMES = frozenset(("libcudart.so.12", "libcudart.so.13"))
_DRIVER = "libcuda.so.1"
_LINKERS = ("ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold")
_ONLY_IN_CUDA_12 = """
    cudaEventElapsedTime_v2 cudaGetDeviceProperties_v2 cudaGraphAddDependencies_v2
    cudaGraphAddNode_v2 cudaGraphGetEdges_v2 cudaGraphNodeGetDependencies_v2
    cudaGraphNodeGetDependentNodes_v2 cudaGraphRemoveDependencies_v2 cudaMemAdvise_v2
    cudaLaunchCooperativeKernelMultiDevice cudaMemPrefetchAsync_v2 cudaStreamGetCaptureInfo_v2
    cudaSignalExternalSemaphoresAsync_v2 cudaStreamGetCaptureInfo_v3 cudaThreadExit
    cudaStreamUpdateCaptureDependencies_v2 cudaThreadGetCacheConfig cudaThreadGetLimit
    cudaThreadSetCacheConfig cudaThreadSetLimit cudaThreadSynchronize
    cudaWaitExternalSemaphoresAsync_v2
"""
_CUDA_WORDS, _LIBRARY_WORDS = "abcdefghijkl", "abcdefghijklmnopqrstuvwx"
"""Callers pass fewer words than these. The rest are read from their frames, and are not used."""


def install(folder: Path, linkage: Linkage, with_ranges: bool) -> dict[str, str]:
    """Puts the stand-in in `folder`, and gives the variables under which a command uses it."""
    (folder / _CORE).write_bytes(_core())
    linker = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("linker.py"))])
    for name in _LINKERS:
        (folder / name).write_text(f'#!/bin/sh\nexec {linker} "$0" "$@"\n')
        (folder / name).chmod(0o755)
    variables = {
        "LD_PRELOAD": preloads(folder, linkage),
        "COMPILER_PATH": _before_own("COMPILER_PATH", [str(folder)]),
        "KERNELCAST_CAPTURE_FOLDER": str(folder),
    }
    return variables | ({"NVTX_INJECTION64_PATH": str(folder / _CORE)} if with_ranges else {})


def preloads(folder: Path, linkage: Linkage) -> str:
    """`LD_PRELOAD` for a program. What it names is put in `folder`."""
    libraries = {}
    if others := linkage.calls - _known_calls():
        source = _forwarders(others)
        soname = f"libkernelcast_{digest(source)[:12]}.so"
        libraries[soname] = build_host_library(soname, {"calls.c": source}, ("-O0",))
    for soname in sorted((linkage.libraries or _RUNTIMES) | {_DRIVER}):
        files = {"empty.c": b"", "versions": f"{soname} {{}};".encode(), _CORE: _core()}
        flags = ("-Wl,--version-script=versions", "-Wl,--no-as-needed", _CORE)
        libraries[soname] = build_host_library(soname, files, flags)
    for soname, content in libraries.items():
        if not (folder / soname).exists():
            (folder / soname).write_bytes(content)
    return _before_own("LD_PRELOAD", [str(folder / soname) for soname in (_CORE, *libraries)])


def _before_own(variable: str, paths: list[str]) -> str:
    return ":".join(filter(None, [*paths, os.environ.get(variable)]))


@functools.cache
def _known_calls() -> frozenset[str]:
    calls = runtime_calls() | driver_calls() | set(_ONLY_IN_CUDA_12.split())
    queued = (call for call in calls if re.match(r"cu(Mem(cpy|set)|Launch|Stream|Event)", call))
    return calls | {call + suffix for call in queued for suffix in ("_ptds", "_ptsz")}


def _core() -> bytes:
    sources = sorted(Path(__file__).with_name("runtime").glob("*.[ch]"))
    files = {path.name: path.read_bytes() for path in sources}
    return build_host_library(_CORE, files | {"calls.c": _forwarders(_known_calls())}, ("-ldl",))


def _forwarders(calls: Iterable[str]) -> bytes:
    """They are weak, so those that runtime/ defines win."""
    lines = [
        '#pragma GCC optimize("O0")',
        "typedef unsigned long word;",
        "word kernelcast_forward(const char*, const word*, int);",
    ]
    for call in sorted(calls):
        words = _CUDA_WORDS if re.match("(__)?cu(da)?[A-Z]", call) else _LIBRARY_WORDS
        body = f'kernelcast_forward("{call}", (word[]){{{",".join(words)}}}, {len(words)})'
        if re.search("Get(Status|Error)(String|Name)$", call):
            body = '(word)((int)a ? "invalid argument" : "no error")'
        parameters = ",".join(f"word {letter}" for letter in words)
        lines.append(f"__attribute__((weak)) word {call}({parameters}) {{ return {body}; }}")
    return "\n".join(lines).encode()
