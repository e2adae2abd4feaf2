"""What Nsight Compute prints without `--csv`: details, raw and `--print-summary` pages."""

import re
import sys

from kernelcast.profiles.formats.ncu_values import clock_s, put_arch, put_metric, put_rule, shape
from kernelcast.profiles.launches import ProfiledRow
from kernelcast.profiles.source import ExportFile, Format, HeaderLine

_TITLE_END = re.compile(
    r", (?:Context \d+, Stream \d+|Invocations (?P<a>\d[\d.,]*)|(?P<b>\d[\d.,]*) invocations?)"
)
_AFTER_NAME = re.compile(
    r" (?P<grid>\([\d., ]+\))x(?P<block>\([\d., ]+\))"
    r"|, (?P<clock>\d{4}-\w+-\d\d [\d:]{8})"
    r"|, (?:Context \d|Block Size |Device \d|Invocations \d|\d[\d.,]* invocation)"
)
_CAPABILITY = re.compile(r"Device \d+, CC (\d+\.\d)")
_RULER = re.compile(r"-{3,}( +-{3,})+")


def _read(source: ExportFile) -> None:
    launch = ProfiledRow("")
    starts: list[int] = []
    width = 0
    advice: list[str] = []
    for text in source.lines():
        line = text.strip()
        if capability := _CAPABILITY.search(line):
            put_arch(source, capability[1])
        titled = _start(source, line)
        if titled or not line or line.startswith(("Section:", "==")):
            put_rule(source, launch, " ".join(advice))
            launch, starts, advice = titled or launch, [], []
        elif _RULER.fullmatch(line):
            starts, width = [found.start() for found in re.finditer("-+", line)], len(line)
        elif len(starts) in (3, 5) and line[starts[1] - 1 : starts[1]] == " ":
            if len(line) < width and not text.endswith("\n"):
                source.skip()
                continue
            name, unit = line[: starts[1]].strip(), line[starts[1] : starts[2]].strip()
            value = line[starts[-1] :].strip()
            if name == "device__attribute_display_name":
                source.export.devices.add(value)
            put_metric(source, launch, name, unit, value)
        elif len(advice) < 100:
            advice.append(line)
    put_rule(source, launch, " ".join(advice))


def _start(source: ExportFile, line: str) -> ProfiledRow | None:
    """The launch whose title this line is."""
    end = _TITLE_END.search(line)
    after = end and _AFTER_NAME.search(line)
    if not end or not after:
        return None
    calls = source.numbers.integer(end["a"] or end["b"] or "")
    launch = ProfiledRow(
        sys.intern(line[: after.start()]),
        calls=calls or 1,
        clock_s=clock_s(after["clock"] or ""),
        grid=shape(source, after["grid"] or ""),
        block=shape(source, after["block"] or ""),
    )
    source.export.summary |= calls is not None
    source.export.launches.append(launch)
    return launch


def _begins(header: HeaderLine) -> object:
    return _TITLE_END.search(header.text) or _CAPABILITY.fullmatch(header.text.strip())


FORMATS = (Format("ncu text", "ncu", _begins, _read, localised=True),)
