"""Takes the values that need no checking without Typer's validators.

Those import Pydantic, which takes longer than most traces. Anything doubtful still goes to them,
so every message stays Typer's.
"""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin


def skip_plain_checks(command: Any, parent: Any = None) -> None:
    """For a command that Typer has built, and those under it."""
    context = command.context_class(command, parent, **command.context_settings)
    command.get_help_option(context).default = False  # Typer would validate None
    for parameter in command.params:
        if hasattr(parameter, "type_descriptor") and parameter.callback is None:
            parameter.process_value = functools.partial(_value, parameter, parameter.process_value)
    for each in getattr(command, "commands", {}).values():
        skip_plain_checks(each, context)


def _value(parameter: Any, checked: Callable[[Any, Any], Any], context: Any, given: Any) -> Any:
    kind = parameter.type_descriptor.annotation
    is_list = get_origin(kind) is list
    if given is None and not parameter.required:
        return () if is_list else None
    if not is_list:
        is_default = given is parameter.default and type(given) is kind
        value = given if is_default else _plain(kind, given)
    elif isinstance(given, list | tuple) and given:
        items = [_plain(get_args(kind)[0], each) for each in given]
        value = None if None in items else items
    else:
        value = None
    return checked(context, given) if value is None else value


def _plain(kind: object, word: object) -> str | Path | None:
    """None if only Typer can tell."""
    if not isinstance(word, str) or not word.isascii():
        return None
    if kind is str or (get_origin(kind) is Literal and word in get_args(kind)):
        return word
    if kind is Path and word and (os.access(word, os.R_OK) or not os.access(word, os.F_OK)):
        return Path(word)
    return None
