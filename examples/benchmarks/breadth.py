"""The table of every way in. ``--datasets`` picks the sizes, and ``--methods`` the subjects."""

from functools import partial

import pandas as pd

from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import conditions, markdown, summary
from examples.benchmarks.schedules import describe
from examples.benchmarks.ways import HORIZON, ONCE, SIZES, STEPS_A_ROW, SUBJECTS, Timer

WORST = 12
NOTICEABLE_SECONDS = 0.05  # the ratios of shorter times are noise
EVERY = SUBJECTS | ONCE


def _measure(timer: Timer, size: str, seed: int) -> dict[str, float]:
    return {"seconds": timer(SIZES[size], seed)}


def plan(options: Options) -> list[Cell]:
    return [
        Cell("breadth", size, subject, seed, partial(_measure, timer, size, seed), way)
        for seed in options.seeds or (0,)
        for size in SIZES
        if size in (options.datasets or SIZES)
        for subject, ways in (EVERY if size == "small" else SUBJECTS).items()
        for way, timer in ways.items()
    ]


def _worst(seconds: pd.Series) -> str:
    """`seconds` is indexed by subject, size and way."""
    keys = [(subject, size, next(iter(EVERY[subject]))) for subject, size, _ in seconds.index]
    table = pd.DataFrame({"own": seconds, "plain": seconds.reindex(keys).to_numpy()})
    other = [key != plain for key, plain in zip(seconds.index, keys, strict=True)]
    table = table[other].query(f"own >= {NOTICEABLE_SECONDS}").dropna()
    table = table.assign(ratio=table["own"] / table["plain"]).nlargest(WORST, "ratio")
    if table.empty:
        return "No stored way takes long enough to compare with its plain one."
    table = table.set_axis([", ".join(key) for key in table.index])
    titles = {"ratio": "Time / plain way's", "own": "Time, s", "plain": "Plain way, s"}
    return summary({title: (table[name], ".2f") for name, title in titles.items()})


def report(results: pd.DataFrame) -> str:
    seconds = results.groupby(["method", "dataset", "setting"], sort=False)["seconds"].mean()
    every = seconds.unstack().reindex(columns=results["setting"].unique())
    every = every.set_axis([", ".join(key) for key in every.index]).rename_axis("Seconds")
    sizes = "; ".join(
        f"{name}: {rows} rows of {steps} steps" for name, (rows, steps) in SIZES.items()
    )
    note = (
        f"The first table has the worst ways among those that take {NOTICEABLE_SECONDS} s or more. "
        "The plain way is the array, or the frame where no array is taken. An estimator's time is "
        "`fit` and then `predict` or `transform`. The Pipeline adds a StandardScaler; the grid "
        "search's time is for each fold, which has half the rows; save and load omits the fit. "
        f"{sizes.capitalize()}. Forecasting has {STEPS_A_ROW} times the rows, and a horizon of "
        f"{HORIZON}. The adapters hold the CoresetCondenser, and TrainOnCondensed the "
        "TSFEClassifier; `compare_condensers` runs those two once, at 10 series. `export_onnx` "
        "writes the forecaster. Plots are built, and not rendered."
    )
    notes = f"{note} {describe(results['method'])} {conditions(results)}"
    return "\n\n".join([_worst(seconds), markdown(every, ".3f"), notes])


TABLES = {"breadth": Table(plan, report)}
