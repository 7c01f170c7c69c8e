"""What a network trains on: prepared series, changed a little at random, and their tokens."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sktsdc.nn.layers import Strength, is_on
from sktsdc.nn.ldt_model import Inputs
from sktsdc.nn.preparation import Preparation
from sktsdc.training.cases import Cases

BATCH_VALUES = 2**17


def augment(x: Tensor, shift: Strength, rescale: Strength) -> Tensor:
    """Move each of ``(cases, channels, time)`` in time, and multiply each of its channels.

    It moves by up to ``shift`` of its length, mirrored at the ends. The factors are log-normal,
    with the deviation ``rescale``. Given ``(members, cases, channels, time)``, the members get the
    same random numbers, and either strength may be ``(members, 1, 1, 1)``.
    """
    cases, channels, length = x.shape[-3:]
    last, steps = length - 1, None
    if isinstance(shift, Tensor):
        reaches = (shift * length).round().clamp_max(last)
        steps = (torch.rand(cases, 1, 1, device=x.device) * (2 * reaches + 1) - reaches).floor()
    elif reach := min(last, round(shift * length)):
        steps = torch.randint(-reach, reach + 1, (cases, 1, 1), device=x.device)
    if steps is not None:
        steps = last - (last - (steps.long() + torch.arange(length, device=x.device)).abs()).abs()
        x = x.gather(-1, steps.expand_as(x))
    if is_on(rescale):
        x = x * (rescale * torch.randn(cases, channels, 1, device=x.device)).exp()
    return x


@dataclass(eq=False)
class Examples:
    """Indexed by rows of ``data``, it gives their `Inputs`. The rows may be ``(members, n)``."""

    data: Cases
    preparation: Preparation
    tokens: Tensor | None = None
    shift: Strength = 0.0
    rescale: Strength = 0.0
    series: bool = True  # whether the network reads them

    def __getitem__(self, rows: Tensor) -> Inputs:
        tokens = None if self.tokens is None else self.tokens[rows]
        if tokens is not None and not self.series and not self.preparation.n_facts:
            return Inputs(tokens[..., :0], tokens[..., 0, :0], tokens)
        prepared = self.preparation(*self.data.batch(rows.flatten()))
        x, facts = (part.unflatten(0, rows.shape) for part in prepared)
        x = augment(x, self.shift, self.rescale) if self.series else x[..., :0]
        return Inputs(x, facts, x[..., :0] if tokens is None else tokens)

    def plain(self, rows: np.ndarray) -> list[tuple[Inputs, Tensor]]:
        """Some rows' inputs as they are, and their targets, in batches."""
        plain = replace(self, shift=0.0, rescale=0.0)
        size = max(1, BATCH_VALUES // self.data.series.row_values)
        return [(plain[p], self.data.targets[p]) for p in self.data.tensor(rows).split(size)]
