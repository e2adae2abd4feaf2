"""Makes a `Workload` from any input. Nothing else asks which kind of input it was."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, TypeVar, get_args

from kernelcast.errors import KernelcastError, LaunchError
from kernelcast.launch import CacheState, Keyword
from kernelcast.launch_files import KernelEntry, read_launch_file
from kernelcast.toolchain import DEFAULT_CUDA
from kernelcast.toolchain.triton import is_cache_folder, split_kernel_path
from kernelcast.workload.notation import GivenArgument, Settings, Shape
from kernelcast.workload.record import Language, Workload, WrittenLaunch

_T = TypeVar("_T")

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
) -> Workload:
    """What runs, from a launch given as to `predict`. Nothing is compiled yet.

    A launch file or a `Workload` gives its launches itself: `kernel` then picks one of them, and
    the macros, flags, variables and cache state are laid over its own.
    """
    if cache not in (None, *get_args(CacheState)):
        raise KernelcastError(f"the cache state is warm or cold, not '{cache}'")
    folders, flags = _listed("include_dirs", include_dirs), _listed("flags", flags)
    if isinstance(file, Workload) or Path(file).suffix.lower() == ".toml":
        path = file.path if isinstance(file, Workload) else Path(file)
        _refuse_launch_options(path, grid, block, args, shared_bytes, cluster)
        base = file if isinstance(file, Workload) else _of_launch_file(path)
        if kernel is not None:
            base = base.only(_entry_named(base, kernel))
    else:
        path, shapes = Path(file), (_reusable(grid), _reusable(block), listed_arguments(args))
        name = kernel or split_kernel_path(path)[1] or path.stem
        rest = kernel, _reusable(cluster), shared_bytes
        base = Workload(path, (WrittenLaunch(name, path, _language(path), *shapes, *rest),))
    overlaid = {
        index: replace(
            each,
            defines={**each.defines, **(defines or {})},
            include_dirs=(*each.include_dirs, *map(Path, folders)),
            flags=(*each.flags, *flags),
            cuda=each.cuda or (None if cuda == DEFAULT_CUDA else cuda),
        )
        for index, each in base.kernels.items()
    }
    names = {**base.variables, **(variables or {})}
    return replace(base.with_entries(overlaid), variables=names, cache=cache or base.cache)


def listed_arguments(args: Iterable[Any]) -> tuple[Any, ...]:
    """A mapping gives them by their parameters' names."""
    if isinstance(args, str | bytes) or hasattr(args, "shape") or not isinstance(args, Iterable):
        raise LaunchError("args must be a list with one item for each parameter of the kernel")
    if isinstance(args, Mapping):
        return tuple(Keyword(name, value) for name, value in args.items())
    return tuple(args)


def _of_launch_file(path: Path) -> Workload:
    def written(entry: KernelEntry) -> WrittenLaunch:
        file, folders = path.parent / entry.file, (path.parent / e for e in entry.include_dirs)
        placed: dict[str, Any] = {
            "file": file,
            "include_dirs": tuple(folders),
            "language": _language(file),
        }
        return WrittenLaunch(**asdict(entry) | placed)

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
    if len(found) != 1:
        problem = f"{len(found)} launches of" if found else "no launch"
        names = ", ".join(kernels[n].name for n in found or kernels)
        raise LaunchError(
            f"{workload.path} has {problem} '{name}'; give --kernel one of {names:.600}"
        )
    return found[0]


def _refuse_launch_options(path: Path, *given: object) -> None:
    options = ("--grid", "--block", "--arg", "--shared", "--cluster-dims")
    for option, value, default in zip(options, given, (None, None, (), 0, 1), strict=True):
        if str(value) not in (str(default), "[]"):
            raise LaunchError(
                f"leave out {option}: {path} gives the launch; change its variables with --set"
            )


def _listed(what: str, items: Iterable[_T]) -> tuple[_T, ...]:
    if isinstance(items, str | Path):
        raise KernelcastError(f"{what} must be a list, as in ['{items}']")
    return tuple(items)


def _reusable(shape: _T) -> _T | tuple[Any, ...]:
    return tuple(shape) if isinstance(shape, Iterator) else shape
