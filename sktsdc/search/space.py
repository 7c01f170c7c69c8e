"""Settings as points of the unit cube, where CMA-ES works."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

LOG_SPAN = 10  # a positive range that spans this factor is searched on a log scale


class Choice:
    """One of a list; neighbours in the list are neighbours in the cube."""

    def __init__(self, values: list[Any]):
        self.values = values

    def decode(self, u: float) -> Any:
        return self.values[min(int(u * len(self.values)), len(self.values) - 1)]

    def encode(self, value: Any) -> float:
        if value not in self.values:
            numbers = [v for v in self.values if isinstance(v, Real)]
            if not (numbers and isinstance(value, Real)):
                return 0.5
            value = min(numbers, key=lambda number: abs(float(number) - float(value)))
        return (self.values.index(value) + 0.5) / len(self.values)


class Interval:
    """A real number between two bounds."""

    def __init__(self, low: float, high: float):
        self.log = low > 0 and high >= LOG_SPAN * low
        self.low, self.high = low, high

    def decode(self, u: float) -> float:
        low, high = self.low, self.high
        return float(f"{low * (high / low) ** u if self.log else low + u * (high - low):.6g}")

    def encode(self, value: float) -> float:
        low, high = self.low, self.high
        value = min(max(value, low), high)
        return (
            np.log(value / low) / np.log(high / low) if self.log else (value - low) / (high - low)
        )


def _dimension(name: str, given: Any) -> Choice | Interval:
    if isinstance(given, list | range | np.ndarray) and len(given):
        return Choice(given.tolist() if isinstance(given, np.ndarray) else list(given))
    if isinstance(given, tuple) and len(given) == 2 and all(isinstance(v, Real) for v in given):
        low, high = given
        if low == high:
            return Choice([low])
        if low < high:
            whole = isinstance(low, Integral) and isinstance(high, Integral)
            return Choice(list(range(low, int(high) + 1))) if whole else Interval(low, high)
    raise ValueError(
        f"search_space[{name!r}] is {given!r}. Pass a list of choices (one, to fix the setting) "
        "or a tuple (low, high)."
    )


class SearchSpace:
    """Maps names to lists of choices or to ``(low, high)`` ranges, whole if both ends are."""

    def __init__(self, space: Mapping[str, Any]):
        self.dimensions = {name: _dimension(name, given) for name, given in space.items()}

    def __len__(self) -> int:
        return len(self.dimensions)

    def decode(self, point: np.ndarray) -> dict[str, Any]:
        """The settings at a point; outside the cube it is mirrored back in."""
        inside = 1 - np.abs(1 - point % 2)
        pairs = zip(self.dimensions.items(), inside, strict=False)
        return {name: dimension.decode(u) for (name, dimension), u in pairs}

    def encode(self, settings: Mapping[str, Any]) -> np.ndarray:
        """The point of the space that is nearest to ``settings``."""
        return np.array([axis.encode(settings[name]) for name, axis in self.dimensions.items()])
