"""TimeDC with one part left out at a time."""

import pandas as pd

from examples.benchmarks.condensers import ABLATIONS, TIMEDC
from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import by_method, conditions, summary
from examples.benchmarks.students import STUDENTS, by_task, student_cells

# Each task's budget, figure and number format.
TASKS = {"classification": (50, "accuracy", ".2f"), "forecasting": (10, "mse", ".4f")}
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
            options, task, datasets, [TIMEDC, *ABLATIONS], TASKS[task][:1], seeds=(0, 1, 2)
        )
    ]
    return sorted(cells, key=lambda cell: cell.seed)


def _part(results: pd.DataFrame, task: str, figure: str, spec: str) -> str:
    """A set scores the mean of its students, and is paired with the default's of its seed."""
    sets = results.groupby(["dataset", "seed", "method"], sort=False)[figure].agg(["mean", "size"])
    scores = sets["mean"].where(sets["size"] == len(STUDENTS[task]))
    table = scores.unstack().reindex(columns=list(dict.fromkeys([TIMEDC, *results["method"]])))
    differences = table.sub(table.pop(TIMEDC), axis=0)
    by_dataset = by_method(scores.rename(figure).reset_index(), figure)
    return summary(
        {name: (row, spec) for name, row in by_dataset.iterrows()}
        | {
            "Difference": (differences.mean(), f"+{spec}"),
            "Standard error": (differences.sem(), spec),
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
        "same dataset and seed, and the standard error is over those pairs."
    )
    return "\n\n".join([*parts, f"{note} {conditions(results)}"])


TABLES = {"timedc-ablation": Table(plan, report)}
