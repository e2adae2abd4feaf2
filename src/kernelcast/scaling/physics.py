"""A kernel's time over the settings from its loads: a fixed part, and a smooth maximum of a part
that follows the SMs and a part that follows DRAM. The constants belong to the card."""

import numpy as np

from kernelcast.scaling.surfaces import Floats

# Logarithms of: the DRAM load that saturates, the sharpness of the maximum, and that of the
# hand-over from SMs to DRAM. Then the SMs' share of the time that each of the five loads implies.
# Then the fixed share: for all runs, for idle time, and for short runs.
_PRIOR = np.array([0, 1.8, 1.8, 0.5, 0.7, 0.7, 0.7, 0.5, 0.01, 0.3, 0.05])
_SPREAD = np.array([0.2, 0.7, 0.7, 0.3, 0.3, 0.3, 0.3, 0.3, 0.1, 0.6, 0.3])
_BOUNDS = [-1, 0, 0, *[0] * 8], [1, 3, 3, *[2] * 8]
_USUAL_ERROR = 0.03


def log_times(constants: Floats, loads: Floats, speeds: Floats) -> Floats:
    """By kernel and cell."""
    saturating, sharpness, handover = np.exp(constants[:3])
    dram = np.clip(loads[:, :1] / saturating, 0, 1)
    rest = np.maximum(1 - dram**handover, 1e-6) ** (1 / handover)
    implied = (np.c_[dram, loads[:, 1:5]] * constants[3:8]) ** 4
    core = np.minimum((rest**4 + implied.sum(1, keepdims=True)) ** 0.25, 1)
    fixed = np.clip(constants[8] + loads[:, 5:] @ constants[9:], 0, 1)[:, None]
    powers = (core / speeds[:, 0]) ** sharpness + (dram / speeds[:, 1]) ** sharpness
    moving = (powers / (core**sharpness + dram**sharpness)) ** (1 / sharpness)
    return np.asarray(np.log(fixed + (1 - fixed) * moving))


def fit_constants(loads: Floats, measured: Floats, speeds: Floats) -> Floats:
    from scipy.optimize import least_squares

    def residuals(constants: Floats) -> Floats:
        errors = (log_times(constants, loads, speeds) - measured) / _USUAL_ERROR
        # A kernel that is far off counts by its error, not by the square of it.
        by_kernel = np.sqrt((errors**2).mean(1, keepdims=True))
        softened = 2 * errors / np.sqrt((1 + by_kernel) * measured.shape[1])
        return np.concatenate([softened.ravel(), (constants - _PRIOR) / _SPREAD])

    return np.asarray(least_squares(residuals, _PRIOR, bounds=_BOUNDS, max_nfev=15).x)
