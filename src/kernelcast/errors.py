"""The errors that kernelcast raises on purpose. Each message names the cause and the fix."""

import sys


class KernelcastError(Exception):
    """Bad input, or a missing device or extra. The command line exits 2 with the message."""


class CompileError(KernelcastError):
    """The compiler rejected the source; the message holds its own lines."""


class LaunchError(KernelcastError):
    """The launch does not suit the kernel, or the card would refuse it."""


class TraceError(KernelcastError):
    """The kernel would hang or fault when run with this launch."""


class MissingExtraError(KernelcastError):
    """An optional dependency is not installed."""

    def __init__(self, need: str, extra: str) -> None:
        super().__init__(need, extra)
        self.need, self.extra = need, extra

    def __str__(self) -> str:
        return f"{self.need} needs the '{self.extra}' extra. Run:\n  {install_command(self.extra)}"


def install_command(extra: str) -> str:
    """The line that adds an extra to this installation, from any folder.

    It names this Python, whose pip finds kernelcast installed and so fetches only the extra.
    """
    import importlib.metadata
    import shlex

    if not any(importlib.metadata.distributions(name="kernelcast")):
        return f'pip install ".[{extra}]"  # in the kernelcast checkout'
    return f'{shlex.quote(sys.executable)} -m pip install "kernelcast[{extra}]"'
