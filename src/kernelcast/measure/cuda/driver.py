"""Calls the CUDA driver, and turns its status codes into errors that name the fix."""

import contextlib
import importlib
from typing import Any

from kernelcast.errors import KernelcastError, LaunchError, MissingExtraError
from kernelcast.measure.errors import (
    DeviceError,
    DeviceLostError,
    DeviceMemoryError,
    NoDeviceError,
)

_INDICES = "check its indices against the sizes of its buffers"
_FAULTS = {
    "ILLEGAL_ADDRESS": _INDICES,
    "INVALID_ADDRESS_SPACE": _INDICES,
    "LAUNCH_FAILED": f"{_INDICES}, and look for a trap",
    "MISALIGNED_ADDRESS": "check the alignment of its wide loads and stores",
    "ILLEGAL_INSTRUCTION": "check its inline assembly and its barriers",
    "INVALID_PC": "check its function pointers",
    "HARDWARE_STACK_ERROR": "check the depth of its recursion",
    "ASSERT": "an assert failed, so check its arguments",
    "LAUNCH_TIMEOUT": "the display's watchdog stopped it, so use a smaller launch",
    "ECC_UNCORRECTABLE": "the card's memory is failing, so use another card",
}
"""After any of these, the driver refuses all further work from the process."""
_UPDATE = "update the NVIDIA driver, or compile with an older --cuda"
_FIXES: dict[str, tuple[type[KernelcastError], str]] = {
    "NO_DEVICE": (NoDeviceError, "check nvidia-smi and CUDA_VISIBLE_DEVICES"),
    "STUB_LIBRARY": (NoDeviceError, "take the toolkit's stubs folder off LD_LIBRARY_PATH"),
    "SYSTEM_DRIVER_MISMATCH": (NoDeviceError, "the driver was updated, so restart the machine"),
    "DEVICE_UNAVAILABLE": (NoDeviceError, "another process has it exclusively, so wait for that"),
    "OUT_OF_MEMORY": (DeviceMemoryError, "use smaller buffers, or end other programs on the card"),
    "LAUNCH_OUT_OF_RESOURCES": (LaunchError, "use a smaller block, or fewer registers"),
    "INVALID_CLUSTER_SIZE": (LaunchError, "make the grid a multiple of the cluster"),
    "INVALID_RESOURCE_CONFIGURATION": (DeviceError, "ask for another number of SMs"),
    "INVALID_IMAGE": (DeviceError, _UPDATE),
    "NO_BINARY_FOR_GPU": (DeviceError, _UPDATE),
}


class Driver:
    """`api` is `cuda.bindings.driver`, whose functions return a status and then their results."""

    def __init__(self, api: Any = None) -> None:
        try:
            self.api = api or importlib.import_module("cuda.bindings.driver")
        except ImportError as error:
            raise MissingExtraError("Measuring on CUDA", "cuda") from error
        self.kernel = "a kernel"
        """The one last launched, since its fault can surface in any later call."""
        self.faulted = False

    def start(self) -> None:
        try:
            (status,) = self.api.cuInit(0)
        except (RuntimeError, OSError) as error:
            raise NoDeviceError(
                "no NVIDIA driver was found (libcuda); install one, measure on --device opencl:0, "
                "or use 'kernelcast predict', which needs no GPU"
            ) from error
        self.check("cuInit", status)

    def __call__(self, function: str, *arguments: object) -> Any:
        """Its one result, a tuple of several, or None."""
        try:
            status, *results = getattr(self.api, function)(*arguments)
        except RuntimeError as error:
            raise DeviceError(
                f"the NVIDIA driver lacks {function}; update it, or install the cuda-bindings "
                "of its CUDA version"
            ) from error
        self.check(function, status)
        return results[0] if len(results) == 1 else tuple(results) or None

    def is_done(self, query: str, handle: object) -> bool:
        """Asks `cuEventQuery` or `cuStreamQuery`."""
        (status,) = getattr(self.api, query)(handle)
        if status == self.api.CUresult.CUDA_ERROR_NOT_READY:
            return False
        self.check(query, status)
        return True

    def release(self, function: str, *arguments: object) -> None:
        """A call that frees something. It may fail after a fault, which must not hide the fault."""
        with contextlib.suppress(KernelcastError):
            self(function, *arguments)

    def check(self, function: str, status: Any) -> None:
        if status == self.api.CUresult.CUDA_SUCCESS:
            return
        name = status.name.removeprefix("CUDA_ERROR_")
        words = name.lower().replace("_", " ")
        if name in _FAULTS:
            self.faulted = True
            raise DeviceLostError(f"{self.kernel} faulted ({words}); {_FAULTS[name]}")
        kind, fix = _FIXES.get(name, (DeviceError, f"see {status.name} in the driver's manual"))
        raise kind(f"CUDA reports '{words}' from {function}; {fix}")
