"""Condensing for forecasting."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktsdc.condensation.tasks.closed_form import kernel_ridge, squared_distances
from sktsdc.condensation.tasks.problem import Architecture, Pair, Problem, pool_size
from sktsdc.condensation.tasks.window_pool import WindowPool, channel_kinds
from sktsdc.data import Source, Windows, fit_scalers
from sktsdc.data.scanning import spread
from sktsdc.forecasting.fitting import differ_in_scale, stays_nonnegative
from sktsdc.forecasting.inputs import Parts
from sktsdc.forecasting.pool import thin_out
from sktsdc.nn.forecast_items import recency_bins
from sktsdc.nn.forecast_model import DROPOUT
from sktsdc.nn.ridge import squared_error
from sktsdc.nn.tsfe import TSFEClassifierModule, TSFEForecasterModule, instance_norm

STUDENT_ITEMS = 384  # synthetic items in one closed-form solve
REAL_BATCH = 512
REFERENCE_ITEMS = 16_384  # real items that the students are scored on
CLUSTERS = 4
EMBEDDING_SIZE = 256
STUDENT_FEATURES = 1024  # of a student that reads every channel
RANDOM_FEATURES = 256
PENALTY = 0.005  # of the forecasting students, relative to a window's variance


def regression_students(x: Tensor, y: Tensor, real_x: Tensor) -> list[Tensor]:
    """Forecasts of a ridge on centred windows, and of one with fresh random GELU features too."""
    directions = torch.randn(x.shape[1], RANDOM_FEATURES, dtype=x.dtype, device=x.device)

    def bent(rows: Tensor) -> Tensor:
        spread = (rows.square().mean(1, keepdim=True) + 1e-5).sqrt()
        return F.gelu(rows / spread @ directions / x.shape[1] ** 0.5) * spread

    linear = x @ x.T / x.shape[1], real_x @ x.T / x.shape[1]
    own, scored = bent(x), bent(real_x)
    gain = 4 / RANDOM_FEATURES
    curved = linear[0] + gain * own @ own.T, linear[1] + gain * scored @ own.T
    penalty = PENALTY * linear[0].detach().diagonal().mean() + 1e-8
    return [kernel_ridge(*kernels, y, penalty) for kernels in (linear, curved)]


class Expert(nn.Module):
    """The TSFE with a forecasting head, on single channels or on whole windows."""

    def __init__(
        self, continued: list[int] | None, inputs: Any, outputs: Any, encoder: dict[str, int]
    ):
        super().__init__()
        self.outputs, self.continued = outputs, None if continued is None else list(continued)
        self.network: TSFEClassifierModule | TSFEForecasterModule
        if continued is None:
            self.network = TSFEClassifierModule(inputs[0], inputs[1], math.prod(outputs), **encoder)
        else:
            self.network = TSFEForecasterModule(inputs[1], outputs[1], DROPOUT, **encoder)
        # Small, as the forecaster's correction is; but at zero the encoder would get no gradient.
        self.network.head.weight.data *= 0.1

    def forward(self, x: Tensor) -> Tensor:
        if self.continued is None:
            return self.network(x).unflatten(1, self.outputs)
        return self.network(x if x.ndim == 2 else torch.stack([x[:, c] for c in self.continued], 1))


class ForecastProblem(Problem):
    """Windows and their futures.

    Parameters
    ----------
    parts : Parts
        What a teacher learns from.
    candidates, held : Windows
        What the pool is drawn from, and the scoring sample, if there is one.
    """

    def __init__(
        self,
        parts: Parts,
        candidates: Windows,
        held: Windows | None,
        source: Source,
        budget: int,
        device: torch.device,
    ):
        inputs, targets, continued = fit_scalers(candidates)
        shared = continued is not None and np.array_equal(
            inputs.select(continued).scale, targets.scale
        )
        self.source = replace(source, target_channels=continued) if shared else source
        scalers = None if shared and differ_in_scale(candidates, source) else (inputs, targets)
        importance = candidates.importance()
        size = pool_size(candidates.X[0].size + candidates.y[0].size, budget)
        rows, self.weights = thin_out(importance, size)
        if len(rows) < min(len(candidates), 2 * budget):  # A few windows have most of the weight.
            rows = spread(len(candidates), size)
            self.weights = importance[rows]
        self.parts, self.windows, self.sample, self.device = (
            parts,
            candidates.subset(rows),
            held,
            device,
        )
        self.pool = WindowPool.read(self.windows, self.source, scalers, device)
        self.x, self.y, self.codes = self.pool.x, self.pool.y, np.zeros(len(rows), int)
        self.mass, self.held = importance.sum(keepdims=True), None
        if held is not None:
            scaled = WindowPool.read(held, self.source, scalers, device)
            self.held = scaled.x, scaled.y
        self.nonnegative = stays_nonnegative(candidates, continued)
        moving = channel_kinds(source)[0]
        channels = continued and [moving.index(channel) for channel in continued]
        self.independent = sorted(channels or ()) == list(range(len(moving)))
        self.continued = None if channels is None else torch.tensor(channels, device=device)
        self.build = Architecture(
            Expert, (channels, tuple(self.x.shape[1:]), tuple(self.y.shape[1:]))
        )
        self.loss = squared_error
        self.bins = recency_bins(self.x.shape[2], max(1, STUDENT_FEATURES // len(moving))).to(
            device
        )
        self.start = torch.zeros(0, dtype=torch.long, device=device)
        self.score_on(lambda x, rows: self.y[rows])

    def is_ample(self, n_series: int) -> bool:
        # The students are linear maps of the history. Moving so many windows for their sake
        # only costs what else a forecaster learns from them, such as the known columns' effects.
        return self.source.frame is not None and n_series > STUDENT_ITEMS

    def start_from(self, rows: np.ndarray) -> None:
        self.start = torch.from_numpy(rows).to(self.device)

    def constrain(self, x: Tensor) -> Tensor:
        return x + (torch.maximum(x, self.pool.lowest[self.start]) - x).detach()

    def flatten(self, x: Tensor, y: Tensor) -> Pair:
        """Windows as the network takes them: single channels, where those are independent."""
        if not self.independent or x.ndim == 2:
            return x, y
        return x[:, self.continued].flatten(0, 1), y.flatten(0, 1)

    def draw_items(self, size: int) -> Pair:
        if self.continued is None or not self.independent:
            return super().draw_items(size)
        rows, targets = self.draw(size), torch.randint(self.y.shape[1], (size,), device=self.device)
        return self.x[rows, self.continued[targets]], self.y[rows, targets]

    def items(self, x: Tensor, y: Tensor, limit: int) -> Pair:
        return super().items(*self.flatten(x, y), limit)

    def score_on(self, targets: Callable[[Tensor, Tensor], Tensor]) -> None:
        """Draw the real items that students are scored on, with ``targets(x, rows)``."""
        count = REFERENCE_ITEMS // (self.y.shape[1] if self.independent else 1)
        rows, listed = self.draw(min(count, 2 * len(self.x))).unique(return_inverse=True)
        self.reference = self.flatten(self.x[rows[listed]], targets(self.x[rows], rows)[listed])

    @cached_property
    def _anchors(self) -> Tensor:
        return instance_norm(self.draw_items(CLUSTERS)[0])[0].flatten(1)

    def membership(self, x: Tensor, y: Tensor) -> Tensor:
        distances = squared_distances(instance_norm(x.detach())[0].flatten(1), self._anchors)
        return F.one_hot(distances.argmin(1), len(self._anchors)).to(x.dtype)

    def embedding(self) -> np.ndarray:
        future = (self.y - self.level(self.x)).nan_to_num()
        flat = torch.cat([(self.x - self.x.mean(2, keepdim=True)).flatten(1), future.flatten(1)], 1)
        if flat.shape[1] > EMBEDDING_SIZE:
            flat = flat @ torch.randn(flat.shape[1], EMBEDDING_SIZE, device=self.device)
        return flat.cpu().numpy()

    def variations(self) -> Tensor:
        x = self.reference[0]
        return x - x.mean(1, keepdim=True) if x.ndim == 2 else (x - x.mean(0)).flatten(1)

    def level(self, x: Tensor) -> Tensor | float:
        """What the targets of these windows or items are centred by."""
        if self.continued is None:
            return 0.0
        return (x if x.ndim == 2 else x[:, self.continued]).mean(-1, keepdim=True)

    def _design(self, x: Tensor) -> Tensor:
        level = x.mean(-1, keepdim=True)
        return (
            x - level if x.ndim == 2 else torch.cat([(x - level) @ self.bins, level], 2).flatten(1)
        )

    def task_loss(self, x: Tensor, y: Tensor, held: bool = False) -> Tensor:
        real = self.held if held else None
        x, y = self.items(x, y, STUDENT_ITEMS)
        real_x, real_y = self.items(*(real or self.reference), REAL_BATCH * (8 if real else 1))
        targets, actual = (y - self.level(x)).flatten(1), (real_y - self.level(real_x)).flatten(1)
        forecasts = regression_students(self._design(x), targets.nan_to_num(), self._design(real_x))
        # Each item's root mean square: with plain squares a few spikes would steer the whole set.
        errors = (torch.stack([*forecasts, 0 * forecasts[0].detach()]) - actual).nan_to_num()
        sizes = (errors.square().mean(2) + 1e-6).sqrt().mean(1)
        return sizes[:-1].mean() / sizes[-1]

    def scoring_sample(self) -> tuple[np.ndarray, ...]:
        assert self.sample is not None
        return tuple(part for part in self.sample.batch(slice(None)) if part is not None)

    def restore(self, x: Tensor, y: Tensor, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = torch.from_numpy(rows).to(self.device)
        series, targets = self.pool.inputs(x, own)[0].cpu().numpy(), self.pool.targets(y, own)
        lowest = np.where(self.nonnegative, 0, -np.inf)[:, None]
        return series, np.maximum(targets.cpu().numpy(), lowest)

    def extras(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        future = self.windows.batch(rows).future
        return {} if future is None else {"future": future}

    def originals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.windows.batch(rows)[:2]
