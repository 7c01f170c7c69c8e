"""A search over a slow learner's settings: on all the rows, and after condensing them once."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.model_selection import ParameterGrid, train_test_split

from examples.benchmarks.condensers import CONDENSERS, RANDOM, TIMEDC, warm_up_condensers
from examples.benchmarks.datasets import load_classification
from examples.benchmarks.harness import Cell, Options, Table, timed
from examples.benchmarks.reporting import by_method, conditions, summary, time_ratios
from examples.benchmarks.students import ALL_DATA, flatten
from sktsdc.evaluation.measuring import timed_condense

N_SERIES, N_TREES, VALIDATION_SHARE = 200, 45, 0.2
CANDIDATES = ParameterGrid(
    {"learning_rate": [0.03, 0.1, 0.3], "max_depth": [2, 3, 4, 6], "subsample": [0.7, 1.0]}
)


def measure_search(options: Options, dataset: str, method: str, seed: int) -> dict[str, Any]:
    """Pick a candidate on real validation rows, and test it after a refit on all the data."""
    X, y, X_test, y_test = load_classification(options.data, dataset)
    X_train, X_valid, y_train, y_valid = train_test_split(
        X, y, test_size=VALIDATION_SHARE, stratify=y, random_state=seed
    )
    condense_seconds = 0.0
    if method != ALL_DATA:
        warm_up_condensers()
        condenser = CONDENSERS[method](n_series=N_SERIES, device="cpu")
        condensed, condense_seconds = timed_condense(condenser, X_train, y_train, seed)
        X_train, y_train = condensed.X, condensed.y

    def accuracy(params: dict[str, Any], *parts: np.ndarray) -> float:
        model = GradientBoostingClassifier(n_estimators=N_TREES, random_state=seed, **params)
        return 100 * model.fit(flatten(parts[0]), parts[1]).score(flatten(parts[2]), parts[3])

    scores, search_seconds = timed(
        lambda: [accuracy(params, X_train, y_train, X_valid, y_valid) for params in CANDIDATES]
    )
    pick = CANDIDATES[int(np.argmax(scores))]
    return {
        "accuracy": accuracy(pick, X, y, X_test, y_test),
        "seconds": condense_seconds + search_seconds,
        "condense_seconds": condense_seconds,
        "pick": pick,
        "validation_accuracies": scores,
    }


def plan(options: Options) -> list[Cell]:
    return [
        Cell("model-selection", *key, partial(measure_search, options, *key))
        for seed in options.seeds or (0,)
        for dataset in options.datasets or ("PenDigits",)
        for key in [(dataset, method, seed) for method in (TIMEDC, ALL_DATA, RANDOM)]
    ]


def report(results: pd.DataFrame) -> str:
    table = summary(
        {
            "Pick's test accuracy, %": (by_method(results, "accuracy").mean(), ".2f"),
            "Condense, s": (by_method(results, "condense_seconds").sum(), ".1f"),
            "Condense and search, s": (by_method(results, "seconds").sum(), ".1f"),
            "Speed-up": (1 / time_ratios(results, "seconds", ALL_DATA), ".1f"),
        }
    )
    picks = "\n".join(
        f"- {run.dataset}, {run.method}, seed {run.seed}: {run.pick}"
        for run in results.itertuples()
    )
    note = (
        f"{len(CANDIDATES)} candidates of GradientBoostingClassifier with {N_TREES} rounds, fitted "
        f"on all the training rows or on {N_SERIES} series, and scored on the same real validation "
        "rows. Each pick is refitted on all the data, which is not timed."
    )
    return f"{table}\n\n{picks}\n\n{note} {conditions(results)}"


TABLES = {"model-selection": Table(plan, report)}
