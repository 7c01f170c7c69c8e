"""Cheap students of several families, solved in closed form so that gradients reach their data.

A set that suits one family alone wrecks the others, so the task loss mixes them.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.quantiles import quantiles
from sktsdc.condensation.tasks.random_features import Network, Rocket
from sktsdc.nn.features import DRAW_ROWS
from sktsdc.nn.readout import best_sharpness, leave_one_out
from sktsdc.training.batches import draw_rows
from sktsdc.training.runtime import map_chunks

RIDGE_WEIGHTS = (0.45, 0.3)  # on a Rocket's features, and on a network's
VOTE_WEIGHTS = (
    0.25,
    0.25,
    0.25,
)  # of the nearest neighbour, and of trees on values and on quantiles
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
TREES, TREE_FEATURES = 6, 16
# A vote falls to 1/e for a series that is this much further away than the nearest.
NEIGHBOUR_REACH, TREE_REACH = 0.1, 0.16
VOTE_FLOOR = 0.05  # so that a hopeless row does not outweigh the others


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Between the rows of ``(..., rows, values)`` tensors."""
    lengths = a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :]
    return (lengths - 2 * a @ b.mT).clamp_min(0)


def kernel_ridge(own: Tensor, across: Tensor, y: Tensor, penalty: float | Tensor) -> Tensor:
    """Predict from the kernel among the training rows and that from the scored rows to them."""
    system = own + penalty * torch.eye(len(own), dtype=own.dtype, device=own.device)
    return across @ torch.linalg.solve_ex(system, y).result


def ridge_students(
    features: Tensor, y: Tensor, real: Tensor, floors: Tensor, penalty: Tensor
) -> tuple[Tensor, Tensor]:
    """Several ridges in one solve: their scores for real rows, and their leave-one-out residuals.

    ``features`` and ``real`` are ``(students, features, cases)``. They are standardised on the set,
    by their deviation plus ``floors`` times the mean one.
    """
    spread, centre = torch.std_mean(features, 2, correction=0, keepdim=True)
    factors = spread.addcmul(floors, spread.mean(1, keepdim=True)).add(1e-3).reciprocal()
    factors = factors / (spread * factors).norm(dim=1, keepdim=True).clamp_min(1e-3)
    z = (features - centre) * factors
    dual, residuals = leave_one_out(z.mT @ z + 1, penalty.expand(len(y)), y, z.dtype)
    weight = z @ dual * factors
    level = torch.baddbmm(dual.sum(1, keepdim=True), centre.mT, weight, alpha=-1)
    return torch.baddbmm(level, real.mT, weight), residuals


def _votes(real: Tensor, own: Tensor, y: Tensor, reach: float) -> Tensor:
    """Of soft nearest neighbours in ``(voters, rows, values)``. Near is relative to each row."""
    squares = torch.linalg.vecdot(own, own)[:, None]
    closeness = torch.baddbmm(squares, real, own.mT, beta=-1, alpha=2)
    with torch.no_grad():
        nearest = (torch.linalg.vecdot(real, real) - closeness.amax(2)).clamp_min(1e-9)[..., None]
        widths = reach * nearest.add(nearest.mean(1, keepdim=True), alpha=0.05)
    return closeness.div_(widths).softmax(2) @ y


def neighbour_student(x: Tensor, y: Tensor, real: Tensor) -> Tensor:
    """``(1, rows, outputs)``: the votes of a soft nearest neighbour, on flat series."""
    centre = real.mean(0)[None, None]
    return _votes(real - centre, x - centre, y, NEIGHBOUR_REACH)


def forest_students(table: Tensor, y: Tensor, real: Tensor, split: int) -> Tensor:
    """The votes of two smooth stand-ins for random trees: neighbours in a few columns each.

    One reads the columns of ``table`` before ``split``, and one the rest. Like trees, they favour
    those that tell most about the targets, and the gradient knows that.
    """
    targets = F.normalize(y - y.mean(0), dim=0)
    covariances = targets.T @ table / (table.std(0, correction=0) + 1e-6)
    odds = covariances.square().sum(0) + 0.02 * len(y)
    first, second = (
        draw_rows(part.cumsum(0), TREES * TREE_FEATURES)
        for part in odds.detach().tensor_split([split])
    )
    columns = torch.cat([first, second + split])
    own, scored, odds = (part.index_select(-1, columns) for part in (table, real, odds))
    spread, centre = torch.std_mean(scored, 0, correction=0)
    spread = own.std(0, correction=0) + (0.1 * spread + 1e-3)
    factors = odds / (odds.detach() * spread)
    scored, own = (
        ((part - centre) * factors).view(len(part), 2 * TREES, -1).transpose(0, 1)
        for part in (scored, own)
    )
    return _votes(scored, own, y, TREE_REACH).unflatten(0, (2, TREES)).mean(1)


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
        self.amplitudes = problem.data.tensor(problem.amplitudes)
        growth = min(4, max(1, 2 * n_series / VOTE_ROWS))
        self.batch, count = round(growth * VOTE_ROWS), round(growth**0.5 * RIDGE_ROWS)
        positions = min(POSITIONS, POSITION_SERIES // min(n_series, RIDGE_SERIES))
        draws = max(1, min(DRAWS, steps // DRAW_STEPS))
        self.draws = cycle([self._draw(count, positions) for _ in range(draws)])
        self.rows, weights = problem.sample(max(64, TABLE_VALUES // x[0].numel()), odds)
        self.table = self._describe(self._table, self.rows).T.contiguous()
        self.cumulative = weights.double().cumsum(0)
        self.floors = x.new_tensor(SPREAD_FLOORS)[:, None, None]
        self.weights = x.new_tensor([*RIDGE_WEIGHTS, *VOTE_WEIGHTS])

    def _real(self, rows: Tensor) -> Tensor:
        return self.problem.uneven(self.problem.x[rows], self.amplitudes[rows])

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
            return torch.cat([x.flatten(1), quantiles(x).flatten(1)], 1).T
        x = (x - self.problem.zero) / self.problem.small  # Trees split at every order of magnitude.
        return torch.cat([x.flatten(1), quantiles(x).flatten(1)], 1).asinh().T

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
        targets, half = problem.y[rows], self.batch // 2
        neighbour = neighbour_student(x.flatten(1), y, problem.x[rows].flatten(1))
        forests = forest_students(self._table(seen).T, y, self.table[picks[:half]], x[0].numel())
        votes = self._vote_errors(neighbour, targets), self._vote_errors(forests, targets[:half])
        ridges = self._ridge_errors(*problem.items(seen, y, RIDGE_SERIES))
        return torch.cat([ridges, *votes]) @ self.weights

    def _ridge_errors(self, x: Tensor, y: Tensor) -> Tensor:
        makers, real, targets, weights = next(self.draws)
        # Real students pick their own penalty, so the set has to suit a wide range.
        penalty = PENALTIES[0] * (PENALTIES[1] / PENALTIES[0]) ** torch.rand(1, device=y.device)
        penalty *= max(1, len(x) / PENALTY_SERIES) ** 0.75
        parts = x.split(CHUNK_ROWS if x.is_cpu else len(x))
        features = torch.cat([_features(makers, part) for part in parts], 2)
        scores, residuals = ridge_students(features, y, real, self.floors, penalty)
        if self.problem.numeric:
            errors = (scores - targets).square().mean(2)
        else:
            some = slice(SHARPNESS_ROWS)
            sharpness = best_sharpness(scores.detach()[:, some], targets[some], weights[some])
            errors = -((scores * sharpness[:, None, None]).log_softmax(2) * targets).sum(2)
        return errors @ weights + CONSISTENCY_WEIGHT * residuals.square().sum(2).mean(1)

    def _vote_errors(self, votes: Tensor, targets: Tensor) -> Tensor:
        if self.problem.numeric:
            return (votes - targets).square().mean((1, 2))
        return -((votes * targets).sum(2) + VOTE_FLOOR).log().mean(1)
