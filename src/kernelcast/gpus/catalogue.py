"""Finding a card by its id, its name or the path of its file."""

import functools
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.forecast import Occupancy
from kernelcast.gpus import residency
from kernelcast.gpus.contradictions import contradictions
from kernelcast.gpus.dependents import following, libraries_alone, on_architecture
from kernelcast.gpus.gpu import Gpu
from kernelcast.gpus.names import card_named, unknown_card, words_of
from kernelcast.gpus.reader import GpuFile, read_gpu_file


def load_gpu(name_or_path: str | Path | Gpu) -> Gpu:
    """The card with this id or `nvidia-smi` name, or the one that a GPU file describes."""
    if isinstance(name_or_path, Gpu):
        return name_or_path
    text = str(name_or_path).strip()
    if isinstance(name_or_path, Path) or _looks_like_path(text):
        return _users_card(read_gpu_file(Path(text).expanduser()))
    if card := _card_named(text):
        return card
    raise KernelcastError(unknown_card(text, shipped_gpus()))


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
    return file.over(_shipped_file(_base_path(file.path, file.base)))


def _users_card(file: GpuFile) -> Gpu:
    """Shipped files state every figure that differs from their bases; others need not."""
    own = _shipped("architectures").get(str(file.values.get("arch")))
    if file.base is not None:
        base, architectures = (
            _shipped_file(_base_path(file.path, file.base)),
            _shipped("architectures"),
        )
        old, new = (architectures.get(str(each.values.get("arch"))) for each in (base, file))
        if old and new:
            base = on_architecture(base, _shipped_file(old), _shipped_file(new))
        file = file.over(following(base, file.values))
    elif own and any(name.startswith("timing.") for name in file.values):
        file = file.over(libraries_alone(_shipped_file(own)))
    gpu = file.to_gpu()
    if contradiction := next(contradictions(gpu), None):
        raise KernelcastError(f"{file.path}: {contradiction}")
    return gpu


def _base_path(path: Path, base: str) -> Path:
    if architecture := _shipped("architectures").get(base.lower()):
        return architecture
    wanted = (
        f"{path}: 'base' must be a shipped card or one of {', '.join(_shipped('architectures'))}"
    )
    try:
        card = _card_named(base)
    except KernelcastError as error:
        raise KernelcastError(f"{wanted}: {error}") from error
    if card is None:
        raise KernelcastError(f"{wanted}, not '{base}'; 'kernelcast gpus' lists the cards")
    return _shipped("cards")[card.id]


def _card_named(name: str) -> Gpu | None:
    if (card_id := "-".join(words_of(name))) in _shipped("cards"):
        return _card(card_id)
    return card_named(name, shipped_gpus())


def occupancy(
    gpu: str | Path | Gpu, block: int, registers: int, shared_bytes: int = 0
) -> Occupancy:
    """What one SM holds of blocks of `block` threads, as the CUDA runtime computes it.

    `registers` is per thread, and `shared_bytes` a block's static and dynamic shared memory.
    """
    return residency.occupancy(load_gpu(gpu), block, registers, shared_bytes)
