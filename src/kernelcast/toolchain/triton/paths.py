"""The ways in which a path names a Triton kernel."""

from pathlib import Path


def split_kernel_path(file: str | Path) -> tuple[Path, str | None]:
    """`file.py::kernel` as its path and its name."""
    path, colons, name = str(file).rpartition("::")
    return (Path(path), name) if colons and not Path(file).exists() else (Path(file), None)


def is_cache_folder(path: Path) -> bool:
    return path.is_dir() and bool(cached_cubins(path))


def cached_cubins(folder: Path) -> list[Path]:
    """In one entry of a Triton cache, or in the whole cache."""
    found = sorted(folder.glob("*.cubin")) or sorted(folder.glob("*/*.cubin"))
    return [path for path in found if path.with_suffix(".json").exists()]
