"""The table that `dcgmi dmon` prints."""

import re

from kernelcast.profiles.logs import Samples
from kernelcast.profiles.source import ExportFile, Format

_HEADER = re.compile(r"\s*#\s*(?:Entity|GPU)((?:\s+[A-Z][A-Z0-9_]+)+)\s*")
_SAMPLE = re.compile(r"\s*(?:GPU\s+)?(\d+)\s+(.*)")


def _read(source: ExportFile) -> None:
    gpus: dict[str, Samples] = {}
    names: list[str] = []
    for line in source.lines():
        if header := _HEADER.fullmatch(line):
            names = header[1].split()
        elif sample := _SAMPLE.match(line):
            gpu, cells = sample[1], sample[2].split()
            if len(cells) != len(names):
                source.skip()
                continue
            if gpu not in gpus:
                gpus[gpu] = Samples(gpu, None, names)
            gpus[gpu].add(dict(zip(names, map(source.numbers.value, cells), strict=True)))
    source.export.logs = [samples.log() for samples in gpus.values()]


FORMATS = (Format("dcgmi dmon log", None, lambda header: _HEADER.fullmatch(header.text), _read),)
