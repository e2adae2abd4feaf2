"""Reading formulas, their values and slopes, and their parameters' units."""

import math

import numpy as np
import pytest

pytest.importorskip("pymbolic")

from kernelcast.symbolic.derivatives import Tape, derivative
from kernelcast.symbolic.dimensions import Dimensions
from kernelcast.symbolic.formula import FormulaError, parse_formula

OWN = ("f_a", "f_b")


def value(text, **names):
    return Tape([parse_formula(text, OWN).expression], list(names)).numbers([*names.values()])[0]


@pytest.mark.parametrize(
    "text",
    [
        "p_x * f_a - (f_b - 1) / 2",
        "  half = (f_b - 1) / 2  # odd; (marks \u00b5\r\n  time = p_x*f_a - half\r\n",
        "half = (f_b\n - 1) / 2; p_x * f_a\n\n   - half",
        "\tp_x * \\\n f_a -\n (f_b - 1) / 2;",
    ],
)
def test_layout_does_not_change_the_value(text):
    assert value(text, p_x=2.0, f_a=5.0, f_b=7.0) == 7


def test_smooth_maximum_runs_from_the_sum_to_the_maximum():
    text = "smooth_max(f_a, f_b, p_k)"
    for sharpness, expected in ((1, 7e-9), (2, 5e-9), (5000, 4e-9)):
        found = value(text, f_a=3e-9, f_b=4e-9, p_k=sharpness)
        assert found == pytest.approx(expected, abs=1e-18)
    assert value(text, f_a=0.0, f_b=4.0, p_k=3) == 4


@pytest.mark.parametrize(
    "text",
    [
        "p_x * f_a - f_b / p_y + p_k",
        "smooth_max(p_x * f_a, p_y * f_b, p_k)",
        "smooth_max(smooth_max(p_x, p_y * f_a), f_b, 1 + p_k)",
        "g = p_x * f_a; c = p_y * f_b; (g + c + (g - c) * tanh(p_k * (g - c))) / 2",
        "sqrt(p_x * f_a) * exp(-p_y) + log(p_k + f_b) + (p_x * f_a) ** p_k + p_y ** 3",
    ],
)
def test_jacobian_matches_finite_differences(text):
    expression, names = parse_formula(text, OWN).expression, ("p_x", "p_y", "p_k", *OWN)
    whole = Tape([expression], names)
    slopes = Tape([derivative(expression, name) for name in names[:3]], names)
    points = np.random.default_rng(0).uniform(1, 2, (5, 20))
    for row, step in zip(slopes.arrays(points, 20), 1e-6 * np.eye(5)[:3, :, None], strict=True):
        change = whole.arrays(points + step, 20) - whole.arrays(points - step, 20)
        assert row == pytest.approx(change[0] / 2e-6, rel=1e-5, abs=1e-8)
    assert slopes.numbers(points[:, 0].tolist()) == pytest.approx(slopes.arrays(points, 20)[:, 0])


def test_no_value_is_not_an_exception():
    assert math.isinf(value("p_x / f_a", p_x=1.0, f_a=0.0))
    assert value("tanh(p_x * f_a)", p_x=1e200, f_a=1e200) == 1


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("p_0 + p_x * f_a + f_b / p_y", ["s", "s/op", "byte/s"]),
        ("smooth_max(p_x * f_a * f_b, p_y, p_k)", ["s/op/byte", "s", "1"]),
        ("g = p_x * f_a; g * (1 + tanh(p_e * g))", ["s/op", "1/s"]),
        ("p_x * p_y * f_a + p_z * f_b ** 2", [None, None, "s/byte^2"]),
        ("p_0 + p_x * f_a ** p_k", ["s", None, "1"]),
        ("p_0 + p_x * f_a + p_x * f_b", [None, None]),
    ],
)
def test_units(text, units):
    found = Dimensions(parse_formula(text, OWN)).units({"f_a": "op", "f_b": "byte"})
    assert list(found.values()) == units


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p_x * tanhh(f_a)", "column 7: .*did you mean 'tanh'"),
        ("memory = p_x * f_a\n2 * memroy", "line 2, column 5: .*did you mean 'memory'"),
        ("p_x * f_op_float32_mad", "column 20: .*did you mean 'f_op_float32_madd'"),
        ("p_x * (f_a", "column 7: .*never closed"),
        ("p_x * f_a\np_y", "line 1, column 1: .*join"),
        ("p_x = 2; p_x", "column 1: 'p_x' is taken"),
        ("g = g + p_x; g", "column 5: unknown name 'g'"),
        ("p_x \u00d7 f_a", "column 5: .*ASCII"),
        ("tanh(p_x, 2)", "takes 1 argument"),
        ("p_x ^ 2", r"\*\*"),
        ("p_x.real", "holds only"),
        ("p_x * 'a'", "holds only"),
        ("p_x * 1e999", "too large"),
        ("2 * f_a", "nothing to fit"),
        (" # nothing", "empty"),
        ("-" * 100 + "p_x", "too deeply"),
        ("a0 = p_x;" + "".join(f"a{n + 1} = a{n} + a{n};" for n in range(18)) + "a18", "too large"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(FormulaError, match=message):
        parse_formula(text, OWN)


def test_a_formula_runs_no_code(tmp_path):
    with pytest.raises(FormulaError, match="unknown name 'open'"):
        parse_formula(f"p_x * open('{tmp_path / 'made'}', 'w')")
    assert not list(tmp_path.iterdir())
