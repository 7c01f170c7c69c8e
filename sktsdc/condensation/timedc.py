"""TimeDC: condensation by two-fold modal matching."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from sktsdc.condensation.base import Result
from sktsdc.condensation.judging import Candidate
from sktsdc.condensation.kernels import Kernel
from sktsdc.condensation.loop import Term
from sktsdc.condensation.matching.terms import (
    STUDENT_ITEMS,
    FrequencyMatching,
    OwnLoss,
    TrajectoryMatching,
)
from sktsdc.condensation.optimising import OptimisingCondenser, Size, expert_buffer, trajectory_term
from sktsdc.condensation.survey import Survey
from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.futures import ForecastProblem
from sktsdc.condensation.tasks.problem import Problem
from sktsdc.condensation.tasks.students import Students
from sktsdc.condensation.tasks.teachers import ForecastTeacher

SERIES_SHARE = 1 / 3  # of the matching weights, where their gradients are reused on whole series

#: ``TimeDCCondenser(**PAPER_METHOD)`` is the paper's algorithm 3 with none of our additions.
PAPER_METHOD: dict[str, Any] = {
    "n_experts": 10,
    "allocation": "proportional",
    "init": "random",
    "movement": "free",
    "task_loss": "own",
    "task_weight": 1.0,
    "frequency_weight": 1.0,
    "trajectory_weight": 1.0,
    "match_every": 1,
    "unroll_steps": 4,
    "max_steps": 60,
    "learning_rate": 0.01,  # The paper's 0.0001 would take a hundred times the steps.
    "heads": 16,
    "teacher_steps": 0,
    "soft_labels": False,
    "keep_best": False,
    "scoring_sample": False,
}


@dataclass(eq=False, repr=False, kw_only=True)
class TimeDCCondenser(OptimisingCondenser):
    """Shrinks a training set to a few synthetic series that train models almost as well.

    One loop minimises the paper's equation 16: a task loss, frequency matching and curriculum
    trajectory matching, each with a weight.

    Parameters
    ----------
    n_series : "auto", int or float, default="auto"
        A count, or a fraction of the rows. Every class gets at least one series. "auto" takes the
        fewest that come close to all the data on held-out rows: 50 at least, and at most a tenth
        of the rows or 2,000. For forecasting it follows from the size of the data.
    task : {"auto", "classification", "regression", "forecasting"}, default="auto"
        "auto" takes labels for classification, and no ``y`` or several columns for forecasting.
        A set made for one fractional number a series serves regressors and forecasters.
    allocation : {"need", "proportional", "balanced"}, default="need"
        How the series are split among classes. "need" gives more to rare and to hard classes.
    horizon, lookback, target, known, id_column, time_column
        How a dated frame is windowed, as in `TSFEForecaster`.
    task_weight, frequency_weight, trajectory_weight : float, default=1.0, 0.3, 0.3
        The weights of the three terms. 0 leaves one out.
    task_loss : {"closed_form", "own"}, default="closed_form"
        Whose error on real rows is lowered: that of students solved in closed form, or as in
        the paper that of a TSFE which trains on the set.
    curriculum : bool, default=True
        Match experts from similar to dissimilar, not in a random order.
    match_every : int, default=25
        Steps between uses of the matching terms, which cost far more than the task loss. Above 1,
        their gradients are reused in between, and their weights are lengths relative to the task
        loss's gradient: for whole series a third of that, and less for over 64 of them.
        At 1 the loss is the plain weighted sum.
    max_steps : int, optional
        Steps of moving the series. By default 500 for whole series, falling to 40 for many or long
        ones, and 250 for windows. Over 600 series that ``n_series="auto"`` chose, or over 384
        windows of a dated frame, are by default not moved at all: they stay real rows, and only
        their labels or targets are worked out.
    learning_rate : float, optional
        By default 0.04 for whole series, and 0.02 for windows.
    init : {"auto", "medoids", "random", "noise"}, default="auto"
        What the series start as. "auto" takes the rows that a teacher of all the data needs
        most, and medoids for forecasting. Of the teacher's rows, only the last 250 or the last
        quarter move, whichever is more.
    movement : {"natural", "free"}, default="natural"
        Natural movement follows the data's principal directions and keeps the series as rough
        or smooth as real ones. Free movement suits the students in the loss, and harms others.
    keep_best : bool, default=True
        Return the starting rows, or random ones, if they do clearly better on held-out rows.
    teacher_steps : int, default=600
        Training steps of each network that writes the forecast targets. 0 means no teachers.
    soft_labels : bool, default=True
        Add labels that are solved so that a ridge on the set comes close to a model of all rows.
        This package's classifiers and regressors train on them.
    scoring_sample : bool, default=True
        Let `fit_transform` hand on up to 512 held-out real rows, for the next step's search,
        early stopping and intervals. They are never trained on.
    n_experts, unroll_steps : int, default=3, 2
        Trajectories in the expert buffer, and the student's steps towards each target.
    depth, width, heads, patch_length : int, default=3, 16, 2, None
        The TSFE of experts and teachers, as in `TSFEForecaster`.
    memory : str, path or joblib.Memory, optional
        A folder that keeps the expert buffer for other budgets and later runs. With it,
        ``random_state=None`` means 0.
    n_jobs : int, optional
        Experts to train at once, through joblib. It does not change the result.
    device : str, default="auto"
        "auto" picks CUDA when there is one.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    X_condensed_, y_condensed_ : ndarray
        In the shapes, units and labels of the input. They are not anonymised.
    condensed_set_ : CondensedSet
    report_ : DataFrame or None
        For each ``n_series``, a ridge's held-out accuracy or R² when trained on a ``condensed``
        set, on ``random`` rows and on ``all_data``; ``chosen`` marks the set that was made.
        The other sizes are scored before any moving, so a set made at that size may do better.
        None for forecasting, or if no rows were held out. `plot_budget` draws it.
    soft_labels_, priors_, balance_, amplitudes_, static_condensed_, future_condensed_
        The optional arrays of the `CondensedSet`, or None.
    n_real_rows_ : int
        How many of the series are real rows unchanged.
    loss_curves_ : dict of ndarray
        Each term's loss in each step, NaN where it was not computed.

    Examples
    --------
    >>> from sktsdc.datasets import make_classification_series
    >>> X, y = make_classification_series(100, random_state=0)
    >>> TimeDCCondenser(10, max_steps=5, n_experts=1).fit(X, y).transform().shape
    (10, 1, 96)
    """

    allocation: str = "need"
    task_weight: float = 1.0
    frequency_weight: float = 0.3
    trajectory_weight: float = 0.3
    task_loss: str = "closed_form"
    curriculum: bool = True
    match_every: int = 25
    teacher_steps: int = 600
    soft_labels: bool = True
    scoring_sample: bool = True
    n_experts: int = 3
    unroll_steps: int = 2
    memory: Any = None
    n_jobs: int | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_reals("task_weight", "frequency_weight", "trajectory_weight")
        self._check_choice("task_loss", ("closed_form", "own"))
        self._check_counts("match_every", "n_experts", "unroll_steps")
        self._check_counts("teacher_steps", least=0)

    def _holds_out(self) -> bool:
        return self.keep_best or self.scoring_sample

    def _terms(self, problem: Problem, encoder: dict[str, int], size: Size) -> list[Term]:
        terms = []
        if self.frequency_weight or self.trajectory_weight:
            buffer = expert_buffer(self, problem, encoder)
            frequency = FrequencyMatching(problem, encoder, buffer)
            trajectory = TrajectoryMatching(
                problem, encoder, buffer, self.unroll_steps, self.curriculum
            )
            share, every = 1.0, self.match_every
            if every > 1 and isinstance(problem, CaseProblem):
                # A reused gradient drags whole series off, and reaches only a batch of them.
                share = SERIES_SHARE * min(1, STUDENT_ITEMS / size.n_series)
            terms.append(Term("frequency", share * self.frequency_weight, frequency, every))
            terms.append(trajectory_term(trajectory, share * self.trajectory_weight, every))
        task: Callable[[Tensor, Tensor], Tensor] = problem.task_loss
        if self.task_loss == "own":
            task = OwnLoss(problem, encoder, self.frequency_weight)
        elif isinstance(problem, CaseProblem):
            # They stand for other libraries' models, which cannot shift to the real priors later.
            real = problem.data.tensor(problem.weights)
            odds = problem.aims if self.allocation == "balanced" else real
            task = Students(problem, *size, odds)
        return [term for term in (Term("task", self.task_weight, task), *terms) if term.weight]

    def _sees_texture(self, problem: Problem) -> bool:
        closed = self.task_weight > 0 and self.task_loss == "closed_form"
        return closed and isinstance(problem, CaseProblem)  # The students' trees do.

    def _teacher(self, problem: Problem, encoder: dict[str, int]) -> ForecastTeacher | None:
        if not self.teacher_steps or not isinstance(problem, ForecastProblem):
            return None
        return ForecastTeacher(problem, encoder, self.teacher_steps, self.verbose)

    def _survey(self, problem: CaseProblem, order: np.ndarray, most: int) -> Survey | None:
        if self.init != "auto":
            needed = self.soft_labels or self.keep_best or self.n_series == "auto"
            return Survey(problem, len(order), None, False) if needed else None
        wanted = np.full(most, -1)  # -1 leaves the class to the teacher.
        # It may choose every other one, once each class has a series. Not in a stream, where an old
        # class is a few rows that look easy, and never gets back a series that it gives up.
        if self.allocation == "need" and problem.settled is None:
            n_classes = len(np.unique(order))
            wanted[:n_classes] = order[:n_classes]
            forced = wanted[n_classes : len(order) : 2]
            forced[:] = order[n_classes:][: len(forced)]
        else:
            wanted[: len(order)] = order
        return Survey(problem, most, wanted, self.soft_labels)

    def _condense(self, problem: Problem, quotas: np.ndarray, survey: Survey | None) -> Result:
        return replace(super()._condense(problem, quotas, survey), share_held=self.scoring_sample)

    def _finish(self, problem: CaseProblem, moved: Candidate, survey: Survey | None) -> Result:
        def labelled(candidate: Candidate) -> Candidate:
            if not self.soft_labels:
                return candidate
            kernel = Kernel(problem, candidate.x, candidate.rows)
            candidate = Candidate(candidate.x, candidate.rows, kernel.solve().labels)
            return survey.judge.blended(candidate, kernel) if survey and survey.judge else candidate

        moved = labelled(moved)
        best = self._best(problem, moved, survey, evened=True)
        x, rows, labels, _ = best = best if best.x is moved.x else labelled(best)
        present, extras = problem.mass > 0, {}
        if labels is not None:
            values = problem.in_target_units(labels)
            extras["soft_labels"] = values if problem.numeric else values[:, present]
        if not problem.numeric and self.allocation != "balanced" and self.task_loss != "own":
            priors = problem.mass / problem.mass.sum()
            taught = survey.judge.taught(best) if survey and survey.judge else priors
            extras |= {"priors": priors[present], "balance": taught[present]}
        if problem.usual is not None:
            extras["amplitudes"] = problem.amplitudes[rows] / problem.levels(rows)
        return Result(x, problem.y[rows], rows, best, extras)
