"""An NVIDIA card's sensors, through NVML. Only queries are called, and none needs root."""

import contextlib
import importlib
from typing import Any

from kernelcast.measure.sensor import POWER_CAP, Sensor, State

_REASON_BITS = {
    POWER_CAP: 0x04,
    "hardware": 0x08,
    "sync": 0x10,
    "thermal": 0x20 | 0x40,
    "power_brake": 0x80,
}
"""Of `nvmlClocksEventReasons`. Idleness and clocks that the owner has set are not throttling."""
_AVERAGE_LAG_S = 1.0
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
"""The member of `nvmlValue_t` for each `nvmlValueType_t`."""


def open_nvml(uuid: str | None = None, pci_address: str | None = None, nvml: Any = None) -> Sensor:
    """The sensor of the card with this UUID (`GPU-…`) or address; a blank one if NVML has none.

    CUDA and NVML number cards differently, so an index would not do.
    """
    try:
        nvml = nvml or importlib.import_module("pynvml")
    except ImportError:
        return Sensor()
    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        return Sensor()
    try:
        if uuid:
            return NvmlSensor(nvml, nvml.nvmlDeviceGetHandleByUUID(uuid))
        return NvmlSensor(nvml, nvml.nvmlDeviceGetHandleByPciBusId(pci_address))
    except nvml.NVMLError:
        nvml.nvmlShutdown()
        return Sensor()


class NvmlSensor(Sensor):
    def __init__(self, nvml: Any, handle: Any) -> None:
        self._nvml, self._handle, self._open = nvml, handle, True

    def driver_version(self) -> str | None:
        with contextlib.suppress(self._nvml.NVMLError):
            return str(self._nvml.nvmlSystemGetDriverVersion())
        return None

    def state(self) -> State:
        nvml = self._nvml
        bits = self._ask("nvmlDeviceGetCurrentClocksEventReasons")
        if bits is None:
            bits = self._ask("nvmlDeviceGetCurrentClocksThrottleReasons")
        return State(
            core_mhz=self._ask("nvmlDeviceGetClockInfo", nvml.NVML_CLOCK_SM),
            mem_mhz=self._ask("nvmlDeviceGetClockInfo", nvml.NVML_CLOCK_MEM),
            temperature_c=self._ask("nvmlDeviceGetTemperature", nvml.NVML_TEMPERATURE_GPU),
            throttle_reasons=None
            if bits is None
            else tuple(name for name, mask in _REASON_BITS.items() if bits & mask),
        )

    def power_w(self) -> float | None:
        return self._instant_power_w() or _from_milli(self._ask("nvmlDeviceGetPowerUsage"))

    def power_lag_s(self) -> float:
        """Without the instant field, the reading may be a one-second average."""
        return 0.0 if self._instant_power_w() else _AVERAGE_LAG_S

    def energy_j(self) -> float | None:
        return _from_milli(self._ask("nvmlDeviceGetTotalEnergyConsumption"))

    def power_limit_w(self) -> float | None:
        return _from_milli(self._ask("nvmlDeviceGetEnforcedPowerLimit"))

    def utilisation(self) -> float | None:
        rates = self._ask("nvmlDeviceGetUtilizationRates")
        return None if rates is None else float(rates.gpu) / 100

    def other_processes(self) -> int | None:
        # Counted, not matched by id: in a container, NVML gives the host's process ids.
        processes = self._ask("nvmlDeviceGetComputeRunningProcesses")
        return None if processes is None else max(len(processes) - 1, 0)

    def close(self) -> None:
        if self._open:
            self._open = False
            with contextlib.suppress(self._nvml.NVMLError):
                self._nvml.nvmlShutdown()

    def _instant_power_w(self) -> float | None:
        fields = self._ask("nvmlDeviceGetFieldValues", [self._nvml.NVML_FI_DEV_POWER_INSTANT])
        if fields is None or fields[0].nvmlReturn != self._nvml.NVML_SUCCESS:
            return None
        return _from_milli(getattr(fields[0].value, _VALUE_MEMBERS[fields[0].valueType]))

    def _ask(self, query: str, *arguments: object) -> Any:
        """None where the card, the driver or this version of the bindings lacks the query."""
        if not (function := getattr(self._nvml, query, None)):
            return None
        try:
            return function(self._handle, *arguments)
        except self._nvml.NVMLError:
            return None


def _from_milli(value: float | None) -> float | None:
    return value / 1000 if value else None
