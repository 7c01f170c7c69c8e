"""Read arrays, frames or a `CondensedSet` as the training set of a classifier or a regressor."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.base import is_regressor

from sktsdc.data import CondensedSet, Layout
from sktsdc.training.cases import Cases
from sktsdc.training.runtime import resolve_device


def read_cases(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    layout: Layout | None = None,
    groups: Any = None,
) -> Cases:
    """Read any rows for an estimator, against the ``layout`` of an earlier fit if there is one."""
    if isinstance(X, CondensedSet):
        X.check(_task(estimator), y, sample_weight=sample_weight, groups=groups)
        return _read_condensed(estimator, X, layout or X.source.layout)
    device, owner, numeric = _reader(estimator)
    data = Cases.read(X, y, sample_weight, device, owner, layout, groups=groups, numeric=numeric)
    data.weigh_classes(getattr(estimator, "class_weight", None))
    return data


def read_for_fit(estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Cases:
    """Read a whole training set, which unlike a batch of a stream has to hold the classes."""
    data = read_cases(estimator, X, y, sample_weight, groups=groups)
    if data.values is None:
        if len(data.present) < 2:
            raise ValueError(
                f"The training rows hold one class only ({data.present}). "
                "Pass rows of at least two classes, with weights above zero."
            )
        _check_class_weight(estimator.class_weight, data)
    return data


def _task(estimator: Any) -> str:
    return "regression" if is_regressor(estimator) else "classification"


def _reader(estimator: Any) -> tuple[torch.device, str, bool]:
    """Its device, its name, and whether its targets are numbers."""
    return resolve_device(estimator.device), type(estimator).__name__, is_regressor(estimator)


def _read_condensed(estimator: Any, condensed: CondensedSet, layout: Layout) -> Cases:
    if condensed.static is not None and condensed.source.layout.static != layout.static:
        raise ValueError(
            f"This set has the static features {condensed.source.layout.static_names}, but the "
            f"model has {layout.static_names}. Start both on the same rows."
        )
    class_weight = getattr(estimator, "class_weight", None)

    def read(X: np.ndarray, y: np.ndarray, static: np.ndarray | None = None) -> Cases:
        return Cases.of_set(X, y, static, layout, *_reader(estimator))

    data = read(condensed.unevened(), condensed.y, condensed.static)
    data.normalize = condensed.amplitudes is not None or None
    if condensed.soft_labels is not None:
        data.soft_labels, data.solved = condensed.soft_labels.reshape(len(condensed), -1), True
    if condensed.priors is None:
        data.weigh_classes(class_weight)
    else:
        data.offset = _prior_offset(data, condensed, class_weight)
    if condensed.scoring_sample is not None:
        sample = read(*condensed.scoring_sample)
        sample.weigh_classes(class_weight)
        data.sample = data.beside(sample)
    return data


def _prior_offset(data: Cases, condensed: CondensedSet, class_weight: Any) -> np.ndarray:
    """What moves logits from the class shares that a set teaches to the real, weighted ones."""
    assert condensed.priors is not None
    counts = np.bincount(data.codes)
    taught = counts / counts.sum() if condensed.balance is None else condensed.balance
    real = replace(data, weights=(condensed.priors / counts)[data.codes])
    real.weigh_classes(class_weight)
    wanted = np.bincount(data.codes, real.weights)
    return np.log((wanted / wanted.sum()).clip(1e-30) / taught)


def _check_class_weight(class_weight: Any, data: Cases) -> None:
    """Refuse a misspelt label. A fold may lack a class, so spare keys alone do no harm."""
    if isinstance(class_weight, dict):
        named, classes = set(class_weight), set(data.classes.tolist())
        if named - classes and classes - named:
            raise ValueError(
                f"class_weight names {list(named - classes)}, but the classes are "
                f"{data.classes.tolist()}. Use the labels of y as its keys."
            )
