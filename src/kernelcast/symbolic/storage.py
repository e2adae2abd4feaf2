"""Fitted models as JSON files."""

import math
import os
from pathlib import Path
from typing import Any

from kernelcast.errors import KernelcastError
from kernelcast.support.tables import parse_json, read_text
from kernelcast.symbolic.fitted import FORMAT, VERSION, Calibration, FittedModel, Parameter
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
    try:
        return _model(document)
    except (KeyError, TypeError, ValueError, OverflowError, KernelcastError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise KernelcastError(f"{path} is damaged ({cause}); fit the model again") from error


def _model(document: dict[str, Any]) -> FittedModel:
    own_features = tuple(map(_text, document["own_features"]))
    formula = parse_formula(_text(document["formula"]), own_features)
    parameters = {name: _parameter(document["parameters"][name]) for name in formula.parameters}
    spread, blind = ([list(map(_number, row)) for row in document[k]] for k in ("spread", "blind"))
    if [len(row) for row in spread + blind] != [len(parameters)] * len(parameters):
        raise ValueError("its covariance does not match its parameters")
    calibration = tuple(
        Calibration(_text(each["name"]), _number(each["measured_s"]), _number(each["fitted_s"]))
        for each in document["calibration"]
    )
    if not calibration or min(each.measured_s for each in calibration) <= 0:
        raise ValueError("it needs measured times above 0")
    if (subgroup_size := int(_number(document["subgroup_size"]))) < 1:
        raise ValueError("subgroup_size is below 1")
    return FittedModel(
        formula=formula.text,
        parameters=parameters,
        calibration=calibration,
        warnings=tuple(map(_text, document["warnings"])),
        device=None if document["device"] is None else _text(document["device"]),
        subgroup_size=subgroup_size,
        scatter=None if document["scatter"] is None else _number(document["scatter"]),
        spread=spread,
        blind=blind,
        own_features=own_features,
    )


def _parameter(entry: Any) -> Parameter:
    unit, error = entry["unit"], entry["standard_error"]
    return Parameter(
        _number(entry["value"]),
        None if unit is None else _text(unit),
        None if error is None else _number(error),
    )


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{value!r:.40} is not a number")
    return float(value)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.40} is not text")
    return value
