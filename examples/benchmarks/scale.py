"""The table of time and memory on large generated data. ``--datasets`` picks among its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from examples.benchmarks import isolation
from examples.benchmarks import scale_cases as cases
from examples.benchmarks.harness import Cell, Options, Table
from examples.benchmarks.reporting import conditions, markdown
from examples.benchmarks.schedules import FORECASTER, SHORT, describe

FORMATS = {
    "seconds": ("Time, s", ".1f"),
    "seconds_ratio": ("Time / first size's", ".2f"),
    "peak_mb": ("Peak, MB", ",.0f"),
    "extra_mb": ("Extra, MB", ",.0f"),
    "extra_mb_ratio": ("Extra / first size's", ".2f"),
    "accuracy": ("Accuracy on common classes, %", ".1f"),
    "recall": ("Rare class's recall, %", ".1f"),
}


@dataclass(frozen=True)
class Part:
    """A question: ``measure(method, size, seed)``, each method's sizes, and how to word them."""

    measure: Callable[[str, Any, int], dict[str, Any]]
    sizes: dict[str, Sequence[int | str]]
    label: str
    note: str
    short: bool = False


ROWS = 20_000, 200_000, 2_000_000
PARTS = {
    "memmap": Part(
        cases.measure_memmap,
        {
            cases.TIMEDC: ROWS,
            cases.SHUFFLED: ROWS[:1],
            cases.BALANCED: ROWS[-1:],
            cases.RANDOM: ROWS,
        },
        "{:,} rows",
        "Series of 96 steps in a memmap that was just written, so the system may have it cached. "
        f"They are drawn from {cases.SOURCE_ROWS:,} generated ones, with fresh noise, and sorted "
        f"by class; the last of five classes has {cases.RARE_SHARE:.1%} of the rows. The "
        "condensers and the LDT student have their defaults.",
    ),
    "traffic": Part(
        cases.measure_traffic,
        dict.fromkeys((FORECASTER, cases.CONDENSE_FIRST), (86, 862)),
        "{} channels",
        f"Fit and one forecast on a dated frame of {cases.TRAFFIC_STEPS:,} steps, with "
        f"{cases.TRAFFIC_WINDOW} and otherwise the defaults.",
    ),
    "growth": Part(
        cases.measure_growth,
        dict.fromkeys(SHORT, ("usual", *cases.USUAL))
        | {FORECASTER: ("usual", "rows", "length", "channels")},
        "{}",
        f"One fit at the usual size, {cases.USUAL}, then with ten times the rows, length, channels "
        "or classes. The forecaster's rows are windows, its length is the look-back, and its "
        f"horizon is {cases.HORIZON}. The condensers condense for classification.",
        short=True,
    ),
    "unroll": Part(
        cases.measure_unroll,
        {"TrajectoryMatchingCondenser": (4, 40)},
        "{} unrolled steps",
        f"One fit at the usual size; {cases.UNROLL_ALONE} overrides the short schedule.",
        short=True,
    ),
    "predict": Part(
        cases.measure_predict,
        dict.fromkeys(("TSFEClassifier", FORECASTER, "LDTClassifier"), (100_000, 1_000_000)),
        "{:,} rows",
        f"`predict` on a memmap of series of {cases.SHORT_LENGTH} steps. The extra memory leaves "
        "out the result.",
        short=True,
    ),
}


def plan(options: Options) -> list[Cell]:
    return [
        Cell("scale", name, method, seed, partial(part.measure, method, size, seed), size)
        for seed in options.seeds or (0,)
        for name, part in PARTS.items()
        if name in (options.datasets or PARTS)
        for method, sizes in part.sizes.items()
        for size in sizes
    ]


def _report_part(name: str, results: pd.DataFrame) -> str:
    part = PARTS[name]
    means = results.groupby(["method", "setting"], sort=False).mean(numeric_only=True)
    firsts = [(method, part.sizes[method][0]) for method, _ in means.index]
    later = [key != first for key, first in zip(means.index, firsts, strict=True)]
    for figure in ("seconds", "extra_mb"):
        reference = means[figure].reindex(firsts).to_numpy()
        means[f"{figure}_ratio"] = (means[figure] / reference).where(later & (reference > 0))
    table = means.reindex(columns=list(FORMATS)).set_axis([t for t, _ in FORMATS.values()], axis=1)
    labels = [f"{method}, {part.label.format(size)}" for method, size in means.index]
    notes = [part.note, *[describe(results["method"])] * part.short]
    rendered = markdown(table.set_axis(labels), dict(FORMATS.values()))
    return f"### {name}\n\n{rendered}\n\n{' '.join(notes)}"


def report(results: pd.DataFrame) -> str:
    parts = [_report_part(str(name), rows) for name, rows in results.groupby("dataset", sort=False)]
    return "\n\n".join([*parts, f"{isolation.NOTE} {conditions(results)}"])


TABLES = {"scale": Table(plan, report)}
