"""The ways in which one launch can run: its only one, or one for each autotune config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernelcast.errors import KernelcastError, LaunchError
from kernelcast.launch import Launch
from kernelcast.toolchain import KernelBinary


@dataclass(frozen=True)
class Variant:
    """A compiled kernel and its launch."""

    config: Mapping[str, Any]
    """Empty without an autotuner."""
    binary: KernelBinary
    launch: Launch


@dataclass(frozen=True)
class Rejected:
    """An autotune config that does not compile, or that the card would refuse."""

    config: Mapping[str, Any]
    error: KernelcastError


def only_variant(variants: Sequence[Variant | Rejected]) -> Variant:
    first, *others = variants
    if others:
        listed = "".join(f"\n  {config_text(each.config)}" for each in variants)
        raise LaunchError(f"the kernel is autotuned; name one config with -D or defines:{listed}")
    if isinstance(first, Rejected):
        raise first.error
    return first


def config_text(config: Mapping[str, Any]) -> str:
    shown = (item for item in config.items() if item != ("num_ctas", 1))
    return ", ".join(f"{name}={value}" for name, value in shown)
