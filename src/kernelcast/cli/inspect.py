"""`kernelcast inspect`."""

from typing import Annotated

from typer import Option

import kernelcast
from kernelcast.cli import build_options, options
from kernelcast.cli.output import show

GpuName = Annotated[
    str | None,
    options.card_option("--gpu", "Describe the code for this card; by default an A100."),
]
Pattern = Annotated[
    str | None,
    Option("--kernel", metavar="NAME", help="A name, or a part of one with * and ? as wildcards."),
]
Limit = Annotated[
    int | None,
    Option(
        "--limit",
        metavar="N",
        min=0,
        help="Describe at most N kernels, or all with 0. By default 50, and all with --json.",
    ),
]
_SCREENFUL = 50


def inspect(
    file: options.File,
    gpu: GpuName = None,
    kernel: Pattern = None,
    limit: Limit = None,
    defines: options.Defines = None,
    include_dirs: options.IncludeDirs = None,
    flags: options.Flags = None,
    pre_includes: build_options.PreIncludes = None,
    stub_includes: build_options.StubIncludes = None,
    nvcc: build_options.Nvcc = None,
    compile_commands: build_options.CompileCommands = None,
    cuda: options.Cuda = 13,
    args: options.Args = None,
    variables: options.Variables = None,
    as_json: options.Json = False,
) -> None:
    """List a file's kernels and their resources, with a launch to start from.

    Only a Triton kernel needs --arg, since its code depends on the arguments.
    """
    from kernelcast.listing.view.inspection import inspection_document, inspection_text
    from kernelcast.toolchain import DEFAULT_CUDA

    if limit is None and not as_json:
        limit = _SCREENFUL
    inspection = kernelcast.inspect(
        file,
        gpu,
        kernel=kernel,
        limit=limit or None,
        defines=options.assignments("-D", defines, default="1"),
        include_dirs=include_dirs or (),
        flags=build_options.all_flags(flags, pre_includes, stub_includes, nvcc, compile_commands),
        cuda=cuda,
        args=args or (),
        variables=options.assignments("--set", variables),
    )
    repeated = (
        ("--gpu", [gpu]),
        ("-D", defines),
        ("--set", variables),
        ("-I", include_dirs),
        ("--flag", flags),
        ("--pre-include", pre_includes),
        ("--stub-include", stub_includes),
        ("--nvcc", [nvcc]),
        ("--compile-commands", [compile_commands]),
        ("--cuda", [cuda] * (cuda != DEFAULT_CUDA)),
    )
    given = [(name, str(value)) for name, values in repeated for value in values or () if value]
    show(as_json, inspection_document(inspection, given), inspection_text(inspection, given))
