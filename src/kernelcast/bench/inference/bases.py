"""The card that measured figures are laid over."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kernelcast import gpus
from kernelcast.bench.results import ResultsHeader
from kernelcast.gpus import Gpu, shipped_gpus
from kernelcast.gpus.reader import GpuFile, read_gpu_file
from kernelcast.gpus.schema import Value

_ARCHITECTURES = Path(gpus.__file__).with_name("architectures")


def is_nvidia(header: ResultsHeader) -> bool:
    return header.backend == "cuda" or "nvidia" in header.vendor.lower()


def shipped_card(header: ResultsHeader) -> Gpu | None:
    """The card of exactly this name. A slice of one (MIG) has fewer SMs, and is another card."""
    for card in shipped_gpus() if is_nvidia(header) else ():
        names = map(_spelling, (card.name, *card.aliases))
        if card.timing and _spelling(header.name) in names and card.sms == header.sms:
            return card
    return None


def shipped_architecture(header: ResultsHeader) -> str | None:
    """The device's architecture, or the nearest earlier one of its generation."""
    if not (is_nvidia(header) and (found := re.fullmatch(r"sm_(\d+)[a-z]?", header.arch))):
        return None
    wanted = int(found[1])
    known = (int(path.stem.removeprefix("sm_")) for path in _ARCHITECTURES.glob("sm_*.toml"))
    earlier = [number for number in known if wanted // 10 * 10 <= number <= wanted]
    return f"sm_{max(earlier)}" if earlier else None


def card_of_architecture(architecture: str | None, values: Mapping[str, Value]) -> Gpu:
    """`values`, by their keys in a GPU file, over what the architecture gives, if there is one."""
    file = GpuFile(Path("measured.toml"), architecture, values, {})
    while file.base:
        file = file.over(read_gpu_file(_ARCHITECTURES / f"{file.base}.toml"))
    gpu = file.to_gpu()
    origins = {key: origin for key, origin in gpu.origins.items() if key not in values}
    return replace(gpu, origins=origins)


def _spelling(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", name.lower()) if word != "nvidia"]
