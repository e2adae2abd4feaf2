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
        ("x" + "abu" + "labu" + "abu", (3, "x", "abu", "")),
        ("x" + ("abul" + "abu") * 5, (10, "x", "abu", "")),
        ("x" + ("abu" * 2 + "ee") * 3, (6, "x", "abu", "ee")),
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


@pytest.mark.parametrize(
    ("times_s", "chosen"), [([1, 5, 4, 3], 2), ([9, 9, 1], 1), ([1, 1, 1, 1, 1, 9, 8, 9], 5)]
)
def test_the_step_at_the_median_of_the_time_stands_for_all(times_s, chosen):
    calls = [Call(x) for x in "ab" * len(times_s)]
    step = find_step(calls, [x for x in times_s for _ in "ab"], [Buffers()] * len(calls))
    assert step.usual == range(2 * chosen, 2 * chosen + 2)


def test_layers_that_share_their_weights_are_no_steps():
    layer = [Call(x, "a.py:1", f"Net.encoder.{x}") for x in "ab"]
    once = [Call("e", "a.py:1", "Net.embedding"), *layer * 12, Call("h", "a.py:1", "Net.head")]
    assert find_step(once, [1.0] * 26, [Buffers()] * 26) is None
    assert find_step(once * 3, [1.0] * 78, [Buffers()] * 78).steps == 3
