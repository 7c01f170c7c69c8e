"""Choose, one at a time, the real rows that teach several students most about the others."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sktsdc.condensation.spans import Span
from sktsdc.training.runtime import one_thread


class Learner:
    """How much each further series lowers the error of a ridge that learns the series' labels.

    Adding one conditions a Gaussian process on it, which changes every term by rank one.
    """

    def __init__(self, span: Span, labels: Tensor, count: int):
        self.own, self.products, self.penalty = span.own.double(), span.products, span.penalty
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


@one_thread()
def greedy(learners: Sequence[Learner], codes: Tensor, wanted: np.ndarray) -> Tensor:
    """Add the series that lowers the ``learners``' errors most, once for each of the ``wanted``.

    Any class will do while the set holds each code as often as ``wanted`` has named it so far;
    -1 names none.
    """
    barred, chosen = codes.new_zeros(len(codes), dtype=torch.float64), []
    counts = np.zeros(wanted.max(initial=0) + 1, int)
    for k, code in enumerate(wanted.tolist()):
        gains = torch.stack([each.gains() for each in learners]).sum(0).nan_to_num(0, 0, 0) + barred
        if code >= 0:
            counts[code] += 1
            own = codes == code
            gains -= 1e9 * (~own & (barred.bool().logical_and(own).sum() < counts[code]))
        chosen.append(gains.argmax()[None])
        barred.index_fill_(0, chosen[-1], -1e18)
        for learner in learners:
            learner.add(k, chosen[-1])
    return torch.cat(chosen)
