"""The large generated problems, and what is measured on each."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from examples.benchmarks.forecasters import Figures
from examples.benchmarks.isolation import isolated
from examples.benchmarks.schedules import FORECASTER, make_short
from sktsdc import CoresetCondenser, LDTClassifier, TimeDCCondenser, TSFEForecaster
from sktsdc.data import chunks
from sktsdc.datasets import make_classification_series, make_forecasting_frame

USUAL = {"rows": 500, "length": 96, "channels": 1, "classes": 5}
HORIZON = 24

RARE_CLASS, RARE_SHARE = 4, 0.002
SOURCE_ROWS, TEST_ROWS, FRESH_NOISE = 40_000, 1000, 0.1
TIMEDC, SHUFFLED, BALANCED = "TimeDC", "TimeDC, shuffled rows", "TimeDC, balanced allocation"
RANDOM = "Random rows"

TRAFFIC_STEPS, TRAFFIC_WINDOW = 17_544, {"lookback": 96, "horizon": 96}
CONDENSE_FIRST = "TimeDC, then TSFEForecaster"

# Without these, choosing the start and judging the set would set the peak, not the unroll.
UNROLL_ALONE = {"depth": 3, "init": "random", "movement": "free", "keep_best": False}
SHORT_LENGTH = 8


def _write_rows(path: Path, y: np.ndarray, X: np.ndarray, labels: np.ndarray, seed: int) -> None:
    """Write a series for each of `y`: one of its class in `X`, with fresh noise."""
    rng = np.random.default_rng(seed)
    members, counts = np.argsort(labels), np.bincount(labels)
    rows = members[(counts.cumsum() - counts)[y] + rng.integers(counts[y])]
    stored = np.lib.format.open_memmap(path, "w+", np.float32, (len(y), *X.shape[1:]))
    for part in chunks(len(y), X[0].size):
        drawn = X[rows[part]]
        stored[part] = drawn + FRESH_NOISE * rng.standard_normal(drawn.shape, np.float32)
    stored.flush()


def measure_memmap(method: str, n_rows: int, seed: int) -> Figures:
    """Condense a file that is sorted by class and ends in a rare one, and test a student."""
    X, labels = make_classification_series(SOURCE_ROWS + TEST_ROWS, random_state=seed)
    common = n_rows - round(RARE_SHARE * n_rows)
    y = np.minimum(np.arange(n_rows) * RARE_CLASS // common, RARE_CLASS)
    if method == SHUFFLED:
        y = np.random.default_rng(seed).permutation(y)
    condenser = (CoresetCondenser if method == RANDOM else TimeDCCondenser)(
        allocation="balanced" if method == BALANCED else "proportional",
        device="cpu",
        random_state=seed,
    )
    with TemporaryDirectory() as folder:
        path = Path(folder) / "series.npy"
        _write_rows(path, y, X[TEST_ROWS:].astype(np.float32), labels[TEST_ROWS:], seed)
        condenser, figures = isolated(condenser.fit, path, y)
    student = LDTClassifier(device="cpu", random_state=seed).fit(condenser.condensed_set_)
    right = student.predict(X[:TEST_ROWS]) == labels[:TEST_ROWS]
    rare = labels[:TEST_ROWS] == RARE_CLASS
    return figures | {"accuracy": 100 * right[~rare].mean(), "recall": 100 * right[rare].mean()}


def _forecast(model: Any, frame: Any) -> Any:
    return model.fit(frame).predict(frame)


def measure_traffic(method: str, n_channels: int, seed: int) -> Figures:
    """Fit on a dated frame as long as Traffic, and forecast its next rows."""
    shared: dict[str, Any] = {**TRAFFIC_WINDOW, "device": "cpu", "random_state": seed}
    model = TSFEForecaster(**shared)
    if method == CONDENSE_FIRST:
        model = make_pipeline(TimeDCCondenser(**shared), model)
    frame = make_forecasting_frame(TRAFFIC_STEPS, n_channels, random_state=seed)
    return isolated(_forecast, model, frame)[1]


def _labelled(size: dict[str, int], seed: int) -> tuple[np.ndarray, np.ndarray]:
    shape = (size[axis] for axis in ("rows", "channels", "length", "classes"))
    return make_classification_series(*shape, random_state=seed)


def measure_growth(name: str, axis: str, seed: int) -> Figures:
    """Fit an estimator at the usual size, with `axis` ten times as large if it names one."""
    size = {key: value * (10 if key == axis else 1) for key, value in USUAL.items()}
    if name != FORECASTER:
        return isolated(make_short(name, seed).fit, *_labelled(size, seed))[1]
    steps = size["rows"] + size["length"] + HORIZON - 1
    frame = make_forecasting_frame(steps, size["channels"], random_state=seed)
    return isolated(make_short(name, seed, lookback=size["length"], horizon=HORIZON).fit, frame)[1]


def measure_unroll(name: str, steps: int, seed: int) -> Figures:
    """Condense with a student that takes `steps` differentiable steps."""
    condenser = make_short(name, seed, unroll_steps=steps, **UNROLL_ALONE)
    return isolated(condenser.fit, *_labelled(USUAL, seed))[1]


def measure_predict(name: str, n_rows: int, seed: int) -> Figures:
    """Predict many short rows; the extra memory leaves out the result."""
    X, y = _labelled(USUAL | {"length": SHORT_LENGTH}, seed)
    model = make_short(name, seed).fit(X, X[..., -2:] if name == FORECASTER else y)
    many = np.random.default_rng(seed).standard_normal((n_rows, 1, SHORT_LENGTH), np.float32)
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "series.npy", many)
        result, figures = isolated(model.predict, path)
    return figures | {"extra_mb": figures["extra_mb"] - result.nbytes / 1e6}
