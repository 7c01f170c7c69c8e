"""Recover where in time ready-made windows lie, from the values that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sktsdc.data.scanning import chunks, spread, view_stride

# Pairs of neighbouring rows that are looked at to see whether the rows are in order.
NEIGHBOURS = 64
# This share of them has to overlap alike.
ORDERED_SHARE = 0.8
# Steps that shuffled windows are matched on. Long keys tell coarse values apart, and short ones
# find slight overlaps. A shape needs more steps, since its level and scale take up two.
VALUE_STEPS, SHAPE_STEPS = (64, 24, 8, 4, 2), (64, 24, 10, 6)
# A shape is a few projections, rounded so coarsely that float32 errors hardly ever change one.
SHAPE_PROJECTIONS, SHAPE_RESOLUTION = 6, 0.01
# A key is tried on this many rows, against this many beginnings, before any work on all rows.
PROBE_ROWS, PROBE_HEADS = 256, 50_000
# It is used if it links this many rows, and this many times more than chance does.
EVIDENCE = 8
# Among windows known to overlap, even a lone match of this many equal values is believed.
SURE_STEPS = 24
# Values that are turned into keys at a time.
BLOCK = 2**18


def find_starts(X: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return the step at which each window starts, or None if the windows are independent.

    Windows of different series are laid end to end on one time line.
    """
    if stride := view_stride(X):
        return stride * np.arange(len(X))
    probe = spread(len(X) - 1, NEIGHBOURS)
    signals = _signals(X, y, probe)
    pairs = np.concatenate([probe, probe + 1])
    span = X.shape[-1] + y.shape[-1]
    for steps in (X.shape[-1], span):  # A stride of a whole lookback overlaps only through y.
        neighbours = np.split(_values(signals[0].read(pairs, 0, steps)), 2)
        for direction in (1, -1):
            if stride := _ordered_stride(*neighbours[::direction]):
                return stride * np.arange(len(X))[::direction]
    successor, distance = _link(signals)
    return _lay_out(successor, distance, span) if distance.any() else None


@dataclass(frozen=True)
class _Signal:
    """One channel of the windows: (rows, lookback) followed by (rows, horizon)."""

    past: np.ndarray
    future: np.ndarray

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        ahead = slice(*(max(step - self.past.shape[1], 0) for step in (start, stop)))
        return np.hstack([self.past[rows, start:stop], self.future[rows, ahead]], dtype=float)

    def backwards(self) -> "_Signal":
        return _Signal(self.future[:, ::-1], self.past[:, ::-1])


def _signals(X: np.ndarray, y: np.ndarray, probe: np.ndarray) -> list[_Signal]:
    """Return the most varied channel, and the one that y seems to continue if that is another."""
    # A calendar or constant channel would match anywhere.
    sample = X[probe[::4]]
    varied = int(np.argmax([len(np.unique(sample[:, c])) for c in range(X.shape[1])]))
    if y.shape[1] == X.shape[1]:
        return [_Signal(X[:, varied], y[:, varied])]
    jumps = np.abs(X[probe, :, -1] - y[probe, :1, 0].astype(float))
    continued = int(np.nansum(jumps, axis=0).argmin())
    return [_Signal(X[:, channel], y[:, 0]) for channel in dict.fromkeys([varied, continued])]


def _ordered_stride(earlier: np.ndarray, later: np.ndarray) -> int | None:
    for stride in range(1, earlier.shape[1]):
        same = (earlier[:, stride:] == later[:, :-stride]).all(axis=1)
        if same.mean() >= ORDERED_SHARE and len(np.unique(later[same, :-stride], axis=0)) > 2:
            return stride
    return None


def _values(pieces: np.ndarray) -> np.ndarray:
    """Return float64 values as integers that can be compared and hashed exactly, NaN included."""
    bits = pieces.view(np.uint64)
    return bits ^ (bits >> 32)  # Round numbers differ only in high bits, which a hash would drop.


def _shape(pieces: np.ndarray) -> np.ndarray:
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


class _Heads:
    """Finds the rows, among `candidates`, that begin with given steps."""

    def __init__(
        self, signal: _Signal, candidates: np.ndarray, describe: Callable, width: int
    ) -> None:
        self.describe, self.width = describe, width
        parts = (candidates[part] for part in chunks(len(candidates), width, BLOCK))
        keys = np.concatenate([self._keys(signal, rows, 0, 1)[:, 0] for rows in parts])
        self.keys, first, counts = np.unique(keys, return_index=True, return_counts=True)
        self.owners = np.where(counts == 1, candidates[first], -1)

    def _keys(self, signal: _Signal, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        steps = signal.read(rows, start, stop + self.width - 1)
        described = self.describe(sliding_window_view(steps, self.width, axis=1))
        return described @ _hash_weights(described.shape[-1])

    def inside(self, signal: _Signal, rows: np.ndarray) -> np.ndarray:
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


def _link(signals: list[_Signal]) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each row, a row that begins inside it and the steps to there; or itself and 0."""
    n_rows, lookback = signals[0].past.shape
    everyone, distance = np.arange(n_rows), np.zeros(n_rows, np.int64)
    successor = everyone.copy()
    sample = np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, PROBE_HEADS), False))
    keys = [
        (signal, describe, width)
        for describe, widths in ((_values, VALUE_STEPS), (_shape, SHAPE_STEPS))
        for signal in signals
        for width in dict.fromkeys(min(steps, lookback) for steps in widths)
        if width >= widths[-1]
    ]
    for signal, describe, width in keys:
        if not len(rows := np.flatnonzero(distance == 0)):
            break
        probe = rows[spread(len(rows), PROBE_ROWS * n_rows // len(sample))]
        heads = _Heads(signal, sample, describe, width)
        # Read backwards, a window matches only by chance.
        hits, chance = (heads.inside(way, probe).shape[1] for way in (signal, signal.backwards()))
        sure = len(rows) < n_rows and describe is _values and width >= SURE_STEPS
        if hits >= max(EVIDENCE * chance, 1 if sure else EVIDENCE):
            if len(sample) < n_rows:
                heads = _Heads(signal, everyone, describe, width)
            linked, successor[linked], distance[linked] = heads.inside(signal, rows)
    return successor, distance


def _lay_out(successor: np.ndarray, distance: np.ndarray, span: int) -> np.ndarray:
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
