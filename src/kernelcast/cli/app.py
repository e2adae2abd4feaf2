"""Finds the command, runs it, and turns what goes wrong into a message and an exit status."""

import importlib
import itertools
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from kernelcast import __version__
from kernelcast.cli.completion import VARIABLE
from kernelcast.cli.output import show_error, write
from kernelcast.cli.plain_values import skip_plain_checks
from kernelcast.errors import CompileError, KernelcastError
from kernelcast.support.terminal import WIDTH

_COMMANDS = (
    "run",
    "predict",
    "advise",
    "tune",
    "what-if",
    "diff",
    "profile",
    "scale",
    "model",
    "inspect",
    "annotate",
    "capture",
    "occupancy",
    "gpus",
    "validate",
    "measure",
    "bench",
    "doctor",
    "examples",
    "completion",
)
"""Each is a function or a group in the module of that name, and imports its work when it runs."""
_BAD_INPUT, _INTERNAL_ERROR, _INTERRUPTED = 2, 70, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    as_json = "--json" in itertools.takewhile(lambda word: word != "--", words)
    named = words[0] if words[0] in _COMMANDS else None
    if words in (["scale"], ["model"], ["bench"]):
        words.append("--help")
    try:
        command = typer.main.get_command(_app([named] if named else _COMMANDS))
        if VARIABLE in os.environ:  # Typer completes only if it adds these options
            command.params = [each for each in command.params if each.name == "version"]
        skip_plain_checks(command)
        return command.main(words, "kernelcast", standalone_mode=False) or 0
    except KernelcastError as error:
        show_error(str(error), as_json, wrap=not isinstance(error, CompileError))
        return _BAD_INPUT
    except typer.TyperException as error:
        show_error(_usage_message(error), as_json)
        return _BAD_INPUT
    except MemoryError as error:
        show_error(f"this machine ran out of memory. {error}".strip(), as_json)
        return _BAD_INPUT
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        show_error(f"this is a bug in kernelcast: {type(error).__name__}: {error}", as_json)
        return _INTERNAL_ERROR


def _usage_message(error: typer.TyperException) -> str:
    message, context = error.format_message(), getattr(error, "ctx", None)
    if message == "Missing option '--gpu'.":
        from kernelcast.gpus import shipped_gpus

        message += f" Give a GPU file, or one of {', '.join(g.id for g in shipped_gpus())}."
    return f"{message}\nSee '{context.command_path if context else 'kernelcast'} --help'."


def _app(commands: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=VARIABLE in os.environ,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": WIDTH},
    )
    app.callback()(_kernelcast)
    for name in commands:
        module = name.replace("-", "_")
        command = getattr(importlib.import_module(f"kernelcast.cli.{module}"), module)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)
    return app


def _show_version(asked: bool) -> None:
    if asked and VARIABLE not in os.environ:
        write(f"kernelcast {__version__}", sys.stdout)
        raise typer.Exit


def _kernelcast(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Forecast a GPU kernel's time, power and energy, and what limits it, with no GPU."""
