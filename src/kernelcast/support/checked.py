"""Checks a JSON document against the annotations of a dataclass, and builds it."""

import functools
import json
from typing import TYPE_CHECKING, Any, TypeVar, cast

from kernelcast.errors import KernelcastError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_T = TypeVar("_T")


def checked(kind: type[_T], document: object, place: object, fix: str) -> _T:
    """Types are not converted, numbers must be finite, and unknown keys are ignored.

    The error reads `place: key cause; fix`.
    """
    from pydantic import ValidationError  # takes 0.1 s

    # Only from JSON does strict pydantic make dataclasses of objects, and tuples of lists.
    text = json.dumps([document], ensure_ascii=False).encode(errors="replace")
    try:
        record: _T = _adapter(cast(type, kind)).validate_json(text)[0]
    except ValidationError as error:
        faults = [(_key(document, each), each) for each in error.errors()]
        key, first = max(faults, key=lambda fault: len(fault[0]))  # of a union, the nearest kind
        wanted = dict.fromkeys(
            e["msg"].removeprefix("Input should be ") for k, e in faults if k == key
        )
        cause = f"must be {' or '.join(wanted)}, not {first['input']!r:.60}"
        cause = "is missing" if first["type"] == "missing" else cause
        raise KernelcastError(f"{place}: {key or 'it'} {cause}; {fix}") from error
    return record


@functools.cache
def _adapter(kind: Any) -> "TypeAdapter[list[Any]]":
    from pydantic import TypeAdapter

    # A dataclass takes its configuration only from a type around it.
    return TypeAdapter(list[kind], config={"strict": True, "allow_inf_nan": False})


def _key(document: Any, fault: Any) -> str:
    """As in `Arguments[0].Type`. A fault's location also names members of unions."""
    key = ""
    for part in fault["loc"][1:]:
        if isinstance(part, int) or (isinstance(document, dict) and part in document):
            key += f"[{part}]" if isinstance(part, int) else f".{part}"
            document = document[part]
    return (f"{key}.{fault['loc'][-1]}" if fault["type"] == "missing" else key).removeprefix(".")
