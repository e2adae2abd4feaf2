"""Spaces and the guided search, on costs that need no compiler."""

import itertools
import math
import random

import pytest

from kernelcast import KernelcastError
from kernelcast.support.executor import open_executor
from kernelcast.tuning.problem import TuningParameter
from kernelcast.tuning.search import Judge, explore
from kernelcast.tuning.space import TuningSpace


def space_of(count, values, *conditions):
    names = "abcdefghi"[:count]
    return TuningSpace(tuple(TuningParameter(name, tuple(values)) for name in names), conditions)


def bowl(configs):
    return [1 + sum((value - 7) ** 2 for value in each.values()) / 50 for each in configs]


class Plain(Judge):
    def cost(self, result):
        return result

    def refusal(self, config):
        return math.inf if config["a"] == 1 else None


def search(space, budget, jobs=1, seed=0):
    with open_executor(bowl, jobs=jobs) as executor:
        return explore(space, executor, Plain(), budget, seed)


def test_listing_equals_brute_force():
    space = space_of(4, range(5), "d % b == 0", "a + c < d", "max(a) > c")
    every = itertools.product(range(5), repeat=4)
    wanted = [(a, b, c, d) for a, b, c, d in every if b and d % b == 0 and a + c < d and c < 4]
    assert space.listed(1000) == wanted
    assert space.listed(len(wanted) - 1) is None
    assert set(space.draw(random.Random(0), 50)) <= set(wanted)


def test_a_billion_combinations_are_searched_better_than_at_random():
    space = space_of(9, range(1, 11), "a * b <= 64", "c != d")
    tried = [(config, cost) for config, cost in search(space, 120) if cost < math.inf]
    assert len(tried) == 120  # refusals are free
    assert all(
        config["a"] * config["b"] <= 64 and config["c"] != config["d"] for config, _ in tried
    )
    drawn = bowl(map(space.config, space.draw(random.Random(0), 1200)))
    assert min(cost for _, cost in tried) < min(drawn)


def test_the_search_depends_on_the_seed_and_not_on_the_workers():
    space = space_of(3, range(1, 11))
    assert search(space, 30, jobs=1) == search(space, 30, jobs=3) != search(space, 30, seed=1)


@pytest.mark.parametrize(("count", "budget"), [(3, None), (9, 10)])
def test_an_empty_space_names_the_restriction_that_emptied_it(count, budget):
    with pytest.raises(KernelcastError, match=r"'a \+ b < 9', after the 2 before it"):
        search(space_of(count, range(1, 11), "a > 4", "b > 4", "a + b < 9", "c > 99"), budget)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("a > A", "did you mean 'a'"),
        ("__import__('os').getpid()", "not allowed"),
        ("a < 9 ** 9 ** 9", "too large"),
        ("a in [0] * 10 ** 12", "at most"),
    ],
)
def test_a_bad_restriction_is_refused(condition, cause):
    with pytest.raises(KernelcastError, match=cause):
        search(space_of(2, range(3), condition), None)


def test_a_huge_space_needs_a_budget():
    with pytest.raises(KernelcastError, match=r"1,000,000,000 combinations.*--budget"):
        search(space_of(9, range(10)), None)
