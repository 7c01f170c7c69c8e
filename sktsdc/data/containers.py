"""Turn the containers that other libraries return into NumPy arrays."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

# Padding that takes this many bytes, and this many times the data, is refused.
MAX_PADDED_BYTES, MAX_PADDED_GROWTH = 2**30, 20


def unwrap(values: Any) -> Any:
    """Return a tensor or a masked array as a plain array, and anything else as it is."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        return (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy()
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    return values


def as_numbers(values: Any, name: str = "X", *, ensure_2d: bool = False) -> np.ndarray:
    """Return a non-empty real array, without copying or scanning one that is numeric already."""
    options = {"ensure_all_finite": False, "allow_nd": True, "input_name": name}
    array = check_array(unwrap(values), ensure_2d=ensure_2d, **options)
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates ({array.dtype}), not numbers. Pass the values alone.")
    return array.astype(np.float64) if array.dtype == object else array


def non_numeric(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns whose dtype is neither a number nor a bool."""
    return frame.loc[:, [not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]]


def refuse_unsplit(frame: pd.DataFrame) -> None:
    """Name the separator of a file that `read_csv` has left in one column."""
    if frame.shape[1] != 1:
        return
    first = "".join(map(str, [*frame.columns, *frame.index[:1], *frame.iloc[:1, 0]]))
    for separator in ";\t":
        if separator in first:
            raise ValueError(
                f"X has the single column {frame.columns[0]!r}, with {separator!r} between its "
                f"values. Read it with pandas.read_csv(..., sep={separator!r}), and decimal=',' "
                "if that applies."
            )


def split_cases(X: Any) -> list[np.ndarray] | None:
    """Return one array per case if `X` holds its cases as separate objects, else None."""
    if isinstance(X, pd.DataFrame | pd.Series) and X.index.nlevels == 2:
        refuse_unsplit(frame := pd.DataFrame(X))
        cases = frame.groupby(level=0, sort=False, observed=True)
        return [_as_case(case.sort_index()) for _, case in cases]
    if isinstance(X, pd.DataFrame):
        return _nested_cases(X)
    boxed = isinstance(X, np.ndarray | pd.Series) and X.dtype == object and X.ndim == 1
    if (boxed or isinstance(X, list | tuple)) and len(X) and np.iterable(first := next(iter(X))):
        if isinstance(first, pd.DataFrame):
            _warn_if_transposed(first)
        return None if isinstance(first, str) else [_as_case(case) for case in X]
    return None


def pad(cases: list[np.ndarray]) -> np.ndarray:
    """Stack arrays that may differ in their last axis, with NaN after the shorter ones."""
    for i, case in enumerate(cases):
        if case.shape[:-1] != cases[0].shape[:-1]:
            raise ValueError(
                f"Case {i} has shape {case.shape}, but case 0 has {cases[0].shape}. Each case must "
                "be (channels, time) with the same channels; transpose (time, channels)."
            )
    lengths = {case.shape[-1] for case in cases}
    if len(lengths) == 1:
        return np.stack(cases)
    dtype = np.result_type(np.float32, *{case.dtype for case in cases})
    shape = (len(cases), *cases[0].shape[:-1], max(lengths))
    _refuse_hopeless_padding(cases, shape, dtype)
    padded = np.full(shape, np.nan, dtype)
    for row, case in zip(padded, cases, strict=True):
        row[..., : case.shape[-1]] = case
    return padded


def _refuse_hopeless_padding(
    cases: list[np.ndarray], shape: tuple[int, ...], dtype: np.dtype
) -> None:
    lengths = np.array([case.shape[-1] for case in cases])
    size = math.prod(shape) * dtype.itemsize
    if size > MAX_PADDED_BYTES and shape[-1] > MAX_PADDED_GROWTH * lengths.mean():
        raise ValueError(
            f"Padded to the {shape[-1]:,} steps of case {lengths.argmax()}, the {len(cases):,} "
            f"cases would take {size / 1e9:,.1f} GB, though their median length is "
            f"{np.median(lengths):,.0f}. Cut, resample or drop the longest ones."
        )


def _nested_cases(frame: pd.DataFrame) -> list[np.ndarray] | None:
    """Return the rows of a frame with a series in each cell, or None for any other frame."""
    nested = np.array([np.ndim(cell) == 1 for cell in frame.iloc[:1].to_numpy().flat])
    if not nested.any():
        return None
    if not nested.all():
        raise ValueError(
            f"Column {frame.columns[nested.argmin()]!r} holds single values, where others hold a "
            "series in each cell. Drop it; if it has the labels, pass it as y."
        )
    return [pad([_as_case(cell) for cell in row]) for row in frame.to_numpy()]


def _warn_if_transposed(case: pd.DataFrame) -> None:
    """sktime's lists of frames have time down the rows, but aeon's have it across."""
    steps, channels = case.shape
    if channels > steps and isinstance(case.columns, pd.RangeIndex):
        warnings.warn(
            f"The frames in X are read as {steps} steps of {channels} channels. If time runs "
            "across their columns, as in aeon, pass [frame.to_numpy() for frame in X]; if not, "
            "name the columns.",
            stacklevel=2,
        )


def _as_case(case: Any) -> np.ndarray:
    # check_array takes longer than the rest of reading a short series.
    if isinstance(case, np.ndarray) and case.dtype.kind in "iuf" and case.ndim and case.size:
        return unwrap(case)
    return as_numbers(case).T if isinstance(case, pd.DataFrame) else as_numbers(case)
