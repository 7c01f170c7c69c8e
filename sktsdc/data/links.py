"""Link windows by the steps that they share, and lay the linked ones out in time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sktsdc.data.scanning import chunks

# A shape is a few projections, rounded so coarsely that float32 errors hardly ever change one.
SHAPE_PROJECTIONS, SHAPE_RESOLUTION = 6, 0.01
# Values that are turned into keys at a time.
BLOCK = 2**18


@dataclass(frozen=True)
class Signal:
    """One channel of the windows: (rows, lookback) followed by (rows, horizon)."""

    past: np.ndarray
    future: np.ndarray

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        ahead = slice(*(max(step - self.past.shape[1], 0) for step in (start, stop)))
        return np.hstack([self.past[rows, start:stop], self.future[rows, ahead]], dtype=float)

    def backwards(self) -> "Signal":
        return Signal(self.future[:, ::-1], self.past[:, ::-1])


def pick_signals(X: np.ndarray, y: np.ndarray, probe: np.ndarray) -> list[Signal]:
    """Return the most varied channel, and the one that y seems to continue if that is another."""
    # A calendar or constant channel would match anywhere.
    sample = X[probe[::4]]
    varied = int(np.argmax([len(np.unique(sample[:, c])) for c in range(X.shape[1])]))
    if y.shape[1] == X.shape[1]:
        return [Signal(X[:, varied], y[:, varied])]
    jumps = np.abs(X[probe, :, -1] - y[probe, :1, 0].astype(float))
    continued = int(np.nansum(jumps, axis=0).argmin())
    return [Signal(X[:, channel], y[:, 0]) for channel in dict.fromkeys([varied, continued])]


def by_values(pieces: np.ndarray) -> np.ndarray:
    """Return float64 values as integers that can be compared and hashed exactly, NaN included."""
    bits = pieces.view(np.uint64)
    return bits ^ (bits >> 32)  # Round numbers differ only in high bits, which a hash would drop.


def by_shape(pieces: np.ndarray) -> np.ndarray:
    """Return integers that describe (..., steps) whatever its level and scale."""
    projected = np.nan_to_num(np.diff(pieces)) @ _projection(pieces.shape[-1] - 1)
    unit = SHAPE_RESOLUTION * np.linalg.norm(projected, axis=-1, keepdims=True)
    return np.rint(projected / np.where(unit, unit, 1)).astype(np.int64).view(np.uint64)


@cache
def _projection(steps: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(steps, SHAPE_PROJECTIONS))


@cache
def _hash_weights(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**63, size=size, dtype=np.uint64) * 2 + 1


class Heads:
    """Finds the rows, among `candidates`, that begin with given steps."""

    def __init__(
        self, signal: Signal, candidates: np.ndarray, describe: Callable, width: int
    ) -> None:
        self.describe, self.width = describe, width
        parts = (candidates[part] for part in chunks(len(candidates), width, BLOCK))
        keys = np.concatenate([self._keys(signal, rows, 0, 1)[:, 0] for rows in parts])
        self.keys, first, counts = np.unique(keys, return_index=True, return_counts=True)
        self.owners = np.where(counts == 1, candidates[first], -1)

    def _keys(self, signal: Signal, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        steps = signal.read(rows, start, stop + self.width - 1)
        described = self.describe(sliding_window_view(steps, self.width, axis=1))
        return described @ _hash_weights(described.shape[-1])

    def beats_chance(self, signal: Signal, rows: np.ndarray, times: int, least: int) -> bool:
        """Return whether at least `least` of `rows` are linked, and `times` as many as by chance.

        Read backwards, a window matches only by chance.
        """
        hits = self.inside(signal, rows).shape[1]
        return hits >= least and hits >= times * self.inside(signal.backwards(), rows).shape[1]

    def inside(self, signal: Signal, rows: np.ndarray) -> np.ndarray:
        """Return (3, links): a row, the first other row to begin inside it, and at which step."""
        links = [np.empty((3, 0), np.int64)]
        end = signal.past.shape[1] + signal.future.shape[1] - self.width + 1
        for part in chunks(len(rows), self.width, BLOCK):
            left, start = rows[part], 1
            while len(left) and start < end:
                stop = min(start + BLOCK // (len(left) * self.width), end)
                wanted = self._keys(signal, left, start, stop)
                at = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
                owners = self.owners[at]
                match = (self.keys[at] == wanted) & (owners >= 0) & (owners != left[:, None])
                found = match.any(axis=1)
                first = match[found].argmax(axis=1)
                links.append(np.stack([left[found], owners[found, first], start + first]))
                left, start = left[~found], stop
        return np.hstack(links)


def lay_out(successor: np.ndarray, distance: np.ndarray, span: int) -> np.ndarray:
    """Return the start of each row, with one chain of successors after the other."""
    n_rows = len(successor)
    passes = range(n_rows.bit_length())  # Each doubles how far along its chain a row sees.
    last, lowest = successor, np.arange(n_rows)
    for _ in passes:
        last, lowest = last[last], np.minimum(lowest, lowest[last])
    # A chance link can close a chain to a ring, which is opened at its lowest row.
    last, distance, ends = successor.copy(), distance.copy(), lowest[last]
    last[ends], distance[ends] = ends, 0
    for _ in passes:
        last, distance = last[last], distance + distance[last]
    order = np.lexsort((-distance, last))
    steps = np.where(np.diff(last[order]) == 0, -np.diff(distance[order]), span)
    starts = np.zeros(n_rows, np.int64)
    starts[order[1:]] = np.cumsum(steps)
    return starts
