"""A green context, whose kernels run on some of a card's SMs. This has never run on a card."""

import contextlib
import os
from typing import Any

from kernelcast.measure.cuda.driver import Driver
from kernelcast.measure.errors import DeviceError

_MPS_SHARE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"


def green_context(
    driver: Driver, card: Any, sms: int, cleanup: contextlib.ExitStack
) -> tuple[Any, int]:
    """A context of at least `sms` SMs, and the count that the driver granted.

    The driver rounds up to its own step: 2 SMs before compute capability 9.0, and 8 from then on.
    """
    if os.environ.get(_MPS_SHARE):
        raise DeviceError(f"{_MPS_SHARE} lets kernels run on more SMs than granted; unset it")
    kind = driver.api.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = driver("cuDeviceGetDevResource", card, kind)
    groups, count, _ = driver("cuDevSmResourceSplitByCount", 1, whole, 0, sms)
    if not count:
        raise DeviceError(f"the driver cannot set {sms} SMs apart; ask for fewer, or for all")
    description = driver("cuDevResourceGenerateDesc", [groups[0]], 1)
    flags = int(driver.api.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM)
    green = driver("cuGreenCtxCreate", description, card, flags)
    cleanup.callback(driver.release, "cuGreenCtxDestroy", green)
    granted = driver("cuGreenCtxGetDevResource", green, kind).sm.smCount
    return driver("cuCtxFromGreenCtx", green), int(granted)
