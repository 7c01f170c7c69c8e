"""The default Pipelines, beside all the data and a random subset."""

import pandas as pd

from examples.benchmarks import classification
from examples.benchmarks.condensation import BUDGET, gaps
from examples.benchmarks.condensers import LOOKBACK, RANDOM, TIMEDC
from examples.benchmarks.datasets import SUITES
from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import by_method, conditions, summary
from examples.benchmarks.students import (
    ALL_DATA,
    SCORING_SAMPLE,
    SOFT_LABELS,
    by_task,
    student_cells,
)

AUTO = "AutoLDT"
EXTRAS = (), (SCORING_SAMPLE,), (SOFT_LABELS,), (SOFT_LABELS, SCORING_SAMPLE)


def plan(options: Options) -> list[Cell]:
    datasets = by_task(options, classification=SUITES["condensation"], forecasting=["ETTh1"])
    labelled, series = datasets["classification"], datasets["forecasting"]
    whole = classification.plan("condensation", [AUTO], (0,), options)
    cells = [cell for cell in whole if cell.dataset in labelled]
    students = [" + ".join([AUTO, *extras]) for extras in EXTRAS]
    for dataset in labelled:
        cells += student_cells(options, "classification", [dataset], [RANDOM], [BUDGET], [AUTO])
        cells += student_cells(options, "classification", [dataset], [TIMEDC], [BUDGET], students)
    for methods, student in (
        ([ALL_DATA, RANDOM, TIMEDC], "TSFE"),
        ([TIMEDC], f"TSFE + {SCORING_SAMPLE}"),
    ):
        cells += student_cells(options, "forecasting", series, methods, [BUDGET], [student])
    return sorted(cells, key=lambda cell: cell.seed)


def _part(results: pd.DataFrame, figure: str, sign: int, spec: str) -> str:
    scores = by_method(results, figure)
    common = scores.dropna().index
    means = scores.loc[common].mean()
    columns = {name: (row, spec) for name, row in scores.iterrows()}
    columns |= {"Mean": (means, spec), "Gap closed": (gaps(sign * means), ".0%")}
    for title, seconds in (("Condense, s", "condense_seconds"), ("Fit, s", "fit_seconds")):
        columns[title] = by_method(results, seconds).loc[common].sum(min_count=1), ".1f"
    for title, threads in (("Condense threads", "condense_threads"), ("Fit threads", "threads")):
        columns[title] = by_method(results, threads).mean(), ".2g"
    return summary(columns)


def report(results: pd.DataFrame) -> str:
    known = results.reindex(columns=["student", "task"]).fillna("").astype(str)
    extras = known["student"].str.replace(r"^\w+", "", regex=True)
    results = results.assign(method=results["method"].replace(AUTO, ALL_DATA).astype(str) + extras)
    forecasts, parts = known["task"] == "forecasting", []
    if not forecasts.all():
        table = _part(results[~forecasts], "accuracy", 1, ".1f")
        parts += ["Accuracy of AutoLDTClassifier, %:", table]
    if forecasts.any():
        table = _part(results[forecasts], "mse", -1, ".3f")
        parts += [f"MSE of TSFEForecaster at look-back {LOOKBACK}:", table]
    note = (
        f"Sets have {BUDGET} series. The default Pipeline is TimeDC + {SCORING_SAMPLE}. Means and "
        "summed seconds are over the datasets that every row has."
    )
    return "\n\n".join([*parts, f"{note} {conditions(results)}"])


TABLES = {"pipeline": Table(plan, report)}
