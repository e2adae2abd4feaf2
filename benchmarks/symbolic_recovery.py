"""How well a fit recovers known parameters from synthetic times with 2% noise.

python benchmarks/symbolic_recovery.py [--seeds N]
"""

import argparse
import itertools

import numpy as np

from kernelcast.symbolic import linear_model, overlap_model
from kernelcast.symbolic.ready_made import GLOBAL_FEATURES, ON_CHIP_FEATURES, OVERHEAD_FEATURES

FORMS = ("linear", "overlap")
FEATURES = (*OVERHEAD_FEATURES, *GLOBAL_FEATURES, *ON_CHIP_FEATURES)
COSTS_S = np.array([1e-5, 2e-9, 5e-10, 3e-11, 8e-12, 3e-11, 1e-11, 5e-12, 4e-12, 4e-12, 2e-11])
"""Of `FEATURES`: launch, work-group and barrier, four of global memory, and four on chip."""
SHARPNESS, NOISE = 3.0, 0.02


def recover(form, seed, per_cost=20):
    """The fitted model, and the true value of each of its parameters.

    Each cost dominates `per_cost` kernels, and three times as many mix memory and arithmetic.
    """
    random = np.random.default_rng(seed)
    single = np.repeat(np.eye(len(FEATURES)), per_cost, axis=0)
    mixed = np.zeros((3 * per_cost, len(FEATURES)))
    mixed[:, 4], mixed[:, 7] = 1, np.geomspace(0.5, 2, 3 * per_cost)
    shares = np.vstack([single, mixed])
    shares += random.uniform(0, 0.03, shares.shape)
    spent_s = shares * 10 ** random.uniform(-4, -2, (len(shares), 1))
    spent_s[:per_cost] *= 1e-3
    spent_s[:, 0] = COSTS_S[0]
    counts = spent_s / COSTS_S
    counts[:, 2] /= counts[:, 1]
    overhead, memory, on_chip = (part.sum(axis=1) for part in np.split(spent_s, [3, 7], axis=1))
    power = SHARPNESS if form == "overlap" else 1
    times_s = overhead + (memory**power + on_chip**power) ** (1 / power)
    model = overlap_model() if form == "overlap" else linear_model()
    rows = [dict(zip(FEATURES, row, strict=True)) for row in counts]
    fitted = model.fit_values(rows, times_s * random.normal(1, NOISE, len(rows)))
    truth = dict(zip(linear_model().parameters, COSTS_S, strict=True))
    return fitted, truth | ({"p_sharpness": SHARPNESS} if form == "overlap" else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    for form, per_cost in itertools.product(FORMS, (5, 20)):
        errors, covered = [], []
        for fitted, truth in (recover(form, seed, per_cost) for seed in range(seeds)):
            for name, each in fitted.parameters.items():
                errors.append((abs(each.value / truth[name] - 1), name))
                covered.append(abs(each.value - truth[name]) <= 2 * each.standard_error)
        sizes = np.array([error for error, _ in errors])
        print(
            f"{form}, {len(fitted.calibration)} kernels: "
            f"mean error {sizes.mean():.1%}, worst {sizes.max():.1%} ({max(errors)[1]}); "
            f"{(sizes < 0.05).sum()} of {len(sizes)} within 5%, "
            f"{np.mean(covered):.0%} within two standard errors"
        )


if __name__ == "__main__":
    main()
