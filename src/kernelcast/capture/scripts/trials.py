"""Work that a script runs only to time it. It is forecast at once, and not recorded."""

from dataclasses import replace
from typing import Any

from kernelcast.capture.device.recording import Choices, Recording
from kernelcast.capture.scripts.kernels import launch_parts
from kernelcast.capture.scripts.requests import Script, request
from kernelcast.capture.writer import save
from kernelcast.errors import KernelcastError
from kernelcast.forecast import SequenceForecast
from kernelcast.forecaster.prediction import predict
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.gpus import Gpu
from kernelcast.launch import CacheState
from kernelcast.toolchain.process import scratch_folder
from kernelcast.trace.census import smaller_samples


@request
def trial_launch(script: Script, **launch: Any) -> float | None:
    """Its time in seconds, with the empty L2 that autotuners measure with."""
    kernel, shape, raw = launch_parts(script, **launch)
    try:
        cold = replace(script.device.rehearse(kernel, shape, raw), cache="cold")
        with smaller_samples():
            return forecast_launch(kernel.code.binary, cold, script.device.gpu).time_s
    except KernelcastError as error:
        script.device.note(f"an autotune config of {kernel.label} has no forecast: {error}")
        return None


@request
def begin_trial(script: Script) -> None:
    script.set_aside.append(own := script.device.recording)
    choices = Choices(own.choices.budget_s, own.choices.data_limit_bytes)
    script.device.recording = Recording(choices, own.store, told=own.told)


@request
def end_trial(script: Script, cache: CacheState | None = None) -> float | None:
    """With `cache`, the seconds that its work takes on the card, if all of that has a forecast."""
    device, trial = script.device, script.device.recording
    device.recording = script.set_aside.pop()
    if not cache:
        return None
    if not trial.steps:
        return device.gpu.launch_s
    forecast = forecast_of(trial, device.gpu, cache)
    return forecast.time_s - forecast.host_wait_s if forecast else None


def forecast_of(work: Recording, gpu: Gpu, cache: CacheState) -> SequenceForecast | None:
    """None unless all of it gets a time."""
    try:
        with scratch_folder() as folder, smaller_samples():
            save(work, folder / "trial.toml", gpu.id, None)
            forecast = predict(folder / "trial.toml", gpu, cache=cache)
    except KernelcastError:
        return None
    assert isinstance(forecast, SequenceForecast)
    return None if forecast.not_forecast else forecast
