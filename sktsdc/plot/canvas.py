"""What the pictures share."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

REAL, MADE = "0.6", "C0"  # the colours of observed data, and of what a model made


def axes(ax: Axes | None) -> Axes:
    """``ax``, or those of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def choose(name: str, value: Any, choices: Sequence[Any]) -> Any:
    """``value`` if it is among ``choices``; the first of them if it is None."""
    if value is not None and value not in choices:
        raise ValueError(f"{name}={value!r} is unknown. Pass one of {list(choices)[:20]}.")
    return choices[0] if value is None else value
