"""Every estimator on a short fixed schedule, for tables that compare its costs with its own."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import clone

import sktsdc

FORECASTER = "TSFEForecaster"
SHORT: dict[str, dict[str, Any]] = {
    "LDTClassifier": {"max_steps": 20},
    "AutoLDTClassifier": {"max_steps": 20, "n_candidates": 3},
    "TSFEClassifier": {"max_steps": 20},
    FORECASTER: {"max_steps": 24},
    "TimeDCCondenser": {"max_steps": 10, "n_experts": 1, "depth": 1, "teacher_steps": 24},
    "CoresetCondenser": {"method": "herding"},
    "GradientMatchingCondenser": {"max_steps": 3, "depth": 1},
    "TrajectoryMatchingCondenser": {"max_steps": 3, "n_experts": 1, "depth": 1},
}


def make_short(name: str, seed: int, device: str = "cpu", **settings: Any) -> Any:
    """Return the unfitted estimator of a name in `SHORT`."""
    return getattr(sktsdc, name)(**SHORT[name] | settings, device=device, random_state=seed)


def shortened(model: Any) -> Any:
    """Return a copy of an estimator on its short schedule."""
    return clone(model).set_params(**SHORT[type(model).__name__])


def describe(names: Iterable[str]) -> str:
    """State the schedules of those of `names` that have one."""
    calls = (
        f"`{name}({', '.join(f'{key}={value!r}' for key, value in SHORT[name].items())})`"
        for name in dict.fromkeys(names)
        if name in SHORT
    )
    return f"Short schedules: {', '.join(calls) or 'none'}."
