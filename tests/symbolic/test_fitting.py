"""Fits to synthetic times, and the files that hold them."""

import json

import numpy as np
import pytest

pytest.importorskip("pymbolic")

from symbolic_recovery import FORMS, recover

from kernelcast.errors import KernelcastError
from kernelcast.symbolic import Model, least_squares, load_fitted

OWN = ("f_a", "f_b", "f_c")
LINEAR = "p_0 + p_a * f_a + p_b * f_b"
ROWS = 10 ** np.random.default_rng(1).uniform(5, 8, (30, 2))
TIMES = (1e-5 + ROWS @ [1e-12, 4e-11]) * np.random.default_rng(2).normal(1, 0.02, 30)


def fit(formula=LINEAR, rows=ROWS, times=TIMES, **options):
    return Model(formula, own_features=OWN, **options).fit_values(rows, times)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(2))
def test_known_parameters_come_back_within_5_percent_at_2_percent_noise(form, seed):
    fitted, truth = recover(form, seed)
    assert not fitted.warnings
    assert fitted.scatter == pytest.approx(0.02, rel=0.25)
    for name, value in truth.items():
        assert abs(fitted.parameters[name].value / value - 1) < 0.05


def test_linear_fit_equals_weighted_regression():
    design = np.column_stack([np.full(30, 1e7), ROWS]) / TIMES[:, None]
    values, [squares], *_ = np.linalg.lstsq(design, np.ones(30))
    covariance = squares / 27 * np.linalg.inv(design.T @ design)
    fitted, unscale = fit(), np.array([1e7, 1, 1])
    found = np.array([(each.value, each.standard_error) for each in fitted.parameters.values()])
    assert found[:, 0] / (values * unscale) == pytest.approx(1, rel=1e-4)
    assert found[:, 1] / (np.sqrt(np.diag(covariance)) * unscale) == pytest.approx(1, rel=1e-4)
    row = np.array([1e7, 1e9, 1e3])
    variance = row @ covariance @ row + squares / 27 * (row @ values) ** 2
    assert fitted.predict_values(row[1:]).uncertainty_s == pytest.approx(variance**0.5, rel=1e-4)


def test_the_tanh_form_and_a_bandwidth_converge():
    formula = "g = f_a / p_rate; c = p_b * f_b; p_0 + (g + c + (g - c) * tanh(p_edge*(g - c))) / 2"
    g, c = ROWS[:, 0] / 5e10, 4e-11 * ROWS[:, 1]
    fitted = fit(formula, times=1e-5 + (g + c + (g - c) * np.tanh(2e4 * (g - c))) / 2)
    found = {name: each.value for name, each in fitted.parameters.items()}
    truth = {"p_0": 1e-5, "p_rate": 5e10, "p_b": 4e-11, "p_edge": 2e4}
    assert found == pytest.approx(truth, rel=1e-3, abs=0)


def test_terms_add_up_with_the_overlap():
    times = 1e-5 + np.hypot(*(ROWS * [1e-11, 4e-11]).T)
    fitted = fit("memory = p_a * f_a; p_0 + smooth_max(memory, p_b * f_b, p_k)", times=times)
    prediction = fitted.predict_values({"f_a": 3e8, "f_b": 1e8})
    terms_s = {"p_0": 1e-5, "memory": 3e-3, "p_b * f_b": 4e-3, "hidden by overlap": -2e-3}
    assert prediction.terms_s == pytest.approx(terms_s, rel=1e-4)
    assert prediction.time_s == pytest.approx(sum(prediction.terms_s.values()))


def test_costs_are_not_negative_unless_signed():
    times = 1e-2 + ROWS @ [-1e-11, 4e-11]
    bounded = fit(times=times)
    assert bounded.parameters["p_a"].value == 0
    assert "p_a" in bounded.warnings[0]
    assert fit(times=times, signed=["p_a"]).parameters["p_a"].value / -1e-11 == pytest.approx(1)


def test_parameters_that_cannot_be_told_apart_are_named():
    fitted = fit(f"{LINEAR} + p_c * f_c", np.column_stack([ROWS, 2 * ROWS[:, 1]]))
    assert any("cannot tell p_b and p_c apart" in warning for warning in fitted.warnings)
    unknown = [name for name, each in fitted.parameters.items() if each.standard_error is None]
    assert unknown == ["p_b", "p_c"]
    assert fitted.predict_values([1e6, 1e6, 2e6]).uncertainty_s > 0
    assert fitted.predict_values([1e6, 1e6, 0]).uncertainty_s is None
    nearly = ROWS[:, 1] * np.linspace(2, 2.01, 30)
    fitted = fit(f"{LINEAR} + p_c * f_c", np.column_stack([ROWS, nearly]))
    assert any("hardly tell p_b and p_c apart" in warning for warning in fitted.warnings)


def test_no_kernel_to_spare_gives_no_uncertainty():
    fitted = fit(rows=ROWS[:3], times=TIMES[:3])
    assert fitted.predict_values([1e6, 1e6]).uncertainty_s is None
    assert any("no uncertainty" in warning for warning in fitted.warnings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": ROWS * [1, 0]}, "no calibration kernel exercises f_b"),
        ({"rows": ROWS[:2], "times": TIMES[:2]}, "too few kernels: 2 for 3"),
        ({"rows": [], "times": []}, "too few kernels: 0 for 3"),
        ({"times": TIMES[:5]}, "30 rows have 5 times"),
        ({"times": TIMES * 0}, "row 1 is 0"),
        ({"rows": ROWS * np.nan}, "finite number"),
        ({"rows": [{"f_a": 1}]}, "lacks f_b"),
        ({"formula": "p_a * log(-f_a) + f_b"}, "cannot start"),
        ({"signed": ["p_aa"]}, "did you mean 'p_a'"),
    ],
)
def test_bad_calibrations_name_the_cause(change, message):
    with pytest.raises(KernelcastError, match=message):
        fit(**change)


def test_no_convergence_names_a_parameter(monkeypatch):
    monkeypatch.setattr(least_squares, "_MOST_EVALUATIONS", 2)
    with pytest.raises(KernelcastError, match=r"did not converge.* p_[0ab] had moved"):
        fit()


def test_a_saved_model_predicts_the_same(tmp_path):
    fitted, path = fit(), tmp_path / "model.json"
    fitted.save(path)
    assert load_fitted(path) == fitted
    resaved = json.dumps(json.loads(path.read_text()), sort_keys=True)
    path.write_text(resaved, encoding="utf-16")
    assert load_fitted(path).predict_values([1e7, 1e6]) == fitted.predict_values([1e7, 1e6])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not a fitted model"),
        ({"format_version": 2}, "version 2"),
        ({"formula": "p_new"}, "lacks 'p_new'"),
        ({"spread": [[1]]}, "covariance"),
        ({"scatter": "low"}, "scatter must be a valid number, not 'low'"),
        ({"parameters": []}, "damaged: parameters must be an object"),
        ({"calibration": [{"name": "a"}]}, r"calibration\[0\].measured_s is missing"),
        ({"subgroup_size": True}, "subgroup_size must be a valid integer"),
    ],
)
def test_damaged_files_are_refused(tmp_path, change, message):
    fit().save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(KernelcastError, match=message):
        load_fitted(path)


def test_notebook_tables_keep_text_as_text():
    fitted = Model(LINEAR, own_features=OWN).fit_values(ROWS, TIMES, device="<b>card</b>")
    assert "&lt;b&gt;card" in fitted._repr_html_() and "<td>s/a</td>" in fitted._repr_html_()
    assert "<td>p_a * f_a</td>" in fitted.predict_values([1, 1])._repr_html_()
