import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelcast.support.expressions import ExpressionError, Value, evaluate, evaluate_int

NAMES: dict[str, Value] = {"N": 1000, "block_size": 128, "Size": (64, 32), "kind": "float"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" cdiv(N, block_size)\n", 8),
        ("N // 3 - N % 3 * -2 + 7 / 2", 338.5),
        ("(1 << 4 | 3) & ~1 >> 0", 18),
        ("64 <= block_size <= 100", False),
        ("not (N == 1 and 1 / 0) or 1 / 0", True),
        ("0 or N", 1000),
        ("1 if kind == 'float' else 1 / 0", 1),
        ("block_size in (64, 128) and N not in [1]", True),
        ("Size[0] * Size[-1]", 2048),
        ("[1, 2] + list(range(32, 97, 32))", [1, 2, 32, 64, 96]),
        ("[2**i for i in range(5) if i != 1]", [1, 4, 8, 16]),
        ("[a * b for a in Size for b in range(1, 3)]", [64, 128, 32, 64]),
        ("[true, False] * 2", [True, False, True, False]),
        ("min(N, 5) + max(Size) + abs(-1) + pow(2, 3) + log2(8)", 81),
        ("[math.ceil(1.2), floor(1.8), int(-1.8), round(2.6), round(1.26, 1)]", [2, 1, -1, 3, 1.3]),
    ],
)
def test_values(text: str, value: Value) -> None:
    assert evaluate(text, NAMES) == value


def test_max_of_a_name_ranges_over_its_choices() -> None:
    assert evaluate("[max(w), min(w), w, max(w, 6)]", {"w": 5}, {"w": (3, 5, 9)}) == [9, 3, 5, 6]


def test_whole_numbers() -> None:
    assert repr(evaluate_int("N / 8", NAMES)) == "125"
    with pytest.raises(ExpressionError, match=r"whole number, but is 62.5.*cdiv"):
        evaluate_int("N / 16", NAMES)
    with pytest.raises(ExpressionError, match="whole number"):
        evaluate_int("kind", NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 * blocksize", "column 5: unknown name 'blocksize'; did you mean 'block_size'"),
        ("n", "did you mean 'N'"),
        ("1 + ceil_div(1, 2)", "column 5: unknown function 'ceil_div'; did you mean"),
        ("1 + N // 0", "column 5: division by zero"),
        ("N +* 2", "column 4: invalid syntax"),
        ("N > 1 && N < 5", "write 'and'"),
        ("2^10", r"a \*\* b"),
        ("Size[2]", "out of range"),
        ("(-1) ** 0.5", "not a real number"),
        ("", "empty"),
        ("open('x')", "unknown function"),
        ("__import__('os').getcwd()", "not allowed"),
        ("N.__class__", "not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("f'{N}'", "not allowed"),
        ("(x := 1)", "not allowed"),
        ("9 ** 9 ** 9", "too large"),
        ("pow(2, 10**9)", "too large"),
        ("1 << 10**12", "too large"),
        ("1e999", "too large"),
        ("round(1, -10**9)", "too large"),
        ("range(10**12)", "at most"),
        ("[0] * 10**12", "at most"),
        ("'a' * 10**12", "expected a number"),
        ("'%999999999d' % 1", "expected a number"),
        ("[[[0] * 9999] * 9999] * 9999", "steps"),
        ("[0 for a in range(9999) for b in range(9999) if 0]", "steps"),
        pytest.param("-" * 5000 + "1", "nested too deeply", id="deep"),
        pytest.param("1+" * 200 + "1", "nested too deeply", id="long"),
    ],
)
def test_errors(text: str, message: str) -> None:
    with pytest.raises(ExpressionError, match=message):
        evaluate(text, NAMES)


ARITHMETIC = st.recursive(
    st.integers(-9, 9).map(lambda n: (f"({n})", n)),
    lambda terms: st.one_of(
        st.tuples(terms, terms).map(lambda t: (f"({t[0][0]} - {t[1][0]})", t[0][1] - t[1][1])),
        st.tuples(terms, terms).map(lambda t: (f"({t[0][0]} * {t[1][0]})", t[0][1] * t[1][1])),
    ),
    max_leaves=8,
)


@settings(database=None, deadline=None, derandomize=True)
@given(ARITHMETIC)
def test_agrees_with_python(case: tuple[str, int]) -> None:
    assert evaluate_int(case[0], {}) == case[1]


@settings(database=None, deadline=None, derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from([*"()[],+-*/%<.~", *NAMES, "2", "0.5", "max(", "**", " in "])))
def test_any_text_gives_a_value_or_our_error(tokens: list[str]) -> None:
    with contextlib.suppress(ExpressionError):
        assert isinstance(evaluate(" ".join(tokens), NAMES), int | float | str | list)
