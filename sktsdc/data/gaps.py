"""Missing values along the last axis: measure them, fill them, remove padding."""

import numpy as np


def fill_gaps(batch: np.ndarray) -> np.ndarray:
    """Interpolate NaN linearly along the last axis, holding the ends.

    A channel with no observed value stays NaN. A batch without NaN is returned itself.
    """
    if batch.dtype.kind != "f" or not (missing := np.isnan(batch)).any():
        return batch
    broken = missing.any(axis=-1)
    series, missing = batch[broken], missing[broken]
    last = batch.shape[-1] - 1
    before, after = _last_observed(missing), last - _last_observed(missing[:, ::-1])[:, ::-1]
    row, step = np.nonzero(missing)
    left, right = before[row, step], after[row, step]
    left = np.where(left < 0, right, left).clip(max=last)
    right = np.where(right > last, left, right)
    share = (step - left) / np.maximum(right - left, 1)
    series[row, step] = series[row, left] + share * (series[row, right] - series[row, left])
    filled = np.array(batch)
    filled[broken] = series
    return filled


def gap_lengths(missing: np.ndarray) -> np.ndarray:
    """Return, for each step, the length of the run of missing steps that it lies in, or 0."""
    steps = np.arange(missing.shape[-1])
    since = steps - _last_observed(missing)
    until = (steps - _last_observed(missing[..., ::-1]))[..., ::-1]
    return np.maximum(since + until - 1, 0)


def observed_lengths(batch: np.ndarray) -> np.ndarray:
    """Return the steps up to the last observed one of each case in (cases, channels, time)."""
    return batch.shape[-1] - np.isnan(batch).all(axis=1)[:, ::-1].argmin(axis=1)


def stretch(batch: np.ndarray, length: int) -> np.ndarray:
    """Resample each NaN-padded case of (cases, channels, time) linearly to `length` steps."""
    last = observed_lengths(batch)[:, None, None] - 1
    at = np.arange(length) * last / max(length - 1, 1)
    left = at.astype(np.intp)
    filled = fill_gaps(batch)
    low, high = (np.take_along_axis(filled, i, -1) for i in (left, np.minimum(left + 1, last)))
    dtype = np.result_type(batch.dtype, np.float32)
    return (low + (at - left) * np.subtract(high, low, dtype=dtype)).astype(dtype)


def right_align(batch: np.ndarray, length: int) -> np.ndarray:
    """Return the last `length` steps of each NaN-padded case, with NaN before a short one."""
    at = observed_lengths(batch)[:, None, None] + np.arange(-length, 0)
    return np.where(at < 0, np.nan, np.take_along_axis(batch, at.clip(min=0), -1))


def _last_observed(missing: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(np.where(missing, -1, np.arange(missing.shape[-1])), axis=-1)
