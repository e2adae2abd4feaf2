"""Runs and times kernels on a real device. No other package touches one.

with open_device("opencl:0") as device:
    kernel = device.compile(source, "scale")
    data = device.put(np.ones(1 << 20, np.float32))
    call = Call(kernel, (4096, 1, 1), (256, 1, 1), (data, np.float32(1)))
    print(measure_call(device, call, QUICK).time_s)
"""

from kernelcast.measure.back_ends import open_device
from kernelcast.measure.calls import is_busy, measure_call
from kernelcast.measure.device import Call, Device, DeviceInfo, LoadedKernel, Local, Memory
from kernelcast.measure.errors import (
    DeviceError,
    DeviceLostError,
    DeviceMemoryError,
    NoDeviceError,
)
from kernelcast.measure.isolation import isolated
from kernelcast.measure.measurement import FULL, QUICK, Effort, Measurement
from kernelcast.measure.power_loop import idle_power_w
from kernelcast.measure.sensor import Sensor, State
from kernelcast.measure.stage import measure_kernel, staged

__all__ = [
    "FULL",
    "QUICK",
    "Call",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DeviceLostError",
    "DeviceMemoryError",
    "Effort",
    "LoadedKernel",
    "Local",
    "Measurement",
    "Memory",
    "NoDeviceError",
    "Sensor",
    "State",
    "idle_power_w",
    "is_busy",
    "isolated",
    "measure_call",
    "measure_kernel",
    "open_device",
    "staged",
]
