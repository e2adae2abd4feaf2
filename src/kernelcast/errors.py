"""The errors that kernelcast raises on purpose. Each message names the cause and the fix."""

from kernelcast.packages import extras, pip_install


class KernelcastError(Exception):
    """Bad input, or a missing device or extra. The command line exits 2 with the message."""


class CompileError(KernelcastError):
    """The compiler rejected the source; the message holds its own lines."""


class LaunchError(KernelcastError):
    """The launch does not suit the kernel, or the card would refuse it."""


class TraceError(KernelcastError):
    """The kernel would hang or fault when run with this launch."""


class InstallationError(KernelcastError):
    """A package is missing or unusable. No other input would fare better, so it ends a search."""


class MissingExtraError(InstallationError):
    """An optional dependency is not installed."""

    def __init__(self, need: str, extra: str) -> None:
        super().__init__(need, extra)
        self.need, self.extra = need, extra

    def __str__(self) -> str:
        command = pip_install(*extras()[self.extra])
        return f"{self.need} needs the '{self.extra}' extra. Run:\n  {command}"
