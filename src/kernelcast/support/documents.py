"""The JSON object that `--json` prints."""

import json
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

SCHEMA_VERSION = 1
_MOST_INDENTED = 1000
"""Each item of a longer list gets one line, which is several times as fast to write."""

Document: TypeAlias = Mapping[str, Any]


def to_json(document: Document) -> str:
    return _indented({"schema_version": SCHEMA_VERSION, **document}, "\n")


def to_json_line(part: Document) -> str:
    """A part of a document, on one line."""
    try:
        return json.dumps(part, allow_nan=False)
    except (TypeError, ValueError):
        return json.dumps(_plain(part))


def _indented(value: Any, start: str) -> str:
    inner = f"{start}  "
    if isinstance(value, Mapping) and value:
        keys = (json.dumps(key if isinstance(key, str) else json.dumps(key)) for key in value)
        items = [f"{k}: {_indented(x, inner)}" for k, x in zip(keys, value.values(), strict=True)]
        return f"{{{inner}{f',{inner}'.join(items)}{start}}}"
    if isinstance(value, list | tuple) and value:
        is_long = len(value) > _MOST_INDENTED and isinstance(value[0], Mapping)
        if not isinstance(value[0], Mapping | list | tuple):
            return json.dumps(_plain(value), indent=2).replace("\n", start)
        items = [to_json_line(each) if is_long else _indented(each, inner) for each in value]
        return f"[{inner}{f',{inner}'.join(items)}{start}]"
    return json.dumps(_plain(value))


def _plain(value: Any) -> Any:
    """With NumPy's numbers as Python's, and null for those that JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "item"):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
