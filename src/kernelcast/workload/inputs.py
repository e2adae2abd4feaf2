"""Makes a `Workload` from any input. Only here is the kind of a file recognised."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, TypeVar, get_args

from kernelcast.errors import KernelcastError, LaunchError
from kernelcast.launch import CacheState, Keyword
from kernelcast.launch_files import KernelEntry
from kernelcast.toolchain import DEFAULT_CUDA
from kernelcast.toolchain.triton import is_cache_folder, split_kernel_path
from kernelcast.workload.notation import GivenArgument, Settings, Shape
from kernelcast.workload.record import Language, Workload, WrittenLaunch, option_of

_T = TypeVar("_T")

_UNSET = WrittenLaunch("", Path(), "cuda", None)

Input: TypeAlias = str | Path | Workload


class LaunchKeywords(TypedDict, total=False):
    """The keyword arguments of `read_workload`, which every function that takes a launch shares."""

    kernel: str | None
    shared_bytes: int | str
    cluster: Shape
    defines: Settings | None
    include_dirs: Iterable[str | Path]
    flags: Iterable[str]
    cuda: int
    variables: Settings | None
    cache: CacheState | None
    exact: bool


def read_workload(
    file: Input,
    grid: Shape | None = None,
    block: Shape | None = None,
    args: Iterable[GivenArgument] = (),
    *,
    kernel: str | None = None,
    shared_bytes: int | str = 0,
    cluster: Shape = 1,
    defines: Settings | None = None,
    include_dirs: Iterable[str | Path] = (),
    flags: Iterable[str] = (),
    cuda: int = DEFAULT_CUDA,
    variables: Settings | None = None,
    cache: CacheState | None = None,
    exact: bool = False,
) -> Workload:
    """What runs, from a launch given as to `predict`. Nothing is compiled yet.

    A launch file gives its launches itself, and `kernel` then picks one of them. What is given
    here is laid over what a launch file or a `Workload` holds.
    """
    if cache not in (None, *get_args(CacheState)):
        raise KernelcastError(f"the cache state is warm or cold, not '{cache}'")
    folders, flags = _listed("include_dirs", include_dirs), _listed("flags", flags)
    base = file if isinstance(file, Workload) else _of_file(Path(file))
    given = {"grid": grid, "block": block, "args": listed_arguments(args)}
    given |= {"shared": shared_bytes, "cluster": cluster}
    shape: dict[str, Any] = {
        key: tuple(value) if isinstance(value, Iterator) else value
        for key, value in given.items()
        if (value if key == "args" else str(value) != str(getattr(_UNSET, key)))
    }
    compiler = None if cuda == DEFAULT_CUDA else cuda
    if not base.stored:
        only = replace(base.kernels[0], **shape)
        only = replace(only, cuda=compiler or only.cuda)
        base = base.with_entries({0: replace(only, name=kernel, kernel=kernel) if kernel else only})
    elif shape:
        raise LaunchError(
            f"leave out {option_of(next(iter(shape)))}: {base.path} gives the launch; "
            "change its variables with --set"
        )
    elif kernel is not None:
        base = replace(base, picked=_entry_named(base, kernel))
    overlaid = {
        index: replace(
            each,
            defines={**each.defines, **(defines or {})},
            include_dirs=(*each.include_dirs, *map(Path, folders)),
            flags=(*each.flags, *flags),
            cuda=each.cuda or compiler,
        )
        for index, each in base.kernels.items()
    }
    names = {**base.variables, **(variables or {})}
    base = replace(base, variables=names, cache=cache or base.cache, exact=exact or base.exact)
    return base.with_entries(overlaid)


def listed_arguments(args: Iterable[Any]) -> tuple[Any, ...]:
    """A mapping gives them by their parameters' names."""
    if isinstance(args, str | bytes) or hasattr(args, "shape") or not isinstance(args, Iterable):
        raise LaunchError("args must be a list with one item for each parameter of the kernel")
    if isinstance(args, Mapping):
        return tuple(Keyword(name, value) for name, value in args.items())
    return tuple(args)


def _of_file(path: Path) -> Workload:
    if path.suffix.lower() == ".toml":
        return _of_launch_file(path)
    name = split_kernel_path(path)[1] or path.stem
    return Workload(path, (replace(_UNSET, name=name, file=path, language=_language(path)),))


def _of_launch_file(path: Path) -> Workload:
    from kernelcast.launch_files import read_launch_file

    def written(entry: KernelEntry) -> WrittenLaunch:
        file, folders = path.parent / entry.file, (path.parent / e for e in entry.include_dirs)
        placed: dict[str, Any] = {
            "file": file,
            "include_dirs": tuple(folders),
            "language": _language(file) if entry.triton is None else "triton",
        }
        return WrittenLaunch(**vars(entry) | placed)

    content = read_launch_file(path)
    return Workload(
        path,
        tuple(
            written(each) if isinstance(each, KernelEntry) else each for each in content.launches
        ),
        stored=True,
        order=content.order,
        buffers=content.buffers,
        defaults=content.variables,
        mode=content.mode,
        cache=content.cache,
        repeat=content.repeat,
        notes=content.notes,
        partial=content.partial,
        card=content.card,
        transfers=content.copies,
        peak_memory_bytes=content.peak_memory_bytes,
        whole_program=content.whole_program,
    )


def _language(file: Path) -> Language:
    path, _ = split_kernel_path(file)
    if path.suffix == ".py" or is_cache_folder(path):
        return "triton"
    return "opencl" if path.suffix == ".cl" else "cuda"


def _entry_named(workload: Workload, name: str) -> int:
    """An entry's own name, or else that of the kernel which it alone launches."""
    kernels = workload.kernels
    found = [n for n, each in kernels.items() if each.name == name] or [
        n for n, each in kernels.items() if each.kernel == name
    ]
    if not found and any(name in (e.name, getattr(e, "library", None)) for e in workload.entries):
        raise LaunchError(
            f"'{name}' in {workload.path} is a library call, whose code cannot be seen"
        )
    if len(found) != 1:
        problem = f"{len(found)} launches of" if found else "no launch"
        names = ", ".join(kernels[n].name for n in found or kernels)
        raise LaunchError(
            f"{workload.path} has {problem} '{name}'; give --kernel one of {names:.600}"
        )
    return found[0]


def _listed(what: str, items: Iterable[_T]) -> tuple[_T, ...]:
    if isinstance(items, str | Path):
        raise KernelcastError(f"{what} must be a list, as in ['{items}']")
    return tuple(items)
