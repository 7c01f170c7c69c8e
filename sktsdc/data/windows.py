"""Forecasting windows as views of a series."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from sktsdc.data.containers import as_numbers, non_numeric
from sktsdc.data.frames.panel import Panel
from sktsdc.data.gaps import fill_gaps, observed_lengths, right_align
from sktsdc.data.libraries import to_pandas
from sktsdc.data.overlap import find_starts
from sktsdc.data.scanning import by_chunks
from sktsdc.data.wild import find_wild

# With fewer windows, a held-out error is mostly noise.
MIN_WINDOWS_TO_SPLIT = 200
RECENCY = 2.0  # a dated series' newest window weighs e to this power times its oldest

Positions = np.ndarray | slice


def make_windows(
    series: Any, lookback: int, horizon: int, *, stride: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Cut one long series into inputs and the steps that follow them.

    Parameters
    ----------
    series : array-like of shape (time,) or (time, channels)
        Evenly spaced values, oldest first.
    lookback, horizon : int
        Steps in each input and in each target.
    stride : int, default=1
        Steps from one window to the next.

    Returns
    -------
    X : ndarray of shape (cases, channels, lookback)
    y : ndarray of shape (cases, channels, horizon)
        Read-only views of `series`, without the channel axis if it is 1-D.

    Examples
    --------
    >>> X, y = make_windows([0, 1, 2, 3, 4], lookback=3, horizon=1)
    >>> X.tolist(), y.tolist()
    ([[0, 1, 2], [1, 2, 3]], [[3], [4]])
    """
    check_steps(lookback=lookback, horizon=horizon, stride=stride)
    series = to_pandas(series)
    if isinstance(series, pd.DataFrame) and (other := list(non_numeric(series))):
        raise ValueError(f"Column {other[0]!r} is not numeric. Drop it or make it the index.")
    values = as_numbers(series, "series")
    if values.ndim > 2 or len(values) < lookback + horizon:
        raise ValueError(
            f"series has shape {values.shape}. Pass (time,) or (time, channels) with at least "
            f"lookback + horizon = {lookback + horizon} steps down the rows."
        )
    windows = sliding_window_view(values, lookback + horizon, axis=0)[::stride]
    return windows[..., :lookback], windows[..., lookback:]


def check_steps(**settings: Any) -> None:
    """Refuse any setting that is not a positive whole number."""
    for name, value in settings.items():
        if not isinstance(value, Integral) or int(value) < 1:
            raise ValueError(f"{name}={value!r} is not a number of steps. Pass an integer from 1.")


class Batch(NamedTuple):
    """Windows as a forecaster reads them.

    Attributes
    ----------
    X : ndarray of shape (cases, channels, lookback)
        NaN before a series begins. Later gaps and wild values are filled.
    y : ndarray of shape (cases, targets, horizon)
        NaN where nothing was observed.
    future : ndarray of shape (cases, features, horizon) or None
        The known columns, then the calendar, at the steps to forecast.
    """

    X: np.ndarray
    y: np.ndarray
    future: np.ndarray | None = None

    def without_wild_targets(self, continued: Sequence[int] | None) -> "Batch":
        """Put NaN for each target that is wild beside the history of the channel it continues."""
        line = self.y if continued is None else np.dstack([self.X[:, list(continued)], self.y])
        wild = find_wild(line)[..., -self.y.shape[2] :]
        return self._replace(y=np.where(wild, np.nan, self.y)) if wild.any() else self


def mend(X: np.ndarray) -> np.ndarray:
    """Fill gaps and wild values from their own window, but leave NaN before a channel begins."""
    filled = fill_gaps(np.where(wild, np.nan, X) if (wild := find_wild(X)).any() else X)
    if filled is not X:
        filled[np.logical_and.accumulate(np.isnan(X), axis=-1)] = np.nan
    return filled


def _some_groups(groups: np.ndarray, fraction: float) -> np.ndarray:
    """Mark whole groups that hold about `fraction` of the rows, and none that holds most."""
    names, sizes = np.unique(groups, return_counts=True)
    order = np.random.default_rng(0).permutation(np.flatnonzero(2 * sizes <= len(groups)))
    count = max(1, np.sum(sizes[order].cumsum() <= fraction * len(groups)))
    return np.isin(groups, names[order[:count]])


@dataclass(eq=False)
class Windows:
    """Inputs and targets of a forecasting task, gathered only a batch at a time.

    Attributes
    ----------
    X, y, future : ndarray
        Views of the data as it came, gaps included, with the axes of a `Batch`.
    rows : ndarray of int
        The usable cases. The methods' `positions` index this array.
    target_channels : tuple of int or None
        The channel of `X` that each channel of `y` continues, if known.
    align_to : int or None
        If `X` is padded with NaN, the lookback to which its cases are right-aligned.
    panel : Panel or None
        The dated series that the windows were cut from.
    steps : ndarray of int or None
        For every case, the step of the panel at which its targets begin.
    all_rows : ndarray of int or None
        `rows`, and the cases that reach over either end of their series.
    weights : ndarray or None
        For every case, the weight that the user gave it.
    groups : ndarray of int or None
        For every case, the subject or recording that the user named.
    """

    X: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    target_channels: tuple[int, ...] | None = None
    future: np.ndarray | None = None
    align_to: int | None = None
    panel: Panel | None = None
    steps: np.ndarray | None = None
    all_rows: np.ndarray | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    _found: dict[str, np.ndarray | None] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def lookback(self) -> int:
        return self.align_to or self.X.shape[2]

    @property
    def horizon(self) -> int:
        return self.y.shape[2]

    @property
    def n_series(self) -> int:
        """How many dated series there are; 1 for ready-made windows."""
        return 1 if self.panel is None else len(self.panel.bounds) - 1

    def batch(
        self,
        positions: Positions,
        channels: np.ndarray | None = None,
        targets: np.ndarray | None = None,
    ) -> Batch:
        """Gather windows; of each only its row of `channels` and of `targets`, if given."""
        rows = self.rows[positions]
        if channels is None or self.align_to is not None:
            X = self.X[rows] if self.align_to is None else right_align(self.X[rows], self.align_to)
            X = X if channels is None else np.take_along_axis(X, channels[..., None], 1)
        else:
            X = self.X[rows[:, None], channels]
        y = self.y[rows] if targets is None else self.y[rows[:, None], targets]
        return Batch(mend(X), y, None if self.future is None else self.future[rows])

    def take(self, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        """Return inputs with every gap filled, and targets with NaN where none was observed.

        A gap is filled from its own window alone, so a channel missing throughout stays NaN.
        """
        X, y, _ = self.batch(positions)
        return fill_gaps(X), y

    def subset(self, positions: Positions) -> "Windows":
        """Return some of the windows, sharing the same views."""
        return replace(self, rows=self.rows[positions], all_rows=None)

    def with_edges(self) -> "Windows":
        """Return these windows, and those with a short history or only their first targets."""
        return self if self.all_rows is None else replace(self, rows=self.all_rows, all_rows=None)

    def starts(self) -> np.ndarray | None:
        """Return each window's place in time, or None if no two share a value.

        Different series lie end to end on one time line.
        """
        if self.panel is not None:
            return self.rows
        if "starts" not in self._found:  # Subsets share this dict, so the search runs once.
            several = len(self.X) > 1
            self._found["starts"] = find_starts(self._equally_long(), self.y) if several else None
        found = self._found["starts"]
        return None if found is None else found[self.rows]

    def separate(self, span: int) -> float:
        """Return how many stretches of `span` steps the windows advance by.

        Independent windows count one each, and so does each further series.
        """
        if (starts := self.starts()) is None:
            return len(self)
        return float(1 + np.diff(np.sort(starts)).clip(max=span).sum()) / span

    def raw_values(self) -> int:
        """Return how many numbers the windows hold, if steps that they share count once."""
        if self.starts() is None:
            return len(self) * (self.X[0].size + self.y[0].size)
        if self.panel is not None and self.all_rows is not None:
            return self.panel.values.size
        span = self.lookback + self.horizon
        return self.X.shape[1] * (round(self.separate(span) * span) - 1 + span)

    def progress(self) -> np.ndarray:
        """Return how far through its series each window lies, from 0 to under 1."""
        if self.panel is not None:
            return np.divide(*self._ages())
        starts = self.starts()
        order = np.arange(len(self)) if starts is None else starts - starts.min()
        return order / (order.max() + 1)

    def importance(self) -> np.ndarray:
        """Return what each window counts for in training.

        Every dated series counts about alike, and within it the newer windows count more.
        Ready-made windows count the same, but for their `weights`.
        """
        if self.panel is None:
            return np.ones(len(self)) if self.weights is None else self.weights[self.rows]
        age, length = self._ages()
        history = np.minimum(1, age / np.minimum(self.lookback, length / 2))
        return np.exp(RECENCY * age / length) * history**2 / length

    def first_steps(self) -> np.ndarray:
        """Return the step of the panel at which each window's targets begin."""
        if self.steps is None:
            raise ValueError("These windows have no dates. Pass a dated frame to get cutoffs.")
        return self.steps[self.rows]

    def _ages(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps of its series before each window's targets, and the length of that series."""
        assert self.panel is not None and self.target_channels
        steps, starts = self.first_steps(), self.panel.bounds[:-1]
        series = self.panel.series_at(steps)
        return steps - starts[series], (self.panel.stops(self.target_channels) - starts)[series]

    def split(
        self, fraction: float, least: int = MIN_WINDOWS_TO_SPLIT, *, blank: bool = False
    ) -> tuple["Windows", "Windows | None"]:
        """Hold out about `fraction` of the windows for validation.

        They are the last in time, of each series in a panel, and windows that hold any of their
        targets are left out of training. With `blank`, dated ones stay in, with NaN for those
        targets: a short series cannot spare them. Independent windows are held out by a fixed
        pseudo-random choice, and so are whole `groups`, if there are any. With fewer than `least`
        windows, or if too few would remain, the result is ``(self, None)``.
        """
        if len(self) < least or not fraction:
            return self, None
        y, groups = self.y, self.rows
        train = held = np.zeros(len(self), bool)
        if self.groups is not None:
            held = _some_groups(self.groups[self.rows], fraction)
            return (self.subset(~held), self.subset(held)) if held.any() else (self, None)
        if self.panel is not None:
            age, length = self._ages()
            n_held = np.maximum(np.round(fraction * length), np.minimum(self.horizon, length // 2))
            to_cut = (length - n_held - age).astype(int)
            train, held = to_cut >= (1 if blank else self.horizon), to_cut <= 0
            y = self._blanked(to_cut) if blank else y
            groups = self.panel.series_at(self.first_steps())
        elif (starts := self.starts()) is not None:
            first = np.sort(starts)[-max(1, round(fraction * len(self)))]
            train, held, groups = starts <= first - self.horizon, starts >= first, 0 * starts
        if not held.any() or not train.any() or 2 * train.sum() < (~held).sum():
            names = np.random.default_rng(0).permutation(np.unique(groups))  # Hold out whole ones.
            held = np.isin(groups, names[: int(fraction * len(names))])
            train, y = ~held, self.y
        if not held.any() or not train.any():
            return self, None
        return replace(self.subset(train), y=y), self.subset(held)

    def _blanked(self, to_cut: np.ndarray) -> np.ndarray:
        """Return `y` with NaN after the first `to_cut` targets of each training window."""
        line = np.concatenate([self.y[:, :, 0], self.y[-1, :, 1:].T])
        for step in range(1, self.horizon):
            line[self.rows[(to_cut > 0) & (to_cut <= step)] + step] = np.nan
        return sliding_window_view(line, self.horizon, axis=0)

    def _equally_long(self) -> np.ndarray:
        """Return `X`, or the ends of its padded cases at their median length."""
        if self.align_to is None:
            return self.X
        length = int(np.median(by_chunks(observed_lengths, self.X)))
        return by_chunks(lambda part: right_align(part, length), self.X)

    def origins(self, positions: Positions = slice(None)) -> pd.DataFrame:
        """Return each window's series id, if any, and `cutoff`: the time of its last input."""
        last = self.first_steps()[positions] - 1
        assert self.panel is not None
        ids = self.panel.ids
        origins = pd.DataFrame({"cutoff": self.panel.times[last]})
        if ids is not None:
            origins.insert(0, ids.name, ids[self.panel.series_at(last)])
        return origins
