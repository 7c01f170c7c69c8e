"""Training data for `Net`: sources of random batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from torch.utils.data import Dataset

from sktsdc.data import Layout, Scaler, chunks, regularize
from sktsdc.nn.layers import Strength, is_on
from sktsdc.training.runtime import chunk_rows

RESIDENT_VALUES = 2**25  # up to this size, or what a GPU holds, a collection is scaled only once
# In deviations. Far beyond any real value, and low enough that squares stay finite in float32.
VALUE_LIMIT = 1e9


def to_inputs(batch: np.ndarray, scaler: Scaler, device: torch.device) -> Tensor:
    """Scale ``(cases, channels, time)``; a channel that was never observed sits at its mean."""
    with np.errstate(over="ignore"):
        scaled = torch.from_numpy(scaler.transform(batch)).to(device)
    return scaled.nan_to_num_().clamp_(-VALUE_LIMIT, VALUE_LIMIT)


class Stacked:
    """Two collections as one, copying neither. Rows come in float64, padded alike with NaN."""

    def __init__(self, first: "np.ndarray | Stacked", second: "np.ndarray | Stacked"):
        self.first, self.second = first, second
        length = max(first.shape[2], second.shape[2])
        self.shape: tuple[int, ...] = len(first) + len(second), first.shape[1], length

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        batch, later = np.full((len(rows), *self.shape[1:]), np.nan), rows >= len(self.first)
        batch[~later, :, : self.first.shape[2]] = self.first[rows[~later]]
        batch[later, :, : self.second.shape[2]] = self.second[rows[later] - len(self.first)]
        return batch


class ScaledSeries:
    """A collection as the networks see it, read a batch at a time if it is large."""

    def __init__(
        self, X: np.ndarray | Stacked, layout: Layout, scaler: Scaler, device: torch.device
    ):
        self.X, self.layout, self.scaler, self.device = X, layout, scaler, device
        self.shape = len(X), layout.n_channels, layout.length
        self.row_values = layout.n_channels * layout.length
        self.resident: Tensor | None = None
        if len(X) <= chunk_rows(device, RESIDENT_VALUES // self.row_values, 4 * self.row_values):
            self.resident = torch.empty(self.shape, dtype=torch.float32, device=device)
            # In parts, since scaling works in float64.
            for part in chunks(len(X), self.row_values):
                self.resident[part] = self._read(part)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        if self.resident is not None:
            return self.resident[rows]
        return self._read(rows if isinstance(rows, slice) else rows.cpu().numpy())

    def _read(self, rows: np.ndarray | slice) -> Tensor:
        return to_inputs(regularize(self.X[rows], self.layout), self.scaler, self.device)


class Sampler(Dataset):
    """Anything that draws random ``(inputs, targets)`` batches."""

    def draw(self, size: int) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


def draw_rows(cumulative: Tensor, size: int) -> Tensor:
    """Draw positions in proportion to the weights whose running sum is given.

    Several running sums, ``(members, rows)``, are read at the same random numbers.
    """
    points = torch.rand(size, dtype=cumulative.dtype, device=cumulative.device)
    positions = torch.searchsorted(cumulative, points * cumulative[..., -1:], right=True)
    return positions.clamp_max_(cumulative.shape[-1] - 1)


def by_weight(weights: np.ndarray, count: int | None = None) -> np.ndarray:
    """Positions listed in proportion to their weights; by default as many as there are."""
    count = count or len(weights)
    return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) * weights.sum() / count)


class Rows(Sampler):
    """Draws from ``rows`` of ``inputs`` and ``targets`` in proportion to their ``weights``.

    With ``mixup``, each row is blended with another by a random share of up to that much.

    For a `Stack`, ``weights`` may be ``(members, rows)`` and ``mixup`` ``(members, 1)``. A batch
    then holds each member's in turn, all made from the same random numbers.
    """

    def __init__(
        self, inputs: Any, targets: Tensor, weights: Tensor, rows: Tensor, mixup: Strength = 0.0
    ):
        self.inputs, self.targets, self.rows, self.mixup = inputs, targets, rows, mixup
        self.cumulative = weights[..., rows].double().cumsum(-1)

    def draw(self, size: int) -> tuple[Tensor, Tensor]:
        rows = self.rows[draw_rows(self.cumulative, size)]
        batch, axis = (self.inputs[rows], self.targets[rows]), rows.ndim - 1
        if is_on(self.mixup):
            share = self.mixup * torch.rand(size, device=rows.device)

            def mixed(part: Tensor) -> Tensor:
                shares = share.view(*share.shape, *[1] * (part.ndim - rows.ndim))
                return part.lerp(part.roll(1, axis), shares)

            batch = tree_map(mixed, batch)
        return tree_map(lambda part: part.flatten(0, axis), batch)


class Batches:
    """One epoch for skorch: a fixed number of random batches, whatever the size of the data."""

    def __init__(self, sampler: Sampler, batch_size: int, steps: int):
        self.sampler, self.batch_size, self.steps = sampler, batch_size, steps

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return (self.sampler.draw(self.batch_size) for _ in range(self.steps))
