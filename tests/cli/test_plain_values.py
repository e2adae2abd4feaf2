"""Skipping Typer's validators changes no value and no message."""

import os
from pathlib import Path

import pytest
import typer

from kernelcast.cli import app
from kernelcast.cli.plain_values import skip_plain_checks

WORDS = ("", "12", "-1", "cold", "time", "é\udcff", "no/such/file", __file__)


def parameters(command):
    yield from ((command, each) for each in command.params if each.callback is None)
    for each in getattr(command, "commands", {}).values():
        yield from parameters(each)


def outcome(command, parameter, given):
    try:
        value = parameter.process_value(typer.Context(command), given)
    except typer.TyperException as error:
        return error.format_message()
    return type(value), value


@pytest.mark.parametrize("readable", [True, False])
def test_every_option_takes_what_typer_would(readable, monkeypatch):
    if not readable:
        monkeypatch.setattr(os, "access", lambda path, mode: not mode and Path(path).exists())
    plain, checked = (typer.main.get_command(app._app(app._COMMANDS)) for _ in range(2))
    skip_plain_checks(plain)
    for ours, typers in zip(parameters(plain), parameters(checked), strict=True):
        is_list = ours[1].multiple or ours[1].nargs == -1
        words = [(), *(["x", word] for word in WORDS)] if is_list else WORDS
        for given in (None, ours[1].default, *words):
            assert outcome(*ours, given) == outcome(*typers, given), (ours[1].name, given)
