"""Held-out rows for the search, and how a candidate's logits are scored on them."""

import inspect
import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from torch import Tensor

from sktsdc.data import Scaler
from sktsdc.nn.ldt_model import blend
from sktsdc.training.batches import by_weight
from sktsdc.training.cases import Cases

VALIDATION_SHARE = 0.25
MAX_VALIDATION_ROWS = 2000
RESAMPLES = 30
REPEATS = 8
STANDARD_ERRORS = 2  # The best of ten equal candidates often leads by one.
# How far the blend is believed to lie from its default, so that few rows move it little.
SHARE_DEVIATION, LOG_TEMPERATURE_DEVIATION = 0.15, 0.2


def make_folds(data: Cases, cv: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """The (training, validation) rows of each fold; none if no row can be spared."""
    labelled, groups = data.values is None, data.groups
    if cv is None:
        size = round(VALIDATION_SHARE * len(data.rows))
        # Of groups it takes the full share and thins it, since a few subjects are no fair sample.
        grouped = data.split_groups is not None
        train, held = data.holdout(data.rows, size if grouped else min(size, MAX_VALIDATION_ROWS))
        splits = [(train, held[:MAX_VALIDATION_ROWS])]
    elif isinstance(cv, Integral) and (groups := data.split_groups) is not None:
        inside = np.flatnonzero(groups >= 0)
        splitter = (StratifiedGroupKFold if labelled else GroupKFold)(cv)
        splits = [
            (inside[train], inside[held])
            for train, held in splitter.split(inside, data.codes[inside], groups[inside])
        ]
    else:
        splitter = check_cv(cv, data.codes, classifier=labelled)
        splits = list(splitter.split(np.zeros(len(data.X)), data.codes, groups))
    every = np.arange(len(data.X))
    folds = [[np.intersect1d(every[part], data.rows) for part in split] for split in splits]
    return [(train, held) for train, held in folds if len(train) and len(held)]


class _Answers(ClassifierMixin, BaseEstimator):
    """Shows a scikit-learn scorer probabilities that are already known: they are its ``X``."""

    def __init__(self, classes_: np.ndarray):
        self.classes_ = classes_

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[X.argmax(1)]


class _Numbers(RegressorMixin, BaseEstimator):
    """Shows a scikit-learn scorer predictions that are already known: they are its ``X``."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


@dataclass(kw_only=True)
class Judge:
    """Scores a model's outputs for some held-out rows, on the CPU. Higher is better."""

    targets: Tensor
    weights: np.ndarray
    scoring: Any = None
    groups: np.ndarray | None = None  # Rows of one group are one piece of evidence.

    def row_losses(self, outputs: Tensor) -> Tensor:
        """``(..., rows, outputs)`` to ``(..., rows)``."""
        raise NotImplementedError

    def answers(self, outputs: Tensor) -> Tensor:
        """Outputs as the user would get them, but for their units."""
        return outputs

    def _scored(self, outputs: Tensor) -> float:
        raise NotImplementedError

    def loss(self, outputs: Tensor) -> Tensor:
        """The weighted mean loss of ``(..., rows, outputs)``."""
        return self.row_losses(outputs) @ outputs.new_tensor(self.weights / self.weights.sum())

    def score(self, outputs: Tensor) -> float:
        """By ``scoring``, or minus the loss; minus infinity for a network that has diverged."""
        if not outputs.isfinite().all():
            return -np.inf
        # scikit-learn's log-loss refuses held-out rows that lack a class.
        if self.scoring in (None, "neg_log_loss"):
            return -float(self.loss(outputs))
        return self._scored(outputs)

    def _ask(self, model: Any, answers: np.ndarray, actual: np.ndarray) -> float:
        scorer = get_scorer(self.scoring)
        if not np.ptp(self.weights):
            return float(scorer(model, answers, actual))
        if "sample_weight" in inspect.signature(scorer).parameters:
            return float(scorer(model, answers, actual, sample_weight=self.weights))
        # A plain function of (estimator, X, y) gets each row as often as its weight says.
        rows = by_weight(self.weights, REPEATS * len(actual))
        return float(scorer(model, answers[rows], actual[rows]))

    def calibrate(
        self, transformer: Tensor, linear: Tensor | None, share: float, temperature: float
    ) -> dict[str, float]:
        """The most probable blend of the two heads, near the given one. A lone head stays so."""
        shares = np.linspace(0.1, 0.9, 9).round(1).tolist() if 0 < share < 1 else []
        shares, warmer = [share, *shares], torch.linspace(-0.6, 0.6, 7)
        costs = torch.stack(
            [
                len(self.weights)
                * self.loss(
                    blend(transformer, linear, s, temperature) / warmer.exp()[:, None, None]
                )
                + ((s - share) / SHARE_DEVIATION) ** 2 / 2
                + (warmer / LOG_TEMPERATURE_DEVIATION) ** 2 / 2
                for s in shares
            ]
        )
        i, j = divmod(int(costs.argmin()), len(warmer))
        return {
            "linear_share": shares[i],
            "temperature": round(temperature * warmer[j].exp().item(), 3),
        }

    def clearly_better(
        self, challenger: Tensor, holder: Tensor, errors: float = STANDARD_ERRORS
    ) -> bool:
        """Whether the gain exceeds so many of its standard ``errors``, by a paired bootstrap."""
        if (gain := self.score(challenger) - self.score(holder)) <= 0:
            return False
        units = np.arange(len(self.weights)) if self.groups is None else self.groups
        draws = np.random.default_rng(0).exponential(size=(RESAMPLES, units.max() + 1))[:, units]
        judges = [replace(self, weights=self.weights * draw) for draw in draws]
        return bool(gain > errors * np.std([j.score(challenger) - j.score(holder) for j in judges]))


@dataclass(kw_only=True)
class ValueJudge(Judge):
    """Judges standardised numbers, by default by their squared error."""

    scaler: Scaler
    ndim: int

    def row_losses(self, outputs: Tensor) -> Tensor:
        return (outputs - self.targets).square().mean(-1)

    def _scored(self, outputs: Tensor) -> float:
        predicted, actual = (
            self.scaler.inverse(part.numpy()[..., None])[:, 0 if self.ndim == 1 else slice(None), 0]
            for part in (outputs, self.targets)
        )
        return self._ask(_Numbers(), predicted, actual)


@dataclass(kw_only=True)
class ClassJudge(Judge):
    """Judges logits, once ``offset`` is added, by default by their log-loss.

    With ``present_only``, the scorer sees only the classes that the rows hold.
    """

    classes: np.ndarray
    offset: Tensor | float = 0.0
    present_only: bool = False

    @property
    def codes(self) -> np.ndarray:
        return self.targets.argmax(1).numpy()

    def row_losses(self, outputs: Tensor) -> Tensor:
        return -((outputs + self.offset).log_softmax(-1) * self.targets).sum(-1)

    def answers(self, outputs: Tensor) -> Tensor:
        return (outputs + self.offset).softmax(-1)

    def _scored(self, outputs: Tensor) -> float:
        shown = np.unique(self.codes) if self.present_only else np.arange(len(self.classes))
        shares = (outputs + self.offset)[:, shown].double().softmax(1).numpy()
        labels = self.classes[self.codes]
        return self._ask(_Answers(self.classes[shown]), shares, labels)

    def workable(self) -> "ClassJudge":
        """This judge, or the nearest whose score is defined although the rows lack a class."""
        present = np.unique(self.codes)
        if len(present) == len(self.classes):
            return self
        get_scorer(self.scoring)  # A misspelt name is an error all the same.
        if self._is_defined():
            return self
        if len(present) > 1 and (narrowed := replace(self, present_only=True))._is_defined():
            return narrowed
        warnings.warn(
            f"scoring={self.scoring!r} is undefined on validation rows that hold only the classes "
            f"{self.classes[present]}, so the search uses the log-loss. Pass cv or "
            "validation_data with rows of every class.",
            stacklevel=4,
        )
        return replace(self, scoring=None)

    def _is_defined(self) -> bool:
        with warnings.catch_warnings(action="ignore"):
            try:
                return bool(np.isfinite(self.score(self.targets)))
            except ValueError:
                return False


def make_judge(held: Cases, rows: np.ndarray, scoring: Any, offset: np.ndarray | None) -> Judge:
    """The judge of some rows of ``held``."""
    targets, groups = held.answers.cpu()[rows], held.split_groups
    own = dict[str, Any](weights=held.weights[rows], scoring=scoring)
    if groups is not None and len(names := np.unique(groups[rows])) > 1:
        own["groups"] = np.searchsorted(names, groups[rows])
    if held.target_scaler is not None:
        return ValueJudge(targets=targets, scaler=held.target_scaler, ndim=held.target_ndim, **own)
    if offset is not None:
        own["offset"] = torch.tensor(offset, dtype=torch.float32)
    return ClassJudge(targets=targets, classes=held.classes, **own).workable()
