"""Fitted models as JSON files."""

import os
from dataclasses import replace
from pathlib import Path

from kernelcast.errors import KernelcastError
from kernelcast.support.checked import checked
from kernelcast.support.tables import parse_json, read_text
from kernelcast.symbolic.fitted import FORMAT, VERSION, FittedModel
from kernelcast.symbolic.formula import parse_formula


def load_fitted(path: str | os.PathLike[str]) -> FittedModel:
    """A model that `FittedModel.save` or `model fit` wrote."""
    path = Path(path)
    document = parse_json(read_text(path), path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise KernelcastError(f"{path} is not a fitted model; make one with 'model fit'")
    if (version := document.get("format_version")) != VERSION:
        raise KernelcastError(
            f"{path} has format version {version}, and this kernelcast reads {VERSION}; "
            "upgrade it, or fit the model again"
        )
    damaged, fix = f"{path} is damaged", "fit the model again"
    stored = checked(FittedModel, document, damaged, fix)
    try:
        return _consistent(stored)
    except (ValueError, KernelcastError) as error:
        raise KernelcastError(f"{damaged}: {error}; {fix}") from error


def _consistent(model: FittedModel) -> FittedModel:
    formula = parse_formula(model.formula, model.own_features)
    if missing := [name for name in formula.parameters if name not in model.parameters]:
        raise ValueError(f"it lacks {missing[0]!r}")
    parameters = {name: model.parameters[name] for name in formula.parameters}
    if [len(row) for row in (*model.spread, *model.blind)] != [len(parameters)] * len(parameters):
        raise ValueError("its covariance does not match its parameters")
    if not model.calibration or min(each.measured_s for each in model.calibration) <= 0:
        raise ValueError("it needs measured times above 0")
    if model.subgroup_size < 1:
        raise ValueError("subgroup_size is below 1")
    return replace(model, formula=formula.text, parameters=parameters)
