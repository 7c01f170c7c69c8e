"""What a few series can teach a ridge about many rows, and which series teach it most."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sktsdc.nn.readout import LABEL_PENALTY, LABEL_SHARPNESS, gram
from sktsdc.training.runtime import one_thread

LOGIT_PENALTY = 0.03  # beside the log-loss summed over the rows
ROUNDS = 25  # of conjugate gradients


class Fit(NamedTuple):
    """A weight for each series and a level; the ``scores`` that they give to the real rows; and
    the ``labels`` from which a ridge on the series alone learns the same."""

    dual: Tensor
    level: Tensor
    scores: Tensor
    labels: Tensor


class Span:
    """Ridge or logistic regression of real rows among the functions that some series span.

    ``across`` is the kernel ``(rows, series)``, and ``own`` that among the series.
    """

    def __init__(self, across: Tensor, own: Tensor, y: Tensor, weights: Tensor, penalty: float):
        self.own, self.y, self.penalty = own, y, penalty
        self.middle, self.level = weights @ across / weights.sum(), weights @ y / weights.sum()
        self.root = weights.sqrt().clamp_min(1e-6)[:, None]
        self.design = across.sub_(self.middle).mul_(self.root)
        self.products = gram(self.design.T).double()
        self.moments = (self.design.T @ ((y - self.level) * self.root)).double()

    def fit(self, series: Tensor | slice, classes: bool) -> Fit:
        """Solve for some of the series: by least squares, or for ``classes`` by the log-loss.

        Least squares would spend a small span on fitting the zeros and ones of easy rows.
        """
        design, own = self.design[:, series], self.own[series][:, series]
        normal = self.products[series][:, series] + self.penalty * own
        normal.diagonal().add_(1e-5 * normal.diagonal().mean() + 1e-6)
        factor = torch.linalg.cholesky_ex(normal).L
        if classes:
            logits = self._logistic(design, own, factor)
            dual, level = ((part - part.mean(-1, True)) / LABEL_SHARPNESS for part in logits)
            level = level + 1 / len(level)
        else:
            dual, level = torch.cholesky_solve(self.moments[series], factor).float(), self.level
        scores = design @ dual / self.root + level
        level = level - self.middle[series] @ dual
        return Fit(dual, level, scores, own @ dual + LABEL_PENALTY * dual + level)

    def _logistic(self, design: Tensor, own: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
        """The dual weights and the level, by conjugate gradients that ``factor`` preconditions.

        Unlike torch's L-BFGS, it never waits for the device. The classes come first in memory,
        where a softmax over a few of them is fast.
        """
        root, y, factor = self.root.T, self.y.T.contiguous(), factor.float()
        weights, level = root.square(), self.level.clamp_min(1e-9).log()
        logits = level[:, None].repeat(1, len(design))
        solution = torch.cat([design.new_zeros(len(y), len(own)), level[:, None]], 1)
        own = F.pad(LOGIT_PENALTY * own, (0, 1, 0, 1))  # The last column is the level.
        factor = torch.block_diag(factor, root.norm())
        direction = before = torch.zeros_like(solution)
        size = solution.new_ones(())
        for _ in range(ROUNDS):
            shares = logits.softmax(0)
            errors = (shares - y).mul_(root)
            gradient = torch.cat([errors @ design, errors @ root.T], 1) + solution @ own
            scaled = torch.cholesky_solve(gradient.T, factor).T
            memory = ((gradient - before) * scaled).sum().clamp_min(0) / size
            direction, before = memory * direction - scaled, gradient
            size = (gradient * scaled).sum() + 1e-20
            change = (direction[:, :-1] @ design.T).div_(root).add_(direction[:, -1:])
            # Newton's step along the direction, damped as far as the curvature may change on it.
            apart = (change - (shares * change).sum(0)).abs_()
            bends = (apart.square() * shares).mul_(weights)
            bend = bends.sum() + (direction @ own * direction).sum() + 1e-20
            reach = (bends * apart).sum() / bend + 1e-6
            newton = -(gradient * direction).sum() / bend
            step = newton.sign() * torch.log1p(newton.abs() * reach) / reach
            solution += step * direction
            logits += step * change
        return solution[:, :-1].T, solution[:, -1]


class _OwnLabels:
    """How much each further series lowers the error of a ridge that learns the series' labels.

    Adding one conditions a Gaussian process on it, which changes every term by rank one.
    """

    def __init__(self, span: Span, labels: Tensor, count: int):
        middle = span.middle.double() + 1  # The ridge's kernel has a constant for its level.
        self.own, self.penalty = span.own.double() + 1, span.penalty
        self.products = span.products + span.root.square().sum() * middle[:, None] * middle
        self.missed = labels.double() - span.level  # by the ridge so far, at each series
        self.pulls = span.moments.clone()
        self.doubt, self.reach = self.own.diagonal() + self.penalty, self.products.diagonal()
        self.factors, self.changes = self.own.new_zeros(2, count, len(self.own))

    def gains(self) -> Tensor:
        steps = self.missed / self.doubt[:, None]
        return (steps * (2 * self.pulls - self.reach[:, None] * steps)).sum(1)

    def add(self, k: int, pick: Tensor) -> None:
        factors, changes, unit = self.factors[:k], self.changes[:k], self.doubt[pick].rsqrt()
        past, moved = factors[:, pick].T, changes[:, pick].T
        through = torch.cat([past, moved]) @ factors
        factor = (self.own[pick][0] - through[0]) * unit
        effect = ((self.products[pick] - past @ changes)[0] - through[1]) * unit
        size, error = self.reach[pick] * unit.square(), self.missed[pick][0] * unit
        self.pulls -= (
            factor[:, None] * (self.pulls[pick] * unit - size * error) + effect[:, None] * error
        )
        self.missed -= factor[:, None] * error
        self.factors[k], self.changes[k] = factor, effect - size / 2 * factor
        self.doubt = (self.doubt - factor.square()).clamp_min(self.penalty)
        self.reach = (self.reach - 2 * self.changes[k] * factor).clamp_min(0)


class _SolvedLabels:
    """The same for a ridge whose labels are solved: orthogonal least squares."""

    def __init__(self, span: Span, count: int):
        self.normal = span.products + span.penalty * span.own
        self.pulls, self.room = span.moments.clone(), self.normal.diagonal()
        self.least = 1e-6 * self.room.mean() + 1e-12
        self.axes = self.normal.new_zeros(count, len(self.normal))

    def gains(self) -> Tensor:
        return self.pulls.square().sum(1) / (self.room + self.least)

    def add(self, k: int, pick: Tensor) -> None:
        unit = (self.room[pick] + self.least).rsqrt()
        self.axes[k] = axis = (self.normal[pick] - self.axes[:k, pick].T @ self.axes[:k])[0] * unit
        self.pulls -= axis[:, None] * (self.pulls[pick] * unit)
        self.room = (self.room - axis.square()).clamp_min(0)


@one_thread()
def greedy(span: Span, labels: Tensor, codes: Tensor, wanted: np.ndarray) -> Tensor:
    """Add, one at a time, the series that helps most with its own ``labels`` and with solved ones.

    Step ``k`` takes one whose code is ``wanted[k]``, or any if that is -1.
    """
    students = _OwnLabels(span, labels, len(wanted)), _SolvedLabels(span, len(wanted))
    barred, chosen = span.products.new_zeros(len(labels)), []
    for k, code in enumerate(wanted.tolist()):
        gains = (students[0].gains() + students[1].gains()).nan_to_num(0, 0, 0) + barred
        chosen.append((gains if code < 0 else gains - 1e9 * (codes != code)).argmax()[None])
        barred.index_fill_(0, chosen[-1], -1e18)
        for student in students:
            student.add(k, chosen[-1])
    return torch.cat(chosen)
