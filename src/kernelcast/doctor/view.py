"""The state of an installation: whether it is ready, then its parts."""

from dataclasses import asdict

from kernelcast.doctor.diagnosis import Diagnosis, Tool
from kernelcast.support.documents import Document
from kernelcast.support.terminal import size, table
from kernelcast.toolchain.cache_contents import CacheUsage


def diagnosis_document(found: Diagnosis) -> Document:
    return {
        **asdict(found),
        "ready": found.ready,
        "toolchain": [{**asdict(t), "path": t.path and str(t.path)} for t in found.toolchain],
        "extras": [{**asdict(extra), "installed": not extra.missing} for extra in found.extras],
        "cache": cache_document(found.cache),
    }


def diagnosis_text(found: Diagnosis) -> list[str]:
    broken = ", ".join(tool.name for tool in found.toolchain if tool.required and tool.problem)
    answer = "Ready to forecast" if found.ready else f"Not ready to forecast: see {broken}"
    lines = [answer, f"kernelcast {found.version} on Python {found.python}", "", "Toolchain"]
    width = max(len(_label(tool)) for tool in found.toolchain)
    for tool in found.toolchain:  # a path or a command stays whole, to be copied
        cause, *commands = (tool.problem or "").split("\n")
        problem = table([(_label(tool).ljust(width), cause)], indent="  ")
        problem += (f"  {'':{width}}{command}" for command in commands)
        lines += problem if tool.problem else [f"  {_label(tool):{width}}  {tool.path}"]
    if found.extras:
        lines += ["", "Extras"]
        width = max(len(extra.name) for extra in found.extras)
        for extra in found.extras:
            state = f"to add: {extra.install}" if extra.missing else "installed"
            lines.append(f"  {extra.name:{width}}  {state}")
    lines += ["", "Devices, which only measuring needs"]
    lines += table([(each.id, each.name or each.problem or "") for each in found.devices], (), "  ")
    state = "" if found.cache.writable else "; not writable, so set KERNELCAST_CACHE elsewhere"
    amount = f"{_amount(found.cache)}, of at most {size(found.cache.limit_bytes)}"
    return [*lines, "", "Cache", f"  {found.cache.path}", f"  {amount}{state}"]


def cache_document(usage: CacheUsage) -> Document:
    return {**asdict(usage), "path": str(usage.path)}


def cleared_text(removed: CacheUsage) -> list[str]:
    return [f"Removed {_amount(removed)} from {removed.path}"]


def _label(tool: Tool) -> str:
    if tool.version and tool.version.startswith(tool.name.split()[-1]):  # NVRTC 13, at 13.5
        return f"{tool.name.split()[0]} {tool.version}"
    return f"{tool.name} {tool.version or ''}".strip()


def _amount(usage: CacheUsage) -> str:
    entries = f"{usage.entries:,} {'entry' if usage.entries == 1 else 'entries'}"
    return f"{size(usage.size_bytes)} in {entries}"
