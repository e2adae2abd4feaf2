"""The figures that `refit.py` fits: which cards they reach, and how they are written back."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelcast import Gpu, gpus, load_gpu
from kernelcast.support.files import write_whole

FILES = {path.stem: path for path in Path(gpus.__file__).parent.glob("**/*.toml")}
PLAN = tomllib.loads(Path(__file__).with_name("refit.toml").read_text())
ORIGIN = "by `make refit`"


@dataclass(frozen=True)
class Figure:
    file: str
    key: str
    low: float
    usual: float
    """What is expected where no row tells."""
    high: float

    @property
    def step(self) -> float:
        """A change that slows what it touches, and that stands out from the simulation's noise."""
        return (self.high - self.low) / 10 * (-1 if self.key in PLAN["faster"] else 1)

    @property
    def value(self) -> float:
        return next(
            found for each in _chain(self.file) if (found := _stated(each, self.key)) is not None
        )


def planned() -> list[Figure]:
    """A figure's files are listed after its bounds. By default it is common to all cards."""
    return [
        Figure(file, key, low, usual, high)
        for key, (low, usual, high, *files) in PLAN["figures"].items()
        for file in files or ["common"]
    ]


def _chain(file: str) -> list[str]:
    base = tomllib.loads(FILES[file].read_text()).get("base")
    return [file, *(_chain(base) if base else ["common"] * (file != "common"))]


def _stated(file: str, key: str) -> float | None:
    return tomllib.loads(FILES[file].read_text()).get("timing", {}).get(key, {}).get("value")


def reaching(card: str, figures: Sequence[Figure]) -> dict[str, int]:
    """By key, the number of the figure that this card takes, if it takes a fitted one."""
    numbers, found = {(each.file, each.key): n for n, each in enumerate(figures)}, {}
    for key in dict.fromkeys(each.key for each in figures):
        stating = (f for f in _chain(card) if (f, key) in numbers or _stated(f, key) is not None)
        if (owner := (next(stating, None), key)) in numbers:
            found[key] = numbers[owner]
    return found


def without_its_own(card: str) -> dict[str, float]:
    """In place of those fitted for this card or its architecture: the common or the usual value."""
    figures = planned()
    common = {each.key: each.value for each in figures if each.file == "common"}
    return {key: common.get(key, figures[n].usual) for key, n in reaching(card, figures).items()}


def card_with(card: str, values: Mapping[str, float]) -> Gpu:
    gpu = load_gpu(card)
    return replace(gpu, timing=replace(gpu.timing, **values))


def write(figure: Figure, value: float) -> None:
    """Figures that are assumed to be as on another card follow it."""
    value, old = float(f"{value:.3g}"), figure.value
    for file, path in FILES.items():
        if _stated(file, figure.key) == old:
            copy = rf'(?m)^({figure.key} = {{ value = )[^,]+(, assumed = "as on )'
            write_whole(path, re.sub(copy, rf"\g<1>{value!r}\2", path.read_text()).encode())
    text = FILES[figure.file].read_text()
    line = f'{figure.key} = {{ value = {value!r}, fitted = "{ORIGIN}" }}'
    text, found = re.subn(rf"(?m)^{figure.key} = .*$", line, text)
    if not found:
        text = text.replace("[timing]\n", f"[timing]\n{line}\n")
    assert line in text, f"{FILES[figure.file]} needs a [timing] table"
    write_whole(FILES[figure.file], text.encode())
