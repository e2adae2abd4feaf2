"""Empty stand-ins for host-only headers."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath, PurePosixPath

from kernelcast.errors import KernelcastError
from kernelcast.toolchain.cache import CacheEntry

_HOST_ONLY = re.compile(
    r"(?:torch|ATen|c10|pybind11|nanobind|tensorflow|opencv2|boost|gtest|nvtx3)/.*"
    r"|(?:cublas|cudnn|cufft|cusparse|cusolver|cutensor|nccl|nvml|nvToolsExt)\w*\.h"
    r"|(?:curand|cuda_profiler_api|mpi|Python)\.h"
)
_MISSING = re.compile(r'open source file "([^"]+)"|fatal error: (\S+): No such file')
_USES_HALF_TYPES = re.compile(r"(?:cublas|cusparse|cusolver|nccl)\w*\.h")
_HALF_TYPES = b"#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
"""The real headers include these, and kernels come to rely on that."""


def stub_folder(names: Sequence[str]) -> Path:
    """A folder in the cache that holds a stand-in for each header."""
    files: dict[PurePath, bytes] = {}
    for name in names:
        path = PurePosixPath(name)
        if not path.parts or path.is_absolute() or ".." in path.parts:
            raise KernelcastError(
                f"--stub-include '{name}' must be a name as in the #include, such as "
                "torch/extension.h, that is not absolute and has no '..'"
            )
        files[path] = _HALF_TYPES if _USES_HALF_TYPES.fullmatch(name) else b"\n"
    return CacheEntry.of("stubs", _HALF_TYPES.decode(), sorted(set(names))).folder(files)


def missing_header(log: str) -> str | None:
    found = _MISSING.search(log)
    return found[1] or found[2] if found else None


def is_host_only(header: str) -> bool:
    return bool(_HOST_ONLY.fullmatch(header))
