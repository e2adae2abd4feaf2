"""`kernelcast completion`."""

from typing import Annotated, Literal

from typer import Argument, Context

VARIABLE = "_KERNELCAST_COMPLETE"
"""The script sets this when it calls kernelcast for the words that may come next."""


def completion(
    context: Context,
    shell: Annotated[
        Literal["bash", "zsh", "fish"], Argument(metavar="SHELL", help="bash, zsh or fish.")
    ],
) -> None:
    """Print a shell's script for Tab completion.

    \b
    In ~/.bashrc:    eval "$(kernelcast completion bash)"
    In ~/.zshrc:     eval "$(kernelcast completion zsh)"
    In config.fish:  kernelcast completion fish | source
    """
    from typer.completion import get_completion_inspect_parameters, shell_complete

    get_completion_inspect_parameters()  # registers the shells
    shell_complete(context.find_root().command, {}, "kernelcast", VARIABLE, f"source_{shell}")
