"""Learning from a stream: the TimeDC paper's Tables 5 and 11, drift, and classes that arrive."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from examples.benchmarks.datasets import Pair, Series, load_classification, load_forecasting
from examples.benchmarks.forecasters import Figures, score_windows, standard_fraction
from examples.benchmarks.harness import Cell, Options, Table, timed
from examples.benchmarks.reporting import conditions, markdown, summary
from sktsdc import CoresetCondenser, LDTClassifier, TimeDCCondenser, TSFEForecaster, make_windows

TUNING, RANDOM, CONDENSED = METHODS = "Fine-tuning", "Random replay", "Condensed replay"
N_SERIES = 50

STEPS = 96, 96  # look-back and horizon
BASE_SHARE, PART_ENDS = 0.7, (0.7, 0.8, 1.0)
STAGES = "B0", "B1", "I"

DRIFT_DATASET = "drift"
REGIMES = (24, 12), (17, 7), (31, 10)  # the periods of two cycles
DRIFT_STEPS = 48, 24  # look-back and horizon
DRIFT_CHANNELS, DRIFT_NOISE = 3, 0.3
FIRST_ROWS, TEST_ROWS = 2000, 1000
REGIME_UPDATES, UPDATE_WINDOWS = 10, 168
DRIFT_SETTINGS = {"max_steps": 30, "teacher_steps": 30, "n_experts": 1}  # it runs twenty-one times

CLASS_DATASET = "PenDigits"
ARRIVALS, BATCHES = 5, 4  # groups of new classes, and the updates that each lasts
CHECKPOINTS = range(BATCHES, ARRIVALS * BATCHES + 1, BATCHES)
UPDATE_SETTINGS = {"max_steps": 100, "n_experts": 1}  # it runs twenty times


def make_memory(method: str, seed: int, **timedc: Any) -> Any:
    """Return the unfitted condenser whose set a method replays, or None."""
    shared: dict[str, Any] = {"n_series": N_SERIES, "device": "cpu", "random_state": seed}
    memories = {RANDOM: CoresetCondenser(**shared), CONDENSED: TimeDCCondenser(**shared, **timedc)}
    return memories.get(method)


def split_stream(series: Series) -> list[Series]:
    """Return the base and the incremental set, both in the scale of the base's training part."""
    cut = int(BASE_SHARE * len(series.values))
    train = series.values[: int(PART_ENDS[0] * cut)].astype(float)
    values = (series.values - train.mean(0)) / np.where(train.std(0), train.std(0), 1)
    return [
        Series(part, tuple(int(end * len(part)) for end in PART_ENDS), series.season)
        for part in np.split(values.astype(np.float32), [cut])
    ]


def _learn(model: TSFEForecaster, part: Series, replay: Any = None) -> TSFEForecaster:
    model.set_params(validation_fraction=standard_fraction(part, *STEPS))
    return model.partial_fit(*part.windows("train+valid", *STEPS), replay=replay)


def _errors(model: TSFEForecaster, part: Series, stage: str) -> Figures:
    errors = score_windows(model.predict, part.windows("test", *STEPS))
    return {f"mae_{stage}": errors["mae"], f"rmse_{stage}": errors["mse"] ** 0.5}


@lru_cache(maxsize=1)
def _base_model(data: Path, dataset: str, seed: int) -> tuple[TSFEForecaster, Figures]:
    """Every method updates the same model, so they share B0."""
    base, _ = split_stream(load_forecasting(data, dataset))
    model = _learn(TSFEForecaster(device="cpu", random_state=seed), base)
    return model, _errors(model, base, "B0")


def measure_update(data: Path, dataset: str, method: str, seed: int) -> Figures:
    """Train on the base set, update on the incremental set, and return the errors on both."""
    base, incremental = split_stream(load_forecasting(data, dataset))
    model, before = _base_model(data, dataset, seed)
    replay = None
    if (memory := make_memory(method, seed)) is not None:
        replay = memory.fit(*base.windows("train", *STEPS)).condensed_set_
    model = _learn(deepcopy(model), incremental, replay)
    return _errors(model, base, "B1") | _errors(model, incremental, "I") | before


def regime_windows(periods: tuple[int, ...], rows: int, rng: np.random.Generator) -> Pair:
    """Return the windows of noisy cycles, each with a random phase in each channel."""
    time = np.arange(rows)[:, None]
    cycles = [
        np.sin(2 * np.pi * (time / period + rng.random(DRIFT_CHANNELS))) for period in periods
    ]
    noise = rng.normal(0, DRIFT_NOISE, (rows, DRIFT_CHANNELS))
    return make_windows(np.sum(cycles, axis=0) + noise, *DRIFT_STEPS)


def measure_drift(method: str, seed: int) -> Figures:
    """Fit on one regime and update through the others; return each one's MSE as each ends."""
    rng = np.random.default_rng(seed)
    tests = [regime_windows(periods, TEST_ROWS, rng) for periods in REGIMES]
    model = TSFEForecaster(device="cpu", random_state=seed)
    memory = make_memory(method, seed, **DRIFT_SETTINGS)
    figures, replay = {}, None
    for stage, periods in enumerate(REGIMES):
        rows = REGIME_UPDATES * UPDATE_WINDOWS + sum(DRIFT_STEPS) - 1 if stage else FIRST_ROWS
        X, y = regime_windows(periods, rows, rng)
        size = UPDATE_WINDOWS if stage else len(X)
        for start in range(0, len(X), size):
            batch = X[start : start + size], y[start : start + size]
            model.partial_fit(*batch, replay=replay)
            if memory is not None:
                replay = memory.partial_fit(*batch).condensed_set_
        for regime, test in enumerate(tests[: stage + 1]):
            figures[f"mse_{stage}_{regime}"] = score_windows(model.predict, test)["mse"]
    return figures


def arriving_batches(y: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield each update's rows. A group of classes comes for some updates, and never again."""
    rng = np.random.default_rng(seed)
    for classes in np.array_split(rng.permutation(np.unique(y)), ARRIVALS):
        yield from np.array_split(rng.permutation(np.flatnonzero(np.isin(y, classes))), BATCHES)


def measure_arrivals(data: Path, dataset: str, method: str, seed: int) -> Figures:
    """Follow a stream of new classes, and return accuracies on the classes seen so far."""
    X, y, X_test, y_test = load_classification(data, dataset)
    model = LDTClassifier(device="cpu", random_state=seed)
    memory = make_memory(method, seed, **UPDATE_SETTINGS)

    def accuracy(fitted: LDTClassifier) -> float:
        seen = np.isin(y_test, fitted.classes_)
        return 100 * fitted.score(X_test[seen], y_test[seen])

    figures, replay, seconds = {}, None, []
    for update, rows in enumerate(arriving_batches(y, seed), 1):
        model.partial_fit(X[rows], y[rows], replay=replay)
        if memory is not None:
            seconds.append(timed(memory.partial_fit, X[rows], y[rows])[1])
            replay = memory.condensed_set_
        if update in CHECKPOINTS:
            figures[f"accuracy_{update}"] = accuracy(model)
    if memory is None:
        return figures
    return figures | {
        "running_set": accuracy(clone(model).fit(replay)),
        "one_shot": accuracy(clone(model).fit(clone(memory).fit(X, y).condensed_set_)),
        "fold_seconds": np.mean(seconds),
    }


def plan(options: Options) -> list[Cell]:
    """The streams of twenty updates cost most, so by default they run for one seed."""
    cells = []
    long_streams: dict[str, Callable[[str, int], Figures]] = {
        DRIFT_DATASET: measure_drift,
        CLASS_DATASET: partial(measure_arrivals, options.data, CLASS_DATASET),
    }
    for seed in options.seeds or (0, 1):
        for dataset in options.datasets or ("ETTh1", "weather", *long_streams):
            if dataset in long_streams and seed and not options.seeds:
                continue
            measure = long_streams.get(dataset, partial(measure_update, options.data, dataset))
            cells += [Cell("streams", dataset, m, seed, partial(measure, m, seed)) for m in METHODS]
    return cells


def _report_updates(results: pd.DataFrame) -> str:
    means = results.groupby(["dataset", "method"], sort=False).mean(numeric_only=True)
    columns: dict[str, tuple[pd.Series, str]] = {}
    for metric in ("mae", "rmse"):
        columns |= {f"{metric.upper()} {s}": (means[f"{metric}_{s}"], ".3f") for s in STAGES}
        forgetting = means[f"{metric}_B1"] - means[f"{metric}_B0"]
        columns[f"{metric.upper()} B1 - B0"] = forgetting, "+.4f"
    labels = [", ".join(key) for key in means.index]
    table = summary({title: (v.set_axis(labels), spec) for title, (v, spec) in columns.items()})
    return (
        f"{table}\n\nB0 and B1 are errors on the base set before and after the update, and I on "
        "the incremental set; B1 - B0 is forgetting. The sets split 7:3 and each 7:1:2, in the "
        f"scale of the base's training part. Look-back {STEPS[0]}, horizon {STEPS[1]}. Both "
        f"replays store {N_SERIES} windows (the paper: 500). validation_fraction is set to give "
        f"that split; other settings are the defaults. {conditions(results)}"
    )


def _report_drift(results: pd.DataFrame) -> str:
    titles = {
        f"mse_{stage}_{regime}": f"{'ABC'[regime]}, update {stage * REGIME_UPDATES}"
        for stage in range(len(REGIMES))
        for regime in range(stage + 1)
    }
    means = results.groupby("method", sort=False).mean(numeric_only=True)
    table = means[list(titles)].rename(columns=titles).rename_axis("Generated drift")
    return (
        f"{markdown(table, '.3f')}\n\nTest MSE on regimes A, B and C, with cycles of the periods "
        f"{REGIMES}; the noise alone gives {DRIFT_NOISE**2:.2f}. The model is fitted on "
        f"{FIRST_ROWS} rows of A; B and C each bring {REGIME_UPDATES} updates of {UPDATE_WINDOWS} "
        f"windows. Look-back {DRIFT_STEPS[0]}, horizon {DRIFT_STEPS[1]}. Both replays store "
        f"{N_SERIES} windows; TimeDC has {DRIFT_SETTINGS}. {conditions(results)}"
    )


def _report_arrivals(results: pd.DataFrame) -> str:
    titles = {f"accuracy_{update}": f"Update {update}" for update in CHECKPOINTS} | {
        "running_set": "Student of the last set",
        "one_shot": "Student of a one-shot set",
        "fold_seconds": "Folding in a batch, s",
    }
    means = results.groupby("method", sort=False).mean(numeric_only=True)
    table = means.reindex(columns=list(titles)).rename(columns=titles).rename_axis(CLASS_DATASET)
    return (
        f"{markdown(table, '.1f')}\n\nTest accuracy in % on the classes seen so far. Two new "
        f"classes come every {BATCHES} updates, and earlier ones never return. Both replays store "
        f"{N_SERIES} series. The model and the fresh students are default LDTs; TimeDC has "
        f"{UPDATE_SETTINGS}, in one shot too. {conditions(results)}"
    )


def report(results: pd.DataFrame) -> str:
    arriving = results["dataset"] == CLASS_DATASET
    drifting = results["dataset"] == DRIFT_DATASET
    parts = (
        (_report_updates, results[~arriving & ~drifting]),
        (_report_drift, results[drifting]),
        (_report_arrivals, results[arriving]),
    )
    return "\n\n".join(render(part) for render, part in parts if len(part))


TABLES = {"streams": Table(plan, report)}
