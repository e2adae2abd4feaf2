"""The formats that can be read. The first to recognise a line of the file reads it."""

from kernelcast.profiles.formats import dcgm, ncu_csv, ncu_text, nsys, nvprof, rocprof, smi

FORMATS = (
    *ncu_csv.FORMATS,
    *ncu_text.FORMATS,
    *nvprof.FORMATS,
    *nsys.FORMATS,
    *rocprof.FORMATS,
    *smi.FORMATS,
    *dcgm.FORMATS,
)
