"""Scores the forecasts and their 80% ranges on the rows in a folder. Exits 1 if a target is missed.

The rows are from `accuracy.py --rows` and `score_kept.py`.
"""

import argparse
import json
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scored_rows
import tomli_w
from calibration import fit
from calibration.intervals import Widths, of_time
from calibration.report import report
from calibration.rows import evidence_of, grouped, on_their_cards, weights_of
from scored_rows import ScoredRow

from kernelcast.gpus.evidence import EVIDENCE_FILE, Score, scores
from kernelcast.ranges.doubts import WIDTHS, WIDTHS_FILE
from kernelcast.support.files import write_whole

_UNSEEN, _UNSEEN_MODELS = "hecbench", "timm"
"""Their `score` programs are outside the model's fit. Other tables' `score` rows set no width."""
_WIDTHS_HEAD = """\
# What each cause adds to an 80% range at full exposure, as a natural logarithm.
# `benchmarks/ranges.py --calibrate` writes the first table.

"""
_EVIDENCE_HEAD = """\
# Written by `benchmarks/ranges.py --calibrate`.
# The card, its architecture, the kind, rows, programs, and the median error.
"""


def calibrated(
    rows: Sequence[ScoredRow], assumed: Widths
) -> tuple[dict[str, float], list[ScoredRow]]:
    """The widths, and the rows with cross-validated ranges for those that they are fitted on."""
    outside = {(_UNSEEN, "score"), (_UNSEEN_MODELS, "score")}
    by_use = grouped(rows, lambda x: (x.place.table, x.place.split) in outside and x.forecast_s > 0)
    fit_rows = [row for row in rows if row.place.split == "fit" and row.forecast_s]
    if not fit_rows or not (unseen := by_use.get(True)):
        sys.exit(f"calibrating needs `fit` rows, and the `score` rows of {_UNSEEN}")
    widths = fit.fitted([*fit_rows, *unseen], assumed)
    crossed = fit.cross_validated(unseen, fit_rows, widths, assumed)
    own = [x for x in crossed if x.place.table == _UNSEEN and not x.place.left_out]
    held = np.average(of_time(own)(widths).holds, weights=weights_of(own))
    factor = fit.conformal_factor(own, widths)
    print(f"Cross-validated by program, the regression's range holds {held:.1%} of {_UNSEEN}.")
    print(f"So kernels' widths are scaled by {factor:.2f}.\n")
    widths = fit.held_on_each_card([*fit_rows, *crossed], fit.scaled(widths, factor))
    return fit.with_draws(fit_rows, widths), [*by_use[False], *crossed]


def write(widths: Widths, assumed: Widths, evidence: Sequence[Score]) -> dict[str, float]:
    own = {cause: float(f"{x:.3g}") for cause, x in widths.items() if cause not in assumed}
    text = _WIDTHS_HEAD + tomli_w.dumps({"calibrated": own, "assumed": assumed})
    write_whole(WIDTHS_FILE, text.encode())
    lines = "".join(f"    {json.dumps(each)},\n" for each in evidence)
    write_whole(EVIDENCE_FILE, f"{_EVIDENCE_HEAD}scores = [\n{lines}]\n".encode())
    return {**own, **assumed}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument(
        "--calibrate", action="store_true", help="first rewrite the widths and the cards' scores"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="of the unseen kernels")
    options = parser.parse_args()
    if not (rows := scored_rows.read(options.rows)):
        parser.error(f"{options.rows} holds no rows")
    evidence = evidence_of(rows) if options.calibrate else scores()
    rows, widths = on_their_cards(rows, evidence), WIDTHS
    if options.calibrate:
        assumed = tomllib.loads(WIDTHS_FILE.read_text())["assumed"]
        widths, rows = calibrated(rows, assumed)
        widths = write(widths, assumed, evidence)
    scored = [row for row in rows if row.place.split == "score"]
    if options.plot:
        from calibration.plot import unseen_plot

        own = [x for x in scored if x.place.table == _UNSEEN and not x.place.left_out]
        write_whole(options.plot, unseen_plot([x for x in own if x.forecast_s], widths))
    return 0 if report(scored, widths) else 1


if __name__ == "__main__":
    sys.exit(main())
