"""Finds the loopy kernel that `FILE.py::KERNEL` names. The file is the user's own, and is run."""

import contextlib
import difflib
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.extra import require_loopy
from kernelcast.symbolic.records import KernelCase


def kernel_file(reference: str) -> Path:
    return Path(reference.rpartition("::")[0] or reference)


def load_case(reference: str, sizes: Mapping[str, int] | None = None) -> KernelCase:
    """KERNEL is a loopy kernel, a `KernelCase`, or a function without arguments that gives one."""
    path, name = kernel_file(reference), reference.rpartition("::")[2]
    if "::" not in reference or not name:
        raise KernelcastError(f"'{reference}' names no kernel; write FILE.py::KERNEL")
    if not path.is_file():
        raise KernelcastError(f"there is no file {path}")
    loopy = require_loopy()
    kinds = (loopy.TranslationUnit, KernelCase)
    with _running(path):
        names = runpy.run_path(str(path), run_name=f"kernelcast_{path.stem}")
        found: Any = names.get(name)
        if callable(found) and not isinstance(found, kinds):
            found = found()
    if name not in names:
        known = [k for k, v in names.items() if callable(v) or isinstance(v, kinds)]
        nearest = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean '{nearest[0]}'?" if nearest else "name a loopy kernel that it defines"
        raise KernelcastError(f"{path} has no '{name}'; {hint}")
    if isinstance(found, KernelCase):
        return KernelCase(name, found.kernel, {**found.sizes, **(sizes or {})}, found.tags)
    if not isinstance(found, loopy.TranslationUnit):
        raise KernelcastError(f"{reference} gives a {type(found).__name__}, not a loopy kernel")
    return KernelCase(name, found, dict(sizes or {}))


@contextlib.contextmanager
def _running(path: Path) -> Iterator[None]:
    """The file may import its neighbours, and what it prints stays out of the answer."""
    sys.path.insert(0, folder := str(path.absolute().parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {each.lineno}" for each in frames if each.filename == str(path)]
        raise KernelcastError(
            f"running {path}{''.join(lines[-1:])} raised {type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(folder)
