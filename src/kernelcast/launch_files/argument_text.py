"""Spells arguments for programs that write launch files."""

from collections.abc import Mapping, Sequence


def pointer_text(buffer: str, offset_bytes: int = 0) -> str:
    """A pointer into a named buffer."""
    return f"@{buffer}+{offset_bytes}" if offset_bytes else f"@{buffer}"


def bytes_text(raw: bytes, patches: Mapping[int, str] | None = None) -> str:
    """Raw bytes. `patches` holds the pointers and tensor maps among them, by offset."""
    parts = (f"{offset}={text}" for offset, text in sorted((patches or {}).items()))
    return f"bytes({', '.join([raw.hex(), *parts])})"


def tensor_map_text(
    pointer: str,
    dtype: str,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle_bytes: int = 0,
) -> str:
    """Dimensions run from the outermost. Strides are in elements, so the last is 1."""
    return (
        f"tensormap({pointer}, dtype={dtype}, shape={list(shape)}, strides={list(strides)}, "
        f"box={list(box)}, swizzle={swizzle_bytes})"
    )
