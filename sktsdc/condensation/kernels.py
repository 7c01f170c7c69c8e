"""The kernel of an LDT that trains on a set, and the labels that teach it most."""

import numpy as np
from torch import Tensor

from sktsdc.condensation.spans import Fit, Span
from sktsdc.condensation.tasks.cases import CaseProblem, Part
from sktsdc.ldt.described import Described
from sktsdc.ldt.fitting import new_model
from sktsdc.ldt.settings import LDTSettings, for_data
from sktsdc.nn.readout import gram, mixed_kernel, radial
from sktsdc.training.runtime import map_chunks, threads_for


class Kernel:
    """The very kernel that an LDT builds from the series ``x``, which started as ``rows``.

    Labels that were solved for another draw of its features would cost it a point of accuracy.
    The constant that gives the read-out its level is left out.
    """

    def __init__(self, problem: CaseProblem, x: Tensor, rows: np.ndarray):
        data = problem.as_set(x, rows)
        plan = for_data(LDTSettings(), data)
        self.problem, self.curvature = problem, plan.curvature
        self.described = described = Described(data, new_model(plan, data, tokens=False))
        self.columns, boost = described.solved_columns(scaling := described.scaling)
        self.centre, self.scale = scaling.centre[self.columns], scaling.scale[self.columns] * boost
        ours, theirs = problem.data.scaler, data.scaler  # The LDT scales its input by the set.
        self.shift = data.tensor((ours.mean - theirs.mean) / theirs.scale)[:, None]
        self.factor = data.tensor(ours.scale / theirs.scale)[:, None]
        self.vectors = self._vectors(described.features(data.tensor(data.rows)))
        self.squares = self.vectors.square().sum(1)
        self.own = self._curved(gram(self.vectors), self.squares)

    def _vectors(self, features: Tensor) -> Tensor:
        return (features.T.index_select(0, self.columns).T - self.centre).mul_(self.scale)

    def _curved(self, products: Tensor, squares: Tensor) -> Tensor:
        return mixed_kernel(products, radial(products, squares, self.squares), self.curvature) - 1

    def across(self, real: Part) -> Tensor:
        """``(real rows, series)``."""
        model, result = self.described.model, self.own.new_empty(len(real.x), len(self.own))

        def fill(rows: slice) -> None:
            part = real.take(rows)
            series = self.shift.addcmul(self.problem.uneven(part.x, part.amplitudes), self.factor)
            vectors = self._vectors(model.encode(*model.preparation(series, part.static))[0])
            result[rows] = self._curved(vectors @ self.vectors.T, vectors.square().sum(1))

        map_chunks(fill, len(result), result.device, **self.described.sizes)
        return result

    def solve(self) -> Fit:
        """The best model of the whole pool that the series can express, and its labels."""
        problem = self.problem
        with threads_for(problem.large):
            span = Span(
                self.across(problem.pool), self.own, problem.y, problem.aims, problem.penalty
            )
            return span.fit(slice(None), not problem.numeric)
