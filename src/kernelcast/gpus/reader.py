"""Reading one GPU file, and building a `Gpu` from it and its bases."""

import difflib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any, get_args

from kernelcast.errors import KernelcastError
from kernelcast.gpus.gpu import Gpu, Origin, OriginKind
from kernelcast.gpus.schema import FORMAT_VERSION, IDENTITY, KEYS, LABELS, SECTIONS, Value
from kernelcast.support.limits import MOST_DESCRIPTION_BYTES, load_toml
from kernelcast.support.tables import read_text

_KINDS = get_args(OriginKind)


@dataclass(frozen=True)
class GpuFile:
    """What a file says, by dotted key. It may leave anything to its base."""

    path: Path
    base: str | None
    values: Mapping[str, Value]
    origins: Mapping[str, Origin]

    def over(self, base: "GpuFile") -> "GpuFile":
        """This file, with what it leaves out taken from `base`."""
        inherited = {name: value for name, value in base.values.items() if name not in IDENTITY}
        origins = {**base.origins, **self.origins}
        return GpuFile(self.path, base.base, {**inherited, **self.values}, origins)

    def to_gpu(self) -> Gpu:
        """The card, once nothing is left to a base. `common.toml` completes its tables."""
        common, tables = _common(), {KEYS[name].section for name in self.values}
        tables |= {"libraries"} if "timing" in tables else set()
        shared = {name: v for name, v in common.values.items() if KEYS[name].section in tables}
        origins = {name: common.origins[name] for name in shared if name not in self.values}
        label = self.values.get("id", self.path.stem)
        values = {"id": label, "name": label, **shared, **self.values}
        given: dict[str, dict[str, Any]] = {"": {}, "rates": {}}
        for name, value in values.items():
            given.setdefault(KEYS[name].section, {})[KEYS[name].field] = value
        missing = [
            name
            for name, key in KEYS.items()
            if key.required and key.section in given and name not in values
        ]
        if missing:
            raise KernelcastError(
                f"{self.path}: no value for {', '.join(missing)}. Add them, or take them from a "
                'shipped card with a line such as base = "rtx-3090"'
            )
        top = given.pop("")
        try:
            top.update({section: SECTIONS[section](**fields) for section, fields in given.items()})
        except KernelcastError as error:
            raise KernelcastError(f"{self.path}: {error}") from error
        return Gpu(**top, origins={**origins, **self.origins})


@functools.cache
def _common() -> GpuFile:
    return read_gpu_file(Path(__file__).with_name("common.toml"))


def read_gpu_file(path: Path) -> GpuFile:
    """Parse a file and check each key, without following its base."""
    try:
        document = load_toml(read_text(path, most_bytes=MOST_DESCRIPTION_BYTES))
    except ValueError as error:
        raise KernelcastError(f"{path} is not valid TOML: {error}") from error
    try:
        return _interpret(path, document)
    except KernelcastError as error:
        raise KernelcastError(f"{path}: {error}") from error


def _interpret(path: Path, document: dict[str, Any]) -> GpuFile:
    _check_version(document.pop("format_version", FORMAT_VERSION))
    base = document.pop("base", None)
    if base is not None and not isinstance(base, str):
        raise KernelcastError(f"'base' must name a card or an architecture, not {base!r}")
    sources = document.pop("sources", {})
    if not isinstance(sources, dict) or not all(isinstance(s, str) for s in sources.values()):
        raise KernelcastError("'sources' must be a table of texts")
    values, origins = {}, {}
    for name, entry in _entries(document):
        if name not in KEYS:
            raise KernelcastError(f"unknown key '{name}'; {_hint(name)}")
        origin = Origin("assumed", f"given in {path.name}")
        if isinstance(entry, dict):
            origin = _origin(name, entry, sources) or origin
            entry = entry["value"]
        values[name] = KEYS[name].checked(entry)
        if name not in LABELS:
            origins[name] = origin
    return GpuFile(path, base, values, origins)


def _check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise KernelcastError(f"'format_version' must be {FORMAT_VERSION}, not {version!r}")
    if version > FORMAT_VERSION:
        raise KernelcastError(
            f"'format_version' is {version}, but this kernelcast reads up to {FORMAT_VERSION}; "
            "upgrade kernelcast"
        )


def _entries(document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, entry in document.items():
        if name not in SECTIONS:
            yield name, entry
        elif isinstance(entry, dict):
            yield from ((f"{name}.{field}", value) for field, value in entry.items())
        else:
            raise KernelcastError(f"'{name}' must be a table: start it with [{name}]")


def _origin(name: str, entry: Mapping[str, Any], sources: Mapping[str, str]) -> Origin | None:
    match [(kind, source) for kind, source in entry.items() if kind != "value"]:
        case [] if "value" in entry:
            return None
        case [(kind, str(source))] if "value" in entry and kind in _KINDS:
            text = Template(source).safe_substitute(sources) if sources else source
            return Origin(_KINDS[_KINDS.index(kind)], text)
    raise KernelcastError(
        f"'{name}' must be a plain value, or {{ value = ..., KIND = \"source\" }} "
        f"where KIND is one of {', '.join(_KINDS)}"
    )


def _hint(name: str) -> str:
    by_field = {key.field: key for key in KEYS.values()}
    own = ("base", "format_version", "sources", *SECTIONS)
    field = name.rpartition(".")[2].lower()
    nearest = difflib.get_close_matches(field, [*by_field, *own], n=1)
    if not nearest:
        return "docs/gpus.md lists the keys"
    section = by_field[nearest[0]].section if nearest[0] in by_field else ""
    return f"did you mean '{nearest[0]}' {f'under [{section}]' if section else 'at the top level'}?"
