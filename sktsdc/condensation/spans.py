"""What a few series can teach a ridge about many rows."""

from typing import NamedTuple

import torch
from torch import Tensor

from sktsdc.nn.readout import LABEL_PENALTY, LABEL_SHARPNESS, gram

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

    ``across`` is the kernel ``(rows, series)``, and ``own`` that among the series. As in the
    read-out, both gain a constant. There is no other intercept, since no labels could teach it.
    """

    def __init__(self, across: Tensor, own: Tensor, y: Tensor, weights: Tensor, penalty: float):
        self.own, self.y, self.penalty = own + 1, y, penalty
        middle, self.level = weights @ across / weights.sum(), weights @ y / weights.sum()
        self.root = weights.sqrt().clamp_min(1e-6)[:, None]
        # Centred, the products keep their precision in float32.
        centred = across.sub_(middle).mul_(self.root)
        products, constant = gram(centred.T).double(), middle.double() + 1
        self.jitter = 1e-5 * products.diagonal().mean() + 1e-6
        self.products = products.addr_(weights.sum() * constant, constant)
        self.moments = (centred.T @ ((y - self.level) * self.root)).double()
        self.design = centred.addcmul_(self.root, middle + 1)

    def fit(self, series: Tensor | slice, classes: bool) -> Fit:
        """Solve for some of the series: by least squares, or for ``classes`` by the log-loss.

        Least squares would spend a small span on fitting the zeros and ones of easy rows.
        """
        design, own = self.design[:, series], self.own[series][:, series]
        normal = self.products[series][:, series] + self.penalty * own
        normal.diagonal().add_(self.jitter + 1e-5 * self.penalty * own.diagonal())
        factor = torch.linalg.cholesky_ex(normal).L
        if classes:
            logits = self._logistic(design, own, factor)
            dual = (logits - logits.mean(1, keepdim=True)) / LABEL_SHARPNESS
            level = torch.full_like(self.level, 1 / len(self.level))
        else:
            dual, level = torch.cholesky_solve(self.moments[series], factor).float(), self.level
        scores = design @ dual / self.root + level
        return Fit(dual, level, scores, own @ dual + LABEL_PENALTY * dual + level)

    def _logistic(self, design: Tensor, own: Tensor, factor: Tensor) -> Tensor:
        """The dual weights, by conjugate gradients that ``factor`` preconditions.

        Unlike torch's L-BFGS, it never waits for the device. The classes come first in memory,
        where a softmax over a few of them is fast.
        """
        root, y, factor = self.root.T, self.y.T.contiguous(), factor.float()
        weights, own = root.square(), LOGIT_PENALTY * own
        logits, solution = torch.zeros_like(y), design.new_zeros(len(y), len(own))
        direction = before = torch.zeros_like(solution)
        size = solution.new_ones(())
        for _ in range(ROUNDS):
            shares = logits.softmax(0)
            errors = (shares - y).mul_(root)
            gradient = errors @ design + solution @ own
            scaled = torch.cholesky_solve(gradient.T, factor).T
            memory = ((gradient - before) * scaled).sum().clamp_min(0) / size
            direction, before = memory * direction - scaled, gradient
            size = (gradient * scaled).sum() + 1e-20
            change = (direction @ design.T).div_(root)
            # Newton's step along the direction, damped as far as the curvature may change on it.
            apart = (change - (shares * change).sum(0)).abs_()
            bends = (apart.square() * shares).mul_(weights)
            bend = bends.sum() + (direction @ own * direction).sum() + 1e-20
            reach = (bends * apart).sum() / bend + 1e-6
            newton = -(gradient * direction).sum() / bend
            step = newton.sign() * torch.log1p(newton.abs() * reach) / reach
            solution += step * direction
            logits += step * change
        return solution.T
