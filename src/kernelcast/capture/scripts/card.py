"""What a script learns of the card, and what it tells about itself."""

from kernelcast.capture.device.properties import device_properties, told_by
from kernelcast.capture.scripts.requests import Script, request
from kernelcast.timing.clusters import resident_clusters

_LONGEST_S = 1e9


@request
def setting(script: Script) -> dict[str, object]:
    """Properties go by their names in `cudaDeviceProp`. The script reports those that it reads."""
    gpu = script.device.gpu
    properties = {"name": gpu.name, **{each.field: each.value for each in device_properties(gpu)}}
    return {"properties": properties, "budget_s": spend(script, 0)}


@request
def spend(script: Script, seconds: float) -> float:
    """What is then left of the budget, which its operators share with the emulator."""
    script.device.spend(seconds)
    return min(max(script.device.budget_left_s, 0), _LONGEST_S)


@request
def told(script: Script, fields: list[str]) -> None:
    for field in fields:
        script.device.recording.told |= told_by(script.device.gpu, field)


@request
def active_clusters(script: Script, size: int) -> int:
    told(script, ["multiProcessorCount"])
    return resident_clusters(script.device.gpu, size, 1)


@request
def note(script: Script, text: str) -> None:
    script.device.note(text)


@request
def enter_range(script: Script, name: str) -> None:
    script.device.recording.enter(name)


@request
def leave_range(script: Script, name: str) -> None:
    script.device.recording.leave(name)
