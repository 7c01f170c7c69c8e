"""Standardise each channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sktsdc.data.scanning import BUDGET, spread

# A spread this small beside the mean is rounding error in a constant channel.
CONSTANT = 1e-13


@dataclass(frozen=True)
class Scaler:
    """The level and spread of each channel.

    Attributes
    ----------
    mean, scale : ndarray of shape (channels,)
        In float64. A constant or unobserved channel has scale 1.
    """

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, rows: np.ndarray | None = None) -> "Scaler":
        """Measure (cases, channels, time) on evenly spread `rows` (default: all), ignoring NaN."""
        chosen = spread(len(X) if rows is None else len(rows), BUDGET // X[0].size)
        sample = X[chosen if rows is None else np.asarray(rows)[chosen]].astype(np.float64)
        missing = np.isnan(sample)
        count = np.maximum((~missing).sum(axis=(0, 2)), 1)
        sample[missing] = 0
        mean = sample.sum(axis=(0, 2)) / count
        sample -= mean[:, None]
        sample[missing] = 0
        # The second pass removes the rounding error of the first, which a constant would show.
        error = sample.sum(axis=(0, 2)) / count
        scale = np.sqrt(np.maximum(np.square(sample).sum(axis=(0, 2)) / count - error**2, 0))
        return cls(mean + error, np.where(scale > CONSTANT * np.abs(mean), scale, 1.0))

    def transform(self, batch: np.ndarray) -> np.ndarray:
        """Standardise (cases, channels, time) in float64 and return float32; NaN stays NaN."""
        centred = batch - self.mean[:, None]
        return np.divide(centred, self.scale[:, None], out=np.empty(centred.shape, np.float32))

    def inverse(self, batch: np.ndarray) -> np.ndarray:
        """Return standardised (cases, channels, time) in the original units, as float64."""
        return batch * self.scale[:, None] + self.mean[:, None]

    def select(self, channels: Sequence[int] | np.ndarray) -> "Scaler":
        """Return the scaler of some channels, in the order given."""
        return Scaler(self.mean[list(channels)], self.scale[list(channels)])
