"""Training windows as scaled items on the device, so that a step needs nothing from the host."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from sktsdc.data import Windows
from sktsdc.nn.forecast_items import Items
from sktsdc.nn.forecast_model import ForecastModel
from sktsdc.training.batches import Sampler, draw_rows
from sktsdc.training.runtime import map_chunks

T = TypeVar("T")

CHUNK_VALUES = 2**17  # in one pass on the CPU, where a chunk should fit the cache
VALUE_BYTES = 1024  # the most that one input or target value needs in a pass
# In spreads. A target further off than this says nothing about its window: it is pulled in.
TARGET_LIMIT = 50.0
UNDERSHOOT = 0.2  # how far below the floor the networks aim, beside the way there
HEAD_STEPS = 48  # of a longer horizon, the step head trains on this many random steps at a time


def to_device(array: np.ndarray | None, device: torch.device) -> Any:
    return None if array is None else torch.from_numpy(np.array(array, np.float64)).to(device)


def in_chunks(
    work: Callable[[slice], T], n_rows: int, values: int, device: torch.device
) -> list[T]:
    """Return ``work(rows)`` for slices of rows that hold ``values`` numbers each."""
    with torch.no_grad():
        return map_chunks(
            work, n_rows, device, cpu_rows=CHUNK_VALUES // values, row_bytes=VALUE_BYTES * values
        )


def thin_out(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most ``count`` positions, spread out by weight, and what each now counts for."""
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    points = (np.arange(count) + torch.rand(count).numpy()) * weights.sum() / count
    drawn = np.searchsorted(weights.cumsum(), points, side="right").clip(max=len(weights) - 1)
    positions, times = np.unique(drawn, return_counts=True)
    return positions, times * weights.sum() / count


@dataclass(eq=False)
class Pool:
    """A bounded sample of windows, as items with their targets.

    Attributes
    ----------
    items : Items
    y : Tensor of shape (items, horizon)
        In spreads; NaN where nothing was observed, or the history has no spread.
    weights, progress : Tensor of shape (items,)
        What each item counts for, 1 in all, and how far through its series it lies.
    worth : float
        How many different targets these hold, given that series and channels move together.
    """

    items: Items
    y: Tensor
    weights: Tensor
    progress: Tensor
    worth: float

    @classmethod
    def draw(cls, model: ForecastModel, windows: Windows, values: int) -> "Pool":
        """Scale all the windows, or as many as hold about ``values`` numbers.

        Unless the model reads the other channels, targets are drawn one by one, so that data with
        hundreds of channels is still seen at many different times.
        """
        device, (n_targets, horizon) = model.shares.device, model.shape
        kinds = 1 if model.crossed else n_targets
        size = (windows.X.shape[1] if model.crossed else 1 + len(model.extras)) * windows.lookback
        size += (n_targets // kinds + len(model.extras)) * horizon
        wanted = max(2, values // size)
        positions, weights = thin_out(windows.importance(), wanted)
        copies = min(kinds, max(1, wanted // len(positions)))
        first = torch.randint(kinds, (len(positions), 1)).numpy()
        targets = ((first + np.arange(copies) * kinds // copies) % kinds).ravel()
        positions, weights = positions.repeat(copies), weights.repeat(copies)
        channels = None
        if model.continued is not None and not model.crossed:
            extras = np.tile(np.array(model.extras, int), (len(targets), 1))
            channels = np.c_[np.array(model.continued)[targets], extras]

        def scale(part: slice) -> tuple[Items, Tensor]:
            target = None
            if channels is None:
                batch = windows.batch(positions[part]).without_wild_targets(model.continued)
            else:
                batch = windows.batch(positions[part], channels[part], targets[part, None])
                batch = batch.without_wild_targets([0])
                target = torch.from_numpy(targets[part]).to(device)
            x, y, future = (to_device(array, device) for array in batch)
            items = model.items(x, future, target)
            y = (y.view(len(items.unit), -1) - items.level) / items.spread
            y = torch.where(items.spread > 0, y.clamp(-TARGET_LIMIT, TARGET_LIMIT), torch.nan)
            return items, y.float()

        parts = in_chunks(scale, len(positions), size, device)
        y = torch.cat([y for _, y in parts])
        each = np.stack([weights, windows.progress()[positions]]).repeat(len(y) // len(weights), 1)
        each[0] /= each[0].sum()
        weights, progress = to_device(each, device).float()
        steps = len(windows) if windows.panel else windows.separate(horizon) * horizon
        worth = steps * (n_targets / windows.n_series) ** 0.5
        return cls(Items.join([items for items, _ in parts]), y, weights, progress, worth)

    @classmethod
    def join(cls, pools: "list[Pool]") -> "Pool":
        """One pool in which ``pools`` count equally, whatever their size."""
        if len(pools) == 1:
            return pools[0]
        return cls(
            Items.join([pool.items for pool in pools]),
            torch.cat([pool.y for pool in pools]),
            torch.cat([pool.weights for pool in pools]) / len(pools),
            torch.cat([pool.progress for pool in pools]),
            sum(pool.worth for pool in pools),
        )

    def with_linear(self, model: ForecastModel) -> "Pool":
        """The same items with the linear forecast as the model now makes it."""
        return replace(self, items=model.with_linear(self.items))

    @property
    def stakes(self) -> Tensor:
        """What each item's error counts for in training."""
        return self.weights * self.items.stake[:, 0]

    def missed(self) -> Tensor:
        """What the networks should add to the linear forecast, in spreads.

        A target at the floor is moved below it. That changes no median, and a forecast that aims
        there is cut off at exactly zero, as it should be for a shop that is closed.
        """
        missed = self.y - self.items.base
        margin = UNDERSHOOT * (missed.abs() + self.items.unit)
        return missed - margin * (self.y <= self.items.lowest())

    def apply(self, function: Callable[[Items], Tensor]) -> Tensor:
        """Return ``function`` of all the items, a chunk at a time."""
        values = self.items.history[0].numel() + self.y.shape[1]
        work = in_chunks(
            lambda rows: function(self.items.take(rows)), len(self.y), values, self.y.device
        )
        return torch.cat(work)


class Residuals(Sampler):
    """Batches for the `Correctors`: what the linear paths miss, in each item's unit."""

    def __init__(self, pool: Pool, with_head: bool):
        self.items, self.with_head = pool.items.for_networks(), with_head
        self.missed = pool.missed() / self.items.unit
        self.cumulative = pool.stakes.double().cumsum(0)
        self.steps = torch.arange(pool.y.shape[1], device=pool.y.device)

    def batch(self, rows: Tensor | slice, steps: Tensor) -> tuple[Any, Tensor]:
        missed = self.missed[rows]
        targets = torch.cat([missed, missed[:, steps]], 1) if self.with_head else missed
        return (self.items.take(rows), steps), targets

    def draw(self, size: int) -> tuple[Any, Tensor]:
        """About ``size`` single channels' worth of items."""
        history, steps = self.items.history, self.steps
        if self.with_head and len(steps) > HEAD_STEPS:
            steps = torch.randint(len(steps), (HEAD_STEPS,), device=steps.device)
        count = max(2, size // history.shape[1]) if history.ndim == 3 else size
        return self.batch(draw_rows(self.cumulative, count), steps)

    def batches(self, size: int) -> list[tuple[Any, Tensor]]:
        """All the items, in order."""
        starts = range(0, len(self.missed), size)
        return [self.batch(slice(start, start + size), self.steps) for start in starts]
