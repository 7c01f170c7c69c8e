"""Export a fitted estimator to ONNX."""

import json
import math
import os
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from sktsdc.condensation.adapters import TrainOnCondensed
from sktsdc.data import Layout, Scaler, read_history
from sktsdc.data.windows import mend
from sktsdc.forecasting.tsfe import TSFEForecaster
from sktsdc.ldt.auto import AutoLDT
from sktsdc.ldt.estimator import CaseEstimator
from sktsdc.training.batches import VALUE_LIMIT

DTYPES = {"float32": torch.float32, "float64": torch.float64}

# A module in the user's units, an example of each of its inputs by name, and the metadata.
Deployment = tuple[nn.Module, dict[str, np.ndarray], dict[str, Any]]


class Units(nn.Module):
    """A `Scaler` in torch; in float64 too, so that a high level costs no precision."""

    mean: Tensor
    scale: Tensor

    def __init__(self, scaler: Scaler):
        super().__init__()
        self.register_buffer("mean", torch.tensor(scaler.mean[:, None]))
        self.register_buffer("scale", torch.tensor(scaler.scale[:, None]))

    def forward(self, x: Tensor) -> Tensor:
        return ((x.double() - self.mean) / self.scale).float().clamp(-VALUE_LIMIT, VALUE_LIMIT)

    def inverse(self, x: Tensor) -> Tensor:
        return x.double() * self.scale + self.mean


class DeployedCases(nn.Module):
    """Series and static features in the user's units, to probabilities or to a regressor's y."""

    def __init__(self, model: CaseEstimator):
        super().__init__()
        self.network, self.inputs = deepcopy(model.net_.module_).cpu(), Units(model.scaler_)
        self.log_length = math.log(model.layout_.length) if model.layout_.ragged else None
        self.targets: Units | None = None
        if not is_classifier(model):
            self.targets, self.flat = Units(model.target_scaler_), model.target_ndim_ == 1

    def forward(self, X: Tensor, static: Tensor | None = None) -> Tensor:
        x = self.inputs(X[:, None] if X.ndim == 2 else X)
        facts = [] if static is None else [static.float()]
        if self.log_length is not None:  # As `case_features` has it for a complete series.
            facts.append(x.new_full((x.shape[0], 1), self.log_length))
        output = self.network(x, torch.cat(facts, 1) if facts else None)
        if self.targets is None:
            return output.softmax(1).to(X.dtype)
        output = self.targets.inverse(output[..., None])[..., 0].to(X.dtype)
        return output[:, 0] if self.flat else output


class DeployedForecaster(nn.Module):
    """Series in the user's units, and any known future, to forecasts in those units."""

    def __init__(self, model: TSFEForecaster):
        super().__init__()
        self.network, self.mean = deepcopy(model.net_.module_).cpu(), model._wants_mean()
        self.target_ndim = model.source_.target_ndim

    def forward(self, X: Tensor, future: Tensor | None = None) -> Tensor:
        output = self.network(X[:, None] if X.ndim == 2 else X, future, self.mean).to(X.dtype)
        while output.ndim != self.target_ndim:
            output = output[:, 0]
        return output


def _example(layout: Layout) -> np.ndarray:
    """Two cases: torch would take an axis of size one for a constant."""
    return layout.restore(np.zeros((2, layout.n_channels, layout.length)))


def _deploy_cases(model: CaseEstimator) -> Deployment:
    layout, metadata = model.layout_, {}
    inputs = {"X": _example(layout)}
    if is_classifier(model):
        metadata["classes"] = model.classes_.tolist()
    if layout.feature_names and not layout.flat:
        metadata["channels"] = layout.feature_names
    if names := layout.static_names:
        inputs["static"], metadata["static"] = np.zeros((2, len(names))), names
    return DeployedCases(model), inputs, metadata


def _deploy_forecaster(model: TSFEForecaster) -> Deployment:
    source, network = model.source_, model.net_.module_
    inputs, metadata = {"X": _example(source.layout)}, {}
    if frame := source.frame:
        metadata = {"columns": frame.columns, "targets": frame.targets, "freq": frame.freq}
        if frame.levels:
            metadata["levels"] = frame.levels
        if network.has_future:
            metadata |= {"known": frame.known, "calendar": frame.calendar}
            inputs["future"] = np.zeros((2, len(frame.known + frame.calendar), network.shape[1]))
    return DeployedForecaster(model), inputs, metadata


def forecast_inputs(estimator: Any, X: Any, *, dtype: str = "float32") -> dict[str, np.ndarray]:
    """Return the arrays, by name, from which an exported forecaster makes ``predict(X)``.

    Parameters
    ----------
    estimator : TSFEForecaster, or a Pipeline that ends in one
    X : what its `predict` takes
        The series of a long frame become cases, in the order of their ids. Gaps and wild values
        are filled here, since the exported model takes every value as it is.
    dtype : {"float32", "float64"}, default="float32"
    """
    if not isinstance(model := _final_model(estimator), TSFEForecaster):
        raise TypeError(f"{type(model).__name__} is no forecaster. Give its ONNX model the series.")
    history, _, future = read_history(X, model.source_, owner=type(model).__name__)
    inputs = {"X": model.source_.layout.restore(mend(history))}
    if model.net_.module_.has_future and (values := future()) is not None:
        inputs["future"] = values
    return {name: np.asarray(array, dtype) for name, array in inputs.items()}


def export_onnx(estimator: Any, path: str | os.PathLike[str], *, dtype: str = "float32") -> None:
    """Write a fitted classifier, regressor or forecaster, scaling included, as one ONNX file.

    The input ``X`` holds any number of complete series of the fitted length, without NaN:
    ``(cases, time)`` if that is what `fit` got, else ``(cases, channels, time)``. A forecaster
    fitted on a dated frame reads the last ``lookback`` steps of each column as its channels.
    One that uses known columns or the calendar also takes ``future``; `forecast_inputs` makes
    both from a frame. Any other model with static features also takes ``static``, whose columns
    the metadata's ``static`` names; text is one column of 0 or 1 for each category.

    A classifier's output is ``probabilities``, in the order of the metadata's ``classes``. A
    regressor's is ``prediction`` and a forecaster's ``forecast``, as `predict` returns them for
    arrays. After a dated frame, the metadata holds its ``columns``, ``targets`` and ``freq``.
    Each entry of the metadata is JSON.

    Parameters
    ----------
    estimator : classifier, regressor, TSFEForecaster, Pipeline or TrainOnCondensed
        A Pipeline's earlier steps have to pass data through unchanged, as condensers do.
    path : str or path-like
    dtype : {"float32", "float64"}, default="float32"
        Of the input and the output. Use "float64" for series that vary little beside their level.

    Notes
    -----
    Needs the extra ``.[onnx]``. The LDT counts responses above thresholds, so another
    runtime's rounding can move its probabilities in the third decimal.
    """
    if dtype not in DTYPES:
        raise ValueError(f"dtype={dtype!r} is not supported. Pass one of {list(DTYPES)}.")
    model = _final_model(estimator)
    if find_spec("onnxscript") is None:
        raise ImportError("Exporting needs onnx and onnxscript: pip install '.[onnx]'.")
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    if isinstance(model, TSFEForecaster):
        (module, inputs, metadata), output = _deploy_forecaster(model), "forecast"
    else:
        module, inputs, metadata = _deploy_cases(model)
        output = "probabilities" if is_classifier(model) else "prediction"
    program = torch.onnx.export(
        module.eval(),
        tuple(torch.tensor(example, dtype=DTYPES[dtype]) for example in inputs.values()),
        input_names=list(inputs),
        output_names=[output],
        dynamic_shapes=({0: "cases"}, {0: torch.export.Dim.DYNAMIC})[: len(inputs)],
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Each node has its path and line of source.
    for name, value in metadata.items():
        program.model.metadata_props[name] = json.dumps(value, default=_plain)
    program.save(path, external_data=False)


def _final_model(estimator: Any) -> CaseEstimator | TSFEForecaster:
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps[:-1]:
            if not _passes_through(step):
                raise ValueError(
                    f"Step {name!r} ({type(step).__name__}) changes the data, and cannot be "
                    "exported. Export pipeline[-1], and apply that step before the ONNX model."
                )
        return _final_model(estimator[-1])
    if isinstance(estimator, TrainOnCondensed):
        return _final_model(getattr(estimator, "estimator_", estimator.estimator))
    if not isinstance(estimator, AutoLDT | CaseEstimator | TSFEForecaster):
        raise TypeError(
            f"{type(estimator).__name__} cannot be exported. Pass one of this package's "
            "classifiers, regressors or its forecaster; of a grid search, pass best_estimator_."
        )
    check_is_fitted(estimator)
    return estimator.best_estimator_ if isinstance(estimator, AutoLDT) else estimator


def _passes_through(step: Any) -> bool:
    if isinstance(step, FunctionTransformer):
        return step.func is None
    return step in (None, "passthrough") or hasattr(step, "X_condensed_")


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else str(label)
