"""Kernel arguments as people write them, such as `f32[N]`, `n=4096` and `@x+256`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kernelcast.binding.conversion.arrays import BYTES, marked
from kernelcast.binding.elements import FLOATS, stored
from kernelcast.errors import KernelcastError
from kernelcast.launch import (
    ELEMENT_BYTES,
    Argument,
    Buffer,
    Keyword,
    Patched,
    Pointer,
    Scalar,
    Struct,
    TensorMap,
    Texture,
)
from kernelcast.support.expressions import ExpressionError
from kernelcast.workload import brackets
from kernelcast.workload.captured import is_captured
from kernelcast.workload.generated import generated
from kernelcast.workload.notation import (
    GivenArgument,
    Names,
    about,
    as_number,
    as_whole,
    extents_of,
    number,
    value_of,
    whole_number,
)

Memory: TypeAlias = Buffer | NDArray[Any]

KEYWORD = re.compile(r"\s*([A-Za-z_]\w*)\s*=(?!=)\s*(.*)", re.DOTALL)
_BUFFER = re.compile(r"(\w+)\s*\[(.*)\]", re.DOTALL)
_GENERATED = re.compile(r"(\w+)\s*\[(.*)\]\s*:\s*(\w+)\s*(?:\((.*)\))?", re.DOTALL)
_POINTER = re.compile(r"@(\w+)\s*(?:([+:])(.*))?", re.DOTALL)
_CALL = re.compile(r"(\w+)\s*\((.*)\)", re.DOTALL)
_ARRAYS = (".npy", ".npz")
_NULLS = ("null", "nullptr", "NULL")


@dataclass(frozen=True)
class Scope:
    """What the text of an argument can refer to."""

    names: Names
    buffers: MutableMapping[str, Memory] = field(default_factory=dict)
    """`@NAME:BUFFER` adds to them."""
    folder: Path = Path()
    """Where relative paths start."""
    copies: Mapping[str, Path] = field(default_factory=dict)
    """By their names as written, the `.npy` files that are to be read from elsewhere."""
    stored: bool = False
    """In a launch file, a quotient of unknown type is a float."""

    def path(self, name: str | Path) -> Path:
        return self.copies.get(str(name)) or self.folder / Path(name).expanduser()


def arguments(given: Iterable[GivenArgument], names: Names) -> tuple[Argument, ...]:
    """Kernel arguments, with those in the command line's notation read."""
    parsed, scope = [], Scope(names)
    for position, each in enumerate(given, 1):
        with about(f"argument {position}"):
            parsed.append(argument(each, scope))
    return tuple(parsed)


def argument(given: GivenArgument, scope: Scope) -> Argument:
    """One argument, which may start with its parameter's name."""
    named = KEYWORD.fullmatch(given) if isinstance(given, str) else None
    if named and not (named[0].endswith(_ARRAYS) and os.path.lexists(scope.path(named[0]))):
        return Keyword(named[1], _argument(named[2], scope))
    if isinstance(given, Keyword):
        return Keyword(given.name, _argument(given.value, scope))
    return _argument(given, scope)


def memory(text: str, scope: Scope) -> Memory:
    """A buffer of unknown, generated or stored contents."""
    found = _written_argument(text.strip(), scope)
    if not isinstance(found, Buffer | np.ndarray):
        raise KernelcastError(
            f"'{text:.60}' is not a buffer; write 'f32[N]', 'i32[N]:rand(0,100)' or a .npy file"
        )
    return found


def array_names(given: object) -> Iterator[str]:
    """Whatever `argument` could take for the name of a `.npy` file. Nothing is evaluated."""
    if isinstance(given, Keyword | Struct):
        for each in given.fields if isinstance(given, Struct) else [given.value]:
            yield from array_names(each)
    elif isinstance(given, Path):
        yield str(given)
    elif isinstance(given, str) and ".np" in given.lower():
        text = given.strip()
        if (name := brackets.unquoted(text)).lower().endswith(_ARRAYS):
            yield name
        if prefixed := re.fullmatch(r"(?:@\w+\s*:|[\w\s*+]+=)(.*)", text, re.DOTALL):
            yield from array_names(prefixed[1])
        elif enclosed := re.fullmatch(r"(?:\{|\w+\s*\()(.*)[})]", text, re.DOTALL):
            for item in brackets.items(enclosed[1]):
                yield from array_names(item)


def _argument(given: GivenArgument, scope: Scope) -> Argument:
    if given is None:
        return Scalar("u64", 0)
    if isinstance(given, str):
        return _written_argument(given.strip(), scope)
    if isinstance(given, Path):
        return _read_array(scope.copies.get(str(given), given))
    if isinstance(given, Struct):
        return _struct(given.fields, scope)
    if isinstance(given, Scalar | Buffer | Pointer | TensorMap | Texture | Patched):
        return given
    if isinstance(given, int | float | bytes | np.ndarray | np.generic):
        return given
    raise KernelcastError(
        f"a {type(given).__name__} cannot be passed to a kernel; "
        "give a number, a Buffer, a NumPy array, a Pointer, a Struct, a TensorMap or a Texture"
    )


def _written_argument(text: str, scope: Scope) -> Argument:
    names = scope.names
    if pointer := _POINTER.fullmatch(text):
        return _pointer(pointer[1], pointer[2], pointer[3], scope)
    if (path := brackets.unquoted(text)).lower().endswith(_ARRAYS):
        return _read_array(scope.path(path))
    if text in _NULLS and text not in names:
        return _argument(None, scope)
    if text.startswith("{"):
        if len(brackets.items(text)) > 1 or not text.endswith("}"):
            raise KernelcastError("nothing may follow the brace that closes a struct")
        return _struct(brackets.items(text[1:-1]), scope)
    if made := _GENERATED.fullmatch(text):
        values = [_real(item, names) for item in brackets.items(made[4] or "")]
        return generated(Buffer(made[1], extents_of(made[2], names, least=0)), made[3], values)
    if call := _CALL.fullmatch(text):
        if call[1] in ELEMENT_BYTES:
            return _scalar(call[1], call[2].strip(), names)
        readers: dict[str, Callable[[Sequence[str], Scope], Argument]]
        readers = {"tensormap": _tensor_map, "texture": _texture, "bytes": _bytes}
        if read := readers.get(call[1]):
            with about(call[1]):
                return read(brackets.items(call[2]), scope)
    if text not in names and re.fullmatch(r"[+-]?(inf|nan)", text):
        return float(text)
    if (buffer := _BUFFER.fullmatch(text)) and buffer[1] not in names:
        return Buffer(buffer[1], extents_of(buffer[2], names, least=0))
    try:
        value = as_number(value_of(text, names))
        return float(value) if scope.stored and isinstance(value, float) else value
    except ExpressionError as error:
        raise KernelcastError(
            f"{error}\nAn argument is a number, an expression of --set and -D names, "
            "a buffer such as 'f32[4096,4096]' or 'i32[N]:rand(0,100)', a .npy file, "
            "a named buffer such as '@x', null, a typed number such as 'i64(5)', "
            "a struct such as '{f32[N], N}', 'texture(f32[N,N])', "
            "or 'tensormap(f16[N,K], box=[128,64])'."
        ) from error


def _pointer(name: str, sign: str | None, rest: str | None, scope: Scope) -> Pointer:
    if sign == ":":
        if name in scope.buffers:
            raise KernelcastError(f"a buffer is already named '{name}'; write just @{name}")
        scope.buffers[name] = memory(rest or "", scope)
    if name not in scope.buffers:
        import difflib

        near = difflib.get_close_matches(name, scope.buffers, 1)
        hint = f"write '@{name}:f32[N]' at its first use, or list it under [buffers]"
        raise KernelcastError(
            f"no buffer is named '{name}'; " + (f"did you mean '@{near[0]}'?" if near else hint)
        )
    offset = whole_number("its offset", rest or "", scope.names, least=0) if sign == "+" else 0
    return Pointer(name, scope.buffers[name], offset)


def _bytes(parts: Sequence[str], scope: Scope) -> bytes | Patched:
    try:
        raw = bytes.fromhex(parts[0] if parts else "")
    except ValueError:
        raise KernelcastError("it starts with pairs of hexadecimal digits, such as 00ff") from None
    patches = []
    for part in parts[1:]:
        offset, equals, text = part.partition("=")
        if not equals:
            raise KernelcastError(f"'{part:.60}' is not OFFSET=VALUE; write it as in 8=@x")
        with about(f"at {offset:.60}"):
            patches.append((as_whole(value_of(offset, scope.names), 0), _argument(text, scope)))
    return Patched(raw, tuple(patches)) if patches else raw


def _struct(fields: Iterable[GivenArgument], scope: Scope) -> Struct:
    parsed = []
    for position, each in enumerate(fields, 1):
        with about(f"field {position}"):
            parsed.append(_argument(each, scope))
    if not parsed:
        raise KernelcastError("a struct needs a field; for an empty one, write '{u8(0)}'")
    return Struct(tuple(parsed))


def _real(text: str, names: Names) -> float:
    special = text not in names and re.fullmatch(r"[+-]?(inf|nan)", text)
    return float(text) if special else as_number(value_of(text, names))


def _scalar(dtype: str, text: str, names: Names) -> Scalar:
    value = _real(text, names)
    if dtype in FLOATS:
        stored(value, dtype)
        return Scalar(dtype, float(value))
    span = 2 if dtype == "bool" else 1 << 8 * ELEMENT_BYTES[dtype]
    least = -span // 2 if dtype.startswith("i") else 0
    if not least <= value < least + span:
        raise KernelcastError(f"{value} does not fit in {dtype}")
    return Scalar(dtype, as_whole(value, least))


def _leading(parts: Sequence[str], scope: Scope) -> Memory | Pointer:
    """The first of `parts`, which must be device memory."""
    first = _written_argument(parts[0], scope) if parts else None
    if not isinstance(first, Buffer | Pointer | np.ndarray):
        raise KernelcastError("it starts with a buffer such as f16[N,K], or a .npy file")
    return first


def _tensor_map(parts: Sequence[str], scope: Scope) -> TensorMap:
    buffer, names = _leading(parts, scope), scope.names
    given = brackets.keywords(parts[1:], ("box", "swizzle", "shape", "strides", "dtype"))

    def listed(name: str, least: int) -> tuple[int, ...] | None:
        with about(name):
            return extents_of(given[name], names, least) if name in given else None

    if not (box := listed("box", least=1)):
        raise KernelcastError("it needs the box that one copy moves, as in box=[128,64]")
    swizzle_bytes = whole_number("swizzle", given.get("swizzle", 0), names, least=0)
    return TensorMap(
        buffer,
        box,
        swizzle_bytes,
        listed("shape", least=1),
        listed("strides", least=0),
        given.get("dtype"),
    )


def _texture(parts: Sequence[str], scope: Scope) -> Texture:
    buffer, names = _leading(parts, scope), scope.names
    if isinstance(buffer, Pointer):
        if buffer.offset_bytes:
            raise KernelcastError("it takes a whole buffer; leave the offset out")
        buffer = buffer.buffer
    given = brackets.keywords(parts[1:], ("channels", "edge", "linear", "normalized", "unit_range"))

    def switch(name: str) -> bool:
        value = number(name, given.get(name, 0), names)
        if value not in (0, 1):
            raise KernelcastError(f"{name} is true or false, not {value}")
        return bool(value)

    edge: Any = brackets.unquoted(given.get("edge", "clamp"))
    return Texture(
        buffer,
        channels=whole_number("channels", given.get("channels", 1), names, least=1),
        linear=switch("linear"),
        edge=edge,
        normalized=switch("normalized"),
        unit_range=switch("unit_range"),
    )


def _opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".npz":
        return path.open("rb")
    import zipfile

    with zipfile.ZipFile(path) as archive:
        if len(names := archive.namelist()) != 1:
            raise KernelcastError(f"{path} holds {len(names)} arrays; save the one that is meant")
        return archive.open(names[0])


def _read_array(path: Path) -> NDArray[Any]:
    try:
        with _opened(path) as file:
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    except KernelcastError:
        raise
    except OSError as error:
        raise KernelcastError(f"cannot read {path}: {error.strerror}; check the path") from error
    except Exception as error:  # NumPy evaluates the header, which can fail in many ways
        if "allow_pickle" in str(error):
            raise KernelcastError(
                f"{path} holds Python objects, which are never loaded; save an array of numbers"
            ) from error
        raise KernelcastError(
            f"{path} is truncated or is not a NumPy array; write it again with numpy.save"
        ) from error
    if array.dtype.kind == "U":
        raise KernelcastError(f"{path} holds text; save an array of numbers")
    return marked(array, BYTES) if is_captured(path) else np.asarray(array, order="C")
