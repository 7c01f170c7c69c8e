"""Labelled series that take many examples to learn."""

from typing import Any

import numpy as np

# Each class has this many unrelated shapes, so a few random rows miss some of them.
N_MODES = 5
# A shape is a sum of this many short waves.
N_WAVES = 3
# Shift and warp are shares of the length; the noise is relative to a wave's height.
SHIFT, WARP, NOISE = 0.08, 0.04, 0.25


def make_classification_series(
    n_cases: int = 600,
    n_channels: int = 1,
    length: int = 96,
    n_classes: int = 5,
    *,
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Generate classes of several shapes each, shifted, warped and noisy.

    The shapes depend on `random_state`: split one result to get a test set.

    Parameters
    ----------
    n_cases, n_channels, length : int
        The shape of `X`.
    n_classes : int, default=5
        The number of classes. They are of equal size, to within one case.
    random_state : int, Generator, RandomState or None
        The seed.

    Returns
    -------
    X : ndarray of shape (n_cases, n_channels, length)
    y : ndarray of shape (n_cases,)
        Labels from 0 to ``n_classes - 1``, in random order.

    Examples
    --------
    >>> X, y = make_classification_series(100, random_state=0)
    >>> X.shape, y.shape
    ((100, 1, 96), (100,))
    """
    if min(n_cases, n_channels, length, n_classes) < 1:
        sizes = f"{n_cases=}, {n_channels=}, {length=}, {n_classes=}"
        raise ValueError(f"Cannot generate {sizes}. Pass at least 1 for each.")
    rng = np.random.default_rng(random_state)
    shapes = (N_WAVES, n_classes * N_MODES, n_channels, 1)
    centre, width = rng.uniform(0.15, 0.85, shapes), rng.uniform(0.04, 0.12, shapes)
    cycles, phase = rng.uniform(2, 14, shapes), rng.uniform(0, 2 * np.pi, shapes)

    y = rng.permutation(n_cases) % n_classes
    mode = y * N_MODES + rng.integers(N_MODES, size=n_cases)
    each = (n_cases, 1, 1)
    time = np.linspace(0, 1, length)
    bend = np.sin(2 * np.pi * (time + rng.uniform(size=each)))
    time = time + rng.uniform(-SHIFT, SHIFT, each) + rng.uniform(-WARP, WARP, each) * bend

    # More channels carry more evidence, so more noise keeps the task about as hard.
    X = rng.normal(0, NOISE * n_channels**0.5, (n_cases, n_channels, length))
    for wave in range(N_WAVES):
        offset = time - centre[wave, mode]
        envelope = rng.uniform(0.7, 1.3, each) * np.exp(-0.5 * (offset / width[wave, mode]) ** 2)
        X += envelope * np.cos(2 * np.pi * cycles[wave, mode] * offset + phase[wave, mode])
    return X, y
