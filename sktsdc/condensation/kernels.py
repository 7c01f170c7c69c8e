"""Kernels between a few series and many real rows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sktsdc.condensation.spans import Span
from sktsdc.condensation.tasks.cases import CaseProblem, Part
from sktsdc.ldt.described import Described
from sktsdc.ldt.fitting import new_model
from sktsdc.ldt.settings import LDTSettings, for_data
from sktsdc.nn.readout import gram, mixed_kernel, radial
from sktsdc.training.runtime import chunk_rows, map_chunks, threads_for

CHUNK_ROWS = 2048


class Kernel:
    """A read-out's kernel with the vectors ``described``; ``describe`` makes those of real rows.

    It lacks the constant that gives a ridge its level.
    """

    def __init__(self, describe: Callable[[Part], Tensor], described: Tensor, curvature: float = 0):
        self.describe, self.described, self.curvature = describe, described, curvature
        self.squares = described.square().sum(1)
        self.own = self._curved(gram(described), self.squares)

    def _curved(self, products: Tensor, squares: Tensor) -> Tensor:
        if not self.curvature:
            return products
        return mixed_kernel(products, radial(products, squares, self.squares), self.curvature) - 1

    def across(self, real: Part) -> Tensor:
        """``(real rows, series)``."""
        result = self.own.new_empty(len(real.x), len(self.own))
        size = chunk_rows(result.device, CHUNK_ROWS, 16 * sum(self.described.shape))
        for start in range(0, len(result), size):
            part = slice(start, start + size)
            rows = self.describe(real.take(part))
            result[part] = self._curved(rows @ self.described.T, rows.square().sum(1))
        return result

    def span(self, problem: CaseProblem, real: Part, weights: Tensor) -> Span:
        """The regression of some real rows on the series."""
        return Span(self.across(real), self.own, real.y, weights, problem.penalty)


def set_kernel(problem: CaseProblem, x: Tensor, rows: np.ndarray) -> Kernel:
    """The very kernel that an LDT builds from the series ``x``, which started as ``rows``.

    Labels that were solved for another draw of its features would cost it a point of accuracy.
    """
    data = problem.as_set(x, rows)
    plan = for_data(LDTSettings(), data)
    own = Described(data, new_model(plan, data, tokens=False))
    model, scaling = own.model, own.scaling
    columns, boost = own.solved_columns(scaling)
    centre, scale = scaling.centre[columns], scaling.scale[columns] * boost
    ours, theirs = problem.data.scaler, data.scaler
    shift, factor = (
        data.tensor(values / theirs.scale)[:, None]
        for values in (ours.mean - theirs.mean, ours.scale)
    )

    def vectors(features: Tensor) -> Tensor:
        return (features.T.index_select(0, columns).T - centre).mul_(scale)

    def describe(real: Part) -> Tensor:
        def chunk(rows: slice) -> Tensor:
            part = real.take(rows)
            series = shift.addcmul(problem.uneven(part.x, part.amplitudes), factor)
            return vectors(model.encode(*model.preparation(series, part.static))[0])

        return torch.cat(map_chunks(chunk, len(real.x), x.device, **own.sizes))

    return Kernel(describe, vectors(own.features(data.tensor(data.rows))), plan.curvature)


def solved_labels(problem: CaseProblem, kernel: Kernel) -> Tensor:
    """The labels with which the ``kernel``'s series teach a read-out most about the whole pool."""
    with threads_for(problem.large):
        span = kernel.span(problem, problem.pool, problem.aims)
        return span.fit(slice(None), not problem.numeric).labels
