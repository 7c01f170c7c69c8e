"""Keep each class's texture: the quantiles of its values, their changes and their spectrum.

Moving a series can smooth it or roughen it in ways that the students in the loss do not see.
Interval methods such as QUANT do see them, take them for marks of the class, and fail on real rows.
"""

import torch
from torch import Tensor

from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.quantiles import quantiles

REAL_ROWS, REAL_VALUES = 2048, 2**21
SPREAD_FLOOR = 0.1  # of a view's mean deviation


class Texture:
    """How far the mean `quantiles` of the set's classes are from the real ones, in deviations."""

    def __init__(self, problem: CaseProblem):
        self.problem = problem
        rows, weights = problem.sample(max(64, min(REAL_ROWS, REAL_VALUES // problem.x[0].numel())))
        real = quantiles(problem.prepare(problem.x[rows]))
        groups = problem.membership(problem.x[rows], problem.y[rows]) * weights[:, None]
        self.means = _means(groups, real)
        spread = (_means(groups, real.square()) - self.means.square()).clamp_min(0).sqrt()
        self.scale = 1 / (
            spread + SPREAD_FLOOR * real.std(0, correction=0).mean(1, keepdim=True) + 1e-4
        )

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        groups = self.problem.membership(x, y)
        gaps = (_means(groups, quantiles(self.problem.prepare(x))) - self.means) * self.scale
        return groups.mean(0) @ ((gaps.square() + 0.25).sqrt() - 0.5).mean((1, 2))


def _means(groups: Tensor, values: Tensor) -> Tensor:
    return torch.tensordot((groups / groups.sum(0).clamp_min(1e-12)).T, values, 1)
