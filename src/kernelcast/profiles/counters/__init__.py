"""From each profiler's counters to the fields of `Counts` and `Quality`, and back."""

import math
from collections.abc import Iterable, Mapping

from kernelcast.profiles.counters import amd, ncu, nvprof
from kernelcast.profiles.counters.formulas import TIME, Evaluator, bind, first, needs
from kernelcast.profiles.launches import ProfiledRow
from kernelcast.profiles.records import Profiler

_TABLES = (ncu.FIELDS, nvprof.FIELDS, amd.FIELDS)
_AMD_COUNTERS_IN_A_RUN = 4


def evaluators(index: Mapping[str, int]) -> dict[str, Evaluator]:
    """An evaluator for each field that the counters in `index` can give."""
    # rocprofv3 also takes a counter without `_sum`, and its reader adds up the instances.
    index = {f"{name}_sum": at for name, at in index.items() if name.isupper()} | dict(index)
    fields = dict.fromkeys(field for table in _TABLES for field in table)
    choices = {field: first(*(t[field] for t in _TABLES if field in t)) for field in fields}
    return {field: bound for field, choice in choices.items() if (bound := bind(choice, index))}


def derive(launch: ProfiledRow, plan: Mapping[str, Evaluator]) -> dict[str, float]:
    """The fields that are known for one launch."""
    if launch.metrics is None:
        return {}
    cells, time_s = launch.metrics.cells, launch.time_s or math.nan
    values = {field: evaluate(cells, time_s) for field, evaluate in plan.items()}
    return {field: value for field, value in values.items() if 0 <= value < math.inf}


def collect_command(profiler: Profiler | None, fields: Iterable[str]) -> str:
    """The command that collects the counters behind `Counts` or `Quality` fields, or `time_s`.

    Fields that the profiler cannot give are passed over, and with none left the command is
    empty. Where several runs are needed, their commands are joined by `&&`.
    """
    wanted = list(fields)
    table = {"ncu": ncu.FIELDS, None: ncu.FIELDS, "nvprof": nvprof.FIELDS}.get(profiler, amd.FIELDS)
    names = list(
        dict.fromkeys(n for field in wanted if field in table for n in needs(table[field]))
    )
    timed = TIME in wanted
    if not names and not timed:
        return ""
    if profiler in ("ncu", None):
        metrics = ",".join(["gpu__time_duration.sum", *names])
        return f"ncu --csv --print-units base --log-file counters.csv --metrics {metrics} ./program"
    if profiler == "rocprof-compute":
        return "rocprof-compute profile -n counters -- ./program"
    if profiler == "nvprof":
        counting = f"nvprof --csv --log-file counters.csv --metrics {','.join(names)} ./program"
        runs = [counting] if names else []
        timing = "nvprof --csv --log-file times.csv --print-gpu-trace ./program"
    else:
        # The hardware counts only a few at once, and the two sizes each take a whole run.
        alone = [name for name in names if name.endswith("_SIZE")]
        rest, step = [name for name in names if name not in alone], _AMD_COUNTERS_IN_A_RUN
        groups = alone + [" ".join(rest[at : at + step]) for at in range(0, len(rest), step)]
        if profiler == "rocprof":
            lines = "".join(f"pmc: {group}\\n" for group in groups)
            counting = f"printf '{lines}' > counters.txt && rocprof -i counters.txt -o counters.csv"
            runs = [f"{counting} ./program"] if names else []
            timing = "rocprof --stats -o times.csv ./program"
        else:
            runs = [
                f"rocprofv3 --pmc {group} --output-format csv -o counters{number} -- ./program"
                for number, group in enumerate(groups, 1)
            ]
            timing = "rocprofv3 --kernel-trace --output-format csv -o times -- ./program"
    return " && ".join(runs + [timing] * timed)
