"""Measures the launches of a launch file on a real device."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from kernelcast.errors import LaunchError
from kernelcast.launch_files import LibraryEntry
from kernelcast.measure import Device, DeviceInfo, Effort, LoadedKernel, Measurement, measure_kernel
from kernelcast.toolchain import BuildOptions
from kernelcast.toolchain.source import decode, read_file
from kernelcast.workload.launches import FileLaunches, Overrides
from kernelcast.workload.triton_launch import config_text


@dataclass(frozen=True)
class MeasuredLaunch:
    name: str
    count: int
    """How often the file runs it."""
    measurement: Measurement


@dataclass(frozen=True, kw_only=True)
class SequenceMeasurement(Measurement):
    """Launches that were each measured alone. Times and energy are sums; the clocks and the
    temperature are those of the costliest launch."""

    launches: tuple[MeasuredLaunch, ...]


def measure_launch_file(
    device: Device, path: Path, overrides: Overrides, effort: Effort
) -> Measurement:
    """A file that runs more than one launch gives a `SequenceMeasurement`."""
    info = device.info
    file = FileLaunches(
        path, replace(overrides, options=info.runnable(overrides.options)), info.sms
    )
    launches, notes = [], [*file.notes, *older_compiler_notes(info, overrides.options)]
    for index, count in Counter(file.order).items():
        if isinstance(entry := file.content.launches[index], LibraryEntry):
            notes.append(f"the library call {entry.library} was left out")
        else:
            launches.append(MeasuredLaunch(entry.name, count, _one(device, file, index, effort)))
    if sum(each.count for each in launches) == 1:
        only = launches[0].measurement
        return replace(only, notes=(*notes, *only.notes))
    return _total(path.name, launches, notes)


def older_compiler_notes(info: DeviceInfo, asked: BuildOptions) -> list[str]:
    note = f"CUDA source is compiled as with --cuda {info.cuda}, the newest that the driver runs"
    return [note] * (info.runnable(asked) != asked)


def compile_opencl(
    device: Device, file: Path, kernel: str | None, options: BuildOptions
) -> LoadedKernel:
    folders = (file.parent, *options.include_dirs)
    source = f'#line 1 "{file.name}"\n{decode(read_file(file))}'
    return device.compile(source, kernel, replace(options, include_dirs=folders))


def _one(device: Device, file: FileLaunches, index: int, effort: Effort) -> Measurement:
    if not device.info.arch:
        launch, name = file.launch(index), file.kernel_name(index)
        with file.at(index):
            kernel = compile_opencl(device, file.file(index), name, file.options(index))
            return measure_kernel(device, kernel, launch, effort)
    first, *others = variants = file.variants(index, device.info.arch)
    with file.at(index):
        if others:
            configs = "".join(f"\n  {config_text(each.config)}" for each in variants)
            raise LaunchError(f"the kernel is autotuned; name one config in defines:{configs}")
        return measure_kernel(device, device.load(first.binary), first.launch, effort)


def _total(name: str, launches: list[MeasuredLaunch], notes: list[str]) -> SequenceMeasurement:
    results = [each.measurement for each in launches]

    def total(values: list[float | None]) -> float | None:
        if None in values:
            return None
        return sum(each.count * (value or 0) for each, value in zip(launches, values, strict=True))

    def any_of(flags: list[bool | None]) -> bool | None:
        return any(flags) or (None if None in flags else False)

    longest = max(launches, key=lambda each: each.count * each.measurement.time_s).measurement
    time_s = sum(each.count * each.measurement.time_s for each in launches)
    energy_j, loop_s = total([r.energy_j for r in results]), total([r.loop_time_s for r in results])
    notes.append(
        "each launch was timed alone, so the total holds the cost of every launch and no L2 "
        "contents that one leaves to the next"
    )
    notes += (f"{each.name}: {note}" for each in launches for note in each.measurement.notes)
    summed = replace(
        longest,
        kernel=name,
        time_s=time_s,
        low_s=sum(each.count * each.measurement.low_s for each in launches),
        noise=(total([r.noise * r.time_s for r in results]) or 0) / (time_s or 1),
        samples=min(r.samples for r in results),
        stable=all(r.stable for r in results),
        throttled=any_of([r.throttled for r in results]),
        throttle_reasons=tuple(dict.fromkeys(why for r in results for why in r.throttle_reasons)),
        power_capped=any_of([r.power_capped for r in results]),
        dropped=sum(r.dropped for r in results),
        busy=any_of([r.busy for r in results]),
        power_w=energy_j / loop_s if energy_j is not None and loop_s else None,
        energy_j=energy_j,
        loop_time_s=loop_s,
        notes=tuple(notes),
    )
    return SequenceMeasurement(**vars(summed), launches=tuple(launches))
