"""Walk through arrays that may be far larger than memory."""

from collections.abc import Callable, Iterator

import numpy as np

BUDGET = 2**22


def chunks(n_rows: int, values_per_row: int, budget: int = BUDGET) -> Iterator[slice]:
    """Yield slices that cover `n_rows`, each of at most `budget` values or else one row."""
    size = max(1, budget // max(1, values_per_row))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def by_chunks(function: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    """Apply a row-wise function a chunk at a time, which bounds its temporary arrays."""
    first = function(array[:1])
    result = np.empty((len(array), *first.shape[1:]), first.dtype)
    for rows in chunks(len(array), max(array[:1].size, first.size), BUDGET // 8):
        result[rows] = function(array[rows])
    return result


def spread(n_rows: int, at_most: int) -> np.ndarray:
    """Return up to `at_most` evenly spread row numbers, and at least one."""
    return np.linspace(0, n_rows - 1, max(1, min(n_rows, at_most))).round().astype(np.intp)


def view_stride(array: np.ndarray) -> int | None:
    """Return the steps from row to row if the rows are overlapping views of one series."""
    row, step = array.strides[0], array.strides[-1]
    overlap = len(array) > 1 and step and row % step == 0 and 0 < row // step < array.shape[-1]
    return row // step if overlap else None


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield small views that together hold every value, skipping rows that only repeat others."""
    if stride := view_stride(array):
        yield array[-1:]
        array = array[:: array.shape[-1] // stride]
    for rows in chunks(len(array), array[0].size):
        yield array[rows]


def check_values(array: np.ndarray, name: str) -> bool:
    """Refuse infinity and an array of nothing but NaN; return whether any value is NaN."""
    if array.dtype.kind != "f":
        return False
    any_missing, all_missing = False, True
    for block in blocks(array):
        finite = np.isfinite(block)
        all_missing = all_missing and not finite.any()
        if not finite.all():
            any_missing = True
            if np.isinf(block).any():
                raise ValueError(f"{name} contains infinity. Replace it with NaN to mark a gap.")
    if all_missing:
        raise ValueError(f"{name} contains only NaN. Pass at least one observed value.")
    return any_missing
