"""The linear peer: one ridge regression on centred windows, shared by all channels."""

from typing import Self

import numpy as np

from examples.benchmarks.datasets import Pair
from sktsdc.data import chunks

PENALTIES = np.logspace(-5, 1, 19)  # beside the mean squared error of a single-channel window
CHUNK_VALUES = 2**21


def moments(X: np.ndarray, y: np.ndarray) -> Pair:
    """Return the normal equations of windows less their level, as means over all of them."""
    gram, cross = np.zeros((X.shape[-1], X.shape[-1])), np.zeros((X.shape[-1], y.shape[-1]))
    for part in chunks(len(X), X[0].size, CHUNK_VALUES):
        inputs, targets = (a[part].astype(float, "C").reshape(-1, a.shape[-1]) for a in (X, y))
        level = inputs.mean(1, keepdims=True)
        inputs -= level
        gram += inputs.T @ inputs
        cross += inputs.T @ (targets - level)
    count = X.size // X.shape[-1]
    return gram / count, cross / count


class CentredRidge:
    """Forecast a window's level plus a linear map of the window less that level.

    Parameters
    ----------
    penalty : float, default=0.1
        Used when `fit` gets no validation windows.
    """

    def __init__(self, penalty: float = 0.1):
        self.penalty = penalty

    def fit(self, X: np.ndarray, y: np.ndarray, validation: Pair | None = None) -> Self:
        """Solve on every window, with the penalty of least squared error on `validation`."""
        gram, cross = moments(X, y)
        values, vectors = np.linalg.eigh(gram)
        rotated = vectors.T @ cross
        penalties = [self.penalty] if validation is None else PENALTIES
        solutions = [(vectors / (values + penalty)) @ rotated for penalty in penalties]
        best = 0
        if validation is not None:
            gram, cross = moments(*validation)
            best = int(np.argmin([np.sum(w * (gram @ w - 2 * cross)) for w in solutions]))
        self.penalty_, self.weights_ = float(penalties[best]), solutions[best].astype(X.dtype)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Map ``(..., lookback)`` to ``(..., horizon)``."""
        level = X.mean(-1, keepdims=True)
        return np.tensordot(X - level, self.weights_, 1) + level
