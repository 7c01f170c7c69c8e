"""A model of all the rows, which chooses the series to start from."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sktsdc.condensation.greedy import Learner, greedy
from sktsdc.condensation.spans import Fit, Span
from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.closed_form import LOCAL_PENALTY, local_kernel, standardised
from sktsdc.condensation.tasks.quantiles import quantiles
from sktsdc.nn.readout import sample_columns
from sktsdc.training.runtime import map_chunks

ROWS = 8192  # that the start is chosen for, or four times the series
CANDIDATES = 2048  # that it is chosen among, or one and a half times the series
COLUMNS, CHUNK_ROWS = 512, 256  # of the values, and of the quantiles
UNTELLING = 0.02  # what a column counts for that explains none of the targets' variance


def _distances(vectors: Tensor, products: Tensor, among: Tensor) -> Tensor:
    """From the ``vectors`` to those ``among`` them, given the ``products`` of the two."""
    squares = torch.linalg.vecdot(vectors, vectors)
    return torch.add(squares[among], products, alpha=-2).add_(squares[:, None]).relu_().sqrt_()


class Teacher:
    """A thin copy of the LDT's read-out, fitted to a sample that suits sets of ``most`` series."""

    def __init__(self, problem: CaseProblem, most: int):
        self.problem, self.classes = problem, not problem.numeric
        rows, self.weights = problem.sample(max(ROWS, 4 * most))
        odds = self.weights.masked_fill(problem.firsts[rows], 1e20)
        self.real, self.places = (
            problem.pool.take(rows),
            sample_columns(odds, max(CANDIDATES, 3 * most // 2))[0],
        )
        described = problem.describe(self.real)
        self.described, self.among = described[self.places], rows[self.places].cpu().numpy()
        products = described @ self.described.T
        self.distances = _distances(described, products, self.places)
        self.span = Span(
            products, products[self.places], self.real.y, self.weights, problem.penalty
        )
        self.whole = self.span.fit(slice(None), self.classes)

    def _distances_in(self, view: Callable[[Tensor], Tensor]) -> Tensor:
        """To the candidates, in a ``view`` of the series. Telling columns count most."""
        x, y = self.real[:2]
        columns = torch.randperm(view(x[:1]).numel(), device=x.device)[:COLUMNS]
        sizes = {"cpu_rows": CHUNK_ROWS, "row_bytes": 256 * x[0].numel()}
        parts = map_chunks(lambda at: view(x[at]).flatten(1)[:, columns], len(x), x.device, **sizes)
        table = standardised(table := torch.cat(parts), table)
        explained = (F.normalize(y - y.mean(0), dim=0).T @ table).square().sum(0) / len(table)
        table *= (explained + UNTELLING).sqrt()
        return _distances(table, table @ table[self.places].T, self.places)

    def _learner(self, distances: Tensor, count: int) -> Learner:
        kernel = local_kernel(distances, distances[self.places])
        span = Span(kernel, kernel[self.places], self.real.y, self.weights, LOCAL_PENALTY)
        return Learner(span, self.real.y[self.places], count)

    def choose(self, wanted: np.ndarray) -> np.ndarray:
        """Rows of the pool, from the one that students need most. Each leading part is a set.

        They are local ridges on the LDT's features, the values and their quantiles, and a linear
        one like the teacher.
        """
        views, count = (Tensor.clone, quantiles), len(wanted)
        learners = [self._learner(self.distances, count)]
        learners += [self._learner(self._distances_in(view), count) for view in views]
        learners.append(Learner(self.span, self.real.y[self.places], count))
        codes = self.problem.data.tensor(self.problem.codes[self.among])
        return self.among[greedy(learners, codes, wanted).cpu().numpy()]

    def scores(self, described: Tensor) -> Tensor:
        """What it predicts for some described rows, having learnt from all of its own."""
        dual, level = self.whole[:2]
        return described @ (self.described.T @ dual) + dual.sum(0) + level

    def fit(self, rows: np.ndarray) -> Fit:
        """The solution for some of the rows that it chose."""
        return self.span.fit(self.problem.data.tensor(self.among.searchsorted(rows)), self.classes)

    def disagreement(self, fit: Fit) -> float:
        """The mean share of a class's rows that ``fit`` labels otherwise, or that of variance."""
        ours, theirs, weights = self.whole.scores, fit.scores, self.span.root[:, 0].square()
        if self.problem.numeric:
            return float((weights * (ours - theirs).square().mean(1)).mean())
        apart = weights * (ours.argmax(1) != theirs.argmax(1))
        return float((apart @ self.span.y / (weights @ self.span.y)).nanmean())
