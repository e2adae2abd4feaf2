"""From a name such as `cuda:0` to an open device."""

import re

from kernelcast.errors import KernelcastError
from kernelcast.measure.device import Device


def open_device(name: str, sms: int | None = None) -> Device:
    """Open `cuda:N` or `opencl:N`. OpenCL devices are numbered across all platforms.

    With `sms`, kernels run on only so many SMs, or the next count that the driver can grant, which
    `info.sms` then holds.
    """
    if sms is not None and sms < 1:
        raise KernelcastError(f"a device needs at least 1 SM, not {sms}")
    found = re.fullmatch(r"(cuda|opencl)(?::([0-9]{1,6}))?", name.strip().lower())
    if not found:
        raise KernelcastError(f"'{name}' is not a device; write it as cuda:0 or opencl:0")
    index = int(found[2] or 0)
    if found[1] == "cuda":
        from kernelcast.measure.cuda import open_cuda

        return open_cuda(index, sms=sms)
    from kernelcast.measure.opencl import open_opencl

    return open_opencl(index, sms)
