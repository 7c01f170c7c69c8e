"""Each public estimator and function, and each way in which a user reaches it."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from examples.benchmarks.harness import timed
from examples.benchmarks.schedules import FORECASTER, SHORT, make_short
from sktsdc import CondensedSet, CondensingSampler, TrainOnCondensed, export_onnx, make_windows
from sktsdc.datasets import make_classification_series, make_forecasting_frame
from sktsdc.evaluation import backtest, compare_condensers, forecast_scorer


class Size(NamedTuple):
    """Rows and steps of a collection; a long series has `STEPS_A_ROW` windows for each row."""

    rows: int
    length: int


SIZES = {"small": Size(110, 37), "larger": Size(430, 150)}
STEPS_A_ROW, HORIZON, PANEL_SERIES, FOLDS = 10, 12, 5, 2
ARRAY, FRAME, LONG, RAGGED = "array", "frame", "long frame", "ragged list"
PIPELINE, GRID, SAVED = "Pipeline", "grid search", "save and load"
WAYS = ARRAY, FRAME, RAGGED, PIPELINE, GRID, SAVED
TIMEDC_FORECASTING = "TimeDCCondenser, forecasting"
FORECASTING = FORECASTER, TIMEDC_FORECASTING
ESTIMATORS = *SHORT, TIMEDC_FORECASTING, "TrainOnCondensed", "CondensingSampler"
PLOTS_OF_FITS = {"plot_losses": "TimeDCCondenser", "plot_search": "AutoLDTClassifier"}
PLOTS = {
    **dict.fromkeys(("plot_condensed", "plot_spectra", "plot_tsne"), (ARRAY, FRAME, RAGGED)),
    **dict.fromkeys(("plot_budget", *PLOTS_OF_FITS), (ARRAY,)),
    "plot_forecast": (FRAME,),
}
DEPENDENCIES = "pandas, sklearn.base, skorch, torch"

Timer = Callable[[Size, int], float]


def _make(name: str, seed: int) -> Any:
    if name == "TrainOnCondensed":
        return TrainOnCondensed(_make("TSFEClassifier", seed), _make("CoresetCondenser", seed))
    if name == "CondensingSampler":
        return CondensingSampler(_make("CoresetCondenser", seed))
    return make_short(name.split(",")[0], seed)


def _frame(size: Size, seed: int, n_series: int = 1) -> pd.DataFrame:
    """One channel, with the same number of windows however many series it is split into."""
    steps = STEPS_A_ROW * size.rows // n_series + size.length + HORIZON - 1
    return make_forecasting_frame(steps, 1, n_series=n_series, random_state=seed)


def _problem(name: str, way: str, size: Size, seed: int) -> tuple[Any, Any, Any]:
    """The unfitted estimator, and the same task in the form that `way` names."""
    model = _make(name, seed)
    if name not in FORECASTING:
        X, y = make_classification_series(size.rows, 1, size.length, random_state=seed)
        X = pd.DataFrame(X[:, 0]).add_prefix("t") if way == FRAME else X[:, 0]
    elif way in (FRAME, LONG):
        frame = _frame(size, seed, PANEL_SERIES if way == LONG else 1)
        return model.set_params(lookback=size.length, horizon=HORIZON), frame, None
    else:
        X, y = make_windows(_frame(size, seed)["y"].to_numpy(), size.length, HORIZON)
    if way == RAGGED:
        cuts = np.random.default_rng(seed).integers(size.length // 3, size=len(X))
        X = [row[None, cut:] for row, cut in zip(X, cuts, strict=True)]
    return make_pipeline(StandardScaler(), model) if way == PIPELINE else model, X, y


def _use(model: Any, X: Any, y: Any = None) -> float:
    """Call what follows `fit`, if anything does; shaped like a scorer."""
    for method in ("predict", "transform"):
        if hasattr(model, method):
            getattr(model, method)(X)
            break
    return 0.0


@cache
def _fitted(name: str, size: Size, seed: int) -> Any:
    model, X, y = _problem(name, ARRAY, size, seed)
    return model.fit(X, y)


def _through_file(save: Callable[[Path], Any], load: Callable[[Path], Any]) -> float:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "saved"
        return timed(save, path)[1] + timed(load, path)[1]


def _time_estimator(name: str, way: str, size: Size, seed: int) -> float:
    _fitted(name, SIZES["small"], seed)  # No way should pay for lazy imports.
    if way == SAVED:
        return _through_file(partial(joblib.dump, _fitted(name, size, seed)), joblib.load)
    model, X, y = _problem(name, way, size, seed)
    if way == GRID:
        search = GridSearchCV(model, {}, scoring=_use, cv=FOLDS, refit=False, error_score="raise")
        return timed(search.fit, X, y)[1] / FOLDS
    return timed(lambda: _use(model.fit(X, y), X))[1]


def _time_windows(way: str, size: Size, seed: int) -> float:
    frame = _frame(size, seed)
    return timed(make_windows, frame if way == FRAME else frame.to_numpy(), size.length, HORIZON)[1]


def _time_scorer(way: str, size: Size, seed: int) -> float:
    model, X, y = _problem(FORECASTER, way, size, seed)
    return timed(forecast_scorer(), model.fit(X, y), X, y)[1]


def _time_backtest(way: str, size: Size, seed: int) -> float:
    model, frame, _ = _problem(FORECASTER, LONG if way == LONG else FRAME, size, seed)
    if way == PIPELINE:
        model = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    return timed(partial(backtest, n_origins=2), model, frame)[1]


def _comparison(way: str, size: Size, seed: int) -> Callable[[], pd.DataFrame]:
    model, X, y = _problem("TSFEClassifier", way, size, seed)
    rivals = {"estimators": {"TSFE": model}, "condensers": {"own": _make("CoresetCondenser", seed)}}
    return partial(compare_condensers, X, y, **rivals, budgets=[10], n_repeats=1, random_state=seed)


def _time_comparison(way: str, size: Size, seed: int) -> float:
    return timed(_comparison(way, size, seed))[1]


def _plotted(name: str, way: str, size: Size, seed: int) -> tuple[Any, ...]:
    """The arguments of a function of `sktsdc.plot`."""
    if name == "plot_budget":
        return (_comparison(way, size, seed)(),)
    if name in PLOTS_OF_FITS:
        return (_fitted(PLOTS_OF_FITS[name], size, seed),)
    forecasts = name == "plot_forecast"
    model, X, y = _problem(FORECASTER if forecasts else "CoresetCondenser", way, size, seed)
    model.fit(X, y)
    return (X, model.predict(X)) if forecasts else (model, X)


def _time_plot(name: str, way: str, size: Size, seed: int) -> float:
    from matplotlib.figure import Figure

    from sktsdc import plot

    draw = partial(getattr(plot, name), ax=Figure().subplots())
    return timed(draw, *_plotted(name, way, size, seed))[1]


def _time_set(size: Size, seed: int) -> float:
    condensed = _fitted("CoresetCondenser", size, seed).condensed_set_
    return _through_file(condensed.save, CondensedSet.load)


def _time_export(size: Size, seed: int) -> float:
    return _through_file(partial(export_onnx, _fitted(FORECASTER, size, seed)), Path.read_bytes)


def _time_labelled(size: Size, seed: int) -> float:
    return timed(partial(make_classification_series, random_state=seed), size.rows, 1, size.length)[
        1
    ]


def _time_frame(n_series: int, size: Size, seed: int) -> float:
    return timed(_frame, size, seed, n_series)[1]


def _time_import(modules: str, size: Size, seed: int) -> float:
    command = [sys.executable, "-c", f"import {modules}"]
    return timed(partial(subprocess.run, check=True), command)[1]


def _each(timer: Callable[..., float], *ways: str) -> dict[str, Timer]:
    return {way: partial(timer, way) for way in ways}


# A subject's first way is its plainest, with which the others are compared.
SUBJECTS: dict[str, dict[str, Timer]] = {
    name: _each(partial(_time_estimator, name), *WAYS, *[LONG] * (name in FORECASTING))
    for name in ESTIMATORS
} | {
    "make_windows": _each(_time_windows, ARRAY, FRAME),
    "forecast_scorer": _each(_time_scorer, ARRAY, FRAME, LONG, RAGGED, PIPELINE),
    "backtest": _each(_time_backtest, FRAME, LONG, PIPELINE),
    "compare_condensers": _each(_time_comparison, ARRAY, FRAME, RAGGED),
    **{name: _each(partial(_time_plot, name), *ways) for name, ways in PLOTS.items()},
    "CondensedSet": {SAVED: _time_set},
    "make_classification_series": {ARRAY: _time_labelled},
    "make_forecasting_frame": {
        FRAME: partial(_time_frame, 1),
        LONG: partial(_time_frame, PANEL_SERIES),
    },
}
# The size of the data does not matter to these.
ONCE: dict[str, dict[str, Timer]] = {
    "export_onnx": {SAVED: _time_export},
    "import": {
        "dependencies alone": partial(_time_import, DEPENDENCIES),
        "sktsdc": partial(_time_import, "sktsdc"),
    },
}
