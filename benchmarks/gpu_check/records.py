"""Dataclasses to JSON and back, led by their type hints."""

import functools
import json
import types
from collections.abc import Mapping
from dataclasses import asdict, fields, is_dataclass
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

_T = TypeVar("_T")
_hints = functools.cache(get_type_hints)


def to_json(record: Any) -> str:
    """One line. Bytes are written in hexadecimal."""
    return json.dumps(asdict(record), default=bytes.hex, separators=(",", ":"))


def from_json(kind: type[_T], text: str) -> _T:
    """Raises ValueError or TypeError if the text is not such a record. New keys are ignored."""
    record: _T = _decode(kind, json.loads(text))
    return record


def _decode(kind: Any, value: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (types.UnionType, Union):
        for part in parts:
            try:
                return _decode(part, value)
            except TypeError:
                continue
    elif is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        hints = _hints(kind)
        names = [item.name for item in fields(kind) if item.name in value]
        return kind(**{name: _decode(hints[name], value[name]) for name in names})
    elif origin is tuple and isinstance(value, list):
        kinds = parts[:1] * len(value) if parts[-1] is ... else parts
        return tuple(_decode(*pair) for pair in zip(kinds, value, strict=True))
    elif origin in (Mapping, dict) and isinstance(value, dict):
        return {parts[0](key): _decode(parts[1], item) for key, item in value.items()}
    elif kind is bytes and isinstance(value, str):
        return bytes.fromhex(value)
    elif value in parts if origin is Literal else type(value) is kind:
        return value
    elif kind is float and type(value) is int:
        return float(value)
    raise TypeError(f"{value!r:.40} is not {kind}")
