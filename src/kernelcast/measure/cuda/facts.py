"""What the driver says of a card."""

import uuid
from typing import Any

from kernelcast.measure.cuda.driver import Driver
from kernelcast.measure.device import DeviceInfo
from kernelcast.measure.nvml import NvmlSensor
from kernelcast.measure.sensor import Sensor

_NAME_BYTES = 256


def card_name(driver: Driver, card: Any) -> str:
    padded: bytes = driver("cuDeviceGetName", _NAME_BYTES, card)
    return padded.partition(b"\0")[0].decode(errors="replace").strip()


def card_uuid(driver: Driver, card: Any) -> str:
    """As NVML spells it. For a MIG instance NVML knows no such card, so that has no sensor."""
    return f"GPU-{uuid.UUID(bytes=bytes(driver('cuDeviceGetUuid', card).bytes))}"


def describe(driver: Driver, card: Any, index: int, sensor: Sensor) -> DeviceInfo:
    def attribute(name: str) -> int:
        asked = getattr(driver.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(driver("cuDeviceGetAttribute", asked, card))

    major, minor = divmod(driver("cuDriverGetVersion") // 10, 100)
    release = sensor.driver_version() if isinstance(sensor, NvmlSensor) else None
    memory_bytes = driver("cuDeviceTotalMem", card)
    return DeviceInfo(
        id=f"cuda:{index}",
        backend="cuda",
        name=card_name(driver, card),
        vendor="NVIDIA",
        driver=f"{release} (CUDA {major}.{minor})" if release else f"CUDA {major}.{minor}",
        kind="gpu",
        sms=attribute("MULTIPROCESSOR_COUNT"),
        memory_bytes=memory_bytes,
        largest_allocation_bytes=memory_bytes,
        threads_per_block=attribute("MAX_THREADS_PER_BLOCK"),
        shared_per_block_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        constant_bytes=attribute("TOTAL_CONSTANT_MEMORY"),
        fp16=True,
        fp64=True,
        arch=f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}",
        uuid=card_uuid(driver, card),
        warp_threads=attribute("WARP_SIZE"),
        threads_per_sm=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        shared_per_sm_bytes=attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        l2_bytes=attribute("L2_CACHE_SIZE"),
        core_mhz=attribute("CLOCK_RATE") / 1000 or None,
        mem_mhz=attribute("MEMORY_CLOCK_RATE") / 1000 or None,
        bus_bits=attribute("GLOBAL_MEMORY_BUS_WIDTH") or None,
        power_limit_w=sensor.power_limit_w(),
        cuda=major,
    )
