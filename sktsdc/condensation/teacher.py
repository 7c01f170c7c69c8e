"""A model of all the rows, which chooses the series to start from and solves their labels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sktsdc.condensation.spans import Fit, Span, greedy
from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.description import Description
from sktsdc.ldt.settings import default_curvature
from sktsdc.nn.readout import TUNING_ROWS, gram, mixed_kernel, radial, sample_columns
from sktsdc.training.runtime import chunk_rows, threads_for

ROWS = 8192  # that the start is chosen for, or four times the series
CANDIDATES = 2048  # that it is chosen among, or one and a half times the series
CHUNK_ROWS = 2048
LEAST_PENALTY = 0.1


class Kernel:
    """The read-out's kernel with the series ``x``, which started as ``rows`` of the pool.

    By default it is the one that a student of those series would build: drawn from them, weighed
    by their labels, and curved if they are many. With a ``description`` it is the linear one.
    """

    def __init__(
        self, problem: CaseProblem, x: Tensor, rows: Any, description: Description | None = None
    ):
        x, facts, self.problem = problem.prepare(x), problem.facts[rows], problem
        curvature = default_curvature(len(x), problem.numeric, solved=True)
        self.curvature = 0.0 if description else curvature
        if description is None:
            some = torch.randperm(len(x), device=x.device)[:TUNING_ROWS]
            targets = problem.y[rows][some]
            description = Description(x[some], facts[some], targets, x.new_ones(len(some)))
        self.description, self.described = description, description(x, facts)
        self.squares = self.described.square().sum(1)
        self.own = self._curved(gram(self.described), self.squares)

    def _curved(self, products: Tensor, squares: Tensor) -> Tensor:
        if not self.curvature:
            return products
        return mixed_kernel(products, radial(products, squares, self.squares), self.curvature) - 1

    def across(self, x: Tensor, facts: Tensor) -> Tensor:
        """``(cases, series)``, without the constant that gives a ridge its level."""
        result = x.new_empty(len(x), len(self.own))
        size = chunk_rows(x.device, CHUNK_ROWS, 16 * sum(self.described.shape))
        for start in range(0, len(x), size):
            part = slice(start, start + size)
            rows = self.description(self.problem.prepare(x[part]), facts[part])
            result[part] = self._curved(rows @ self.described.T, rows.square().sum(1))
        return result

    def span(self, rows: Tensor | slice, weights: Tensor) -> Span:
        """The regression of some rows of the pool on the series."""
        problem = self.problem
        penalty = max(LEAST_PENALTY, problem.description.scaling.penalty)
        across = self.across(problem.x[rows], problem.facts[rows])
        return Span(across, self.own, problem.y[rows], weights, penalty)


def solved_labels(problem: CaseProblem, x: Tensor, rows: np.ndarray) -> Tensor:
    """The labels with which the series ``x`` teach a read-out most about the whole pool."""
    with threads_for(problem.large):
        span = Kernel(problem, x, rows).span(slice(None), problem.aims)
        return span.fit(slice(None), not problem.numeric).labels


class Teacher:
    """A thin copy of the LDT's read-out, fitted to a sample that suits sets of ``most`` series."""

    def __init__(self, problem: CaseProblem, most: int):
        self.problem, self.classes = problem, not problem.numeric
        rows, weights = problem.sample(max(ROWS, 4 * most))
        odds = weights.masked_fill(problem.firsts[rows], 1e20)
        among = rows[sample_columns(odds, max(CANDIDATES, 3 * most // 2))[0]]
        self.kernel = Kernel(problem, problem.x[among], among, problem.description)
        self.among, self.span = among.cpu().numpy(), self.kernel.span(rows, weights)
        self.whole = self.span.fit(slice(None), self.classes)

    def choose(self, wanted: np.ndarray) -> np.ndarray:
        """Rows of the pool, from the one that a student needs most. Each leading part is a set."""
        codes = self.problem.data.tensor(self.problem.codes[self.among])
        return self.among[
            greedy(self.span, self.problem.y[self.among], codes, wanted).cpu().numpy()
        ]

    def scores(self, x: Tensor, facts: Tensor) -> Tensor:
        """What it predicts, having learnt from all its rows."""
        weight = self.kernel.described.T @ self.whole.dual
        return self.kernel.description(self.problem.prepare(x), facts) @ weight + self.whole.level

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
