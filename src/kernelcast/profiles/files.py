"""Recognising one file and reading it."""

import shlex
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.profiles.formats import FORMATS
from kernelcast.profiles.launches import Export
from kernelcast.profiles.numbers import Numbers
from kernelcast.profiles.records import Decimal
from kernelcast.profiles.source import ExportFile, Format, HeaderLine
from kernelcast.support.tables import DELIMITERS, stream_lines

_NCU_EXPORT = "ncu --import {0} --csv --page raw --print-units base > {1}"
_NVPROF_EXPORT = "nvprof --import-profile {0} --csv --print-gpu-trace --log-file {1}"
_ROCPD_EXPORT = "rocpd convert -i {0} --output-format csv"
_EXPORT_COMMANDS = {
    ".ncu-rep": _NCU_EXPORT,
    ".ncu-repz": _NCU_EXPORT,
    ".nsight-cuprof-report": _NCU_EXPORT,
    ".nvvp": _NVPROF_EXPORT,
    ".nvprof": _NVPROF_EXPORT,
    ".nsys-rep": "nsys stats --report cuda_gpu_trace --format csv {0} > {1}",
    ".db": _ROCPD_EXPORT,
    ".rocpd": _ROCPD_EXPORT,
}
_MARKS = {"point": ".", "comma": ",", None: None}
_FLAG = "--decimal point or --decimal comma"
_LINES_AFTER_A_SAMPLE = 20_000
_MOST_LINES_BEFORE_HEADER = 1_000_000


def read_export(
    path: Path, decimal: Decimal | None, index: dict[str, int]
) -> tuple[Format, Export]:
    """A file's format and contents. `index` numbers the counters of all files."""
    if decimal not in _MARKS:
        raise KernelcastError(f"'{decimal}' is not a decimal mark; give {_FLAG}")
    form, header = _recognise(path)
    usual = None if form.localised else "," if header.delimiter == ";" else "."
    numbers = Numbers(_MARKS[decimal], usual)
    source = ExportFile(path, header, numbers, index)
    form.read(source)
    if text := numbers.doubts(whole=False):
        raise KernelcastError(
            f"{path}: '{text}' could be a fraction or thousands, and the rest of the file does "
            f"not settle it; name the file's decimal mark with {_FLAG}"
        )
    if numbers.misread():
        source.export.launches.clear()
        source = ExportFile(path, header, numbers, index)
        form.read(source)
    export = source.export
    if not export.launches and not export.logs:
        raise KernelcastError(
            f"{path} ({form.name}) has a header but no kernels or samples; "
            "check that the profiled program ran, and export it again"
        )
    if text := numbers.doubts(whole=True):
        export.notes.append(
            f"{path.name}: the decimal mark is ambiguous. '{text}' was read as thousands, since "
            f"it counts whole units; {_FLAG} settles it"
        )
    export.notes += source.skipped()
    if all(launch.dispatch is not None for launch in export.launches):
        export.launches.sort(key=lambda launch: launch.dispatch or 0)
    return form, export


def _recognise(path: Path) -> tuple[Format, HeaderLine]:
    _refuse_reports(path)
    guess: tuple[Format, HeaderLine] | None = None
    complaint, empty = "", True
    for number, text in enumerate(stream_lines(path), 1):
        if guess and number > guess[1].number + _LINES_AFTER_A_SAMPLE:
            break
        if number > _MOST_LINES_BEFORE_HEADER and not guess:
            raise KernelcastError(
                f"{path} has no profiler's header in its first {_MOST_LINES_BEFORE_HEADER:,} "
                "lines; keep the program's own output apart, as with --log-file"
            )
        if text.isspace():
            continue
        empty = False
        if text.startswith("=="):
            if not complaint and any(word in text.lower() for word in ("error", "no kernels")):
                complaint = f"; the profiler said: {text.strip()[:300]!r}"
            continue
        for delimiter in sorted(filter(text.count, DELIMITERS), key=text.count)[::-1] or ",":
            header = HeaderLine.split(number, text, delimiter)
            for form in FORMATS:
                if form.begins(header):
                    if not form.headless:
                        return form, header
                    if not guess or len(header.cells) > len(guess[1].cells):
                        guess = form, header
    if guess:
        return guess
    if empty:
        raise KernelcastError(f"{path} is empty; export the profile again")
    raise KernelcastError(
        f"{path} holds no table from Nsight Compute, nvprof, Nsight Systems, rocprof, rocprofv3, "
        f"rocprof-compute, nvidia-smi or dcgmi dmon{complaint}. Give the tool's output with its "
        "header, for example from: ncu --csv --page raw --log-file profile.csv ./program"
    )


def _refuse_reports(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise KernelcastError(f"{path} is a folder or a pipe; name the exported files themselves")
    command = _EXPORT_COMMANDS.get(path.suffix.lower())
    try:
        with path.open("rb") as file:
            command = _NCU_EXPORT if file.read(4) == b"NVR\0" else command
    except OSError as error:
        raise KernelcastError(f"cannot read {path}: {error.strerror}") from error
    if command:
        name = f"./{path}" if str(path).startswith("-") else str(path)
        command = command.format(shlex.quote(name), shlex.quote(f"{name}.csv"))
        raise KernelcastError(
            f"{path} is a binary report. Export it, then give the CSV:\n  {command}"
        )
