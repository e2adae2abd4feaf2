"""The step that repeats, in sequences of made-up calls."""

import pytest

from kernelcast.forecaster.repetition import OPTIMISER, Buffers, Call, find_step


def found(text, buffers=None):
    """A capital is a call in a module, and `u` and `v` are optimisers' at two lines."""
    calls = [Call(x, x, OPTIMISER if x in "uv" else x * x.isupper()) for x in text]
    step = find_step(calls, [1.0] * len(text), buffers or [Buffers()] * len(text))
    if step:
        usual = text[step.usual.start : step.usual.stop]
        return step.steps, text[: step.first], usual, text[step.last :]
    return None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("xy" + "abc" * 5 + "z", (5, "xy", "abc", "z")),
        ("x" + "abbbc" * 3, (3, "x", "abbbc", "")),
        ("x" + ("ab" * 4 + "u") * 3, (3, "x", "ababababu", "")),
        ("x" + "abu" + "abuu" * 3, (4, "x", "abuu", "")),
        ("x" + "abucdu" * 4, (4, "x", "abucdu", "")),
        ("x" + "abucdu" * 3, (3, "x", "abucdu", "")),
        ("x" + ("abu" * 5 + "cv") * 3, (3, "x", "abu" * 5 + "cv", "")),
        ("abv" * 2 + "cdu" * 4, (4, "abvabv", "cdu", "")),
        ("x" + ("abu" * 5 + "ee") * 2, (10, "x", "abu", "ee")),
        ("ABC" + "de" * 9, (9, "ABC", "de", "")),
        ("abcdef", None),
        ("iiiiABCDEFG", None),
        ("ABCDEFGnnn", None),
        ("ABuuuuuuuu", None),
    ],
)
def test_steps(text, expected):
    assert found(text) == expected


def test_layers_differ_from_steps_by_their_weights():
    def buffers(weights):
        return [Buffers(frozenset({"x", each}), frozenset("x")) for each in weights]

    assert found("mmmm", buffers("wwww")) == (4, "", "m", "")
    assert found("mmmm", buffers("abcd")) is None


def test_the_step_of_median_time_stands_for_all():
    times_s = [1, 1, 9, 9, 3, 3, 1, 1]
    step = find_step([Call(x) for x in "ab" * 4], times_s, [Buffers()] * 8)
    assert step.usual == range(4, 6)
