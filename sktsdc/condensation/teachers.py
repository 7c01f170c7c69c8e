"""Models of the real data that label the synthetic rows."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from sktsdc.condensation.classes import ClassProblem
from sktsdc.condensation.futures import ForecastProblem
from sktsdc.nn.features import ConvolutionFeatures, pyramid
from sktsdc.nn.readout import CHUNK_ROWS, LinearReadout
from sktsdc.training.forecasts import fit_linear, fit_network, in_chunks, new_model
from sktsdc.training.labelled import interleave

N_NETWORKS = 2
SCHEDULE = {"batch_size": 128, "learning_rate": 4e-3}
TEACHER_ROWS = 1024


class ForecastTeacher:
    """A ridge and the mean of some TSFEs that correct it, each as far as validation supports."""

    def __init__(
        self, problem: ForecastProblem, encoder: dict[str, int], steps: int, verbose: bool
    ):
        data, valid = problem.weighted, problem.valid
        base = new_model(data, problem.x.shape[2], encoder)
        explained = fit_linear(base, [data], valid)
        trust = explained if valid is None else 1.0
        self.linear, self.models = base.linear, []
        for _ in range(N_NETWORKS):
            model = deepcopy(base)
            model.network = new_model(data, problem.x.shape[2], encoder).network
            progress = "Teacher" if verbose else None
            fit_network(
                model, [data], valid, trust=trust, steps=steps, progress=progress, **SCHEDULE
            )
            self.models.append(model)

    def correction(self, x: Tensor) -> Tensor:
        """What the networks add to `linear`, without gradients."""
        return torch.stack([in_chunks(model.correction, x) for model in self.models]).mean(0)


def class_probabilities(problem: ClassProblem, x: Tensor) -> np.ndarray:
    """What a linear read-out of the real rows makes of the series ``x``."""
    rows = interleave(problem.codes, np.arange(len(problem.x)))[
        : max(TEACHER_ROWS, problem.y.shape[1])
    ]
    real = problem.x[rows]
    features = ConvolutionFeatures(*x.shape[1:]).to(x.device).draw(real[:32])

    def describe(series: Tensor) -> Tensor:
        return torch.cat([pyramid(features(part)) for part in series.split(CHUNK_ROWS)])

    readout = LinearReadout(features.size, problem.y.shape[1]).to(x.device)
    weights, order = x.new_tensor(problem.weights[rows]), torch.arange(len(rows), device=x.device)
    readout.fit(lambda part: describe(real[part]), order, problem.y[rows], weights, features.bands)
    return readout(describe(x)).softmax(1).cpu().numpy()
