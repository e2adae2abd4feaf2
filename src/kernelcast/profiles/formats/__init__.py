"""The formats that can be read. The first to recognise a line of the file reads it."""

from kernelcast.profiles.formats import dcgm, ncu_csv, ncu_text, nsys, nvprof, rocprof, smi
from kernelcast.profiles.source import Format

_MODULES = ncu_csv, ncu_text, nvprof, nsys, rocprof, smi, dcgm
FORMATS: tuple[Format, ...] = tuple(form for module in _MODULES for form in module.FORMATS)
