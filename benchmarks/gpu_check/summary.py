"""Where each part of a check stands."""

from collections.abc import Iterable

from gpu_check import case_study, studies
from gpu_check.agreement import compare_suites
from gpu_check.archive import Archive
from kernelcast.support.terminal import shortened, table

_MOST_FAILURES = 12


def summary(archive: Archive, parts: Iterable[str]) -> list[str]:
    runs, rows = archive.manifest.parts, archive.rows.values()
    cells = [
        (name, run.status, f"{run.seconds:.0f} s", shortened(run.error or "", 200))
        if (run := runs.get(name))
        else (name, "not run", "", "")
        for name in parts
    ]
    results = [row.measurement for row in rows if row.measurement]
    verb = "simulated" if archive.manifest.device.simulated else "measured"
    tables = (archive.rows, archive.durations, archive.calls, archive.profiles)
    failures = [
        f"{name}: {row.error}" for each in tables for name, row in each.items() if row.error
    ]
    lines = [
        f"\n{archive.path}: {archive.manifest.device.name}, {archive.path.stat().st_size:,} bytes",
        *table(cells, right=(2,), indent="  "),
        f"Launches: {len(results)} {verb}; {sum(bool(r.power_capped) for r in results)} of them at "
        f"the power cap, {sum(each.disturbed for each in results)} busy or throttled",
        f"Durations by the profiler: {sum(not row.error for row in archive.durations.values())}",
        f"Calls of PyTorch: {sum(not row.error for row in archive.calls.values())}",
        f"Failed rows: {len(failures)}",
        *(f"  {shortened(' '.join(text.split()), 98)}" for text in failures[:_MOST_FAILURES]),
    ]
    if agreement := compare_suites(archive):
        lines += agreement.lines()
    if archive.comparisons:
        lines.append(f"Case study, {verb}:")
        lines += (line for each in archive.comparisons.values() for line in case_study.lines(each))
    return lines + studies.score(archive)[0]
