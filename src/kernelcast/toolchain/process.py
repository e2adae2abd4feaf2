"""Runs NVIDIA's programs, and gives them a scratch folder."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelcast.errors import KernelcastError


@dataclass(frozen=True)
class ProgramResult:
    status: int
    output: str
    errors: str

    @property
    def log(self) -> str:
        return (self.output + self.errors).strip()


def run(command: Sequence[str | Path], cwd: Path | None = None) -> ProgramResult:
    import subprocess

    try:
        done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise KernelcastError(f"cannot run {command[0]}: {error.strerror}; reinstall it") from error
    output, errors = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
    return ProgramResult(done.returncode, output, errors)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    import tempfile

    try:
        with tempfile.TemporaryDirectory(prefix="kernelcast-") as folder:
            yield Path(folder)
    except OSError as error:
        raise KernelcastError(
            f"cannot use a temporary folder: {error.strerror}; set TMPDIR to one with free space"
        ) from error
