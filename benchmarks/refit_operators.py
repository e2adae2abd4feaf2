"""Fits the `[libraries]` figures of the shipped GPU files, as operator_tables/plan.toml says."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from fitted_figures import FILES
from operator_tables.planned import FITS

from kernelcast.support.files import write_whole


def write(file: str, name: str, value: float, tables: list[str]) -> None:
    text, source = FILES[file].read_text(), ", ".join(f"{each}.csv" for each in tables)
    line = f'{name} = {{ value = {float(f"{value:.3g}")!r}, fitted = "{source}" }}'
    if "[libraries]" not in text:
        text = text.replace("[sources]", "[libraries]\n\n[sources]")
    head, mark, table = text.partition("[libraries]\n")
    table, found = re.subn(rf"(?m)^{name} = .*$", line, table)
    write_whole(FILES[file], (head + mark + (table if found else f"{line}\n{table}")).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("captures", type=Path, help="a folder that keeps the models' launch files")
    parser.add_argument("--fits", type=int, nargs="+", default=range(len(FITS)), help="from 0")
    options = parser.parse_args()
    if len(options.fits) > 1:  # each in a process that reads what the earlier ones wrote
        for number in options.fits:
            given = map(str, (options.data, options.captures, "--fits", number))
            subprocess.run([sys.executable, __file__, *given], check=True)
        return
    fit = FITS[options.fits[0]]
    found = fit.run(options.data, options.captures)
    print(fit.file, *(f"{name}={value:.3g}" for name, value in found.items()), flush=True)
    for name, value in found.items():
        write(fit.file, name, value, list(fit.rows))


if __name__ == "__main__":
    main()
