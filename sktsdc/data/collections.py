"""Read a collection of series as one (cases, channels, time) array."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sktsdc.data.containers import as_numbers, non_numeric, pad, refuse_unsplit, split_cases
from sktsdc.data.gaps import fill_gaps, gap_lengths, observed_lengths, stretch
from sktsdc.data.scanning import blocks, by_chunks, check_values, view_stride

# NaN over no more than this share of a series' end is a gap: holding its last value does no harm.
END_GAP_SHARE = 0.05


@dataclass(frozen=True)
class Layout:
    """The shape in which a collection was given.

    Attributes
    ----------
    n_channels : int
        Channels of each case.
    length : int
        Steps of the longest case.
    flat : bool
        Whether it was 2-D, one univariate series per row.
    ragged : bool
        Whether lengths vary: a list of unequal arrays, or ends padded with NaN.
    feature_names : tuple of str or None
        The column names of a frame.
    """

    n_channels: int
    length: int
    flat: bool
    ragged: bool
    feature_names: tuple[str, ...] | None

    @property
    def n_features(self) -> int:
        """The size of the second axis as it was given."""
        return self.length if self.flat else self.n_channels

    def restore(self, array: np.ndarray) -> np.ndarray:
        """Drop the channel axis of (cases, channels, time) if the collection had none."""
        return array[:, 0] if self.flat else array


def read_collection(
    X: Any, layout: Layout | None = None, *, owner: str
) -> tuple[np.ndarray, Layout]:
    """Check a collection and return it as (cases, channels, time).

    Parameters
    ----------
    X : array-like, list of arrays or DataFrame
        The cases. NaN marks a gap, or pads the end of a shorter case.
    layout : Layout, optional
        The layout seen in `fit`, which `X` has to match.
    owner : str
        The estimator's name, for messages.

    Returns
    -------
    array : ndarray of shape (cases, channels, time)
        A view of `X` if that is a numeric array. Unequal cases are padded with NaN.
    layout : Layout
        That of `X`; or the fitted one if given, with `flat` describing `X`.
    """
    if layout is not None and layout.feature_names and column_names(X):
        X = match_columns(X, layout.feature_names, owner)
    cases = split_cases(X)
    if cases is None and isinstance(X, pd.DataFrame):
        _refuse_non_numeric(X, owner)
    given = as_numbers(pad(cases) if cases else X, ensure_2d=True)
    if given.ndim > 3 or not given.size:
        raise ValueError(
            f"X has shape {given.shape}, but {owner} takes (cases, time) or "
            "(cases, channels, time) with no empty axis."
        )
    flat = given.ndim == 2
    array = given[:, None] if flat else given
    has_gaps = check_values(array, "X")
    unequal = len({case.shape[-1] for case in cases or ()}) > 1
    if layout is not None:
        _check_shape(given.shape, unequal, layout, owner)
        return array, replace(layout, flat=flat)
    ragged = unequal or (has_gaps and _is_padded(array))
    return array, Layout(array.shape[1], array.shape[2], flat, ragged, column_names(X))


def regularize(batch: np.ndarray, layout: Layout) -> np.ndarray:
    """Fill the gaps of (cases, channels, time); if lengths vary, stretch to `layout.length`."""
    if layout.ragged:
        return by_chunks(lambda part: stretch(part, layout.length), batch)
    return fill_gaps(batch)


def column_names(X: Any) -> tuple[str, ...] | None:
    """Return a frame's column names if they are all strings."""
    named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
    return tuple(X.columns) if named else None


def match_columns(frame: pd.DataFrame, names: tuple[Any, ...], owner: str) -> pd.DataFrame:
    """Return the columns `names` in that order, refusing a frame that has others."""
    if tuple(frame.columns) == names:
        return frame
    fitted = pd.Index(names)
    missing, unseen = fitted.difference(frame.columns), frame.columns.difference(fitted)
    if len(missing) or len(unseen) or not fitted.is_unique:
        raise ValueError(
            f"The feature names should match those that were passed during fit. {owner} misses "
            f"{list(missing[:5])} and has not seen {list(unseen[:5])}. Pass the same columns."
        )
    return frame[list(names)]


def _refuse_non_numeric(frame: pd.DataFrame, owner: str) -> None:
    refuse_unsplit(frame)
    for name, column in non_numeric(frame).items():
        try:
            column.dropna().astype(object).astype(float)
        except (TypeError, ValueError):
            raise ValueError(
                f"Column {name!r} holds {column.dropna().iloc[0]!r} and the like, but {owner} "
                "reads each row as one series of numbers. Drop the column or convert it; "
                "for decimal commas use pandas.read_csv(..., decimal=',')."
            ) from None


def _is_padded(array: np.ndarray) -> bool:
    """Tell padding from missing last values: it is longer than any gap inside a series."""
    if view_stride(array):
        return False
    length = array.shape[-1]
    padding, gap = 0, max(1, int(END_GAP_SHARE * length))
    for block in blocks(array):
        lengths, missing = observed_lengths(block), np.isnan(block).all(axis=1)
        inside = missing & (np.arange(length) < lengths[:, None]) & ~missing.all(1, keepdims=True)
        padding, gap = max(padding, length - lengths.min()), max(gap, gap_lengths(inside).max())
    return bool(padding > gap)


def _check_shape(shape: tuple[int, ...], unequal: bool, layout: Layout, owner: str) -> None:
    channels, length = (1, *shape[1:])[-2:]
    if channels == layout.n_channels and (
        layout.ragged or (length == layout.length and not unequal)
    ):
        return
    steps = "any length" if layout.ragged else layout.length
    fitted = f"(cases, {steps})" if layout.flat else f"(cases, {layout.n_channels}, {steps})"
    message = f"X has shape {shape}, but {owner} was fitted on {fitted}. "
    if shape[1] != layout.n_features and layout.flat == (len(shape) == 2):
        message = (
            f"X has {shape[1]} features, but {owner} is expecting {layout.n_features} features "
            f"as input. {message}"
        )
    if length == layout.n_channels and (layout.ragged or channels == layout.length):
        remedy = "It looks like (cases, time, channels): transpose it with X.transpose(0, 2, 1)."
    elif unequal and channels == layout.n_channels:
        remedy = "Its series differ in length: cut them to the fitted one, or fit on unequal ones."
    else:
        remedy = "Pass series with the same channels and length."
    raise ValueError(message + remedy)
