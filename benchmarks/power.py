"""Scores the power model on the public tables, and prints the figures that the GPU files ship.

With --table it fits a card on the `fit` rows of a tuning table, and scores the others.
"""

import argparse
import os
import statistics
from dataclasses import fields, replace
from pathlib import Path

import gemm_power
import power_tables as tables

import kernelcast
from kernelcast.gpus import Power, adjusted, load_gpu
from kernelcast.power import activity_of
from kernelcast.power.fit import Reading, fit_power

_TABLE_KINDS = 100


def stretched(prior: Power, curve: Power, top_mhz: float | None = None) -> Power:
    """`prior` with the voltages of `curve`, whose last clock is moved to `top_mhz`."""
    ratio = (top_mhz or curve.voltage_mhz[-1]) / curve.voltage_mhz[-1]
    clocks = tuple(float(round(mhz * ratio)) for mhz in curve.voltage_mhz)
    return replace(prior, voltage_mhz=clocks, voltage=curve.voltage)


def roofline_priors(data: Path) -> dict[str, Power]:
    """Only the A100 and the RTX A4000 have a sweep of the clock, so the others borrow a curve."""
    sweep = tables.clock_sweep(data, "a100", load_gpu("a100-pcie-40gb"))
    a100 = fit_power(sweep, tables.PRIOR, (1005, 1140, 1275, 1410))
    sweep = tables.clock_sweep(data, "rtx-a4000", load_gpu("rtx-a4000"))
    a4000 = fit_power(sweep, tables.PRIOR, (1335, 1530, 1740))
    return {
        "a100_40": stretched(tables.PRIOR, a100),
        "a40": stretched(tables.PRIOR, a4000),
        "l40": stretched(tables.PRIOR, a100, 2490),
        "h200": stretched(tables.PRIOR, a100, 1980),
        "mi300x": stretched(tables.PRIOR, a100, 2100),
    }


def shipped_figures(data: Path) -> dict[str, Power]:
    figures = {
        tables.ROOFLINE_CARDS[name]: tables.fit_roofline(tables.roofline_rows(data, name), prior)
        for name, prior in roofline_priors(data).items()
    }
    for shipped, measured in (("a100-sxm4-40gb", "a100-sxm4-80gb"), ("h200", "h200")):
        figures[shipped] = gemm_power.with_tensor_energy(data, measured, figures[shipped])
    b200 = stretched(figures["h200"], figures["h200"], load_gpu("b200").core_mhz)
    figures["b200"] = gemm_power.fitted(data, "b200", b200)
    titan_v = tables.utilisation_readings(data, "titan-v", "micro")
    return figures | {"titan-v": tables.fit_kernels(titan_v.values())}


def table_readings(problem: Path, measured: Path, gpu: str, cuda: int, **rows) -> list[Reading]:
    """Activity is counted over the forecast time, as it is when the figures are used."""
    found = kernelcast.validate(problem, measured, gpu, cuda=cuda, **rows)
    return [
        Reading(
            activity_of(row.forecast.counts, row.forecast.time_s),
            adjusted(found.gpu, row.forecast.core_mhz),
            row.measured.power_w,
        )
        for row in found.rows
        if row.forecast and row.measured.power_w
    ]


def fit_table(readings: list[Reading], prior: Power) -> Power:
    clocks = statistics.quantiles([reading.gpu.core_mhz for reading in readings], n=50)
    return fit_power(readings, prior, {round(clocks[0]), round(clocks[-1])}, _TABLE_KINDS)


def _print_figures(name: str, power: Power) -> None:
    print(f"\n{name}")
    for each in fields(Power):
        value = getattr(power, each.name)
        shown = [float(f"{v:.4g}") for v in value] if isinstance(value, tuple) else f"{value:.3g}"
        print(f"  {each.name} = {shown}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figures", action="store_true", help="print the fits on all rows")
    parser.add_argument("--table", nargs=3, metavar=("PROBLEM", "MEASURED", "GPU"))
    parser.add_argument("--cuda", type=int, default=13)
    options = parser.parse_args()
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    data = Path(os.environ.get("KERNELCAST_DATA") or default)
    if options.table:
        table = *options.table, options.cuda
        prior = load_gpu(options.table[2]).power
        power = fit_table(table_readings(*table, where=["split=fit"]), prior)
        scored = table_readings(*table, where=["split=score"], sample=200)
        for label, each in (("before", prior), ("after", power)):
            print(
                f"power {label} the fit: {statistics.fmean(tables.power_error(scored, each)):.1%}"
            )
        _print_figures(options.table[2], power)
    elif not data.is_dir():
        parser.error(f"no measurements in {data}; set KERNELCAST_DATA to their folder")
    elif options.figures:
        for name, power in shipped_figures(data).items():
            _print_figures(name, power)
    else:
        for name, prior in roofline_priors(data).items():
            power, clock = tables.roofline_errors(data, name, prior)
            print(f"{name}, alternate intensities held out: power {power:.1%}, clock {clock:.1%}")
        for card in map(load_gpu, ("a100-sxm4-80gb", "h100-sxm", "h200", "b200")):
            for rows in (gemm_power.at_the_limit, gemm_power.under_the_limit):
                if errors := gemm_power.errors(list(rows(data, card, "score")), card.power):
                    mean = statistics.fmean(map(abs, errors))
                    print(f"{card.id}, {len(errors)} GEMMs {rows.__name__}: {mean:.1%}")
        print(f"titan-x, fitted on micro and scored on real: {tables.titan_x_error(data):.1%}")
        for card in ("titan-v", "amd-580x"):
            print(f"{card}, leaving one kernel out: {tables.left_out_error(data, card):.2%}")


if __name__ == "__main__":
    main()
