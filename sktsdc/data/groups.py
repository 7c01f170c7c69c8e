"""Find labelled windows that overlap, so that a split can keep them on one side."""

import numpy as np

from sktsdc.data.links import Heads, by_shape, by_values, lay_out, pick_signals
from sktsdc.data.scanning import spread

# Windows are matched on a quarter of their steps, within these bounds. Less overlap is missed.
KEY_STEPS = (4, 24)
# They overlap if this many of the rows tried do, and as many times more than by chance.
PROBES, EVIDENCE = 32, 4
# A chain of windows is cut into blocks of about this share of all the steps,
BLOCK_SHARE = 1 / 20
# but of at least this many window lengths, since each cut costs one.
BLOCK_WINDOWS = 4


def overlap_groups(X: np.ndarray) -> np.ndarray | None:
    """Return a group for each of (cases, channels, time), or None if the cases are independent.

    Cases that share steps of one recording, in whatever order they come, are never in two groups.
    A long recording is cut into several groups. The cases that lie across a cut get -1: leave
    them out of both sides of a split.
    """
    length = X.shape[-1]
    if (starts := _find_starts(X)) is None:
        return None
    order = np.argsort(starts, kind="stable")
    starts = starts[order]
    begins = np.diff(starts, prepend=-length) >= length
    chains = begins.cumsum() - 1
    at = starts - starts[begins][chains]
    steps = at[np.append(begins[1:], True)] + length
    size = min(max(BLOCK_SHARE * steps.sum(), BLOCK_WINDOWS * length), steps.sum() / 2)
    n_blocks = np.maximum(steps // size, 1).astype(np.int64)
    first, last = ((at + end) * n_blocks[chains] // steps[chains] for end in (0, length - 1))
    groups = np.empty(len(X), np.int64)
    groups[order] = np.where(first == last, (n_blocks.cumsum() - n_blocks)[chains] + first, -1)
    return groups if len(np.unique(groups[groups >= 0])) > 1 else None


def _find_starts(X: np.ndarray) -> np.ndarray | None:
    """Match the windows on their values, or on their shapes if each was normalised by itself."""
    rows, probes = np.arange(len(X)), spread(len(X), PROBES)
    signal = pick_signals(X, X[..., :0], probes)[0]
    width = int(np.clip(X.shape[-1] // 4, *KEY_STEPS))
    for describe, steps in ((by_values, width), (by_shape, max(width, 10))):
        if steps >= X.shape[-1]:
            break
        heads = Heads(signal, rows, describe, steps)
        if heads.beats_chance(signal, probes, EVIDENCE, least=EVIDENCE):
            successor, distance = rows.copy(), np.zeros_like(rows)
            linked, successor[linked], distance[linked] = heads.inside(signal, rows)
            return lay_out(successor, distance, X.shape[-1])
    return None
