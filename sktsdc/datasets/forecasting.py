"""Dated series with cycles, a drifting level and noise."""

from typing import Any

import numpy as np
import pandas as pd

START = "2024-01-01"
# Cycles in days, with their typical heights: half a day, a day, a week, a year.
CYCLES = {0.5: 0.5, 1.0: 1.0, 7.0: 0.6, 365.25: 0.8}
DRIFT, NOISE, NOISE_MEMORY = 0.02, 0.2, 0.8


def make_forecasting_frame(
    n_steps: int = 4000,
    n_channels: int = 3,
    *,
    freq: str = "h",
    n_series: int = 1,
    random_state: Any = None,
) -> pd.DataFrame:
    """Generate series with daily, weekly and yearly cycles, drift and autocorrelated noise.

    Parameters
    ----------
    n_steps, n_channels : int
        Rows and value columns of each series. The columns are named y, x1, x2 and so on.
    freq : str, default="h"
        The step, as a pandas frequency. Cycles too short for it are left out.
    n_series : int, default=1
        The number of series.
    random_state : int, Generator, RandomState or None
        The seed.

    Returns
    -------
    DataFrame
        One series has a DatetimeIndex. Several come in the long form, with the columns
        `unique_id` and `ds` before the values.

    Examples
    --------
    >>> make_forecasting_frame(48, 2, n_series=3, random_state=0).columns.tolist()
    ['unique_id', 'ds', 'y', 'x1']
    """
    if min(n_steps, n_channels, n_series) < 1:
        sizes = f"{n_steps=}, {n_channels=}, {n_series=}"
        raise ValueError(f"Cannot generate {sizes}. Pass at least 1 for each.")
    rng = np.random.default_rng(random_state)
    times = pd.date_range(START, periods=n_steps, freq=freq, name="ds")
    columns = ["y", *(f"x{i}" for i in range(1, n_channels))]
    days = np.asarray((times - times[0]) / pd.Timedelta(days=1))
    frames = {
        f"series_{i}": pd.DataFrame(_values(days, n_channels, rng), times, columns)
        for i in range(n_series)
    }
    if n_series == 1:
        return frames["series_0"]
    return pd.concat(frames, names=["unique_id"]).reset_index()


def _values(days: np.ndarray, n_channels: int, rng: np.random.Generator) -> np.ndarray:
    shape = (len(days), n_channels)
    values = rng.normal(0, DRIFT, shape).cumsum(axis=0)
    for period, height in CYCLES.items():
        if period > 2 * np.diff(days).max(initial=0):
            angle = 2 * np.pi * (days[:, None] / period + rng.uniform(size=n_channels))
            values += height * rng.uniform(0.6, 1.4, n_channels) * np.sin(angle)
    shocks = pd.DataFrame(rng.normal(0, NOISE / (1 - NOISE_MEMORY), shape))
    values += shocks.ewm(alpha=1 - NOISE_MEMORY).mean().to_numpy()
    return rng.uniform(20, 100, n_channels) + rng.uniform(1, 5, n_channels) * values
