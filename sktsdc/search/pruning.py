"""Global adaptive pruning: stop candidates that stall or trail the field."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

RUNGS = 6  # times a candidate is scored while it trains
PATIENCE = 3  # rungs without a new best
QUANTILE = 0.6  # of earlier candidates' scores at the same rung


@dataclass
class Trial:
    """One candidate: its settings, its score at each rung, and how it ended."""

    params: dict[str, Any]
    scores: list[float] = field(default_factory=list)
    status: str = "completed"
    steps: int = 0
    seconds: float = 0.0
    result: Any = None

    @property
    def score(self) -> float:
        return self.scores[-1] if self.scores else -math.inf

    @property
    def pruned(self) -> bool:
        return self.status in ("stalled", "trailing")


@dataclass(frozen=True)
class Pruner:
    """The rule that one generation runs under. Fixing it first keeps candidates independent."""

    thresholds: tuple[float, ...] | None = None
    deadline: float = math.inf

    @classmethod
    def adapted_to(cls, trials: Sequence[Trial], deadline: float) -> "Pruner":
        """Set each rung's threshold from every candidate that has reached it."""
        thresholds = []
        for rung in range(RUNGS):
            scores = np.array([t.scores[rung] for t in trials if len(t.scores) > rung])
            scores = scores[np.isfinite(scores)]
            thresholds.append(float(np.quantile(scores, QUANTILE)) if len(scores) else -math.inf)
        return cls(tuple(thresholds), deadline)

    def verdict(self, scores: Sequence[float]) -> str | None:
        """Why a candidate with these scores so far should stop, or None if it may go on."""
        if not math.isfinite(scores[-1]):
            return "diverged"
        if len(scores) == RUNGS:
            return "completed"
        if time.time() > self.deadline:
            return "out of time"
        if self.thresholds is None:
            return None
        if len(scores) - 1 - int(np.argmax(scores)) >= PATIENCE:
            return "stalled"
        return "trailing" if scores[-1] < self.thresholds[len(scores) - 1] else None
