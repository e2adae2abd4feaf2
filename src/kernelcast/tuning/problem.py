"""A T1 tuning problem, in KTT's dialect or Kernel Tuner's."""

import functools
import math
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from kernelcast.errors import KernelcastError, LaunchError
from kernelcast.launch import Argument, Buffer, Dim3, Launch, Scalar
from kernelcast.support.expressions import Value, evaluate, evaluate_int
from kernelcast.support.limits import MOST_DESCRIPTION_BYTES
from kernelcast.support.tables import parse_json, read_text
from kernelcast.toolchain.binary import DEFAULT_CUDA, BuildOptions

Setting: TypeAlias = bool | int | float | str
Config: TypeAlias = Mapping[str, Setting]
_T = TypeVar("_T")

_FLOATS = {"half": "f16", "float": "f32", "double": "f64"}
_TYPES = {
    "bool": ("bool", 1),
    "int": ("i32", 1),
    "uint": ("u32", 1),
    **{f"int{bits}": (f"i{bits}", 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (f"u{bits}", 1) for bits in (8, 16, 32, 64)},
    **{name: (dtype, 1) for name, dtype in _FLOATS.items()},
    **{f"{name}{n}": (dtype, n) for name, dtype in _FLOATS.items() for n in (2, 4, 8, 16)},
}
"""Element type and lanes. In T1, `float16` is a vector of sixteen floats."""
_JSON_KINDS = {str: "text", list: "a list", dict: "an object", int: "a whole number"}
_INCLUDE = re.compile(r'^[^\S\n]*#\s*include\s*["<]([^">\n]+)[">]', re.MULTILINE)
MOST_VALUES = 100_000
"""Of one parameter."""


@dataclass(frozen=True)
class TuningParameter:
    """A name that the tuner defines, and the values that it tries."""

    name: str
    values: tuple[Setting, ...]
    default: Setting | None = None

    @functools.cached_property
    def _positions(self) -> Mapping[Setting, int]:
        return {value: at for at, value in reversed(list(enumerate(self.values)))}


@dataclass(frozen=True)
class ProblemArgument:
    """A kernel argument whose size or value is an expression."""

    memory: str
    """`vector`, `scalar`, or `local` for dynamic shared memory."""
    dtype: str
    lanes: int
    """How many of `dtype` make one element: 4 for a `float4`."""
    amount: str
    """The number of elements, or a scalar's value."""


@dataclass(frozen=True)
class Problem:
    """A kernel, its search space, and the rule that launches each configuration."""

    path: Path
    source: Path
    kernel: str
    language: str
    parameters: tuple[TuningParameter, ...]
    conditions: tuple[str, ...]
    block: tuple[str, ...]
    extent: tuple[str, ...]
    """`ProblemSize` where the file gives it, and `GlobalSize` otherwise."""
    divisors: tuple[tuple[str, ...], ...]
    """For each axis, the factors of the extent that one block covers."""
    shared_bytes: str
    arguments: tuple[ProblemArgument, ...]
    flags: tuple[str, ...]
    include_dirs: tuple[Path, ...]
    for_kernel_tuner: bool
    identifiers: frozenset[str]
    """Every word of the source and of the local headers that it includes."""

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def complete(self, config: Config) -> Config:
        """`config` with every parameter: one that it lacks takes its only value or its default."""
        if unknown := config.keys() - self.parameter_names:
            raise KernelcastError(
                f"{self.path} has no parameter {', '.join(sorted(unknown))}; "
                f"it has {', '.join(self.parameter_names)}"
            )
        return {parameter.name: self._setting(parameter, config) for parameter in self.parameters}

    def kernel_name(self, config: Config) -> str:
        """`kernel`, with parameters among its template arguments replaced by their values."""
        texts = {name: _c_text(value) for name, value in self.complete(config).items()}
        name, bracket, rest = self.kernel.partition("<")
        return name + bracket + re.sub(r"\w+", lambda word: texts.get(word[0], word[0]), rest)

    def launch(self, config: Config) -> Launch:
        """The launch that the tuner would make. The contents of its buffers are unknown."""
        names = self._names(self.complete(config))
        grid, block = self._shape(names)
        shared_bytes = self._count("SharedMemory", self.shared_bytes, names, least=0)
        arguments: list[Argument] = []
        for argument in self.arguments:
            if argument.memory == "scalar":
                arguments.append(self._scalar(argument, names))
                continue
            elements = self._count("an argument's Size", argument.amount, names, least=0)
            buffer = Buffer(argument.dtype, (elements * argument.lanes,))
            if argument.memory == "local":
                shared_bytes += buffer.size_bytes
            else:
                arguments.append(buffer)
        return Launch(grid, block, tuple(arguments), shared_bytes)

    def build_options(self, config: Config, cuda: int = DEFAULT_CUDA) -> BuildOptions:
        """How the tuner would compile this configuration.

        Kernel Tuner's own macros and its `nvml_` clock settings are defined only where the source
        mentions them, so that builds which cannot differ share a cache entry.
        """
        if self.language.lower() != "cuda":
            raise KernelcastError(
                f"{self.path}: Language is {self.language}, but only CUDA kernels can be compiled"
            )
        config = self.complete(config)
        defines: dict[str, Setting] = {}
        if self.for_kernel_tuner:
            defines["kernel_tuner"] = 1
            for axis, blocks, threads in zip("xyz", *self._shape(self._names(config)), strict=True):
                defines |= {f"grid_size_{axis}": blocks, f"block_size_{axis}": threads}
        wanted = {
            name: _c_text(value)
            for name, value in {**defines, **config}.items()
            if name in self.identifiers or (name in config and not name.startswith("nvml_"))
        }
        return BuildOptions(wanted, self.include_dirs, self.flags, cuda)

    @property
    def _choices(self) -> Mapping[str, Sequence[Value]]:
        return {parameter.name: parameter.values for parameter in self.parameters}

    def _setting(self, parameter: TuningParameter, config: Config) -> Setting:
        if parameter.name in config:
            # A table does not keep types apart: its 2 may be the problem's 2.0 or "2".
            given = config[parameter.name]
            texts = (str(given), str(given).lower()) if isinstance(given, bool) else (str(given),)
            known = parameter._positions
            places = [known[each] for each in (given, *texts) if each in known]
            return parameter.values[min(places)] if places else given
        if len(parameter.values) == 1:
            return parameter.values[0]
        if parameter.default is None:
            raise KernelcastError(
                f"no value is given for the parameter {parameter.name}; add it to the "
                f"configuration, or give it a Default in {self.path}"
            )
        return parameter.default

    def _names(self, config: Config) -> Mapping[str, Value]:
        if not self.for_kernel_tuner:
            return config
        sizes = [self._count("ProblemSize", size, config) for size in self.extent]
        return {**config, "ProblemSize": sizes}

    def _count(self, what: str, text: str, names: Mapping[str, Value], least: int = 1) -> int:
        try:
            count = evaluate_int(text, names, self._choices)
        except KernelcastError as error:
            raise LaunchError(f"{self.path}: {what}: {error}") from error
        if count < least:
            raise LaunchError(f"{self.path}: {what} '{text}' is {count}; the least is {least}")
        return count

    def _shape(self, names: Mapping[str, Value]) -> tuple[Dim3, Dim3]:
        x, y, z = (self._count("LocalSize", text, names) for text in self.block)
        grid = [1, 1, 1]
        for axis, text in enumerate(self.extent):
            divisor = math.prod(self._count("GridDiv", d, names) for d in self.divisors[axis])
            grid[axis] = -(-self._count("GlobalSize", text, names) // divisor)
        return (grid[0], grid[1], grid[2]), (x, y, z)

    def _scalar(self, argument: ProblemArgument, names: Mapping[str, Value]) -> Scalar:
        if not argument.dtype.startswith("f"):
            return Scalar(argument.dtype, evaluate_int(argument.amount, names, self._choices))
        value = evaluate(argument.amount, names, self._choices)
        if not isinstance(value, int | float):
            raise LaunchError(f"{self.path}: the FillValue '{argument.amount}' is not a number")
        return Scalar(argument.dtype, float(value))


def _c_text(value: Setting) -> str:
    return str(int(value) if isinstance(value, bool) else value)


@dataclass(frozen=True)
class _Object:
    """A JSON object that knows its place in the file, for error messages."""

    place: str
    fields: Mapping[str, Any]

    def has(self, key: str) -> bool:
        return self.fields.get(key) not in (None, [])

    def error(self, key: str, cause: str) -> KernelcastError:
        return KernelcastError(f"{self.place}{key} {cause}")

    def get(self, key: str, kind: type[_T], default: _T | None = None) -> _T:
        value = default if self.fields.get(key) is None else self.fields[key]
        if value is None:
            raise self.error(key, "is missing; a T1 problem needs it")
        if isinstance(text := self.fields.get(key), str) and "\0" in text:
            raise self.error(key, "holds a null character; remove it")
        if not isinstance(value, kind):
            raise self.error(key, f"must be {_JSON_KINDS[kind]}, not {value!r:.60}")
        return value

    def child(self, key: str) -> "_Object":
        return _Object(f"{self.place}{key}.", self.get(key, dict))

    def children(self, key: str) -> Iterator["_Object"]:
        for index, item in enumerate(self.get(key, list, [])):
            yield _Object(self.place, {f"{key}[{index}]": item}).child(f"{key}[{index}]")

    def choice(self, key: str, allowed: Sequence[str], default: str | None = None) -> str:
        """One of `allowed`, in lower case."""
        value = self.get(key, str, default)
        if value.lower() not in map(str.lower, allowed):
            raise self.error(key, f"is '{value}'; use one of {', '.join(allowed)}")
        return value.lower()

    def expression(self, key: str, default: str | None = None) -> str:
        value = self.fields.get(key)
        return repr(value) if isinstance(value, int | float) else self.get(key, str, default)

    def expressions(self, key: str) -> tuple[str, ...]:
        """A list of expressions; a single one stands for a list of one."""
        value = self.fields[key] if self.has(key) else []
        items = value if isinstance(value, list) else [value]
        return tuple(_Object(self.place, {key: item}).expression(key) for item in items)

    def axes(self, key: str) -> tuple[str, ...]:
        size = self.child(key)
        return size.expression("X"), size.expression("Y", "1"), size.expression("Z", "1")


def read_problem(path: str | Path) -> Problem:
    """Read a T1 file. `KernelFile` is sought beside it, one folder up, then in the current one."""
    path = Path(path)
    document = parse_json(read_text(path, most_bytes=MOST_DESCRIPTION_BYTES), path)
    top = _Object(f"{path}: ", document if isinstance(document, dict) else {})
    space, kernel = top.child("ConfigurationSpace"), top.child("KernelSpecification")
    language = kernel.get("Language", str, "CUDA")
    source = _source(kernel, path.absolute().parent)
    flags, include_dirs = _compiler_options(kernel, path.absolute().parent)
    block = kernel.axes("LocalSize")
    extent, divisors = _grid_rule(kernel, block, language)
    return Problem(
        path=path,
        source=source,
        kernel=kernel.get("KernelName", str),
        language=language,
        parameters=_parameters(space),
        conditions=tuple(each.expression("Expression") for each in space.children("Conditions")),
        block=block,
        extent=extent,
        divisors=divisors,
        shared_bytes=kernel.expression("SharedMemory", "0"),
        arguments=tuple(filter(None, map(_argument, kernel.children("Arguments")))),
        flags=flags,
        include_dirs=include_dirs,
        for_kernel_tuner=kernel.has("ProblemSize"),
        identifiers=_identifiers(source, include_dirs, flags),
    )


def _parameters(space: _Object) -> tuple[TuningParameter, ...]:
    space.get("TuningParameters", list)
    parameters: dict[str, TuningParameter] = {}
    for entry in space.children("TuningParameters"):
        name = entry.get("Name", str)
        if not name.isidentifier() or name in parameters:
            raise entry.error("Name", f"is '{name}'; it must be an identifier that is used once")
        values = entry.fields.get("Values")
        if not isinstance(values, list):
            text = entry.expression("Values")
            try:
                values = evaluate(text, {})
            except KernelcastError as error:
                raise entry.error("Values", f"of {name}: {error}") from error
        default = None
        if entry.has("Default"):
            default = _settings(entry, "Default", entry.fields["Default"])[0]
        parameters[name] = TuningParameter(name, _settings(entry, "Values", values), default)
    return tuple(parameters.values())


def _settings(entry: _Object, key: str, values: object) -> tuple[Setting, ...]:
    items: list[Any] = values if isinstance(values, list) else [values]
    if not items or not all(isinstance(item, Setting) for item in items):
        raise entry.error(key, "must hold one or more numbers, truth values or texts")
    if len(items) > MOST_VALUES:
        raise entry.error(key, f"holds over {MOST_VALUES:,} values; take a larger step")
    if (kind := entry.get("Type", str, "").lower()) in ("int", "uint", "float"):
        try:
            numbers = [float(item) if isinstance(item, str) else item for item in items]
        except ValueError:
            raise entry.error(key, f"must hold numbers, since Type is {kind}") from None
        items = [n if kind == "float" or n % 1 != 0 else int(n) for n in numbers]
    if any(isinstance(item, float) and not math.isfinite(item) for item in items):
        raise entry.error(key, "must hold finite numbers")
    return tuple(items)


def _grid_rule(
    kernel: _Object, block: tuple[str, ...], language: str
) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
    """The extent along each axis, and what it is divided by to give the grid."""
    by_block = tuple((size,) for size in block)
    if kernel.has("ProblemSize"):
        extent = kernel.expressions("ProblemSize")
        if len(extent) > 3:
            raise kernel.error("ProblemSize", "may have at most three dimensions")
        given = (kernel.expressions(f"GridDiv{axis}") for axis in "XYZ")
        return extent, tuple(own or usual for own, usual in zip(given, by_block, strict=True))
    counts = kernel.choice("GlobalSizeType", ("CUDA", "OpenCL", "Vulkan"), language)
    return kernel.axes("GlobalSize"), by_block if counts == "opencl" else ((), (), ())


def _argument(entry: _Object) -> ProblemArgument | None:
    """None for a symbol, which the host copies to a device variable and does not pass."""
    memory = entry.choice("MemoryType", ("Scalar", "Vector", "Local", "Symbol"))
    if memory == "symbol":
        return None
    name = entry.choice("Type", (*_TYPES, "custom"))
    dtype, lanes = _TYPES.get(name) or ("u8", entry.get("TypeSize", int))
    if memory != "scalar":
        return ProblemArgument(memory, dtype, lanes, entry.expression("Size"))
    if lanes != 1:
        raise entry.error("Type", f"is '{name}'; a scalar must be a single number")
    return ProblemArgument(memory, dtype, lanes, entry.expression("FillValue"))


def _source(kernel: _Object, folder: Path) -> Path:
    name = kernel.get("KernelFile", str)
    for start in (folder, folder.parent, Path.cwd()):
        if _is_file(source := start / name.replace("\\", "/")):
            return source
    raise kernel.error("KernelFile", f"is '{name}', which does not exist in {folder}")


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises for a name that is too long)


def _compiler_options(kernel: _Object, folder: Path) -> tuple[tuple[str, ...], tuple[Path, ...]]:
    """The flags, and apart from them the include folders, which count from the problem's."""
    flags: list[str] = []
    include_dirs = []
    options = iter(kernel.expressions("CompilerOptions"))
    for option in options:
        if include := re.fullmatch(r"\s*(?:-I|--include-path)[=\s]*(.*)", option):
            include_dirs.append(folder / (include[1] or next(options, "")).strip('" '))
            continue
        try:
            flags += shlex.split(option) if " " in option.strip() else option.split()
        except ValueError as error:
            raise kernel.error("CompilerOptions", f"holds {option!r}: {error}") from error
    return tuple(flags), tuple(include_dirs)


def _identifiers(
    source: Path, include_dirs: Sequence[Path], flags: Sequence[str]
) -> frozenset[str]:
    words = set(re.findall(r"\w+", " ".join(flags)))
    pending, seen = [source], set()
    while pending:
        if (file := pending.pop().resolve()) in seen:
            continue
        seen.add(file)
        text = read_text(file, allow_empty=file != source.resolve())
        words.update(re.findall(r"\w+", text))
        folders = (file.parent, *include_dirs)
        headers = (folder / name for name in _INCLUDE.findall(text) for folder in folders)
        pending += filter(_is_file, headers)
    return frozenset(words)
