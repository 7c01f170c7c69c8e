"""What interval methods such as QUANT read of a series."""

import torch
from torch import Tensor
from torch.nn import functional as F

from sktsdc.nn.features import difference, spectrum

CUTS = (1, 4, 16)  # into so many intervals
QUANTILES = 32  # of all the intervals of one cut together, about
SMOOTHING = 5
MOST_STEPS = 256  # longer series are thinned to these: sorting is most of the cost


def quantiles(x: Tensor) -> Tensor:
    """Of intervals of a series, of its first and second differences, and of its spectrum.

    Takes ``(cases, channels, time)`` and returns ``(cases, views, values)``. Every other quantile
    is less the mean of its interval's, so that it tells of the spread and not of the level.
    """
    length, change = x.shape[2], difference(x)
    smooth = F.avg_pool1d(F.pad(change, (SMOOTHING // 2,) * 2), SMOOTHING, 1)
    views = torch.cat([x, smooth, difference(change), F.interpolate(spectrum(x), length)], 1)
    views, parts = views[..., :: -(-length // MOST_STEPS)], []
    for count in (count for count in CUTS if count <= views.shape[2]):
        steps = views.shape[2] // count
        ordered = views[..., : count * steps].unflatten(2, (count, steps)).sort().values
        stride = max(2, steps * count // QUANTILES)
        picked = ordered[..., (steps - 1) % stride // 2 :: stride]
        parts += [picked[..., ::2], picked[..., 1::2] - picked.mean(3, keepdim=True)]
    return torch.cat([part.flatten(2) for part in parts], 2)


def tree_tables(x: Tensor) -> tuple[Tensor, Tensor]:
    """What trees read, with a row for each series: its values, and its `quantiles`."""
    return x.flatten(1), quantiles(x).flatten(1)
