import math

import pytest

from kernelcast.accuracy.scores import Scores, score
from kernelcast.errors import KernelcastError


def test_every_score() -> None:
    scores = score([1.5, 1.0, 4.0, 10.0], [1, 2, 4, 8], [(1, 2), (0.5, 1.5), None, (7, 11)])
    assert scores.mape == pytest.approx((0.5 + 0.5 + 0 + 0.25) / 4)
    assert (scores.p90, scores.top1, scores.top10) == (0.5, 0.5, 1)
    assert (scores.spearman, scores.range_coverage) == pytest.approx((0.8, 2 / 3))


def test_top10_misses_the_eleventh() -> None:
    scores = score(range(1, 12), [8, 7, 6, 5, 4, 5, 6, 7, 8, 9, 2])
    assert (scores.top1, scores.top10) == (0.25, 0.5)


def test_p90_interpolates() -> None:
    assert score([1, 2], [1, 1]).p90 == pytest.approx(0.9)


def test_ties_share_a_rank() -> None:
    assert score([1, 1, 2], [1, 2, 3]).spearman == pytest.approx(math.sqrt(3) / 2)


def test_undefined_scores_are_none() -> None:
    assert score([], [], []) == Scores()
    assert score([3], [2], [None]) == Scores(mape=0.5, p90=0.5, top1=1, top10=1)
    assert score([1, 1], [1, 2]).spearman is None


@pytest.mark.parametrize(("forecast", "measured"), [([1], [1, 2]), ([1], [0]), ([math.nan], [1])])
def test_rejects_unusable_rows(forecast: list[float], measured: list[float]) -> None:
    with pytest.raises(KernelcastError, match="scoring needs"):
        score(forecast, measured)
