"""Split conformal prediction intervals."""

import math
from typing import Any

import numpy as np

KEPT_SCORES = 2000  # quantiles of the calibration scores that a model stores


def window_spread(x: np.ndarray, continued: list[int] | None) -> np.ndarray:
    """How lively each target's history is: ``(cases, targets or 1, 1)``."""
    if continued is None:
        return np.ones((len(x), 1, 1), x.dtype)
    return x[:, continued].std(2, keepdims=True)


def calibrate(errors: np.ndarray, spread: np.ndarray) -> dict[str, Any]:
    """Summarise held-out errors ``(cases, targets, horizon)``, NaN where none was observed.

    A score is an absolute error over its expected size, which is the window's spread (plus a
    floor, for flat windows) times a profile over targets and steps.
    """
    floor = 0.5 * np.median(spread, 0) + 1e-3
    scores = np.ma.masked_invalid(np.abs(errors) / (spread + floor))
    profile = scores.mean(0).filled(scores.mean()) + 1e-9
    pooled = (scores / profile).compressed()
    levels = np.linspace(0, 1, KEPT_SCORES + 1)
    quantiles = np.quantile(pooled, levels, method="higher")
    return {"floor": floor, "profile": profile, "quantiles": quantiles, "n_cases": len(errors)}


def half_widths(calibration: dict[str, Any], spread: np.ndarray, coverage: float) -> np.ndarray:
    """Half the interval's width, ``(cases, targets, horizon)`` in scaled units."""
    n = calibration["n_cases"]
    if not 0 < coverage <= n / (n + 1):
        raise ValueError(
            f"coverage={coverage} is out of reach. {n} validation windows support a value above "
            f"0 and up to {math.floor(1000 * n / (n + 1)) / 1000}."
        )
    level = min(1.0, math.ceil((n + 1) * coverage) / n)
    quantile = calibration["quantiles"][math.ceil(level * KEPT_SCORES)]
    return quantile * calibration["profile"] * (spread + calibration["floor"])
