"""Finding a card by its id, its name or the path of its file."""

import difflib
import functools
import re
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.forecast import Occupancy
from kernelcast.gpus import residency
from kernelcast.gpus.gpu import Gpu
from kernelcast.gpus.reader import GpuFile, read_gpu_file

_BRANDS = frozenset({"nvidia", "geforce", "tesla", "amd", "instinct"})
_MODEL_SUFFIXES = frozenset({"ti", "super", "laptop", "ada"})


def load_gpu(name_or_path: str | Path | Gpu) -> Gpu:
    """The card with this id or `nvidia-smi` name, or the one that a GPU file describes."""
    if isinstance(name_or_path, Gpu):
        return name_or_path
    text = str(name_or_path).strip()
    if isinstance(name_or_path, Path) or _looks_like_path(text):
        return _with_bases(read_gpu_file(Path(text).expanduser())).to_gpu()
    return _card(_card_id(text))


def shipped_gpus() -> tuple[Gpu, ...]:
    """Every card that comes with kernelcast: NVIDIA's first, oldest architecture first."""
    cards = map(_card, _shipped("cards"))
    return tuple(
        sorted(cards, key=lambda gpu: (gpu.vendor != "nvidia", len(gpu.arch), gpu.arch, gpu.id))
    )


def _looks_like_path(text: str) -> bool:
    return text.lower().endswith(".toml") or "/" in text or "\\" in text


@functools.cache
def _shipped(folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name(folder).glob("*.toml"))}


@functools.cache
def _shipped_file(path: Path) -> GpuFile:
    return _with_bases(read_gpu_file(path))


def _card(card_id: str) -> Gpu:
    return _shipped_file(_shipped("cards")[card_id]).to_gpu()


def _with_bases(file: GpuFile) -> GpuFile:
    if file.base is None:
        return file
    architectures = _shipped("architectures")
    try:
        path = architectures.get(file.base.lower()) or _shipped("cards")[_card_id(file.base)]
    except KernelcastError as error:
        raise KernelcastError(
            f"{file.path}: 'base' must be a shipped card or one of {', '.join(architectures)}: "
            f"{error}"
        ) from error
    return file.over(_shipped_file(path))


def _words(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", name.lower()) if word not in _BRANDS]


def _card_id(name: str) -> str:
    """The one card that has this name or, failing that, all of its words."""
    words = _words(name)
    if "-".join(words) in _shipped("cards"):
        return "-".join(words)
    names = {
        gpu.id: [_words(known) for known in (gpu.id, gpu.name, *gpu.aliases)]
        for gpu in shipped_gpus()
    }
    spellings = {"".join(known): card for card, knowns in names.items() for known in knowns}
    if "".join(words) in spellings:
        return spellings["".join(words)]
    partial = [
        card
        for card, knowns in names.items()
        if words and any(set(words) <= set(known) for known in knowns)
    ]
    if len(partial) > 1:
        raise KernelcastError(f"GPU '{name}' is ambiguous; choose one of {', '.join(partial)}")
    # "RTX 2080" is a card of its own, so it must not pass for the RTX 2080 Ti.
    if partial and not _MODEL_SUFFIXES & (set(_words(partial[0])) - set(words)):
        return partial[0]
    close = difflib.get_close_matches("".join(words), spellings, n=1)
    nearest = partial or [spellings[spelling] for spelling in close]
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise KernelcastError(
        f"unknown GPU '{name}'.{hint} 'kernelcast gpus' lists the shipped cards; "
        "for another, give the path of a GPU file (*.toml)"
    )


def occupancy(
    gpu: str | Path | Gpu, block: int, registers: int, shared_bytes: int = 0
) -> Occupancy:
    """What one SM holds of blocks of `block` threads, as the CUDA runtime computes it.

    `registers` is per thread, and `shared_bytes` a block's static and dynamic shared memory.
    """
    return residency.occupancy(load_gpu(gpu), block, registers, shared_bytes)
