"""Scorers for forecasts, whose targets scikit-learn's metrics refuse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from sktsdc.data import chunks, read_targets
from sktsdc.evaluation.origins import forecasts, rolling_windows

# The power of each absolute error, and the power of their mean.
METRICS = {"mse": (2, 1.0), "mae": (1, 1.0), "rmse": (2, 0.5)}


@dataclass(frozen=True)
class ForecastScorer:
    """The negated error over all observed targets; see `forecast_scorer`."""

    metric: str

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        inner, outer = METRICS[self.metric]
        pairs = forecasts(*rolling_windows(estimator, X)) if y is None else _pairs(estimator, X, y)
        total, count = 0.0, 0
        for actual, forecast in pairs:
            # Only a missing target is skipped: a NaN forecast has to spoil the score.
            errors = np.subtract(forecast, actual, dtype=float)[~np.isnan(actual)]
            total, count = total + float(np.sum(np.abs(errors) ** inner)), count + errors.size
        if not count:
            raise ValueError("Every target is NaN. Pass at least one observed value.")
        return -((total / count) ** outer)


def _pairs(estimator: Any, X: Any, y: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    targets, _ = read_targets(y, len(X))
    for part in chunks(len(targets), targets[0].size):
        actual, forecast = targets[part], np.asarray(estimator.predict(_safe_indexing(X, part)))
        if forecast.squeeze().shape != actual.squeeze().shape:
            raise ValueError(
                f"Each case of y has shape {actual.shape[1:]}, but its forecast has "
                f"{forecast.shape[1:]}. Pass targets shaped like those in fit."
            )
        yield actual, forecast.reshape(actual.shape)


def forecast_scorer(metric: str = "mse") -> ForecastScorer:
    """Return a scorer for the ``scoring`` of `GridSearchCV`, `cross_val_score` and the like.

    It takes windows with targets of up to three axes, in which NaN is skipped, or a dated frame
    without ``y``, which it scores at every rolling origin.

    Parameters
    ----------
    metric : {"mse", "mae", "rmse"}, default="mse"
        Pooled over cases, targets and steps, in the units of the forecasts.

    Returns
    -------
    callable
        ``scorer(estimator, X, y=None)`` gives the negated error, so that greater is better.

    Notes
    -----
    Split a dated frame with `TimeSeriesSplit`, after sorting a long one by time. Each test fold
    needs ``lookback + horizon`` steps. Overlapping windows need
    ``TimeSeriesSplit(gap=horizon - 1)`` or more, or training would see the test targets.

    Examples
    --------
    >>> from sktsdc import TSFEForecaster
    >>> from sktsdc.datasets import make_forecasting_frame
    >>> frame = make_forecasting_frame(300, random_state=0)
    >>> model = TSFEForecaster(horizon=6, max_steps=6).fit(frame[:200])
    >>> forecast_scorer("mae")(model, frame[200:]) < 0
    True
    """
    if metric not in METRICS:
        raise ValueError(f"metric={metric!r} is unknown. Pass one of {list(METRICS)}.")
    return ForecastScorer(metric)
