"""Recover where in time ready-made windows lie, from the values that they share."""

import numpy as np

from sktsdc.data.links import Heads, Signal, by_shape, by_values, lay_out, pick_signals
from sktsdc.data.scanning import spread, view_stride

# Pairs of neighbouring rows that are looked at to see whether the rows are in order.
NEIGHBOURS = 64
# This share of them has to overlap alike.
ORDERED_SHARE = 0.8
# Steps that shuffled windows are matched on. Long keys tell coarse values apart, and short ones
# find slight overlaps. A shape needs more steps, since its level and scale take up two.
VALUE_STEPS, SHAPE_STEPS = (64, 24, 8, 4, 2), (64, 24, 10, 6)
# A key is tried on this many rows, against this many beginnings, before any work on all rows.
PROBE_ROWS, PROBE_HEADS = 256, 50_000
# It is used if it links this many rows, and this many times more than chance does.
EVIDENCE = 8
# Among windows known to overlap, even a lone match of this many equal values is believed.
SURE_STEPS = 24


def find_starts(X: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return the step at which each window starts, or None if the windows are independent.

    Windows of different series are laid end to end on one time line.
    """
    if stride := view_stride(X):
        return stride * np.arange(len(X))
    probe = spread(len(X) - 1, NEIGHBOURS)
    signals = pick_signals(X, y, probe)
    pairs = np.concatenate([probe, probe + 1])
    span = X.shape[-1] + y.shape[-1]
    for steps in (X.shape[-1], span):  # A stride of a whole lookback overlaps only through y.
        neighbours = np.split(by_values(signals[0].read(pairs, 0, steps)), 2)
        for direction in (1, -1):
            if stride := _ordered_stride(*neighbours[::direction]):
                return stride * np.arange(len(X))[::direction]
    successor, distance = _link(signals)
    return lay_out(successor, distance, span) if distance.any() else None


def _ordered_stride(earlier: np.ndarray, later: np.ndarray) -> int | None:
    for stride in range(1, earlier.shape[1]):
        same = (earlier[:, stride:] == later[:, :-stride]).all(axis=1)
        if same.mean() >= ORDERED_SHARE and len(np.unique(later[same, :-stride], axis=0)) > 2:
            return stride
    return None


def _link(signals: list[Signal]) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each row, a row that begins inside it and the steps to there; or itself and 0."""
    n_rows, lookback = signals[0].past.shape
    everyone, distance = np.arange(n_rows), np.zeros(n_rows, np.int64)
    successor = everyone.copy()
    sample = np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, PROBE_HEADS), False))
    keys = [
        (signal, describe, width)
        for describe, widths in ((by_values, VALUE_STEPS), (by_shape, SHAPE_STEPS))
        for signal in signals
        for width in dict.fromkeys(min(steps, lookback) for steps in widths)
        if width >= widths[-1]
    ]
    for signal, describe, width in keys:
        if not len(rows := np.flatnonzero(distance == 0)):
            break
        probe = rows[spread(len(rows), PROBE_ROWS * n_rows // len(sample))]
        heads = Heads(signal, sample, describe, width)
        sure = len(rows) < n_rows and describe is by_values and width >= SURE_STEPS
        if heads.beats_chance(signal, probe, EVIDENCE, least=1 if sure else EVIDENCE):
            if len(sample) < n_rows:
                heads = Heads(signal, everyone, describe, width)
            linked, successor[linked], distance[linked] = heads.inside(signal, rows)
    return successor, distance
