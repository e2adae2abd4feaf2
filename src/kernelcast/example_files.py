"""The examples that the manual uses, for an installation with no checkout."""

from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from kernelcast.errors import KernelcastError
from kernelcast.support.files import write_whole

_INSTALLED = "share/kernelcast/examples/"
"""Where pyproject.toml puts them."""


class CopiedExamples(NamedTuple):
    copied: tuple[Path, ...]
    kept: tuple[Path, ...]
    """Those that were there already, and are left as they are."""


def copy_examples(folder: str | Path = "examples") -> CopiedExamples:
    """No file is replaced."""
    if not (examples := _examples()):
        raise KernelcastError("this installation has no examples; take them from a checkout")
    copied, kept = [], []
    for name, source in sorted(examples.items()):
        if (target := Path(folder, name)).is_symlink() or target.exists():
            kept.append(target)
        else:
            write_whole(target, source.read_bytes())
            copied.append(target)
    return CopiedExamples(tuple(copied), tuple(kept))


def _examples() -> dict[str, Path]:
    source = Path(__file__).resolve().parents[1]
    if source.name == "src" and (own := source.with_name("examples")).is_dir():
        found = {str(each.relative_to(own)): each for each in own.rglob("*")}
    else:
        listed = (each for each in metadata.files("kernelcast") or () if _INSTALLED in str(each))
        found = {str(each).partition(_INSTALLED)[2]: Path(each.locate()) for each in listed}
    return {name: x for name, x in found.items() if x.is_file() and "__pycache__" not in name}
