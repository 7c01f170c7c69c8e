"""Choose, one at a time, the real rows that teach several students most about the others."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from sktsdc.condensation.spans import Span
from sktsdc.training.runtime import one_thread


class Learners:
    """Ridges that learn some series' ``labels``, and what each further series would gain them.

    Adding one conditions a Gaussian process on it, which changes every term by rank one. Each
    tensor has the ridges first. A step reads all earlier ones, so float32 halves its time.
    """

    def __init__(self, spans: Iterable[Span], labels: Tensor, count: int):
        self.tables, parts = list[Tensor](), []
        for span in spans:  # Of each, only the kernel and its products are kept.
            self.tables.append(table := torch.stack([span.own, span.products.float()]))
            doubt, reach = table.diagonal(0, 1, 2)[..., None]
            least = torch.full_like(doubt, span.penalty)
            parts.append((least, doubt + least, reach, span.moments.float(), labels - span.level))
            del span  # The next one needs its memory.
        # `missed` is by the ridges so far, at each series.
        stacked = map(torch.stack, zip(*parts, strict=True))
        self.penalty, self.doubt, self.reach, self.pulls, self.missed = stacked
        self.factors, self.changes = labels.new_zeros(2, len(parts), count, len(labels))

    def gains(self) -> Tensor:
        steps = self.missed / self.doubt
        return (steps * (2 * self.pulls - self.reach * steps)).sum((0, 2))

    def add(self, k: int, pick: Tensor) -> None:
        factors, changes = self.factors[:, :k], self.changes[:, :k]
        unit = self.doubt[:, pick].rsqrt()
        past, moved = factors[..., pick].mT, changes[..., pick].mT
        known, through = (torch.cat([past, moved], 1) @ factors).chunk(2, 1)
        own, products = torch.stack([table[:, pick] for table in self.tables], 1)
        factor = ((own - known) * unit).mT
        effect = ((products - past @ changes - through) * unit).mT
        size, error = self.reach[:, pick] * unit.square(), self.missed[:, pick] * unit
        self.pulls -= factor * (self.pulls[:, pick] * unit - size * error) + effect * error
        self.missed -= factor * error
        change = effect - size / 2 * factor
        self.factors[:, k], self.changes[:, k] = factor[..., 0], change[..., 0]
        self.doubt = (self.doubt - factor.square()).maximum(self.penalty)
        self.reach = (self.reach - 2 * change * factor).clamp_min(0)


@one_thread()
def greedy(learners: Learners, codes: Tensor, wanted: np.ndarray) -> Tensor:
    """Add the series that lowers the ``learners``' errors most, once for each of the ``wanted``.

    Any class will do while the set holds each code as often as ``wanted`` has named it so far;
    -1 names none.
    """
    barred, chosen = codes.new_zeros(len(codes), dtype=torch.float64), []
    counts = np.zeros(wanted.max(initial=0) + 1, int)
    for k, code in enumerate(wanted.tolist()):
        gains = barred + learners.gains().nan_to_num(0, 0, 0)
        if code >= 0:
            counts[code] += 1
            own = codes == code
            gains -= 1e9 * (~own & (barred.bool().logical_and(own).sum() < counts[code]))
        chosen.append(gains.argmax()[None])
        barred.index_fill_(0, chosen[-1], -1e18)
        learners.add(k, chosen[-1])
    return torch.cat(chosen)
