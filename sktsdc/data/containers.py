"""Turn the containers that other libraries return into NumPy arrays."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array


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


def split_cases(X: Any) -> list[np.ndarray] | None:
    """Return one array per case if `X` holds its cases as separate objects, else None."""
    if isinstance(X, pd.DataFrame):
        if X.index.nlevels == 2:
            cases = X.groupby(level=0, sort=False, observed=True)
            return [_as_case(case.sort_index()) for _, case in cases]
        if X.size and np.ndim(X.iat[0, 0]) == 1:
            return [pad([_as_case(cell) for cell in row]) for row in X.to_numpy()]
        return None
    boxed = isinstance(X, np.ndarray | pd.Series) and X.dtype == object and X.ndim == 1
    if (boxed or isinstance(X, list | tuple)) and len(X) and np.iterable(first := next(iter(X))):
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
    padded = np.full((len(cases), *cases[0].shape[:-1], max(lengths)), np.nan, dtype)
    for row, case in zip(padded, cases, strict=True):
        row[..., : case.shape[-1]] = case
    return padded


def _as_case(case: Any) -> np.ndarray:
    # check_array takes longer than the rest of reading a short series.
    if isinstance(case, np.ndarray) and case.dtype.kind in "iuf" and case.ndim and case.size:
        return unwrap(case)
    return as_numbers(case).T if isinstance(case, pd.DataFrame) else as_numbers(case)
