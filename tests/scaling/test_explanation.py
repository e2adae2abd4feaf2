import sys

import numpy as np
import pytest

from kernelcast.errors import KernelcastError, MissingExtraError
from kernelcast.scaling import compare_tables, explain, scaling_table
from kernelcast.scaling.explanation import similar_kernels

pytest.importorskip("sklearn")


def table(kernels=24, size=1, slower=1, lawful=True):
    """Throughput follows `load`, unless it is not lawful; power follows the clock."""
    random = np.random.default_rng(1)
    rows = []
    for kernel in range(kernels):
        load, noise, hidden = random.uniform(1, 10, 3)
        for mhz in (900, 950, 1000, 1050):
            time_ms = size * slower * 1e3 / mhz / (load if lawful else hidden)
            row = {"kernel": f"app{kernel}", "core_mhz": mhz, "time_ms": time_ms}
            counters = {"load": load, "noise": noise, "ipc": 1 / time_ms}
            rows.append(
                row | counters | {"power_w": mhz / 5, "inst_executed": size * (999 + kernel)}
            )
    return scaling_table(rows)


def test_the_forests_find_the_true_drivers_and_no_rate_explains_throughput():
    explanation = explain(table())
    first, second, *_ = influences = explanation.throughput.influences
    assert first.feature == "load" and first.importance > 10 * second.importance
    assert first.dependence[-1][1] > 3 * first.dependence[0][1]
    assert "ipc" not in [one.feature for one in influences]
    assert explanation.throughput.r2 > 0.5
    assert explanation.power.influences[0].feature == "core_mhz"


def test_a_forest_that_only_memorises_kernels_scores_badly():
    assert explain(table(lawful=False)).throughput.r2 < 0.2


def test_groups_are_found_with_their_middle_kernel():
    corners = np.repeat(100 * np.eye(3), 3, axis=0) + np.tile([[0], [1], [2]], (3, 1))
    groups = similar_kernels(list("abcdefghi"), ["x", "y", "z"], corners)
    assert [(one.representative, "".join(one.kernels), one.high) for one in groups] == [
        ("b", "abc", ("x",)),
        ("e", "def", ("y",)),
        ("h", "ghi", ("z",)),
    ]


@pytest.mark.parametrize(("size", "same_work"), [(1, True), (8, False)])
def test_cards_are_compared_for_equal_work(size, same_work):
    comparison = compare_tables(table(), table(kernels=5, size=size, slower=2))
    assert [pair.same_work for pair in comparison.kernels] == [same_work] * 5
    assert (comparison.time_ratio, comparison.energy_ratio) == pytest.approx((2, 2))


def test_too_few_applications_are_named():
    with pytest.raises(KernelcastError, match="app0, app1"):
        explain(table(kernels=2))


def test_without_scikit_learn_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(MissingExtraError, match="learn"):
        explain(table())
