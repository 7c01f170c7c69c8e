"""Read a collection of series as one (cases, channels, time) array."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sktsdc.data.containers import as_numbers, frame_values, holds_series, pad, split_cases
from sktsdc.data.frames.tables import is_dated, refuse_misread
from sktsdc.data.gaps import fill_gaps, gap_lengths, observed_lengths, stretch
from sktsdc.data.libraries import to_pandas
from sktsdc.data.long_tables import refuse_long_table
from sktsdc.data.scanning import blocks, by_chunks, check_values, view_stride
from sktsdc.data.static import Static, encode_static, find_static, spread_constants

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
        The names of the channels; if `flat`, those of the steps.
    static : tuple of (str, tuple of str or None)
        Each static feature of a case frame: its name, and its categories if it is not a number.
    """

    n_channels: int
    length: int
    flat: bool
    ragged: bool
    feature_names: tuple[str, ...] | None
    static: Static = ()

    @property
    def static_names(self) -> tuple[str, ...]:
        """The names of the columns that `read_static` returns, such as "age" and "site=Oslo"."""
        return tuple(
            name if category is None else f"{name}={category}"
            for name, categories in self.static
            for category in ((None,) if categories is None else categories)
        )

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
    X = to_pandas(X)
    if isinstance(X, pd.DataFrame) and X.shape[1] == 1 and not holds_series(X).any():
        refuse_misread(X)  # A file read with the wrong separator or header has one column.
    if layout is not None:
        X = spread_constants(X, layout.feature_names or ())
    cases, columns = split_cases(X)
    if cases is None and layout is None and is_dated(X):
        raise ValueError(
            f"X has dates down its rows, but {owner} takes one series a row. Cut a recording that "
            "has a label for each row with make_segments, and group a long table by series with "
            "make_cases. If each row is a whole series, drop the dates."
        )
    static = find_static(X) if layout is None else ()
    if cases is None and isinstance(X, pd.DataFrame):
        # Other labels, such as dates or years, may differ from one frame to the next.
        named = X.columns.inferred_type == "string" or set(X.columns) == set(range(X.shape[1]))
        columns = X.columns if named else None
        frame, X = X, frame_values(X, f"{owner} reads each row as one series")
        if layout is None:
            refuse_long_table(frame, owner)
    given = as_numbers(pad(cases) if cases else X, ensure_2d=True)
    if layout is not None and columns is not None:
        given = given[:, _positions(columns, layout, owner)]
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
    names = None if columns is None or _is_numbered(columns) else tuple(map(str, columns))
    return array, Layout(array.shape[1], array.shape[2], flat, ragged, names, static)


def read_static(X: Any, layout: Layout) -> np.ndarray | None:
    """Return the static features that `layout` names as float64 (cases, n), or None if it has none.

    Text is one-hot, and all zeros for a category that `layout` lacks. NaN marks a missing value.
    """
    return encode_static(to_pandas(X), layout.static) if layout.static else None


def regularize(batch: np.ndarray, layout: Layout) -> np.ndarray:
    """Fill the gaps of (cases, channels, time); if lengths vary, stretch to `layout.length`."""
    if layout.ragged:
        return by_chunks(lambda part: stretch(part, layout.length), batch)
    return fill_gaps(batch)


def _is_numbered(columns: pd.Index) -> bool:
    return list(columns) == list(range(len(columns)))


def _positions(columns: pd.Index, layout: Layout, owner: str) -> np.ndarray | slice:
    """Where the fitted columns are among `columns`. Without names, the order is all there is."""
    given = pd.Index(map(str, columns))
    fitted = pd.Index(layout.feature_names or map(str, range(layout.n_features)))
    if given.equals(fitted):
        return slice(None)
    missing, unseen = fitted.difference(given), given.difference(fitted)
    if not len(missing) and not len(unseen) and given.is_unique and fitted.is_unique:
        return given.get_indexer(fitted)
    if not layout.feature_names or _is_numbered(columns):
        return slice(None)
    raise ValueError(
        f"The feature names should match those that were passed during fit. {owner} misses "
        f"{list(missing[:5])} and has not seen {list(unseen[:5])}. Pass the same columns."
    )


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
