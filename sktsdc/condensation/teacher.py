"""A model of all the rows, which chooses the series to start from."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sktsdc.condensation.greedy import Learners, greedy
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


def _distances(products: Tensor, squares: Tensor) -> Tensor:
    """From some vectors to the leading ones, given their ``products`` with those and themselves."""
    lengths = squares[: products.shape[1]]
    return torch.add(lengths, products, alpha=-2).add_(squares[:, None]).relu_().sqrt_()


class Teacher:
    """A thin copy of the LDT's read-out, fitted to a sample that suits sets of ``most`` series.

    The sample's leading rows are the *candidates*, which are the rows ``among`` of the pool.
    """

    def __init__(self, problem: CaseProblem, most: int):
        self.problem, self.classes = problem, not problem.numeric
        rows, weights = problem.sample(max(ROWS, 4 * most))
        odds = weights.masked_fill(problem.firsts[rows], 1e20)
        places = sample_columns(odds, max(CANDIDATES, 3 * most // 2))[0]
        order = torch.ones_like(rows).index_fill_(0, places, 0).argsort(stable=True)
        self.real, self.weights = problem.pool.take(rows[order]), weights[order]
        self.among, self.count = rows[places].cpu().numpy(), len(places)
        self.described = problem.describe(self.real.take(slice(self.count)))
        products, squares = odds.new_empty(len(rows), self.count), torch.empty_like(odds)
        for start in range(0, len(rows), self.count):
            part = slice(start, start + self.count)
            described = problem.describe(self.real.take(part)) if start else self.described
            torch.mm(described, self.described.T, out=products[part])
            squares[part] = torch.linalg.vecdot(described, described)
        self.distances = _distances(products, squares)
        self.span = self._span(products, problem.penalty)
        self.whole = self.span.fit(slice(None), self.classes)

    def _span(self, kernel: Tensor, penalty: float) -> Span:
        return Span(kernel, kernel[: self.count], self.real.y, self.weights, penalty)

    def _distances_in(self, view: Callable[[Tensor], Tensor]) -> Tensor:
        """To the candidates, in a ``view`` of the series. Telling columns count most."""
        x, y = self.real[:2]
        columns = torch.randperm(view(x[:1]).numel(), device=x.device)[:COLUMNS]
        sizes = {"cpu_rows": CHUNK_ROWS, "row_bytes": 256 * x[0].numel()}
        parts = map_chunks(lambda at: view(x[at]).flatten(1)[:, columns], len(x), x.device, **sizes)
        table = standardised(table := torch.cat(parts), table)
        explained = (F.normalize(y - y.mean(0), dim=0).T @ table).square().sum(0) / len(table)
        table *= (explained + UNTELLING).sqrt()
        return _distances(table @ table[: self.count].T, torch.linalg.vecdot(table, table))

    def _local(self, distances: Tensor) -> Span:
        return self._span(local_kernel(distances, distances[: self.count]), LOCAL_PENALTY)

    def _students(self) -> Iterator[Span]:
        """A ridge like the teacher; local ones on its features, on values and on quantiles."""
        yield self.span
        yield self._local(self.distances)
        yield from (self._local(self._distances_in(view)) for view in (Tensor.clone, quantiles))

    def choose(self, wanted: np.ndarray) -> np.ndarray:
        """Rows of the pool, from the one that students need most. Each leading part is a set."""
        learners = Learners(self._students(), self.real.y[: self.count], len(wanted))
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
