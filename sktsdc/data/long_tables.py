"""Notice a table of numbers that has a row for each step of each case, not for each case."""

import math
from itertools import combinations
from typing import Any

import pandas as pd

KEY_COLUMNS = 32  # An id and a step stand among the first columns, also of a wide table.
LEAST_IDS, LEAST_STEPS = 2, 4
CHANCE = 1e-6  # the most that two unrelated columns may have of passing for those


def refuse_long_table(frame: pd.DataFrame, owner: str) -> None:
    """Refuse a frame in which an id and a step each repeat, but never together."""
    if keys := _find_keys(frame):
        raise ValueError(
            f"X looks like a long table, with a row for each step: {keys[0]!r} and {keys[1]!r} "
            f"repeat like a series' id and its step. But {owner} takes one series a row. Group the "
            "rows with make_cases, or cut them with make_segments. If each row is a whole series, "
            "drop those two columns."
        )


def _find_keys(frame: pd.DataFrame) -> tuple[Any, Any] | None:
    columns = [column for _, column in frame.iloc[:, :KEY_COLUMNS].items()]
    if frame.index.name is not None:
        columns.insert(0, frame.index.to_series())
    counted = [(each.name, *pd.factorize(each, use_na_sentinel=False)) for each in columns]
    repeating = [each for each in counted if LEAST_IDS <= len(each[2]) <= len(frame) / LEAST_IDS]
    for (name, codes, values), (other, others, levels) in combinations(repeating, 2):
        cells = len(values) * len(levels)
        if (
            max(len(values), len(levels)) >= LEAST_STEPS
            and cells >= len(frame)
            and _log_chance(len(frame), cells) < math.log(CHANCE)
            and pd.Index(codes * len(levels) + others).is_unique
        ):
            return name, other
    return None


def _log_chance(rows: int, cells: int) -> float:
    """Of no two rows falling into one cell, if each fell at random."""
    return math.lgamma(cells + 1) - math.lgamma(cells - rows + 1) - rows * math.log(cells)
