"""Recover where in time ready-made windows lie, from the values that they share."""

import numpy as np

from sktsdc.data.scanning import chunks, spread, view_stride

# Rows that are looked at before any work on all of them.
PROBE = 64
# Of the probed neighbours, this share has to overlap alike for the rows to count as ordered.
ORDERED_SHARE = 0.8
# Shuffled windows are matched on up to this many steps.
KEY_STEPS = 24


def find_starts(X: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return the step at which each window starts, or None if the windows are independent.

    Windows of different series are laid end to end on one time line.
    """
    if stride := view_stride(X):
        return stride * np.arange(len(X))
    probe = spread(len(X) - 1, PROBE)
    pairs = np.stack([probe, probe + 1])
    # A calendar or constant channel would match anywhere; take the one with most distinct values.
    sample = X[probe[::4]]
    channel = int(np.argmax([len(np.unique(sample[:, c])) for c in range(X.shape[1])]))
    signals = [X[pairs, channel]]
    if y.shape[1] in (1, X.shape[1]):  # A stride of a whole lookback overlaps only through y.
        signals.append(np.concatenate([signals[0], y[pairs, channel % y.shape[1]]], axis=-1))
    for signal in signals:
        for direction in (1, -1):
            if stride := _ordered_stride(*_bits(signal)[::direction]):
                return stride * np.arange(len(X))[::direction]
    return _shuffled_starts(X[:, channel], probe, span=X.shape[-1] + y.shape[-1])


def _bits(values: np.ndarray) -> np.ndarray:
    """Return values as integers that can be compared and hashed exactly, NaN included."""
    return values.astype(np.float64).view(np.uint64)


def _ordered_stride(earlier: np.ndarray, later: np.ndarray) -> int | None:
    for stride in range(1, earlier.shape[1]):
        same = (earlier[:, stride:] == later[:, :-stride]).all(axis=1)
        if same.mean() >= ORDERED_SHARE and len(np.unique(later[same, :-stride], axis=0)) > 2:
            return stride
    return None


def _shuffled_starts(series: np.ndarray, probe: np.ndarray, span: int) -> np.ndarray | None:
    """Chain each row of (rows, time) to the nearest row that begins inside it."""
    n_rows, length = series.shape
    width = min(KEY_STEPS, max(2, length // 2))
    if length <= width:
        return None
    weights = np.random.default_rng(0).integers(2**63, size=width, dtype=np.uint64) * 2 + 1

    def keys(rows: np.ndarray, shift: int) -> np.ndarray:
        parts = (series[rows[part], shift : shift + width] for part in chunks(len(rows), width))
        # Round numbers differ only in their high bits, which a product would drop.
        return np.concatenate([(bits ^ (bits >> 32)) @ weights for bits in map(_bits, parts)])

    heads, owners, counts = np.unique(
        keys(np.arange(n_rows), 0), return_index=True, return_counts=True
    )

    def link(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        successor, distance = np.arange(n_rows), np.zeros(n_rows, np.int64)
        for shift in range(1, length - width + 1):
            wanted = keys(rows, shift)
            at = np.searchsorted(heads, wanted).clip(max=len(heads) - 1)
            found = (heads[at] == wanted) & (counts[at] == 1) & (owners[at] != rows)
            successor[rows[found]], distance[rows[found]] = owners[at[found]], shift
            if not len(rows := rows[~found]):
                break
        return successor, distance

    if np.count_nonzero(link(probe)[1]) < len(probe) / 2:
        return None
    last, distance = link(np.arange(n_rows))
    for _ in range(n_rows.bit_length()):  # Each pass doubles how far along its chain a row sees.
        last, distance = last[last], distance + distance[last]
    order = np.lexsort((-distance, last))
    steps = np.where(np.diff(last[order]) == 0, -np.diff(distance[order]), span)
    starts = np.zeros(n_rows, np.int64)
    starts[order[1:]] = np.cumsum(steps)
    return starts
