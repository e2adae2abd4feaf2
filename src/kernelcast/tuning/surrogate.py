"""A Gaussian process over configurations, which tells the search where to forecast next."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from kernelcast.tuning.space import Point, TuningSpace

Floats = NDArray[np.float64]

_ROOT_3 = 3**0.5
_MOST_CATEGORIES = 16
_SCALE_SPREAD = 1.0
"""Of the logarithm of each feature's weight, about 0."""


class Encoding:
    """Numbers by their rank and by how often 2 divides them; other values as categories."""

    def __init__(self, space: TuningSpace) -> None:
        self._tables: list[Floats] = []
        for parameter in space.parameters:
            values, columns = parameter.values, []
            numbers = [value for value in values if isinstance(value, int | float)]
            if len(numbers) < len(values):
                kinds = np.arange(len(values)) % _MOST_CATEGORIES
                columns += [(kinds == kind) * 0.7 for kind in np.unique(kinds)]
            elif len(values) > 1:
                columns.append(np.argsort(np.argsort(numbers)) / (len(values) - 1))
                whole = [int(number) for number in numbers if number == int(number) > 0]
                twos = np.array([(number & -number).bit_length() for number in whole])
                # Only where it is not the rank again: 48 is less aligned than 32.
                if len(whole) == len(values) and (np.diff(twos[np.argsort(whole)]) < 0).any():
                    columns.append((twos - twos.min()) / np.ptp(twos))
            self._tables.append(np.array(columns, float).reshape(-1, len(values)).T)

    def of(self, points: Sequence[Point]) -> Floats:
        positions = np.array(points).reshape(len(points), -1)
        return np.hstack([table[positions[:, at]] for at, table in enumerate(self._tables)])


class GaussianProcess:
    """With a Matérn 3/2 kernel, a weight for each feature, and noise."""

    def __init__(self, features: int) -> None:
        self._logs = np.r_[np.zeros(features), -3.0]

    def learn(self, x: Floats, y: Floats) -> None:
        """Fit the weights and the noise, by their likelihood under a wide prior."""
        gaps = (x[:, None] - x[None]).reshape(-1, x.shape[1]) ** 2
        centre = np.r_[np.zeros(x.shape[1]), -3.0]

        def loss(logs: Floats) -> tuple[float, Floats]:
            weights, noise = np.exp(2 * logs[:-1]), np.exp(logs[-1])
            apart = _ROOT_3 * np.sqrt(gaps @ weights).reshape(len(x), -1)
            factor = cho_factor((1 + apart) * np.exp(-apart) + noise * np.eye(len(x)), lower=True)
            inverse = cho_solve(factor, np.eye(len(x)))
            solved = inverse @ y
            slope = (inverse - np.outer(solved, solved)) / 2
            by_weight = -3 * weights * ((slope * np.exp(-apart)).ravel() @ gaps)
            prior = (logs - centre) / _SCALE_SPREAD
            value = y @ solved / 2 + np.log(np.diag(factor[0])).sum() + prior @ prior / 2
            return value, np.r_[by_weight, noise * np.trace(slope)] + prior / _SCALE_SPREAD

        bounds = [(-4, 3)] * x.shape[1] + [(-7, 0)]
        self._logs = minimize(loss, self._logs, jac=True, bounds=bounds, options={"maxiter": 15}).x

    def choose(
        self, x: Floats, y: Floats, pending: Floats, pool: Floats, count: int, daring: float
    ) -> list[int]:
        """The rows of `pool` with the lowest mean less `daring` deviations.

        Each choice, and each pending point, lowers the deviation around it, which spreads them.
        """
        known = np.vstack([x, pending])
        lower = np.linalg.cholesky(self._kernel(known, known) + self._noise * np.eye(len(known)))
        whitened = solve_triangular(lower, self._kernel(known, pool), lower=True)
        mean = solve_triangular(lower[: len(x), : len(x)], y, lower=True) @ whitened[: len(x)]
        variance, chosen = np.maximum(1 - (whitened**2).sum(0), 1e-9), list[int]()
        added = np.zeros((0, len(pool)))
        for _ in range(min(count, len(pool))):
            chosen.append(best := int((mean - daring * np.sqrt(variance)).argmin()))
            shared = self._kernel(pool[[best]], pool)[0] - whitened[:, best] @ whitened
            row = (shared - added[:, best] @ added) / np.sqrt(variance[best] + self._noise)
            added, variance = np.vstack([added, row]), np.maximum(variance - row**2, 1e-9)
            mean[best] = np.inf
        return chosen

    @property
    def _noise(self) -> float:
        return float(np.exp(self._logs[-1]))

    def _kernel(self, one: Floats, other: Floats) -> Floats:
        weights = np.exp(self._logs[:-1])
        apart: Floats = _ROOT_3 * cdist(one * weights, other * weights)
        return (1 + apart) * np.exp(-apart)
