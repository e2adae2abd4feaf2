"""Fits a formula to a CSV file of feature values and times."""

import os
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.support.tables import Table, column_key, read_table
from kernelcast.symbolic.fitted import FittedModel
from kernelcast.symbolic.model import Model


def table_features(path: str | os.PathLike[str]) -> list[str]:
    """The columns whose names start with `f_`."""
    columns = read_table(Path(path), "time_s").columns
    spellings = dict.fromkeys((*columns, *map(column_key, columns)))
    return [name for name in spellings if name.startswith("f_")]


def fit_table(model: Model, path: str | os.PathLike[str], subgroup_size: int = 32) -> FittedModel:
    """The file has a row for each kernel: `time_s`, the model's features and, if wanted, `name`."""
    table = read_table(Path(path), "time_s")
    for row in table.rows:
        if column_key(row.cells[0]) in ("total", "grand_total"):
            raise table.error(row, "this row looks like a total; delete it, or rename the kernel")
    columns = [_column(table, name) for name in model.features]
    named = table.index("name")
    return model.fit_values(
        [[column[index] for column in columns] for index in range(len(table.rows))],
        _column(table, "time_s"),
        names=[f"line {row.line}" if named is None else row.cells[named] for row in table.rows],
        subgroup_size=subgroup_size,
    )


def _column(table: Table, name: str) -> list[float]:
    if (column := table.index(name)) is None:
        raise KernelcastError(f"{table.path} has no column '{name}'; add it, or drop the term")
    values = []
    for row in table.rows:
        if (value := table.number(row, column)) is None:
            raise table.error(row, f"'{row.cells[column]}' under {name} is not a number")
        values.append(value)
    return values
