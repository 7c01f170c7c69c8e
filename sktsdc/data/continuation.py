"""Find out whether ready-made targets continue the input channels, and in the same units."""

import numpy as np

from sktsdc.data.scaling import Scaler
from sktsdc.data.scanning import BUDGET, spread
from sktsdc.data.windows import Windows

# A window's level may miss its targets' by this many of their variances and still be their level.
LEVEL_TOLERANCE = 2.0


def fit_scalers(windows: Windows) -> tuple[Scaler, Scaler, tuple[int, ...] | None]:
    """Return the scalers of inputs and targets, and the channel that each target continues.

    Targets share their channel's scaler if they are in its units. If the inputs were scaled and
    the targets were not, they get their own, after which they line up again.
    """
    inputs = Scaler.fit(windows.X, windows.rows)
    if windows.target_channels is not None:
        return inputs, inputs.select(windows.target_channels), windows.target_channels
    own = Scaler.fit(windows.y, windows.rows)
    X, y = windows.take(spread(len(windows), max(16, BUDGET // 4 // windows.X[0].size)))
    X, y = np.nan_to_num(inputs.transform(X)), own.transform(y)
    y = np.where(np.isnan(y), 0, y)
    channels = np.arange(X.shape[1])
    if y.shape[1] != X.shape[1]:
        first, last = y[..., 0], X[..., -1]
        channels = (np.square(last).sum(0) - 2 * first.T @ last).argmin(1)
        X = X[:, channels]
    shared = inputs.select(channels)
    in_shared_units = own.transform(shared.inverse(X))

    def misses(history: np.ndarray) -> tuple[float, float]:
        jump = np.square(y[..., 0] - history[..., -1], dtype=float).mean(0)
        level = np.square(y.mean(2) - history.mean(2), dtype=float).mean(0)
        # A constant target would make any miss look huge: cap each channel's say.
        return np.minimum(jump, 100).mean(), np.minimum(level, 100).mean()

    (jump, level), (own_jump, own_level) = misses(in_shared_units), misses(X)
    if level <= LEVEL_TOLERANCE and jump <= 2 * own_jump + 0.01:
        return inputs, shared, tuple(channels.tolist())
    if own_level <= LEVEL_TOLERANCE and own_jump < 1:
        return inputs, own, tuple(channels.tolist())
    return inputs, own, None
