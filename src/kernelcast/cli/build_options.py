"""The options that make a project's source compile. Each stands for a flag of the toolchain."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

PreIncludes = Annotated[
    list[str] | None,
    Option("--pre-include", metavar="HEADER", help="Include this before the source."),
]
StubIncludes = Annotated[
    list[str] | None,
    Option(
        "--stub-include",
        metavar="HEADER",
        help="Leave out a host-only header, such as cublas_v2.h, and the host code that uses it.",
    ),
]
Nvcc = Annotated[
    Path | None,
    Option("--nvcc", metavar="PATH", help="Compile with this nvcc, whatever --cuda says."),
]
CompileCommands = Annotated[
    Path | None,
    Option(
        "--compile-commands",
        metavar="PATH",
        help="Take the file's flags from a compile_commands.json, or the folder that holds it.",
    ),
]


def all_flags(
    flags: Iterable[str] | None,
    pre_includes: Iterable[str] | None,
    stub_includes: Iterable[str] | None,
    nvcc: Path | None,
    compile_commands: Path | None,
) -> tuple[str, ...]:
    return (
        *(flags or ()),
        *(f"--pre-include={header}" for header in pre_includes or ()),
        *(f"--stub-include={header}" for header in stub_includes or ()),
        *([f"--nvcc={nvcc}"] if nvcc else ()),
        *([f"--compile-commands={compile_commands}"] if compile_commands else ()),
    )
