"""Turn stored results into Markdown."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

RUN = ["dataset", "setting", "seed"]


def markdown(table: pd.DataFrame, formats: str | Mapping[str, str]) -> str:
    """Render a frame with one number format, or one for each column; NaN is left blank."""
    table = table.dropna(axis=1, how="all")
    specs = [formats if isinstance(formats, str) else formats[name] for name in table]
    rows = [[table.index.name or "", *table.columns], ["---", *["--:"] * len(specs)]]
    for label, *values in table.itertuples():
        cells = ("" if pd.isna(v) else format(v, s) for v, s in zip(values, specs, strict=True))
        rows.append([label, *cells])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def summary(columns: Mapping[str, tuple[pd.Series, str]]) -> str:
    """Render columns, each given by its title as its values by row and their format."""
    table = pd.concat({title: values for title, (values, _) in columns.items()}, axis=1, sort=False)
    table = table.rename_axis(None)
    return markdown(table, {title: spec for title, (_, spec) in columns.items()})


def by_method(results: pd.DataFrame, figure: str, rows: str = "dataset") -> pd.DataFrame:
    """Return a figure's mean over seeds, a column for each method; NaN where none has it."""
    values = results.reindex(columns=[rows, "method", figure]).astype({figure: float})
    table = values.groupby([rows, "method"])[figure].mean().unstack()
    return table.reindex(index=results[rows].unique(), columns=results["method"].unique())


def time_ratios(results: pd.DataFrame, figure: str, reference: str) -> pd.Series:
    """Return each method's summed seconds over the reference's, on the runs that both have.

    The ratio is NaN if any pair of those runs had different numbers of threads.
    """
    pairs = results.merge(results[results["method"] == reference], on=RUN, suffixes=("", "_ref"))
    ratios: dict[Any, float] = {
        method: runs[figure].sum() / runs[f"{figure}_ref"].sum()
        for method, runs in pairs.groupby("method", sort=False)
        if (runs["threads"] == runs["threads_ref"]).all()
    }
    return pd.Series(ratios, dtype=float).reindex(results["method"].unique())


def conditions(results: pd.DataFrame) -> str:
    """Name the seeds and the threads behind the results."""
    seeds, threads = (", ".join(map(str, sorted(set(results[n])))) for n in ("seed", "threads"))
    return f"Seeds: {seeds}. Threads: {threads}."
