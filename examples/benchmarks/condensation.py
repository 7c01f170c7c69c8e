"""The tables of condensation for classification."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from examples.benchmarks.condensers import ABLATIONS, AMPLITUDES, FEW_FAULTS, PAPER, RANDOM, TIMEDC
from examples.benchmarks.datasets import SUITES
from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import by_method, conditions, markdown, summary
from examples.benchmarks.students import ALL_DATA, BALANCED, HARD, OTHERS, student_cells
from sktsdc.evaluation.measuring import gap_closed

BUDGET, LARGE_BUDGET = 50, 500
HELD_OUT = ("BonnEEG", "MedicalImages", "PhalangesOutlinesCorrect")  # of all tuning
NETWORKS = ("TSFE" + HARD, "Small network")
ABLATED = ("SwedishLeaf", "TwoPatterns", "MedicalImages", "PhalangesOutlinesCorrect")
INCOMPLETE = "The table needs results of both TimeDC and its references."
PAIR = ["dataset", "student"]
NOTE = (
    "* Held out of all tuning. This package's classifiers get soft labels, priors and the scoring "
    "sample of a TimeDC set, unless they are marked as having hard labels; no other student does."
)


def _cells(
    options: Options,
    datasets: Sequence[str],
    methods: Sequence[str],
    budgets: Sequence[int | str],
    students: Sequence[str],
    seeds: Sequence[int] = (0,),
) -> list[Cell]:
    datasets = options.datasets or datasets
    return student_cells(options, "classification", datasets, methods, budgets, students, seeds)


def plan_large(options: Options) -> list[Cell]:
    cells = partial(_cells, options, SUITES["large"])
    return [
        *cells([ALL_DATA, TIMEDC], ["auto"], ["LDT"]),
        *cells([RANDOM, TIMEDC], [10, BUDGET, LARGE_BUDGET, 2000], ["LDT"]),
        *cells([RANDOM], [5000], ["LDT"]),
    ]


def plan_sizes(options: Options) -> list[Cell]:
    budgets = [10, BUDGET, LARGE_BUDGET, 2000]
    return _cells(options, SUITES["large"], [RANDOM, TIMEDC], budgets, ["LDT", *OTHERS])


def plan_students(
    datasets: Sequence[str], budget: int, students: Sequence[str], options: Options
) -> list[Cell]:
    return _cells(options, datasets, [ALL_DATA, RANDOM, TIMEDC], [budget], students)


def plan_rare(options: Options) -> list[Cell]:
    datasets, students = ["MITBIH", "Wafer" + FEW_FAULTS], ["LDT", "LDT" + BALANCED]
    return [
        *_cells(options, datasets, [ALL_DATA, TIMEDC], ["auto"], students),
        *_cells(options, datasets, [RANDOM], [LARGE_BUDGET], students),
    ]


def plan_ablation(options: Options) -> list[Cell]:
    methods = [TIMEDC, RANDOM, *(name for name in ABLATIONS if name != PAPER)]
    return [
        *_cells(options, ABLATED, methods, [BUDGET], NETWORKS, seeds=(0, 1, 2)),
        *_cells(options, ABLATED, [PAPER], [BUDGET], NETWORKS),
    ]


def by_pair(results: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Return a figure's mean over seeds for each dataset and student, a column for each method."""
    table = results.groupby([*PAIR, "method"], sort=False)[figure].mean().unstack()
    order = pd.MultiIndex.from_frame(results[PAIR].drop_duplicates())
    return table.reindex(index=order, columns=results["method"].unique())


def _marked(results: pd.DataFrame) -> pd.DataFrame:
    held = results["dataset"].str.split(",").str[0].isin(HELD_OUT)
    return results.assign(dataset=results["dataset"] + held.map({True: "*", False: ""}))


def _sized(results: pd.DataFrame) -> pd.DataFrame:
    names = zip(results["method"], results["setting"], strict=True)
    return results.assign(method=[f"{name}, {size}" if size else name for name, size in names])


def report_large(results: pd.DataFrame) -> str:
    results = _sized(_marked(results))
    scores, auto = by_method(results, "accuracy"), results[results["setting"] == "auto"]
    columns = {name: (row, ".1f") for name, row in scores.iterrows()}
    columns["Mean"] = scores.mean(skipna=False), ".1f"
    for title, figure in ("Condense, s", "condense_seconds"), ("Fit, s", "fit_seconds"):
        columns[title] = by_method(results, figure).sum(min_count=1), ".1f"
    taken = auto[["n_series", "dataset"]].drop_duplicates()
    sizes = ", ".join(f"{run.n_series:,} for {run.dataset}" for run in taken.itertuples())
    return (
        f'{summary(columns)}\n\nAccuracy of LDTClassifier in %; seconds are sums. "auto" took '
        f"{sizes}. {NOTE} {conditions(results)}"
    )


def report_sizes(results: pd.DataFrame) -> str:
    scores = _marked(results).groupby([*PAIR, "setting", "method"], sort=False)["accuracy"].mean()
    if not {RANDOM, TIMEDC} <= set(scores := scores.unstack()):
        return INCOMPLETE
    leads = (scores[TIMEDC] - scores[RANDOM]).unstack()
    leads.index = pd.Index(
        [", ".join(pair) for pair in leads.index], name="Points over random rows"
    )
    return f"{markdown(leads.rename(columns=str), '+.1f')}\n\n{NOTE} {conditions(results)}"


def report_students(results: pd.DataFrame) -> str:
    """Means by dataset, by student and in all, with the share of the gap that TimeDC closes."""
    pairs = by_pair(_marked(results), "accuracy").dropna()
    if pairs.empty or not {ALL_DATA, RANDOM, TIMEDC} <= set(pairs):
        return INCOMPLETE
    parts = [pairs.groupby(level, sort=False).mean() for level in PAIR]
    held = pairs.index.get_level_values("dataset").str.endswith("*")
    means = {"**Held-out sets**": pairs[held].mean(), "**All**": pairs.mean()}
    table = pd.concat([*(part for part in parts if len(part) > 1), pd.DataFrame(means).T.dropna()])
    table["Gap closed"] = gap_closed(table[TIMEDC], table[RANDOM], table[ALL_DATA])
    formats = dict.fromkeys(table, ".1f") | {"Gap closed": ".0%"}
    lead = pairs[TIMEDC] - pairs[RANDOM]
    return (
        f"{markdown(table, formats)}\n\nAccuracy in %. TimeDC's least lead over random rows is "
        f"{lead.min():+.1f} ({', '.join(lead.idxmin())}). {NOTE} {conditions(results)}"
    )


def report_rare(results: pd.DataFrame) -> str:
    lines = [
        "| Dataset | Set | Series | Student | Accuracy, % | Recalls, % | Their mean | Seconds |",
        "| --- | --- | --: | --- | --: | --- | --: | --: |",
    ]
    runs = results.reindex(columns=results.columns.union(["condense_seconds"])).fillna(0)
    for run in runs.sort_values(["dataset", "student"], kind="stable").itertuples():
        recalls = pd.Series(run.recalls)
        lines.append(
            f"| {run.dataset} | {run.method} | {run.n_series:,} | {run.student} | "
            f"{run.accuracy:.1f} | {', '.join(recalls.map('{:.0f}'.format))} | "
            f"{recalls.mean():.1f} | {run.condense_seconds + run.fit_seconds:.0f} |"
        )
    note = "Recalls run from the commonest class to the rarest. Seconds are to condense and fit."
    return "\n".join([*lines, "", f"{note} {conditions(results)}"])


def report_ablation(results: pd.DataFrame) -> str:
    if not {RANDOM, TIMEDC} <= set(results["method"]):
        return INCOMPLETE
    columns = {}
    for student, runs in results.groupby("student", sort=False):
        scores = runs.pivot(index=["dataset", "seed"], columns="method", values="accuracy")
        scores = scores[runs["method"].unique()]
        for reference in TIMEDC, RANDOM:
            leads = scores.sub(scores[reference], axis=0).drop(columns=reference)
            columns[f"{student}: less {reference}"] = leads.mean(), "+.1f"
            columns[f"Its error ({len(columns) // 2 + 1})"] = leads.sem(), ".1f"
    table = summary(columns | {"Pairs": (scores.count(), ".0f")})
    return (
        f"{table}\n\nPoints of accuracy with {BUDGET} series and hard labels, and their standard "
        f"errors over pairs of dataset and seed, on {', '.join(results['dataset'].unique())}. "
        f"{conditions(results)}"
    )


def _students(datasets: Sequence[str], budget: int, students: Sequence[str]) -> Table:
    return Table(partial(plan_students, datasets, budget, students), report_students)


SMALL = SUITES["condensation"]
TABLES = {
    "condense-large": Table(plan_large, report_large),
    "condense-large-others": _students(SUITES["large"], LARGE_BUDGET, OTHERS),
    "condense-sizes": Table(plan_sizes, report_sizes),
    "condense-rare": Table(plan_rare, report_rare),
    "condense-small-others": _students(SMALL, BUDGET, OTHERS),
    "condense-amplitudes": _students([name + AMPLITUDES for name in SMALL], BUDGET, OTHERS),
    "condense-pipeline": _students(SMALL, BUDGET, ["AutoLDT"]),
    "timedc-ablation": Table(plan_ablation, report_ablation),
}
