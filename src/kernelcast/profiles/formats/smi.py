"""`nvidia-smi --query-gpu ... --format=csv`, with or without its header and units."""

import itertools
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from kernelcast.profiles.logs import Samples
from kernelcast.profiles.numbers import split_unit
from kernelcast.profiles.source import ExportFile, Format, HeaderLine
from kernelcast.support.tables import split_cells

_FIELD = re.compile(r"(power\.draw|utilization\.gpu|clocks\.\w+)[\w.]*( \[\w*%?\])?")
_TIMESTAMP = re.compile(r"\d{4}[/-]\d\d[/-]\d\d[ T]\d\d:\d\d:\d\d([.,]\d+)?")
_IDENTITY = ("index", "uuid", "pci.bus_id", "serial", "name")
_USUAL_ORDER = {
    "%": ("utilization.gpu", "utilization.memory"),
    "W": ("power.draw", "power.limit"),
    "MHz": ("clocks.current.sm", "clocks.current.memory"),
}
_ROWS_TO_NAME_COLUMNS = 1000


def _read(source: ExportFile) -> None:
    names = [cell.partition(" [")[0].lower() for cell in source.header.cells]
    _gather(source, names, source.rows())


def _read_headless(source: ExportFile) -> None:
    def rows() -> Iterable[list[str]]:
        yield list(source.header.cells)
        for text in itertools.islice(source.lines(), 1, None):
            cells = split_cells(text, source.header.delimiter)
            if row := source.fit(text, cells, source.header):
                yield row

    names = _guess_names(list(itertools.islice(rows(), _ROWS_TO_NAME_COLUMNS)))
    if "power.draw" not in names:
        raise source.error(
            "with no header and no watts, the columns cannot be told apart; add the fields "
            "given to nvidia-smi --query-gpu as a first line, such as: timestamp, power.draw"
        )
    source.export.notes.append(
        f"{source.path.name} has no header, so its columns were taken as: {', '.join(names)}. "
        "Add the queried fields as a first line if that is wrong"
    )
    _gather(source, names, rows())


def _guess_names(rows: Sequence[Sequence[str]]) -> list[str]:
    """Columns by their units, in the order in which they are usually asked for."""
    columns = list(zip(*rows, strict=True))
    units = [next(filter(None, (split_unit(cell)[1] for cell in cells)), "") for cells in columns]
    names = [f"column {at + 1}" for at in range(len(columns))]
    for unit, usual in _USUAL_ORDER.items():
        found = [at for at in range(len(columns)) if units[at] == unit]
        if unit == "W":  # The draw varies more than the limit.
            found.sort(key=lambda at: -len(set(columns[at])))
            found[1:] = [at for at in found[1:] if len(set(columns[at])) <= 1]
        for at, name in zip(found, usual, strict=False):
            names[at] = name
    for at, cells in enumerate(columns):
        cycle = [str(number) for number in range(len(set(cells)))]
        if _TIMESTAMP.fullmatch(cells[0]):
            names[at] = "timestamp"
        elif cells[0].startswith("GPU-"):
            names[at] = "uuid"
        elif re.match("NVIDIA|Tesla|GeForce|Quadro", cells[0]):
            names[at] = "name"
        elif len(cycle) > 1 and all(map(str.__eq__, cells, itertools.cycle(cycle))):
            names[at] = "index"
    return names


def _gather(source: ExportFile, names: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    gpus: dict[str, Samples] = {}
    identity = next((name for name in _IDENTITY if name in names), None)
    numeric = [name for name in names if name not in (*_IDENTITY, "timestamp", "pstate")]
    for row in rows:
        cells = dict(zip(names, row, strict=True))
        values = {name: source.numbers.value(split_unit(cells[name])[0]) for name in numeric}
        if all(value is None for value in values.values()):
            continue
        gpu = cells[identity] if identity else "0"
        if gpu not in gpus:
            gpus[gpu] = Samples(gpu, cells.get("name"), numeric)
        gpus[gpu].add(values, _time_s(cells.get("timestamp", "")))
    source.export.logs = [samples.log() for samples in gpus.values()]


def _time_s(text: str) -> float | None:
    try:
        return datetime.fromisoformat(text.replace("/", "-")).timestamp()
    except (ValueError, OverflowError):
        return None


def _is_sample(header: HeaderLine) -> bool:
    has_watts = any(re.fullmatch(r"[\d.,]+ W", cell) for cell in header.cells)
    return has_watts or (len(header.cells) > 1 and any(map(_TIMESTAMP.fullmatch, header.cells)))


FORMATS = (
    Format(
        "nvidia-smi log", None, lambda h: any(_FIELD.fullmatch(c.lower()) for c in h.cells), _read
    ),
    Format("nvidia-smi log", None, _is_sample, _read_headless, headless=True),
)
