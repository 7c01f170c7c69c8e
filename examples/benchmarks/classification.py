"""The classification tables. All of them draw on one pool of results."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from examples.benchmarks.classifiers import OURS, PEERS, measure_classifier
from examples.benchmarks.datasets import SUITES
from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import by_method, conditions, markdown, summary, time_ratios

ALONE, HYDRA = "Transformer alone", "MultiRocket-Hydra"
RIVALS = ("AutoLDT", "LDT", *PEERS)
SEARCHES = ("AutoLDT", "Random search", "Unpruned search")
ABLATIONS = (*(name for name in OURS if name not in ("LDT", *SEARCHES)), "LDT", *SEARCHES)
SIZE_DATASET = "Wafer"


def plan(suite: str, methods: Sequence[str], seeds: Sequence[int], options: Options) -> list[Cell]:
    """Seed by seed, so that a run cut short is a whole table; a dataset's methods run together."""
    return [
        Cell("classification", *key, partial(measure_classifier, options, *key))
        for seed in options.seeds or seeds
        for dataset in options.datasets or SUITES[suite]
        for key in [(dataset, method, seed) for method in methods]
    ]


def plan_classification(options: Options) -> list[Cell]:
    cells = plan("accuracy", (*RIVALS, ALONE), (0, 1, 2), options)
    return [cell for cell in cells if cell.method != ALONE or cell.dataset in SUITES["paper"]]


def _mean(results: pd.DataFrame, figure: str) -> pd.Series:
    """Each method's mean over the datasets; NaN for one that lacks any."""
    return by_method(results, figure).mean(skipna=False)


def _total(results: pd.DataFrame, figure: str) -> pd.Series:
    return by_method(results, figure).sum(skipna=False)


def _accuracy(results: pd.DataFrame, suites: Sequence[str]) -> str:
    table = by_method(results, "accuracy")
    means = {
        f"**Mean, {suite} suite**": table.loc[list(SUITES[suite])].mean(skipna=False)
        for suite in suites
        if set(SUITES[suite]) <= set(table.index)
    }
    if not any(set(SUITES[suite]) == set(table.index) for suite in suites):
        means["**Mean**"] = table.mean(skipna=False)
    return markdown(pd.concat([table, pd.DataFrame(means).T]).rename_axis("Accuracy, %"), ".1f")


def _costs(results: pd.DataFrame) -> str:
    results = results.assign(seconds=results["fit_seconds"] + results["predict_seconds"])
    return summary(
        {
            "Log-loss": (_mean(results, "log_loss"), ".3f"),
            "Fit, s": (_total(results, "fit_seconds"), ".1f"),
            "Predict, s": (_total(results, "predict_seconds"), ".1f"),
            "Total time / Hydra's": (time_ratios(results, "seconds", HYDRA), ".2f"),
            "Predict speed / Hydra's": (1 / time_ratios(results, "predict_seconds", HYDRA), ".1f"),
            "One row, ms": (_mean(results, "latency_ms"), ".1f"),
            "Pickle, MB": (_mean(results, "pickle_mb"), ".2f"),
        }
    )


def _size(results: pd.DataFrame) -> str:
    return summary(
        {
            "Trained parameters": (_mean(results, "parameters"), ",.0f"),
            "Stored values": (_mean(results, "stored_values"), ",.0f"),
            "MACs a row": (_mean(results, "macs"), ",.0f"),
            "Pickle, MB": (_mean(results, "pickle_mb"), ".2f"),
        }
    )


def report_rivals(results: pd.DataFrame, suites: Sequence[str] = ()) -> str:
    parts = [_accuracy(results, suites)]
    if len(rivals := results[results["method"].isin(RIVALS)]):
        parts.append(_costs(rivals))
    note = "Seconds are summed over the datasets; the rest are means. The peers' probabilities"
    return "\n\n".join([*parts, f"{conditions(results)} {note} are 0 or 1, clipped at 1e-15."])


def report_classification(results: pd.DataFrame) -> str:
    parts = [report_rivals(results, ("paper", "accuracy"))]
    if len(sized := results[results["method"].isin(RIVALS) & (results["dataset"] == SIZE_DATASET)]):
        parts += [f"Size on {SIZE_DATASET}:", _size(sized)]
    return "\n\n".join(parts)


def report_ablation(results: pd.DataFrame) -> str:
    accuracy = {name: (row, ".1f") for name, row in by_method(results, "accuracy").iterrows()}
    table = summary(
        accuracy
        | {
            "Mean": (_mean(results, "accuracy"), ".1f"),
            "Log-loss": (_mean(results, "log_loss"), ".3f"),
            "Parameters": (_mean(results, "parameters"), ",.0f"),
            "Search steps": (_total(results, "search_steps"), ",.0f"),
            "Search, s": (_total(results, "search_seconds"), ".0f"),
        }
    )
    note = "The rows above the read-out vary the Transformer alone; LDT is AutoLDT with no search."
    return f"{table}\n\nAccuracy in %. {conditions(results)} {note}"


TABLES = {
    "classification": Table(plan_classification, report_classification),
    "ablation": Table(partial(plan, "ablation", ABLATIONS, (0,)), report_ablation),
    "awkward": Table(partial(plan, "awkward", RIVALS, (0,)), report_rivals),
    "unseen": Table(partial(plan, "unseen", RIVALS, (0,)), report_rivals),
}
