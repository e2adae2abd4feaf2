"""Reads a launch file, and names the key of any mistake in its structure."""

import difflib
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, get_args

from kernelcast.launch_files.operators import OPERAND_BYTES, Operand, OperatorKind
from kernelcast.launch_files.order import NAME
from kernelcast.launch_files.records import (
    FORMAT_VERSION,
    CapturedCard,
    CopyEntry,
    CopyKind,
    Entry,
    KernelEntry,
    LaunchFile,
    LaunchFileError,
    LibraryEntry,
)
from kernelcast.support.limits import MOST_DESCRIPTION_BYTES, load_toml, read_bounded
from kernelcast.support.text import decode_text

_Check: TypeAlias = Callable[[str, Any], Any]
"""Takes a key and its value, and gives the value as the records hold it."""


def read_launch_file(path: str | Path) -> LaunchFile:
    try:
        return _launch_file(_document(Path(path)))
    except LaunchFileError as error:
        raise LaunchFileError(f"{path}: {error}") from None


def _document(path: Path) -> dict[str, Any]:
    try:
        text = decode_text(read_bounded(path, MOST_DESCRIPTION_BYTES))
        return load_toml(text.replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise LaunchFileError(f"cannot read it: {error.strerror}; check the path") from None
    except ValueError as error:
        raise LaunchFileError(f"it is not valid TOML: {error}") from None


def _kind(expected: str, *types: type) -> _Check:
    def check(key: str, value: Any) -> Any:
        if type(value) not in types or (isinstance(value, str) and "\0" in value):
            raise LaunchFileError(f"{key}: expected {expected}, not {value!r:.60}")
        return value

    return check


def _choice(*choices: str) -> _Check:
    def check(key: str, value: Any) -> Any:
        if value not in choices:
            raise LaunchFileError(f"{key}: expected {' or '.join(choices)}, not {value!r:.60}")
        return value

    return check


def _list_of(item: _Check) -> _Check:
    def check(key: str, value: Any) -> Any:
        items = _kind("a list in [ ]", list)(key, value)
        return tuple(item(f"{key}[{number}]", each) for number, each in enumerate(items, 1))

    return check


def _table_of(item: _Check) -> _Check:
    def check(key: str, value: Any) -> Any:
        return {name: item(f"{key}.{name}", each) for name, each in _TABLE(key, value).items()}

    return check


def _shape(key: str, value: Any) -> Any:
    return (_list_of(_COUNT) if isinstance(value, list) else _COUNT)(key, value)


def _arguments(key: str, value: Any) -> Any:
    """A list in the parameters' order, or a table by their names."""
    if not isinstance(value, dict):
        return _list_of(_WRITTEN)(key, value)
    return tuple(f"{name}={each}" for name, each in _table_of(_WRITTEN)(key, value).items())


def _order(key: str, value: Any) -> Any:
    return " ".join(_list_of(_TEXT)(key, value)) if isinstance(value, list) else _TEXT(key, value)


def _name(key: str, value: Any) -> Any:
    if not NAME.fullmatch(_TEXT(key, value)):
        raise LaunchFileError(f"{key}: use only letters, digits, _, . and -, not {value!r:.60}")
    return value


def _card(key: str, value: Any) -> Any:
    keys = {"gpu": _TEXT, "asked": _table_of(_kind("a whole number", int))}
    card = _checked(f"{key}.", _TABLE(key, value), keys)
    if missing := sorted(keys.keys() - card.keys()):
        raise LaunchFileError(f"{key}.{missing[0]}: it is missing; capture the program again")
    return CapturedCard(**card)


def _address(key: str, value: Any) -> Any:
    if not 0 < _kind("a whole number", int)(key, value) < 1 << 62:
        raise LaunchFileError(f"{key}: {value} is no address")
    return value


def _copy(key: str, value: Any) -> Any:
    copy = _checked(f"{key}.", _TABLE(key, value), _COPY_KEYS)
    if missing := sorted({"kind", "bytes"} - copy.keys()):
        raise LaunchFileError(f"{key}.{missing[0]}: it is missing; every copy needs it")
    return CopyEntry(**copy)


def _size(key: str, value: Any) -> Any:
    if not 0 <= _kind("a whole number", int)(key, value) < 1 << 63:
        raise LaunchFileError(f"{key}: expected a whole number from 0 up, not {value!r:.60}")
    return value


def _operand(key: str, value: Any) -> Any:
    own = _checked(f"{key}.", _TABLE(key, value), _OPERAND_KEYS)
    if missing := sorted(_OPERAND_KEYS.keys() - {"offset", *own}):
        raise LaunchFileError(f"{key}.{missing[0]}: it is missing; every tensor needs it")
    if len(own["strides"]) != len(own["shape"]):
        raise LaunchFileError(f"{key}.strides: give one for each size in the shape")
    if not 0 < math.prod(own["shape"]) < 1 << 63:
        raise LaunchFileError(f"{key}.shape: a tensor has from 1 to 2**63 - 1 elements")
    return Operand(**own)


def _setting(key: str, value: Any) -> Any:
    return (_list_of(_setting) if isinstance(value, list) else _WRITTEN)(key, value)


_TEXT = _kind("text in quotes", str)
_TABLE = _kind("a table", dict)
_COUNT = _kind("a whole number or an expression in quotes", int, float, str)
_WRITTEN = _kind("a number or text in quotes", int, float, bool, str)

_FLAG = _kind("true or false", bool)

_PLACE_KEYS: Mapping[str, _Check] = {"line": _TEXT, "module": _TEXT, "backward": _FLAG}
_KERNEL_KEYS: Mapping[str, _Check] = {
    "file": _TEXT,
    "kernel": _TEXT,
    "grid": _shape,
    "block": _shape,
    "cluster": _shape,
    "shared": _COUNT,
    "args": _arguments,
    "symbols": _table_of(_WRITTEN),
    "defines": _table_of(_WRITTEN),
    "include_dirs": _list_of(_TEXT),
    "flags": _list_of(_TEXT),
    "cuda": _kind("11, 12 or 13", int),
    "contents": _table_of(_TEXT),
    "addresses": _table_of(_address),
    "homes": _table_of(_TEXT),
    "triton": _list_of(_TEXT),
    "compiled": _FLAG,
}
_COPY_KEYS: Mapping[str, _Check] = {
    "kind": _choice(*get_args(CopyKind)),
    "bytes": _COUNT,
    "pinned": _FLAG,
    "name": _name,
    "repeat": _COUNT,
}
_OPERAND_KEYS: Mapping[str, _Check] = {
    "name": _TEXT,
    "buffer": _TEXT,
    "dtype": _choice(*OPERAND_BYTES),
    "shape": _list_of(_size),
    "strides": _list_of(_size),
    "offset": _size,
}
_LIBRARY_KEYS: Mapping[str, _Check] = {
    "library": _TEXT,
    "reads": _list_of(_operand),
    "writes": _list_of(_operand),
    "settings": lambda key, value: tuple(_table_of(_setting)(key, value).items()),
    "kind": _choice(*get_args(OperatorKind)),
    "host_calls": _size,
}
_ENTRY_KEYS: Mapping[str, _Check] = {"name": _name, "repeat": _COUNT, **_PLACE_KEYS}
_FILE_KEYS: Mapping[str, _Check] = {
    "order": _order,
    "buffers": _table_of(_TEXT),
    "variables": _table_of(_WRITTEN),
    "mode": _choice("stream", "graph"),
    "cache": _choice("warm", "cold"),
    "repeat": _COUNT,
    "notes": _list_of(_TEXT),
    "partial": _TEXT,
    "card": _card,
    "peak_memory_bytes": _size,
    "whole_program": _FLAG,
}


def _checked(prefix: str, table: Mapping[str, Any], keys: Mapping[str, _Check]) -> dict[str, Any]:
    for key in table:
        if key in keys:
            continue
        if prefix and key in _FILE_KEYS:
            hint = "it belongs at the top of the file, before any table"
        elif near := difflib.get_close_matches(key.lower(), keys, 1):
            hint = f"did you mean '{near[0]}'?"
        else:
            hint = f"the keys are {', '.join(keys)}"
        raise LaunchFileError(f"{prefix}{key}: unknown key; {hint}")
    return {key: keys[key](prefix + key, value) for key, value in table.items()}


def _launch_file(document: dict[str, Any]) -> LaunchFile:
    stated = document.get("format_version", FORMAT_VERSION)
    version = _kind("a whole number without quotes", int)("format_version", stated)
    if version != FORMAT_VERSION:
        raise LaunchFileError(
            f"format_version: this kernelcast reads version {FORMAT_VERSION}, not {version!r:.60}"
        )
    for key in ("launch", "copy"):
        if isinstance(document.get(key), dict):
            document[key] = [document[key]]
    structure = {"format_version": _COUNT, "launch": _list_of(_TABLE), "copy": _list_of(_copy)}
    top = _checked("", document, {**structure, **_FILE_KEYS, **_KERNEL_KEYS})
    common = {key: value for key, value in top.items() if key in _KERNEL_KEYS}
    if tables := top.get("launch"):
        entries = [_entry(f"launch[{n}].", table, common) for n, table in enumerate(tables, 1)]
    elif common:
        entries = [_entry("", {}, common)]
    else:
        raise LaunchFileError("launch: there is none; add a [[launch]] table")
    settings = {key: top[key] for key in _FILE_KEYS if key in top}
    launches, copies = _named(entries), top.get("copy", ())
    taken = {each.name for each in launches}
    for number, copy in enumerate(copies, 1):
        if copy.name and copy.name in taken:
            raise LaunchFileError(f"copy[{number}].name: another entry is named '{copy.name}'")
        taken.add(copy.name)
    return LaunchFile(launches, **settings, copies=copies)


def _entry(prefix: str, table: Mapping[str, Any], common: Mapping[str, Any]) -> Entry:
    if "library" in table:
        own = _checked(prefix, table, {**_ENTRY_KEYS, **_LIBRARY_KEYS})
        needed = "reads" if own.get("kind") == "reduction" else "writes"
        if "kind" in own and not own.get(needed):
            raise LaunchFileError(
                f"{prefix}{needed}: it is missing; an operator of its kind needs it"
            )
        return LibraryEntry(**{"name": "", **own})
    own = _checked(prefix, table, {**_ENTRY_KEYS, **_KERNEL_KEYS, "library": _TEXT})
    values = {"name": "", **common, **own}
    values["defines"] = {**common.get("defines", {}), **own.get("defines", {})}
    for key in ("file", "grid"):
        if key not in values:
            raise LaunchFileError(f"{prefix}{key}: it is missing; every launch needs one")
    return KernelEntry(**values)


def _named(entries: list[Entry]) -> tuple[Entry, ...]:
    """An entry with no name takes that of its kernel."""
    taken: set[str] = set()
    for number, entry in enumerate(entries, 1):
        if entry.name and entry.name in taken:
            raise LaunchFileError(f"launch[{number}].name: another launch is named '{entry.name}'")
        taken.add(entry.name)
    for index, entry in enumerate(entries):
        if not entry.name:
            entries[index] = replace(entry, name=_free_name(entry, index + 1, taken))
            taken.add(entries[index].name)
    return tuple(entries)


def _free_name(entry: Entry, number: int, taken: Collection[str]) -> str:
    if isinstance(entry, LibraryEntry):
        source = entry.library
    else:
        source = entry.kernel or entry.file.partition("::")[2] or Path(entry.file).stem
    found = NAME.search(source.partition("<")[0].rpartition("::")[2])
    name = found[0] if found else "launch"
    while name in taken:
        name = f"{name}.{number}"
    return name
