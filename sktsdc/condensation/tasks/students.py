"""The task loss of whole series: cheap students of several families.

A set that suits one family alone wrecks the others, so the task loss mixes them.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.closed_form import forest_students, neighbour_student, ridge_students
from sktsdc.condensation.tasks.quantiles import tree_tables
from sktsdc.condensation.tasks.random_features import Network, Rocket
from sktsdc.nn.features import DRAW_ROWS
from sktsdc.nn.readout import best_sharpness
from sktsdc.training.batches import draw_rows
from sktsdc.training.runtime import map_chunks

RIDGE_WEIGHTS = (0.45, 0.3)  # on a Rocket's features, and on a network's
FOREST_WEIGHTS = (0.25, 0.25)  # on the values, and on the quantiles
NEIGHBOUR_WEIGHT = 0.35
# Real ridges tune themselves by leave-one-out error on the set, and collapse to the majority
# class on a set whose rows do not predict each other.
CONSISTENCY_WEIGHT = 0.05
DRAWS, DRAW_STEPS = 16, 8  # of the ridges' features: at most, and the least steps for each
RIDGE_ROWS, VOTE_ROWS = 1024, 256  # real ones in a step; larger sets get up to four times as many
SHARPNESS_ROWS = 192  # on which a ridge's scores are calibrated
CHUNK_ROWS = 64  # whose features fit the CPU's cache
TABLE_VALUES = 2**22  # of the real rows whose quantiles are kept
POSITIONS, POSITION_SERIES = 64, 16_000  # of a Rocket's kernel: at most, and times the series
SPREAD_FLOORS = (0.1, 3.0)  # in mean deviations: Rockets standardise their features, networks not
PENALTIES, PENALTY_SERIES = (0.03, 1.0), 50  # they grow for more series than that
RIDGE_SERIES = 512  # of a larger set, in one step
FOREST_COLUMNS = 16  # drawn afresh in each step
VOTE_FLOOR = 0.05  # so that a hopeless row does not outweigh the others


class _Draw(NamedTuple):
    """Random features, and those of some real rows with their targets and weights."""

    makers: tuple[Rocket, Network]
    real: Tensor
    targets: Tensor
    weights: Tensor


def _features(makers: tuple[Rocket, Network], x: Tensor) -> Tensor:
    return torch.stack([make(x) for make in makers])


class Students:
    """The task loss of whole series: the error on real rows of students fitted to the set.

    The real rows' features are computed once, for several draws that then take turns. Evened
    series are seen at the amplitudes that another library's model will get. Real rows count
    by their ``odds``.
    """

    def __init__(self, problem: CaseProblem, n_series: int, steps: int, odds: Tensor):
        self.problem, self.odds, x = problem, odds, problem.x
        growth = min(4, max(1, 2 * n_series / VOTE_ROWS))
        self.batch, count = round(growth * VOTE_ROWS), round(growth**0.5 * RIDGE_ROWS)
        positions = min(POSITIONS, POSITION_SERIES // min(n_series, RIDGE_SERIES))
        draws = max(1, min(DRAWS, steps // DRAW_STEPS))
        self.draws = cycle([self._draw(count, positions) for _ in range(draws)])
        self.rows, weights = problem.sample(max(64, TABLE_VALUES // x[0].numel()), odds)
        self.table = self._describe(self._table, self.rows).T.contiguous()
        self.cumulative = weights.double().cumsum(0)
        self.floors = x.new_tensor(SPREAD_FLOORS)[:, None, None]
        self.weights = x.new_tensor([*RIDGE_WEIGHTS, *FOREST_WEIGHTS, NEIGHBOUR_WEIGHT])
        values = x[0].numel()
        self.views = problem.data.tensor(
            np.array([[0, values], [values, self.table.shape[1] - values]])
        )[..., None]

    def _real(self, rows: Tensor) -> Tensor:
        return self.problem.uneven(self.problem.x[rows], self.problem.pool.amplitudes[rows])

    def _describe(self, describe: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """``(..., rows)``: what ``describe`` makes of some real rows."""
        sizes = {"cpu_rows": CHUNK_ROWS, "row_bytes": 2**19 + 256 * self.problem.x[0].numel()}
        parts = map_chunks(
            lambda part: describe(self._real(rows[part])), len(rows), rows.device, **sizes
        )
        return torch.cat(parts, -1)

    def _table(self, x: Tensor) -> Tensor:
        """``(columns, cases)``: the values, then the quantiles."""
        if self.problem.usual is None:
            return torch.cat(tree_tables(x), 1).T
        x = (x - self.problem.zero) / self.problem.small  # Trees split at every order of magnitude.
        return torch.cat(tree_tables(x), 1).asinh().T

    def _draw(self, count: int, positions: int) -> _Draw:
        rows, weights = self.problem.sample(count, self.odds)
        order = torch.randperm(len(rows), device=rows.device)
        rows, weights, some = rows[order], weights[order], self._real(rows[order[:DRAW_ROWS]])
        makers = Rocket(some, positions), Network(some)
        real = self._describe(partial(_features, makers), rows)
        return _Draw(makers, real, self.problem.y[rows], weights / weights.sum())

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        problem, picks = self.problem, draw_rows(self.cumulative, self.batch)
        seen, rows = problem.uneven(x, problem.start_levels), self.rows[picks]
        targets = problem.y[rows]
        votes = neighbour_student(x.flatten(1), y, problem.x[rows].flatten(1))
        seen, y = problem.items(seen, y, RIDGE_SERIES)
        forests = self._forest_errors(seen, y, self.table[picks], targets)
        errors = self._ridge_errors(seen, y), forests, self._vote_error(votes, targets)[None]
        return torch.cat(errors) @ self.weights

    def _forest_errors(self, x: Tensor, y: Tensor, real: Tensor, targets: Tensor) -> Tensor:
        starts, sizes = self.views
        columns = starts + torch.randint(2**31, (2, FOREST_COLUMNS), device=x.device) % sizes
        own, real = (
            part.index_select(1, columns.flatten()).view(len(part), 2, -1).transpose(0, 1)
            for part in (self._table(x).T, real)
        )
        weights = y.new_full((len(targets),), 1 / len(targets))
        return self._errors(forest_students(own, y, real), targets, weights)

    def _ridge_errors(self, x: Tensor, y: Tensor) -> Tensor:
        makers, real, targets, weights = next(self.draws)
        # Real students pick their own penalty, so the set has to suit a wide range.
        penalty = PENALTIES[0] * (PENALTIES[1] / PENALTIES[0]) ** torch.rand(1, device=y.device)
        penalty *= max(1, len(x) / PENALTY_SERIES) ** 0.75
        parts = x.split(CHUNK_ROWS if x.is_cpu else len(x))
        features = torch.cat([_features(makers, part) for part in parts], 2)
        scores, residuals = ridge_students(features, y, real, self.floors, penalty)
        consistency = CONSISTENCY_WEIGHT * residuals.square().sum(2).mean(1)
        return self._errors(scores, targets, weights) + consistency

    def _errors(self, scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The squared error of each student's ``scores``, or their log-loss once calibrated."""
        if self.problem.numeric:
            return (scores - targets).square().mean(2) @ weights
        some = slice(SHARPNESS_ROWS)
        sharpness = best_sharpness(scores.detach()[:, some], targets[some], weights[some])
        return -((scores * sharpness[:, None, None]).log_softmax(2) * targets).sum(2) @ weights

    def _vote_error(self, votes: Tensor, targets: Tensor) -> Tensor:
        if self.problem.numeric:
            return (votes - targets).square().mean()
        return -((votes * targets).sum(1) + VOTE_FLOOR).log().mean()
