"""Forecast from the origins within a dated frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sktsdc.data import Windows, chunks, read_scoring


def rolling_windows(estimator: Any, frame: Any) -> tuple[Any, Windows]:
    """Return the forecaster in a fitted estimator, and its window at every origin of `frame`."""
    check_is_fitted(estimator)
    if hasattr(estimator, "best_estimator_"):
        return rolling_windows(estimator.best_estimator_, frame)
    if isinstance(estimator, Pipeline):
        passed = estimator[:-1].transform(frame) if len(estimator) > 1 else frame
        return rolling_windows(estimator[-1], passed)
    owner, source = type(estimator).__name__, getattr(estimator, "source_", None)
    if source is None or source.task != "forecasting":
        raise ValueError(
            f"{owner} does not forecast from a dated frame. Pass a TSFEForecaster or a Pipeline "
            "that ends in one, or score windows with their y (see make_windows)."
        )
    return estimator, read_scoring(frame, None, source, owner=owner)


def forecasts(forecaster: Any, windows: Windows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield actual values and forecasts, ``(cases, targets, horizon)``, a chunk at a time."""
    for part in chunks(len(windows), windows.X[0].size):
        history, actual = windows.take(part)
        yield actual, forecaster.predict(history).reshape(actual.shape)
