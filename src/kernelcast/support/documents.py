"""The JSON object that `--json` prints."""

import json
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

SCHEMA_VERSION = 1

Document: TypeAlias = Mapping[str, Any]


def to_json(document: Document) -> str:
    return json.dumps(_plain({"schema_version": SCHEMA_VERSION, **document}), indent=2)


def to_json_line(part: Document) -> str:
    """A part of a document, on one line."""
    try:
        return json.dumps(part, allow_nan=False)
    except (TypeError, ValueError):
        return json.dumps(_plain(part))


def _plain(value: Any) -> Any:
    """With NumPy's numbers as Python's, and null for those that JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "item"):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
