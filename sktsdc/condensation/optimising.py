"""The base of the condensers that optimise: they differ in their terms, not in their loop."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sktsdc.base import encoder_settings
from sktsdc.condensation.base import BaseCondenser, Result
from sktsdc.condensation.judging import Candidate, Judge
from sktsdc.condensation.loop import Term, optimise
from sktsdc.condensation.matching.experts import ExpertBuffer
from sktsdc.condensation.matching.losses import log_spectrum
from sktsdc.condensation.matching.terms import TrajectoryMatching
from sktsdc.condensation.selection import by_class, medoids, random_rows
from sktsdc.condensation.survey import Survey
from sktsdc.condensation.synthetic import SyntheticSet, natural_basis
from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.problem import Problem
from sktsdc.condensation.tasks.teachers import ForecastTeacher
from sktsdc.condensation.tasks.texture import Texture
from sktsdc.training.runtime import draw_seed, next_seed, seeded

SPECTRUM_WEIGHT, TEXTURE_WEIGHT = 0.06, 0.2
SPECTRUM_CHANNELS = 64  # in one step
JUDGE_DRAWS = 4
POOL_SAY = 100  # in held-out rows
# The students' kernels grow with the square of the set, and their solves with its cube.
MAX_SERIES = 5000
INITS = ("auto", "medoids", "random", "noise")
# By default, larger sets of whole series take fewer steps, so that their size changes the time
# little. A long or wide series counts once for every SERIES_VALUES that it holds.
SERIES_VALUES = 512
MOST_STEPS, LEAST_STEPS, SERIES_STEPS, WINDOW_STEPS = 500, 40, 45_000, 250
SERIES_RATE, WINDOW_RATE = 0.04, 0.02
# Past these, "auto" takes no step: only other libraries' models would gain, and condensing would
# take longer than a fit on all the rows.
AUTO_MOVED = 600
# Of a larger set that a teacher chose, only its last picks move: this many, or this share. Moved
# series lose some of their texture, and the real ones beside them keep that from misleading models.
MOVED, MOVED_SHARE = 250, 0.25


class Size(NamedTuple):
    """Of one optimisation."""

    n_series: int
    steps: int


@dataclass(eq=False, repr=False, kw_only=True)
class OptimisingCondenser(BaseCondenser):
    """Starts from real rows or noise, and moves them to lower a subclass's `_terms`."""

    max_steps: int | None = None
    learning_rate: float | None = None
    init: str = "auto"
    movement: str = "natural"
    keep_best: bool = True
    depth: int = 3
    width: int = 16
    heads: int = 2
    patch_length: int | None = None
    verbose: bool = False

    def _check_settings(self) -> None:
        super()._check_settings()
        self._check_counts("max_steps", least=0, optional=True)
        self._check_reals("learning_rate", closed="neither", optional=True)
        self._check_choice("init", INITS)
        self._check_choice("movement", ("natural", "free"))

    def _check_budget(self, budget: int) -> None:
        if budget > MAX_SERIES:
            raise ValueError(
                f"n_series={self.n_series} asks for {budget:,} series; at most "
                f"{MAX_SERIES:,} can be optimised. Lower it, or use CoresetCondenser."
            )

    def _holds_out(self) -> bool:
        return self.keep_best

    def _seed(self) -> int:
        # Without a fixed seed the experts' cache could never hit.
        cached = getattr(self, "memory", None) is not None and self.random_state is None
        return draw_seed(0 if cached else self.random_state)

    def _terms(self, problem: Problem, encoder: dict[str, int], size: Size) -> list[Term]:
        raise NotImplementedError

    def _sees_texture(self, problem: Problem) -> bool:
        """Whether the `_terms` keep the series like real ones by themselves."""
        return False

    def _teacher(self, problem: Problem, encoder: dict[str, int]) -> ForecastTeacher | None:
        return None

    def _steps(self, problem: Problem, n_series: int) -> int:
        if self.max_steps is not None or not isinstance(problem, CaseProblem):
            return WINDOW_STEPS if self.max_steps is None else self.max_steps
        if self.n_series == "auto" and n_series > AUTO_MOVED:
            return 0
        work = n_series * max(1, problem.x[0].numel() / SERIES_VALUES)
        return min(MOST_STEPS, max(LEAST_STEPS, int(SERIES_STEPS / work)))

    def _start(self, problem: Problem, quotas: np.ndarray, survey: Survey | None) -> np.ndarray:
        """The rows of the pool that the series start as."""
        if survey and survey.start is not None:
            rows = survey.start[: quotas.sum()]
            return rows[np.argsort(problem.codes[rows], kind="stable")]
        if self.init in ("auto", "medoids"):
            return by_class(problem, quotas, medoids, problem.embedding())
        return by_class(problem, quotas, random_rows, problem.codes)

    def _still(self, problem: Problem, rows: np.ndarray, survey: Survey | None) -> np.ndarray:
        """Marks the series that stay as they start."""
        still = np.zeros(len(rows), bool)
        if survey and survey.start is not None:
            moved = min(len(rows), max(MOVED, int(MOVED_SHARE * len(rows))))
            still |= np.isin(rows, survey.start[: len(rows) - moved])
        if problem.settled is not None and self.init != "noise":
            still |= problem.settled[rows]
        return still

    def _condense(self, problem: Problem, quotas: np.ndarray, survey: Survey | None) -> Result:
        encoder = encoder_settings(self, problem.x.shape[2])
        if self.max_steps is None and self.init == "auto" and problem.is_ample(quotas.sum()):
            rows = by_class(problem, quotas, random_rows, problem.codes)
            problem.start_from(rows)
            real = SyntheticSet(
                problem.x[rows], problem.y[rows], None, self._teacher(problem, encoder)
            )
            return Result(problem.x[rows], real()[1].detach(), rows)
        steps = self._steps(problem, int(quotas.sum()))
        whole = isinstance(problem, CaseProblem)
        rate = self.learning_rate or (SERIES_RATE if whole else WINDOW_RATE)
        # Each part has a seed of its own, so that leaving one out changes no other.
        seeds = [next_seed() for _ in range(5)]
        with seeded(seeds[0], problem.device):
            terms = self._terms(problem, encoder, Size(int(quotas.sum()), steps)) if steps else []
        with seeded(seeds[1], problem.device):
            teacher = self._teacher(problem, encoder)
        with seeded(seeds[2], problem.device):
            rows = self._start(problem, quotas, survey)
            problem.start_from(rows)
            x, basis, mobility = problem.x[rows], None, None
            if self.movement == "natural" and terms:
                basis, mobility = natural_basis(problem.variations()), problem.mobility(x)
                if not self._sees_texture(problem):
                    terms.append(_natural_term(problem, x))
            start = torch.randn_like(x) if self.init == "noise" else x
        # Windows are judged on the way, by their task loss; whole series by `_best`.
        on_the_way = self.keep_best and not whole
        judge = partial(_held_error, problem, seeds[3]) if on_the_way else None
        with seeded(seeds[4], problem.device):
            synthetic = SyntheticSet(
                start, problem.y[rows], basis, teacher, problem.constrain, mobility
            )
            if (still := self._still(problem, rows, survey)).any():
                synthetic.hold(still)
            (x, y), curves = optimise(synthetic, terms, steps, rate, judge, self.verbose)
        if not isinstance(problem, CaseProblem):
            return Result(x, y, rows, curves=curves)
        with seeded(seeds[3], problem.device):
            return replace(self._finish(problem, Candidate(x, rows), survey), curves=curves)

    def _finish(self, problem: CaseProblem, moved: Candidate, survey: Survey | None) -> Result:
        """The result for whole series."""
        best = self._best(problem, moved, survey, evened=False)
        return Result(best.x, problem.y[best.rows], best.rows, best)

    def _best(
        self, problem: CaseProblem, moved: Candidate, survey: Survey | None, evened: bool
    ) -> Candidate:
        """The ``moved`` set, unless its start or random rows are clearly better."""
        if not self.keep_best or problem.apart is None:
            return moved
        judge = survey.judge if survey and survey.judge else Judge(problem)
        start, labels = problem.x[moved.rows], None
        if moved.labels is not None and survey and survey.start is not None:
            labels = survey.teacher.fit(moved.rows).labels
        quotas = np.bincount(problem.codes[moved.rows])
        drawn = by_class(problem, quotas, random_rows, problem.codes)
        others = [Candidate(start, moved.rows, labels), Candidate(problem.x[drawn], drawn)]
        return judge.best([moved, *others[moved.x.allclose(start, 0, 1e-6) :]], evened)


def expert_buffer(condenser: Any, problem: Problem, encoder: dict[str, int]) -> ExpertBuffer:
    """The experts of a condenser that has ``n_experts``, ``memory`` and ``n_jobs``."""
    location = getattr(condenser.memory, "location", condenser.memory)
    return ExpertBuffer.train(
        problem,
        encoder,
        condenser.n_experts,
        next_seed(),
        folder=None if location is None else Path(location).expanduser() / "sktsdc",
        n_jobs=condenser.n_jobs,
        verbose=condenser.verbose,
    )


def trajectory_term(matching: TrajectoryMatching, weight: float, every: int) -> Term:
    return Term("trajectory", weight, matching, every, [matching.log_rate])


def _natural_term(problem: Problem, start: Tensor) -> Term:
    """What keeps the series like real ones: the classes' texture, or the windows' spectrum."""
    if isinstance(problem, CaseProblem):
        return Term("texture", TEXTURE_WEIGHT, Texture(problem))
    return Term("spectrum", SPECTRUM_WEIGHT, partial(_spectrum_loss, log_spectrum(start)))


def _spectrum_loss(real: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if len(real) > SPECTRUM_CHANNELS:
        picks = torch.randperm(len(real), device=x.device)[:SPECTRUM_CHANNELS]
        real, x = real[picks], x.index_select(1, picks)
    return (log_spectrum(x) - real).square().mean()


def _held_error(problem: Problem, seed: int, x: Tensor, y: Tensor) -> float:
    """The task loss on the held-out rows, with the same random features for every set.

    A few dozen rows would often reject a better set by chance, so the pool has a say as well.
    """
    held = len(problem.held[0]) if problem.held else 0
    with seeded(seed, problem.device):
        return sum(
            weight * float(problem.task_loss(x, y, on_held))
            for weight, on_held in ((held, True), (POOL_SAY, False)) * JUDGE_DRAWS
            if weight
        )
