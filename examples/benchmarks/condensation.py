"""The tables of condensation for classification."""

from functools import partial
from typing import Any

import pandas as pd

from examples.benchmarks import classification
from examples.benchmarks.condensers import (
    BASELINE_VARIANTS,
    PER_CLASS,
    RANDOM,
    TIMEDC,
    condensed_set,
)
from examples.benchmarks.datasets import SUITES
from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import by_method, conditions, markdown, summary, time_ratios
from examples.benchmarks.students import ALL_DATA, student_cells
from sktsdc.evaluation.measuring import gap_closed

TASK, BUDGET = "classification", 50
METHODS = (ALL_DATA, RANDOM, "Herding", "K-Center", "k-means", "Medoids", "DC", "MTT", TIMEDC)
PAIR = ["dataset", "student"]


def _suite(options: Options) -> Any:
    return options.datasets or SUITES["condensation"]


def plan_condensation(options: Options) -> list[Cell]:
    return student_cells(options, TASK, _suite(options), METHODS, [BUDGET], seeds=(0, 1, 2))


def plan_variants(options: Options) -> list[Cell]:
    methods = ALL_DATA, RANDOM, "DC", "MTT", *BASELINE_VARIANTS, TIMEDC
    return student_cells(options, TASK, _suite(options), methods, [BUDGET])


def plan_per_class(options: Options) -> list[Cell]:
    methods = ALL_DATA, RANDOM, "k-means", TIMEDC
    return student_cells(options, TASK, _suite(options), methods, list(PER_CLASS))


def plan_ecg200(options: Options) -> list[Cell]:
    datasets = options.datasets or ["ECG200"]
    return student_cells(options, TASK, datasets, METHODS, [BUDGET], ["TSFE"])


def _fit_time(options: Options, dataset: str, seed: int) -> dict[str, Any]:
    costs = condensed_set(options, TASK, dataset, TIMEDC, BUDGET, seed)[1]
    return {"fit_seconds": costs["condense_seconds"], "threads": costs["condense_threads"]}


def plan_time(options: Options) -> list[Cell]:
    cells = []
    for hydra in classification.plan("condensation", [classification.HYDRA], (0,), options):
        measure = partial(_fit_time, options, hydra.dataset, hydra.seed)
        cells += [Cell("condensation-time", hydra.dataset, TIMEDC, hydra.seed, measure), hydra]
    return cells


def by_pair(results: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Return a figure's mean over seeds for each dataset and student, a column for each method."""
    table = results.groupby([*PAIR, "method"], sort=False)[figure].mean().unstack()
    order = pd.MultiIndex.from_frame(results[PAIR].drop_duplicates())
    return table.reindex(index=order, columns=results["method"].unique())


def gaps(means: pd.Series) -> pd.Series:
    """Return the gap that each method's mean score closes; NaN while either end is missing."""
    ends = means.reindex([RANDOM, ALL_DATA])
    return gap_closed(means, ends[RANDOM], ends[ALL_DATA])


def _fit_seconds(results: pd.DataFrame) -> dict[str, tuple[pd.Series, str]]:
    """A column for each number of threads, since sets may come from different runs."""
    sets = results[results["method"] != ALL_DATA]
    if sets.empty:
        return {}
    return {
        f"Fit, s (threads: {threads:.0f})": (
            by_method(made, "condense_seconds").reindex(sets["dataset"].unique()).sum(skipna=False),
            ".1f",
        )
        for threads, made in sets.groupby("condense_threads")
    }


def _accuracy(results: pd.DataFrame) -> str:
    stored = by_pair(results, "accuracy")
    common = stored.dropna()
    means = common.mean()
    to_random = common.sub(common.reindex(columns=[RANDOM])[RANDOM], axis=0)
    seeds = results.groupby(["method", *PAIR], sort=False).size().groupby("method", sort=False)
    overall = {
        "Accuracy, %": (means, ".1f"),
        "Gap closed": (gaps(means), ".0%"),
        "Worst against random": (to_random.min(), "+.1f"),
        **_fit_seconds(results),
        "Fewest seeds": (seeds.min(), ".0f"),
        "Most seeds": (seeds.max(), ".0f"),
    }
    by_dataset = stored.groupby("dataset", sort=False).agg(lambda s: s.mean(skipna=False))
    by_student = common.groupby("student", sort=False).mean()
    parts = [summary(overall), markdown(by_dataset.rename_axis("Dataset"), ".1f")]
    if len(common):
        parts.append(markdown(by_student.rename_axis("Student"), ".1f"))
    return "\n\n".join([*parts, f"Means are over {len(common)} pairs of dataset and student."])


def report_condensation(results: pd.DataFrame) -> str:
    note = (
        "Students get hard labels and no scoring sample; on all the data they run with seed 0. "
        "The gap closed is that of the means, the worst difference is in points over the pairs, "
        "and a condenser's seconds are summed over the datasets."
    )
    return f"{_accuracy(results)} {note} {conditions(results)}"


def report_per_class(results: pd.DataFrame) -> str:
    parts = [
        f"{budget}:\n\n{_accuracy(rows)}"
        for budget in PER_CLASS
        if len(rows := results[results["setting"].isin([budget, ""])])
    ]
    return "\n\n".join([*parts, f"A small class may have fewer series. {conditions(results)}"])


def report_ecg200(results: pd.DataFrame) -> str:
    table = summary(
        {
            "Accuracy, %": (by_method(results, "accuracy").mean(skipna=False), ".1f"),
            "Macro precision, %": (by_method(results, "precision").mean(skipna=False), ".1f"),
            **_fit_seconds(results),
        }
    )
    datasets = ", ".join(results["dataset"].unique())
    return f"{table}\n\nTSFEClassifier on {BUDGET} series of {datasets}. {conditions(results)}"


def report_time(results: pd.DataFrame) -> str:
    parts = results.reindex(columns=["fit_seconds", "predict_seconds"])
    results = results.assign(seconds=parts.sum(axis=1))
    table = by_method(results, "seconds")
    table.loc["**Sum**"] = table.dropna().sum(min_count=1)
    table.loc["**Over Hydra's**"] = time_ratios(results, "seconds", classification.HYDRA)
    note = f"TimeDC's fit of {BUDGET} series, and Hydra's fit and predict."
    return f"{markdown(table.rename_axis('Seconds'), '.2f')}\n\n{note} {conditions(results)}"


TABLES = {
    "condensation": Table(plan_condensation, report_condensation),
    "dc-and-mtt": Table(plan_variants, report_condensation),
    "condensation-time": Table(plan_time, report_time),
    "per-class": Table(plan_per_class, report_per_class),
    "ecg200": Table(plan_ecg200, report_ecg200),
}
