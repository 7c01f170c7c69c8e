"""TimeDC with one part left out at a time."""

from collections.abc import Sequence

import pandas as pd

from examples.benchmarks.condensers import ABLATIONS, TIMEDC
from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import by_method, conditions, summary
from examples.benchmarks.students import STUDENTS, by_task, student_cells

# Each task's budget, figure and number format.
TASKS = {"classification": (50, "accuracy", ".2f"), "forecasting": (10, "mse", ".4f")}
# Experts are TSFEs, so this is the student that matching should help most.
NETWORK = "TSFE"
TITLES = {"accuracy": "Accuracy, %", "mse": "MSE"}
DATASETS = {
    "classification": ("SwedishLeaf", "MedicalImages", "TwoPatterns"),
    "forecasting": ("ETTh1",),
}


def plan(options: Options) -> list[Cell]:
    cells = [
        cell
        for task, datasets in by_task(options, **DATASETS).items()
        for cell in student_cells(
            options,
            task,
            datasets,
            [TIMEDC, *ABLATIONS],
            TASKS[task][:1],
            list(dict.fromkeys([*STUDENTS[task], NETWORK])),
            seeds=(0, 1, 2),
        )
    ]
    return sorted(cells, key=lambda cell: cell.seed)


def _scores(results: pd.DataFrame, students: Sequence[str], figure: str) -> pd.Series:
    """Each set's mean over the students; NaN while one is missing."""
    rows = results[results["student"].isin(students)]
    sets = rows.groupby(["dataset", "seed", "method"], sort=False)[figure].agg(["mean", "size"])
    return sets["mean"].where(sets["size"] == len(students))


def _differences(scores: pd.Series) -> pd.DataFrame:
    """Each variant's score less the default's on the same dataset and seed."""
    table = scores.unstack().reindex(columns=[TIMEDC, *ABLATIONS])
    return table.sub(table.pop(TIMEDC), axis=0).dropna(axis=1, how="all")


def _part(results: pd.DataFrame, task: str, figure: str, spec: str) -> str:
    scores = _scores(results, STUDENTS[task], figure)
    differences, network = _differences(scores), _differences(_scores(results, [NETWORK], figure))
    by_dataset = by_method(scores.rename(figure).reset_index(), figure)
    return summary(
        {name: (row, spec) for name, row in by_dataset.iterrows()}
        | {
            "Difference": (differences.mean(), f"+{spec}"),
            "Standard error": (differences.sem(), spec),
            f"Difference, {NETWORK}": (network.mean(), f"+{spec}"),
            "Its standard error": (network.sem(), spec),
            "Pairs": (differences.count(), ".0f"),
            "Fit, s": (by_method(results, "condense_seconds").mean(), ".1f"),
        }
    )


def report(results: pd.DataFrame) -> str:
    parts = []
    for task, rows in results.groupby("task"):
        budget, figure, spec = TASKS[task]
        parts += [f"{TITLES[figure]}, with {budget} series:", _part(rows, task, figure, spec)]
    note = (
        "A set's score is the mean of the task's students. Differences are to the default on the "
        "same dataset and seed, and the standard error is over those pairs. "
        f"The {NETWORK} columns are for that student alone; the mean of classifiers omits it."
    )
    return "\n\n".join([*parts, f"{note} {conditions(results)}"])


TABLES = {"timedc-ablation": Table(plan, report)}
