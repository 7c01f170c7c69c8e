"""What a GPU would be asked to do, counted on the tests' simulated device."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from examples.benchmarks.datasets import load_classification, load_forecasting
from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import markdown
from sktsdc import AutoLDTClassifier, LDTClassifier, TimeDCCondenser, TSFEForecaster
from sktsdc.datasets import make_classification_series
from tests.support.simulated_gpu import KINDS, simulated

LOOKBACK, HORIZON = 336, 96
SHORT_LENGTH = 12  # the simulated device's chunks have to fit the host's memory
# Both are multiples of the steps between a condenser's costlier terms, and prepare alike.
STEPS = 150, 200


def _counted(call: Callable[..., Any], *args: Any) -> dict[str, Any]:
    with simulated() as counts:
        call(*args)
    return {kind: counts[kind] for kind in KINDS} | {"lines": counts.by_line}


def _fit(model: Any, data: Path, dataset: str) -> dict[str, Any]:
    return _counted(model.fit, *load_classification(data, dataset)[:2])


def _predict(model: Any, data: Path, dataset: str) -> dict[str, Any]:
    X, y, X_test, _ = load_classification(data, dataset)
    _counted(model.fit, X, y)
    return _counted(model.predict, X_test)


def _many_rows(n_rows: int, model: Any, data: Path, dataset: str) -> dict[str, Any]:
    X, y = make_classification_series(n_rows, length=SHORT_LENGTH, random_state=0)
    return _counted(model.set_params(max_steps=1).fit, X, y)


def _forecast(model: Any, data: Path, dataset: str) -> dict[str, Any]:
    windows = load_forecasting(data, dataset).windows("train+valid", LOOKBACK, HORIZON)
    return _counted(model.fit, *windows)


def _step(model: Any, data: Path, dataset: str) -> dict[str, Any]:
    few, more = (_fit(model.set_params(n_series=50, max_steps=n), data, dataset) for n in STEPS)
    lines = {kind: more["lines"][kind] - few["lines"][kind] for kind in KINDS}
    return {k: (more[k] - few[k]) / (STEPS[1] - STEPS[0]) for k in KINDS} | {"lines": lines}


CALLS: dict[str, tuple[str, Any, Callable[..., dict[str, Any]]]] = {
    "LDTClassifier.fit": ("Wafer", LDTClassifier, _fit),
    "LDTClassifier.predict": ("Wafer", LDTClassifier, _predict),
    "LDTClassifier.fit, one step": ("5,000 rows", LDTClassifier, partial(_many_rows, 5000)),
    "The same": ("50,000 rows", LDTClassifier, partial(_many_rows, 50_000)),
    "AutoLDTClassifier.fit": ("Wafer", AutoLDTClassifier, _fit),
    "TSFEForecaster.fit": ("ETTh1", TSFEForecaster, _forecast),
    "TimeDCCondenser.fit": ("TwoPatterns", TimeDCCondenser, _fit),
    "One condensing step": ("TwoPatterns", TimeDCCondenser, _step),
}


def plan(options: Options) -> list[Cell]:
    return [
        Cell("launches", dataset, name, seed, partial(count, model, options.data, dataset))
        for seed in options.seeds or (0,)
        for name, (dataset, kind, count) in CALLS.items()
        for model in [kind(device="sim", random_state=seed)]
        if dataset in (options.datasets or [dataset])
    ]


def report(results: pd.DataFrame) -> str:
    calls = results["method"] + ", " + results["dataset"]
    table = results[list(KINDS)].groupby(calls, sort=False).mean().rename(columns=str.capitalize)
    return (
        f"{markdown(table.rename_axis(None), ',.0f')}\n\nThe simulated device has 8 GB free. A "
        f"condensing step is the mean of those between fits of {STEPS[0]} and {STEPS[1]} steps, "
        f"for 50 series. The generated rows have {SHORT_LENGTH} steps. Look-back {LOOKBACK}, "
        f"horizon {HORIZON}. Each stored result names the lines behind its counts."
    )


TABLES = {"launches": Table(plan, report)}
