"""Splits the bracketed lists of the argument notation, whose items may be file names."""

from collections.abc import Sequence

from kernelcast.errors import KernelcastError

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_QUOTES = ("'", '"')
_MOST_DEPTH = 32


def items(text: str) -> list[str]:
    """The parts between the commas that no bracket encloses. A quote can only open an item."""
    parts: list[str] = []
    awaited: list[str] = []
    start, quote, previous = 0, "", ","
    for position, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in _QUOTES and previous in ",=({":
            quote = character
        elif character in _CLOSERS:
            awaited.append(_CLOSERS[character])
            if len(awaited) > _MOST_DEPTH:
                raise KernelcastError(f"brackets are nested more than {_MOST_DEPTH} deep")
        elif character in _CLOSERS.values():
            if not awaited or awaited.pop() != character:
                raise KernelcastError(f"a '{character}' has no match in '{text:.60}'")
        elif character == "," and not awaited:
            parts.append(text[start:position].strip())
            start = position + 1
        if not character.isspace():
            previous = character
    if quote or awaited:
        raise KernelcastError(f"a closing {quote or awaited[-1]} is missing from '{text:.60}'")
    last = text[start:].strip()
    return [*parts, last] if last else parts


def unquoted(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in _QUOTES
    return text[1:-1] if quoted else text


def keywords(parts: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """The values of `NAME=VALUE` items, by name."""
    values: dict[str, str] = {}
    for part in parts:
        name, equals, value = (each.strip() for each in part.partition("="))
        if not equals or name not in known:
            choices = ", ".join(f"{each}=" for each in known)
            raise KernelcastError(f"'{part:.60}' is not a setting; use {choices}")
        if name in values:
            raise KernelcastError(f"{name} is given twice")
        values[name] = value
    return values
