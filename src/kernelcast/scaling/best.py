"""The `best` method. Time is the physical model, corrected by how like kernels depart from it.
Power is linear in the base power, the forecast slowdown and the loads."""

import numpy as np

from kernelcast.scaling import learners, physics
from kernelcast.scaling.features import Features
from kernelcast.scaling.learners import Arrays
from kernelcast.scaling.surfaces import Floats
from kernelcast.scaling.training_set import Training

_DEEP, _BROAD = (100, 1.0, 1), (80, 0.5, 2)
"""Trees, the share of the features that a split sees, and the least kernels in a leaf."""
_SHARES = np.array([0.5, 0.25, 0.25])
"""Of the three forecasts of time: corrected by the deep forest, by the process, and the like
kernels' own surfaces."""
_REACH = 0.2
"""How far beyond the training kernels a feature may count, as a share of their range."""
_MOST_OUTPUTS = 8
_PENALTIES = (3, 10, 30, 100, 300, 1000)


def fit(training: Training, seed: int) -> dict[str, Arrays]:
    features, raw, speeds = training.features, training.raw, training.grid.speeds
    loads = features.loads(raw)
    constants = physics.fit_constants(loads, training.times, speeds)
    physical = physics.log_times(constants, loads, speeds)
    x, residuals = _inputs(features, raw, physical), training.times - physical
    # The trees split on the surfaces' main directions, which is as good and much quicker.
    left, sizes, _ = np.linalg.svd(training.times - training.times.mean(0), full_matrices=False)
    directions = np.ascontiguousarray((left * sizes)[:, :_MOST_OUTPUTS])
    process = learners.fit_process(loads, residuals)
    learned = {
        "time": {
            "constants": constants,
            "measured": training.times,
            "residuals": residuals,
            "left_out": process["left_out"],
        },
        "deep": learners.grow_forest(x, directions, seed, *_DEEP),
        "broad": learners.grow_forest(x, directions, seed, *_BROAD),
        "process": process,
    }
    if training.powers is not None:
        main, rest = (
            each[training.with_power] for each in _power_inputs(features, raw, physical, x)
        )
        first = learned["main"] = learners.fit_ridge(main, training.powers, (1,))
        left = training.powers - learners.ridge_mean(first, main)
        second = learners.fit_ridge(rest, left, _PENALTIES)
        left_out = second["left_out"] + first["left_out"] - left
        learned["power"] = {**second, "left_out": left_out}
    return learned


def predict(
    learned: dict[str, Arrays], features: Features, speeds: Floats, raw: Floats
) -> tuple[Floats, Floats | None]:
    loads = features.loads(raw[None])
    physical = physics.log_times(learned["time"]["constants"], loads, speeds)
    x, time = _inputs(features, raw[None], physical), learned["time"]
    deep, broad = (learners.forest_weights(learned[name], x[0]) for name in ("deep", "broad"))
    times = _SHARES @ [
        physical[0] + learners.weighted_middle(time["residuals"], deep),
        physical[0] + learners.process_mean(learned["process"], loads[0]),
        learners.weighted_middle(time["measured"], broad),
    ]
    if "power" not in learned:
        return times, None
    main, rest = _power_inputs(features, raw[None], physical, x)
    powers = learners.ridge_mean(learned["main"], main) + learners.ridge_mean(
        learned["power"], rest
    )
    return times, powers[0]


def _inputs(features: Features, raw: Floats, physical: Floats) -> Floats:
    scaled = np.clip(features.scaled(raw), -_REACH, 1 + _REACH)
    return np.column_stack([scaled, features.balances(features.loads(raw)), physical.mean(1)])


def _power_inputs(
    features: Features, raw: Floats, physical: Floats, x: Floats
) -> tuple[Floats, Floats]:
    """The few that are trusted, and the many that explain what those leave."""
    watts = np.maximum(raw[:, -1], features.low[-1] / 2)
    dram = np.minimum(features.loads(raw)[:, 0], 1 + _REACH)
    return np.c_[np.log(watts), physical.mean(1), dram], np.c_[x, 1 / watts, dram / watts]
