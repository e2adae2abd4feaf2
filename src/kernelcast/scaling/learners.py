"""Small regressors of whole surfaces. What they learn is plain arrays, so it can be stored."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from kernelcast.errors import MissingExtraError
from kernelcast.scaling.surfaces import Floats

Arrays: TypeAlias = Mapping[str, Any]

_MIDDLE = (0.3, 0.7)
_LENGTHS = np.array([0.25, 0.5, 1.0])
_NOISES = (0.1, 0.3, 1.0, 3.0)


def require_sklearn() -> None:
    try:
        import sklearn  # noqa: F401
    except ImportError:
        raise MissingExtraError("Learning a scaling model", "learn") from None


def grow_forest(x: Floats, y: Floats, seed: int, trees: int, share: float, leaf: int) -> Arrays:
    """Extra trees, in one table of nodes. A leaf leads to itself."""
    from sklearn.tree import ExtraTreeRegressor

    nodes, leaves, roots, first = [], [], [], 0
    state, single = np.random.RandomState(seed), x.astype(np.float32)
    for _ in range(trees):
        grown = ExtraTreeRegressor(max_features=share, min_samples_leaf=leaf, random_state=state)
        tree = grown.fit(single, y, check_input=False).tree_
        sides, own = (tree.children_left, tree.children_right), np.arange(tree.node_count)
        children = (first + np.where(side < 0, own, side) for side in sides)
        nodes.append(np.c_[np.maximum(tree.feature, 0), tree.threshold, *children])
        leaves.append(first + tree.apply(single))
        roots.append(first)
        first += tree.node_count
    feature, threshold, left, right = np.vstack(nodes).T
    whole = {"feature": feature, "left": left, "right": right, "roots": roots, "leaves": leaves}
    return {"threshold": threshold, **{k: np.asarray(v, np.int32) for k, v in whole.items()}}


def forest_weights(forest: Arrays, x: Floats) -> Floats:
    """How much each training kernel shares its leaves with `x`: a soft assignment."""
    at = forest["roots"]
    for _ in forest["leaves"].T:  # no tree is deeper than it has kernels
        lower = x[forest["feature"][at]] <= forest["threshold"][at]
        if np.array_equal(at, at := np.where(lower, forest["left"][at], forest["right"][at])):
            break
    together = forest["leaves"] == at[:, None]
    return np.asarray((together / np.maximum(together.sum(1, keepdims=True), 1)).mean(0))


def weighted_middle(values: Floats, weights: Floats) -> Floats:
    """For each column, the mean of the weighted middle, which one odd row cannot move."""
    order = np.argsort(values, axis=0)
    own = weights[order] / weights.sum()
    upto = np.cumsum(own, axis=0)
    inside = np.maximum(np.minimum(upto, _MIDDLE[1]) - np.maximum(upto - own, _MIDDLE[0]), 0)
    return np.asarray((np.take_along_axis(values, order, 0) * inside).sum(0) / inside.sum(0))


def fit_process(x: Floats, y: Floats) -> Arrays:
    """Gaussian processes, averaged by their leave-one-out error, with odd rows given more noise."""
    apart, fits = np.linalg.norm(x[:, None] - x[None], axis=2), []
    for number, length in enumerate(_LENGTHS):
        for noise in _NOISES:
            noises = np.full(len(x), noise)
            for _ in range(2):
                inverse = np.linalg.inv(np.exp(-apart / length) + np.diag(noises))
                dual = inverse @ y
                left_out = dual / np.diag(inverse)[:, None]
                errors = np.abs(left_out).mean(1) + 1e-9
                noises = noise * np.maximum(1, errors / np.median(errors) / 1.5) ** 2
            fits.append((errors.mean(), number, dual, left_out))
    scores = np.array([fit[0] for fit in fits])
    weights = (scores.min() / scores) ** 20
    duals, left_out = np.zeros((len(_LENGTHS), *y.shape)), np.zeros_like(y)
    for weight, (_, number, dual, own) in zip(weights / weights.sum(), fits, strict=True):
        duals[number] += weight * dual
        left_out += weight * own
    return {"known": x, "duals": duals, "left_out": left_out}


def process_mean(process: Arrays, x: Floats) -> Floats:
    nearness = np.exp(-np.linalg.norm(process["known"] - x, axis=1) / _LENGTHS[:, None])
    return np.asarray(np.einsum("lk,lkc->c", nearness, process["duals"]))


def fit_ridge(x: Floats, y: Floats, penalties: Iterable[float]) -> Arrays:
    """With the penalty that gives the least leave-one-out error."""
    centre, spread = x.mean(0), np.where(x.std(0) > 1e-12, x.std(0), np.inf)
    design, fits = np.c_[np.ones(len(x)), (x - centre) / spread], []
    for penalty in penalties:
        held = np.diag(np.r_[1e-9, np.full(x.shape[1], penalty)])
        solver = np.linalg.solve(design.T @ design + held, design.T)
        slopes = solver @ y
        left_out = (y - design @ slopes) / (1 - np.einsum("ij,ji->i", design, solver))[:, None]
        fits.append((np.abs(left_out).mean(), slopes, left_out))
    _, slopes, left_out = min(fits, key=lambda fit: fit[0])
    return {"centre": centre, "spread": spread, "slopes": slopes, "left_out": left_out}


def ridge_mean(ridge: Arrays, x: Floats) -> Floats:
    slopes = ridge["slopes"]
    return np.asarray(slopes[0] + (x - ridge["centre"]) / ridge["spread"] @ slopes[1:])
