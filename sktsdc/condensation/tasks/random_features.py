"""Random features that gradients pass through: a Rocket model's, and an untrained network's."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from sktsdc.nn.features import TAPS

DILATIONS, KERNELS = 4, 96  # of each dilation
CHANNELS, UNUSED = 4, 0.4  # that one dilation reads at most, and the share that a kernel skips
RAMP = 0.3  # half the width, in deviations, of the ramp that stands in for a threshold
WIDTH, LAYERS, LAYER_TAPS = 32, 3, 5
NETWORK_LENGTH = 256  # longer series are averaged down to it


class _ShareAbove(torch.autograd.Function):
    """The share of positive ``margins`` along axis 2, with the gradient of a ramp from -1 to 1."""

    @staticmethod
    def forward(ctx: Any, margins: Tensor) -> Tensor:
        ctx.save_for_backward(margins)
        return margins.clamp(0, 1e-6).mean(2) * 1e6  # A comparison takes five times as long.

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        (margins,) = ctx.saved_tensors
        upstream = (upstream / (2 * margins.shape[2]))[:, :, None].expand_as(margins)
        return torch.ops.aten.hardtanh_backward(upstream, margins, -1, 1)


class Rocket:
    """How often dilated kernels exceed thresholds that are drawn from the real series ``x``.

    Each kernel is applied at so many ``positions``, and all dilations share each operator.
    """

    def __init__(self, x: Tensor, positions: int):
        n_channels, length = x.shape[1:]
        count, seen = min(length, positions), min(n_channels, CHANNELS)
        exponents = (torch.arange(DILATIONS) + torch.rand(DILATIONS)) / DILATIONS
        dilations = (max(1, (length - 1) / (TAPS - 1)) ** exponents).long()
        middles = ((torch.arange(count) + torch.rand(DILATIONS, 1, count)) * length / count).long()
        steps = middles + dilations[:, None, None] * (torch.arange(TAPS)[:, None] - TAPS // 2)
        steps = steps.where((steps >= 0) & (steps < length), length)  # There it reads a zero.
        channels = torch.rand(DILATIONS, n_channels).argsort(1)[:, :seen]
        index = (channels[..., None, None] * (length + 1) + steps[:, None]).flatten(1, 2)
        # The last tap reads a one, and its weight is the threshold.
        self.index = F.pad(index, (0, 0, 0, 1), value=n_channels * (length + 1)).to(x.device)
        kernels = torch.randn(DILATIONS, KERNELS, seen, TAPS)
        odds = torch.rand(DILATIONS, KERNELS, seen, 1)
        used = odds >= odds.amax(2, keepdim=True).clamp_max(UNUSED)
        kernels = ((kernels - kernels.mean(3, keepdim=True)) * used).flatten(2)
        self.kernels = F.pad(kernels, (0, 1)).to(x)
        responses = self._margins(x).flatten(2)
        drawn = torch.randint(responses.shape[2], (DILATIONS, KERNELS, 1), device=x.device)
        self.kernels[..., -1:] = -responses.gather(2, drawn) - 1e-4
        self.kernels /= RAMP * responses.std(2, correction=0, keepdim=True) + 1e-3

    def _margins(self, x: Tensor) -> Tensor:
        """``(DILATIONS, KERNELS, positions, cases)``."""
        values = F.pad(F.pad(x, (0, 1)).flatten(1).T, (0, 0, 0, 1), value=1.0).contiguous()
        windows = values.index_select(0, self.index.flatten()).view(*self.index.shape[:2], -1)
        return (self.kernels @ windows).unflatten(2, (-1, len(x)))

    def __call__(self, x: Tensor) -> Tensor:
        """``(cases, channels, time)`` to ``(features, cases)``."""
        return _ShareAbove.apply(self._margins(x)).flatten(0, 1)


class Network:
    """Strided convolutions with ReLUs, averaged in a few stretches, with as many features.

    Each layer is standardised on the real series ``x``, as BatchNorm would.
    """

    STRETCHES = 4

    def __init__(self, x: Tensor):
        self.layers, x = list[tuple[Tensor, Tensor]](), _shortened(x)
        for width in *[WIDTH] * (LAYERS - 1), DILATIONS * KERNELS // self.STRETCHES:
            weight = torch.randn(width, x.shape[1], LAYER_TAPS, device=x.device)
            variance, mean = torch.var_mean(_strided(x, weight), (0, 2), correction=0)
            factors = (variance + 1e-5).rsqrt()
            self.layers.append((weight * factors[:, None, None], -mean * factors))
            x = _strided(x, *self.layers[-1]).relu()

    def __call__(self, x: Tensor) -> Tensor:
        """``(cases, channels, time)`` to ``(features, cases)``."""
        x = _shortened(x)
        for layer in self.layers:
            x = _strided(x, *layer).relu_()
        return F.adaptive_avg_pool1d(x, self.STRETCHES).flatten(1).T


def _strided(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.conv1d(x, weight, bias, 2, LAYER_TAPS // 2)


def _shortened(x: Tensor) -> Tensor:
    return F.avg_pool1d(x, -(-x.shape[2] // NETWORK_LENGTH)) if x.shape[2] > NETWORK_LENGTH else x
