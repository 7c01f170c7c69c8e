"""The TimeDC paper's two optimising baselines."""

from dataclasses import dataclass
from typing import Any

from sktsdc.condensation.loop import Term
from sktsdc.condensation.matching.terms import GradientMatching, TrajectoryMatching
from sktsdc.condensation.optimising import OptimisingCondenser, Size, expert_buffer, trajectory_term
from sktsdc.condensation.tasks.problem import Problem


@dataclass(eq=False, repr=False, kw_only=True)
class GradientMatchingCondenser(OptimisingCondenser):
    """DC (Zhao et al., 2021): match a TSFE's gradients on real and synthetic batches.

    By default it starts from medoids and moves naturally, which does far better than the method
    as published: ``init="random", movement="free"``.

    Parameters
    ----------
    n_series, task, horizon, lookback, target, known, id_column, time_column, device, random_state
        As in `CoresetCondenser`.
    allocation : {"proportional", "balanced", "need"}, default="proportional"
    max_steps : int, default=100
    learning_rate : float, default=0.005
    init, movement, keep_best, depth, width, heads, patch_length, verbose
        As in `TimeDCCondenser`, but ``init="auto"`` always means medoids.

    Examples
    --------
    >>> from sktsdc.datasets import make_classification_series
    >>> X, y = make_classification_series(100, random_state=0)
    >>> GradientMatchingCondenser(10, max_steps=2).fit(X, y).transform().shape
    (10, 1, 96)
    """

    max_steps: int | None = 100
    learning_rate: float | None = 0.005

    def _terms(self, problem: Problem, encoder: dict[str, int], size: Size) -> list[Term]:
        return [Term("gradient", 1.0, GradientMatching(problem, encoder))]


@dataclass(eq=False, repr=False, kw_only=True)
class TrajectoryMatchingCondenser(OptimisingCondenser):
    """MTT (Cazenavette et al., 2022): match stretches of experts' trajectories, in random order.

    By default it starts from medoids and moves naturally, which does far better than the method
    as published: ``init="random", movement="free"``.

    Parameters
    ----------
    n_series, task, horizon, lookback, target, known, id_column, time_column, device, random_state
        As in `CoresetCondenser`.
    allocation : {"proportional", "balanced", "need"}, default="proportional"
    max_steps : int, default=60
    learning_rate : float, default=0.005
    init, movement, keep_best, depth, width, heads, patch_length, verbose
        As in `TimeDCCondenser`, but ``init="auto"`` always means medoids.
    n_experts, unroll_steps, memory, n_jobs
        As in `TimeDCCondenser`.

    Examples
    --------
    >>> from sktsdc.datasets import make_classification_series
    >>> X, y = make_classification_series(100, random_state=0)
    >>> TrajectoryMatchingCondenser(10, max_steps=2, n_experts=1).fit(X, y).transform().shape
    (10, 1, 96)
    """

    max_steps: int | None = 60
    learning_rate: float | None = 0.005
    n_experts: int = 3
    unroll_steps: int = 4
    memory: Any = None
    n_jobs: int | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_counts("n_experts", "unroll_steps")

    def _terms(self, problem: Problem, encoder: dict[str, int], size: Size) -> list[Term]:
        buffer = expert_buffer(self, problem, encoder)
        matching = TrajectoryMatching(problem, encoder, buffer, self.unroll_steps, curriculum=False)
        return [trajectory_term(matching, 1.0, every=1)]
