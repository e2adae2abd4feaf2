"""Imports Triton, and answers its questions about the device in a driver's place."""

import contextlib
import importlib
import sys
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kernelcast.errors import InstallationError, KernelcastError, MissingExtraError
from kernelcast.packages import pip_install
from kernelcast.toolchain.targets import Target

RELEASES = ("3.6", "3.7", "3.8", "3.9")
_LOCK = threading.RLock()


def import_triton(submodule: str = "") -> Any:
    try:
        triton = importlib.import_module("triton")
    except ImportError as error:
        raise MissingExtraError("A Triton kernel", "triton") from error
    check_release(triton.__version__)
    return importlib.import_module(f"triton.{submodule}") if submodule else triton


def check_release(version: str) -> None:
    """kernelcast calls Triton's binder and compiler, which change from release to release."""
    if (release := ".".join(version.split(".")[:2])) not in RELEASES:
        raise InstallationError(
            f"Triton {version} is installed, and kernelcast works with {RELEASES[0]} to "
            f"{RELEASES[-1]}. If PyTorch brought it, use PyTorch 2.11 to 2.14, or forecast the "
            f"folder in which Triton {release} cached the compiled kernel. Otherwise run:\n"
            f"  {pip_install(f'triton=={RELEASES[-1]}.*')}"
        )


@dataclass(frozen=True)
class Host:
    """The card, as kernels and their configs may ask for it (`tl.target_info`, `is_cuda()`)."""

    arch: str
    sms: int
    shares_cache: bool = False
    """Whether kernels are compiled into Triton's cache, where a real launch finds them."""

    @property
    def target(self) -> Target:
        return Target.parse(self.arch)

    def get_current_target(self) -> Any:
        return import_triton("backends.compiler").GPUTarget("cuda", self.target.number, 32)

    def get_current_device(self) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self.target.number, 10)


@contextlib.contextmanager
def hosted(host: Host) -> Iterator[None]:
    """Make `host` Triton's active driver, and keep what Triton and kernels print off stdout."""
    triton = import_triton()
    drivers = triton.runtime.driver
    with (
        _LOCK,
        triton.knobs.runtime.scope(),
        contextlib.redirect_stdout(sys.stderr),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION is unset")
        triton.knobs.runtime.interpret = False
        before = drivers._active  # reading `active` would start the real driver
        drivers.set_active(host)
        try:
            yield
        finally:
            drivers.set_active(before)


@contextlib.contextmanager
def users_code(what: str) -> Iterator[None]:
    """Report a failure of a function that the user wrote as bad input."""
    try:
        yield
    except KernelcastError:
        raise
    except KeyError as error:
        raise KernelcastError(f"{what} reads {error}, which has no value; give it one") from error
    except Exception as error:
        raise KernelcastError(f"{what} raised {type(error).__name__}: {error}") from error
