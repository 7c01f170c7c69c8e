"""Score sets on held-out rows, by real students that no loss has seen."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils.extmath import softmax
from torch import Tensor
from torch.nn import functional as F

from sktsdc.condensation.kernels import Kernel
from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.closed_form import squared_distances
from sktsdc.condensation.tasks.quantiles import tree_tables
from sktsdc.nn.readout import LABEL_PENALTY, LABEL_SHARPNESS, best_sharpness, gram, leave_one_out
from sktsdc.training.runtime import next_seed

TREES, TREE_VALUES = 50, 2**23  # a tree stores two values for each series and class
CHUNK_ROWS = 512
PRIOR_ROUNDS, PRIOR_ROWS = 20, 5  # a class with this many held-out rows gets half of its shift
BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)  # the solved labels' share, beside the series' own
# In standard errors: a set gives way if its students together, or any one, do this much worse.
JOINT_DOUBT, SINGLE_DOUBT = 1.5, 2.5
# Moving usually helps, so few held-out units give it the benefit of the doubt. These give none.
SURE_UNITS = 500
# So many have as much say in the labels' confidence as the pool has. One odd patient would
# otherwise flatten them, and class weights would then outweigh what the series show.
CALIBRATION_UNITS = 5


class Student(NamedTuple):
    """A read-out's kernel among some series, that from the held-out rows, and its penalty."""

    own: Tensor
    across: Tensor
    penalty: float

    def scores(self, labels: Tensor, solved: bool) -> Tensor:
        """Its predictions, after training on as many leading series as there are ``labels``."""
        size, penalty = len(labels), LABEL_PENALTY if solved else self.penalty
        noise = labels.new_full((size,), penalty)
        return self.across[:, :size] @ leave_one_out(self.own[:size, :size], noise, labels)[0]


class Candidate(NamedTuple):
    """Scaled series, the rows of the pool that they started as, and any solved labels.

    Its ``student`` is kept, once a judge has made one.
    """

    x: Tensor
    rows: np.ndarray
    labels: Tensor | None = None
    student: Student | None = None


def _tables(x: Tensor) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*map(tree_tables, x.split(CHUNK_ROWS)), strict=True)]


class Judge:
    """The LDT's read-out, a nearest neighbour, and extra trees on values and on quantiles.

    A *mark* is what one held-out row adds to a score: its weighted mean is the accuracy, or R².
    The rows of one subject or recording err together, so they are one *unit* of evidence.
    """

    def __init__(self, problem: CaseProblem):
        assert problem.apart is not None
        self.problem, self.held, self.seed = problem, problem.apart, next_seed()
        self.described = problem.describe(self.held)
        self.penalty = problem.description.scaling.penalty
        weights = problem.held_weights * problem.factors[problem.held_codes]
        self.weights, groups = weights / weights.sum(), problem.data.split_groups
        units = problem.held_rows if groups is None else groups[problem.held_rows]
        self.units = np.unique(units, return_inverse=True)[1]
        self.n_units = int(self.units.max()) + 1

    def marks(self, scores: Tensor) -> np.ndarray:
        """Those of predictions ``(rows, outputs)`` for the held-out rows."""
        y = self.held.y
        if not self.problem.numeric:
            return (scores.argmax(1) == y.argmax(1)).float().cpu().numpy()
        errors = (scores - y).square().mean(1).cpu().numpy()
        return 1 - errors / max(float(y.var(0, correction=0).mean()), 1e-12)

    def score(self, marks: np.ndarray) -> float:
        return float(self.weights @ marks)

    def lead(self, marks: np.ndarray, others: np.ndarray) -> tuple[float, float]:
        """By how much ``marks`` beat ``others``, and the standard error of that."""
        lead = self.score(marks - others)
        parts = self.weights * (marks - others - lead)
        # By groups alone, a single one would leave no doubt.
        return lead, float(max(map(np.linalg.norm, (parts, np.bincount(self.units, parts)))))

    def student(self, kernel: Kernel) -> Student:
        """The read-out that an LDT would fit to the ``kernel``'s series."""
        return Student(kernel.own + 1, kernel.across(self.held) + 1, self.penalty)

    def real_student(self, rows: np.ndarray) -> Student:
        """A cheaper one for rows of the pool, on the features that all real rows share."""
        described = self.problem.describe(self.problem.pool.take(rows))
        return Student(gram(described) + 1, self.described @ described.T + 1, self.penalty)

    def _student_of(self, candidate: Candidate) -> Student:
        return candidate.student or self.student(Kernel(self.problem, candidate.x, candidate.rows))

    def readout(self, candidate: Candidate, solved: bool = True) -> np.ndarray:
        """The marks of the read-out, with the solved labels if there are any."""
        (_, rows, labels, _), student = candidate, self._student_of(candidate)
        if labels is None or not solved:
            return self.marks(student.scores(self.problem.y[rows], solved=False))
        return self.marks(student.scores(labels, solved=True))

    def blended(self, candidate: Candidate, kernel: Kernel) -> Candidate:
        """Draw solved labels towards the series' own, as far as that helps, and calibrate them."""
        x, rows, labels, _ = candidate
        assert labels is not None
        student, own = self.student(kernel), self.problem.y[rows]
        ends = student.scores(torch.cat([own, labels], 1), solved=True).chunk(2, 1)
        y, weights = self.held.y, self.problem.data.tensor(self.weights)

        def error(share: float) -> float:
            scores = ends[0].lerp(ends[1], share)
            if self.problem.numeric:
                return float(weights @ (scores - y).square().sum(1))
            logits = scores * best_sharpness(scores, y, weights)
            return float(weights @ F.cross_entropy(logits, y, reduction="none"))

        share = min(BLENDS, key=error)
        labels = own.lerp(labels, share)
        if not self.problem.numeric:
            even, scores = 1 / y.shape[1], ends[0].lerp(ends[1], share)
            wanted, had = (
                best_sharpness(scores, targets, weights) / LABEL_SHARPNESS
                for targets in (y, (LABEL_SHARPNESS * ends[1]).softmax(1))
            )
            trust = self.n_units / (self.n_units + CALIBRATION_UNITS)
            labels = even + (labels - even) * wanted**trust * had ** (1 - trust)
        return Candidate(x, rows, labels, student)

    def taught(self, candidate: Candidate) -> np.ndarray:
        """The class shares that a read-out of the set acts as if it had been taught.

        They lie between the real shares and the problem's balance: a ridge that has seen few rows
        of a class is shy of it, whatever their weight. Few held-out rows move them little.
        """
        problem, (_, rows, labels, _) = self.problem, candidate
        priors, student = problem.mass / problem.mass.sum(), self._student_of(candidate)
        scores = student.scores(problem.y[rows] if labels is None else labels, labels is not None)
        sharpness = best_sharpness(scores, self.held.y, problem.data.tensor(self.weights))
        logits, offset = (scores * sharpness).double().cpu().numpy(), np.zeros(len(priors))
        most = np.log((priors + 1e-300) / (problem.balance + 1e-300))
        for _ in range(PRIOR_ROUNDS):
            mean = np.average(softmax(logits + offset), 0, problem.held_weights)
            offset = (offset + np.log(priors / mean + 1e-300)).clip(most.clip(max=0), most.clip(0))
        counts = np.bincount(problem.held_codes, minlength=len(priors))
        shares = priors / np.exp(offset * counts / (counts + PRIOR_ROWS))
        return shares / shares.sum()

    def students(self, candidate: Candidate, evened: bool) -> np.ndarray:
        """``(students, rows)``: the marks of all. The first uses the solved labels, if any."""
        problem, (x, rows, *_) = self.problem, candidate
        y, marks = problem.y[rows], [self.readout(candidate), self.readout(candidate, solved=False)]
        amplitudes = problem.levels(rows) if evened else problem.amplitudes[rows]
        own = _tables(problem.uneven(x, problem.data.tensor(amplitudes)))
        real = self._real_tables
        nearest = squared_distances(real[0].double(), own[0].double()).argmin(1)
        votes = [self._trees(table, y, scored) for table, scored in zip(own, real, strict=True)]
        return np.stack([*marks, *map(self.marks, [y[nearest], *votes])])

    @cached_property
    def _real_tables(self) -> list[Tensor]:
        return _tables(self.problem.uneven(self.held.x, self.held.amplitudes))

    def _trees(self, table: Tensor, y: Tensor, real: Tensor) -> Tensor:
        from sklearn.ensemble import ExtraTreesRegressor  # It is slow to import.

        count = max(1, min(TREES, TREE_VALUES // y.numel()))
        trees = ExtraTreesRegressor(count, max_features="sqrt", random_state=self.seed)
        votes = trees.fit(table.cpu(), y.cpu().squeeze(1)).predict(real.cpu())
        return torch.from_numpy(votes.reshape(len(real), -1)).to(y)

    def best(self, sets: list[Candidate], evened: bool) -> Candidate:
        """The first of the ``sets`` that no later one beats by more than chance.

        All but the first are real rows. The last is random rows, which must not beat it for
        any single student either.
        """
        real = (each._replace(student=self.real_student(each.rows)) for each in sets[1:])
        sets = [sets[0]._replace(student=self._student_of(sets[0])), *real]
        marks = [self.students(candidate, evened) for candidate in sets]

        def gives_way(i: int) -> bool:
            moved = i == 0 and len(sets) > 2
            less = JOINT_DOUBT * min(1, self.n_units / SURE_UNITS) * moved
            joint = [self.lead(later.mean(0), marks[i].mean(0)) for later in marks[i + 1 :]]
            single = [self.lead(*pair) for pair in zip(marks[-1], marks[i], strict=True)]
            return any(lead > (JOINT_DOUBT - less) * error for lead, error in joint) or any(
                lead > (SINGLE_DOUBT - less) * error for lead, error in single
            )

        return next(candidate for i, candidate in enumerate(sets) if not gives_way(i))
