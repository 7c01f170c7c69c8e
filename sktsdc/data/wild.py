"""Find the values in a window that its series cannot have had, such as a -9999."""

import numpy as np

# What loggers and databases write in place of a missing value.
FILL_VALUES = [-99, -99.9, -999, -999.9, -9999, -9999.9, -32768, -99999, -999999]
FILL_VALUES += [9999, 9999.9, 32767, 65535, 99999, 999999]
# How many times the size of every other value makes one wild: a fill value, or the only negative
# one; a lone peak; and a peak that recurs, that lasts until now, or that stands among zeros.
SUSPECT, LONE, ANY = 3, 30, 1000
LEAST_OTHERS = 7  # fewer say too little about the size of a series
ROUNDS = 4  # each finds the values that the last one's had dwarfed


def find_wild(windows: np.ndarray) -> np.ndarray:
    """Return which values of (..., time) are wild. Each window is judged by itself.

    Sizes count from zero, not from the level: a promotion or a day without sales may lie any
    number of deviations away. A new level has several values of one size, so none stands out.
    """
    rows = windows.reshape(-1, windows.shape[-1])
    wild, left = np.zeros(rows.shape, bool), np.arange(len(rows))
    values = rows.astype(np.result_type(rows, np.float32), copy=False)
    for _ in range(ROUNDS):
        found = _fill_values(values) | _peaks(values)
        if not (again := found.any(axis=1)).any():
            break
        left, values = left[again], np.where(found[again], np.nan, values[again])
        wild[left] |= found[again]
    return wild.reshape(windows.shape)


def _largest(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, axis=1, keepdims=True)


def _fill_values(values: np.ndarray) -> np.ndarray:
    """Fill values that are out of keeping with the rest, however many they are."""
    found, codes = np.zeros(values.shape, bool), np.array(FILL_VALUES, values.dtype)
    ends = np.stack([extreme.reduce(values, axis=1) for extreme in (np.fmin, np.fmax)])
    some = values[rows := np.isin(ends, codes).any(axis=0)]
    rest = np.where(coded := np.isin(some, codes), np.nan, some)
    unlike = (np.abs(some) > SUSPECT * _largest(np.abs(rest))) | (some < 0) & (_largest(-rest) <= 0)
    found[rows] = coded & unlike
    return found


def _peaks(values: np.ndarray) -> np.ndarray:
    """The largest value of each row, wherever it stands, if it dwarfs all the others."""
    found, sizes = np.zeros(values.shape, bool), np.abs(values)
    top = _largest(sizes)
    second = np.max(sizes, axis=1, keepdims=True, where=sizes < top, initial=0)
    rows = ((top / SUSPECT > second) & (second > 0))[:, 0]
    some, peak = values[rows], sizes[rows] == top[rows]

    def count(marked: np.ndarray) -> np.ndarray:
        return marked.sum(axis=1, keepdims=True)

    others = count(~peak & ~np.isnan(some))
    lone = (count(np.diff(peak, prepend=False) & peak) == 1) & (count(peak[:, -2:]) < 2)
    lone &= 2 * count(some == 0) < others
    negative = count((some < 0) != peak) == 0
    # A short window may hold only one of a series' promotions.
    limit = np.where(negative, SUSPECT, np.maximum(LONE, ANY / others))
    far = top[rows] / np.where(lone, limit, ANY) > second[rows]
    found[rows] = peak & far & (others >= np.maximum(LEAST_OTHERS, count(peak)))
    return found
