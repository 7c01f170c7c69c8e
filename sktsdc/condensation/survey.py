"""How much is lost at each size: ``report_``, and the choice behind ``n_series="auto"``."""

import numpy as np
import pandas as pd
import torch

from sktsdc.condensation.judging import Candidate, Judge
from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.inputs import AUTO_LEAST
from sktsdc.condensation.teacher import Teacher

SIZES = (10, 20, 50, 100, 200, 350, 500, 700, 1000, 1400)
# In accuracy or R². "auto" takes a size that is NEAR all the data, and warns of one that is FAR.
NEAR, FAR = 0.01, 0.02
# With the teacher, on its own rows. The held-out ones may be a few easy subjects.
DISAGREEMENT = 0.01


class Survey:
    """A teacher, and held-out scores of sets of up to ``most`` series.

    With ``wanted`` (see `greedy`) the teacher chooses rows, whose labels are solved if
    ``soft``. Without held-out rows there is no `judge`, and nothing is scored.
    """

    def __init__(self, problem: CaseProblem, most: int, wanted: np.ndarray | None, soft: bool):
        self.problem, self.teacher = problem, Teacher(problem, most)
        self.start = None if wanted is None else self.teacher.choose(wanted)
        self.judge = judge = Judge(problem) if problem.apart else None
        self.sizes = [n for n in SIZES if np.count_nonzero(problem.mass) <= n < 0.8 * most] + [most]
        self.marks: dict[str, dict[int, np.ndarray]] = {"condensed": {}, "random": {}}
        self.disagreement: dict[int, float] = {}
        if judge is None:
            return
        self.whole = judge.marks(self.teacher.scores(judge.described))
        self.drawn = torch.multinomial(torch.from_numpy(problem.weights), most).numpy()
        self.drawn_student = judge.real_student(self.drawn)
        if self.start is not None:
            student = judge.real_student(self.start)
            for n in self.sizes:
                fit = self.teacher.fit(self.start[:n])
                self.disagreement[n] = self.teacher.disagreement(fit)
                labels = fit.labels if soft else problem.y[self.start[:n]]
                self.marks["condensed"][n] = judge.marks(student.scores(labels, soft))

    def _random(self, n: int) -> np.ndarray:
        assert self.judge is not None
        if n not in self.marks["random"]:
            labels = self.problem.y[self.drawn[:n]]
            self.marks["random"][n] = self.judge.marks(self.drawn_student.scores(labels, False))
        return self.marks["random"][n]

    def _is_near(self, n: int) -> bool:
        assert self.judge is not None
        marks = self._random(n) if self.start is None else self.marks["condensed"][n]
        lead, error = self.judge.lead(self.whole, marks)
        return lead + error <= NEAR and self.disagreement.get(n, 0) <= DISAGREEMENT

    def fewest(self) -> int:
        """The least size from which on every set is near all the data, or else the largest."""
        size = self.sizes[-1]
        for n in self.sizes[-2::-1] if self.judge else ():
            if n < AUTO_LEAST or not self._is_near(n):
                break
            size = n
        return size

    def report(self, final: Candidate) -> tuple[pd.DataFrame | None, bool]:
        """The table, with the ``final`` set at its size; and whether that is far from all data."""
        if (judge := self.judge) is None:
            return None, False
        size, marks = len(final.rows), judge.readout(final)
        condensed = self.marks["condensed"] | {size: marks}
        sizes = sorted({size, *(n for n in self.sizes if not 0.8 < n / size < 1.25)})
        table = {
            "n_series": sizes,
            "condensed": [judge.score(condensed[n]) if n in condensed else np.nan for n in sizes],
            "random": [judge.score(self._random(n)) for n in sizes],
            "all_data": judge.score(self.whole),
            "chosen": [n == size for n in sizes],
        }
        lead, error = judge.lead(self.whole, marks)
        return pd.DataFrame(table), lead - 2 * error > FAR
