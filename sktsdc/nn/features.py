"""Multi-scale convolution responses, the raw material of the LDT's tokens."""

import math
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

TAPS = 9
SEGMENTS = 8
LEVELS = (1, 2, 4)  # stretches in each level of the pyramid
RIVALS = 8  # kernels that compete at each position
POOLINGS = 3  # share above a threshold, winner's energy, best template match
# Kernels for the series, its difference and its spectrum, spread over each view's dilations.
VIEW_KERNELS = (784, 784, 192)
VIEW_DILATIONS = (7, 7, 4)
CHANNELS_PER_SCALE = 12  # unless more are needed to reach every channel
# A kernel is applied every dilation / SPACING steps, and no more densely than every LEAST_STRIDE.
SPACING, LEAST_STRIDE = 3.0, 1.0
SPECTRUM_FLOOR, FLAT = 0.03, 0.05  # below these, an amplitude or a window's shape is noise
# The responses to this many time steps stay in the CPU's cache between the pooling passes.
CACHE_STEPS = 2**13
DRAW_ROWS = 32  # series that thresholds and templates are drawn from


def current_constants() -> dict[str, Any]:
    """All that shapes the features. A model stores them, so it outlives changes to them."""
    return {
        "taps": TAPS,
        "segments": SEGMENTS,
        "levels": LEVELS,
        "rivals": RIVALS,
        "view_kernels": VIEW_KERNELS,
        "view_dilations": VIEW_DILATIONS,
        "channels_per_scale": CHANNELS_PER_SCALE,
        "spacing": SPACING,
        "least_stride": LEAST_STRIDE,
        "spectrum_floor": SPECTRUM_FLOOR,
        "flat": FLAT,
    }


def difference(x: Tensor) -> Tensor:
    """Each step less the one before, with a zero first."""
    return x - torch.cat([x[..., :1], x[..., :-1]], -1)


def root(x: Tensor) -> Tensor:
    """A square root whose gradient at zero is zero."""
    return x.clamp_min(1e-30).sqrt()


def spectrum(x: Tensor) -> Tensor:
    """The amplitude of each frequency, along the last axis."""
    return root(torch.view_as_real(torch.fft.rfft(x, norm="ortho")).square().sum(-1))


def views(x: Tensor, floor: float = SPECTRUM_FLOOR) -> tuple[Tensor, Tensor, Tensor]:
    """The series ``(cases, channels, time)``, its difference and its log amplitude spectrum."""
    return x, difference(x), torch.log(spectrum(x) + floor)


def dilations(length: int, count: int, taps: int = TAPS) -> list[int]:
    """Up to ``count`` dilations, from 1 to the one at which a kernel spans the series."""
    widest = max(1.0, (length - 1) / (taps - 1))
    return np.unique(np.geomspace(1, widest, count).astype(int)).tolist()


def moving_average(x: Tensor, width: int) -> Tensor:
    """Along the last axis, holding the ends, in a time that does not depend on the ``width``."""
    sums = F.pad(x, (width // 2 + 1, (width - 1) // 2), mode="replicate").cumsum(
        -1, dtype=torch.float64
    )
    return ((sums[..., width:] - sums[..., :-width]) / width).to(x.dtype)


def window_index(length: int, dilation: int, positions: int, taps: int = TAPS) -> Tensor:
    """``(taps, positions)``: the steps of evenly spread windows, in a padded series."""
    starts = torch.arange(positions) * (length - 1) // max(1, positions - 1)
    return starts + dilation * torch.arange(taps)[:, None]


def dilated_windows(x: Tensor, dilation: int, index: Tensor, smooth: bool = True) -> Tensor:
    """Cut ``(cases, channels, time)`` at a `window_index`, smoothed at the dilation's scale.

    Smoothing stops a wide kernel from aliasing, so few positions describe it well. Returns
    ``(channels, taps, positions, cases)``, zero-padded at both ends: with the cases last, every
    later pass runs over long contiguous rows, which halves the time.
    """
    if smooth and dilation > 1:
        x = moving_average(x, dilation)
    reach = dilation * (len(index) // 2)
    padded = F.pad(x, (reach, reach)).permute(1, 2, 0).contiguous()
    return padded.index_select(1, index.flatten()).unflatten(1, index.shape)


def _all_at_once(x: Tensor) -> bool:
    """Whether there is no CPU cache to fit the work to."""
    return not x.is_cpu or torch.compiler.is_exporting()


class Scale(nn.Module):
    """The kernels and templates of one view at one dilation."""

    channels: Tensor
    kernels: Tensor
    thresholds: Tensor
    templates: Tensor
    spread: Tensor
    index: Tensor

    def __init__(
        self,
        view: int,
        length: int,
        dilation: int,
        channels: Tensor,
        size: int,
        constants: dict[str, Any] | None = None,
    ):
        super().__init__()
        c = constants or current_constants()
        self.view, self.dilation, self.size = view, dilation, size
        self.segments, self.rivals, self.flat = c["segments"], c["rivals"], c["flat"]
        stride = max(c["least_stride"], dilation / c["spacing"])
        self.steps = max(1, round(length / stride / self.segments))  # positions in a segment
        index = window_index(length, dilation, self.steps * self.segments, c["taps"])
        # The segments are interleaved, so that pooling runs over long rows even for one case.
        index = index.unflatten(1, (self.segments, -1)).mT.flatten(1)
        self.register_buffer("index", index, persistent=False)
        self.register_buffer("channels", channels)
        self.register_buffer("kernels", torch.zeros(size, len(channels) * len(index)))
        self.register_buffer("thresholds", torch.zeros(size))
        self.register_buffer("templates", torch.zeros(size, len(channels) * len(index)))
        self.register_buffer("spread", torch.ones(()))

    def windows(self, x: Tensor) -> Tensor:
        """``(channels, taps, steps * segments * cases)``."""
        x = x.index_select(1, self.channels) / self.spread
        return dilated_windows(x, self.dilation, self.index).flatten(2)

    def shapes(self, windows: Tensor) -> Tensor:
        """Windows with their level and (unless nearly flat) their amplitude taken out."""
        centred = windows - windows.mean(1, keepdim=True)
        return centred / (root(centred.square().sum((0, 1))) + self.flat)

    def _channel_mask(self) -> Tensor:
        """A few random channels for each kernel: ``(size, channels, 1)``."""
        n = len(self.channels)
        mask = torch.rand(self.size, n) < torch.rand(self.size, 1) * min(1, 4 / n)
        mask[torch.arange(self.size), torch.randint(n, (self.size,))] = True
        return mask[..., None].to(self.kernels)

    def draw(self, x: Tensor) -> None:
        """Draw random kernels, and thresholds and templates from real series of this view."""
        self.spread = x.std(correction=0).clamp_min(1e-6)
        windows = self.windows(x)
        first, second = (windows[..., torch.randint(windows.shape[2], (self.size,))] for _ in "12")
        kernels = torch.randn(self.size, *windows.shape[:2]).to(x)
        # Most kernels see shape alone; one group in eight also sees the level.
        sees_level = (
            torch.arange(self.size, device=x.device) % (self.size // self.rivals)
        ) % 8 == 0
        kernels -= kernels.mean(-1, keepdim=True) * ~sees_level[:, None, None]
        self.kernels = F.normalize((kernels * self._channel_mask()).flatten(1))
        # The offset keeps flat stretches, and the very window drawn, off the threshold.
        self.thresholds = (self.kernels * first.flatten(0, 1).T).sum(1) + 1e-3
        self.templates = (self.shapes(second).permute(2, 0, 1) * self._channel_mask()).flatten(1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``(cases, channels, time)`` to each pooling's ``(size, segments, cases)``."""
        windows = self.windows(x)
        if _all_at_once(x):
            above, energy, match = self._pool(windows, self.steps)
        else:  # A long series is pooled a stretch at a time.
            columns = self.segments * len(x)
            blocks = windows.split(max(1, CACHE_STEPS // columns) * columns, 2)
            parts = (self._pool(block, block.shape[2] // columns) for block in blocks)
            above, energy, match = reduce(
                lambda a, b: (a[0] + b[0], a[1] + b[1], a[2].maximum(b[2])), parts
            )
        return above.div_(self.steps), energy.div_(self.steps), match

    def _pool(self, windows: Tensor, steps: int) -> tuple[Tensor, Tensor, Tensor]:
        by_step = self.size, steps, self.segments, -1
        match = (self.templates @ self.shapes(windows).flatten(0, 1)).view(by_step).amax(1)
        responses = self.kernels @ windows.flatten(0, 1)
        rivals = responses.view(self.rivals, -1)
        best = rivals.amax(0)
        # In place and in floats: boolean temporaries would triple the time.
        energy = rivals.clone().ge_(best).mul_(best.relu_()).view(by_step).sum(1)
        return responses.gt_(self.thresholds[:, None]).view(by_step).sum(1), energy, match


class ConvolutionFeatures(nn.Module):
    """Fixed dilated convolutions of three views of a series, pooled in each of eight segments.

    Parameters
    ----------
    n_channels, length : int
        The shape of one series.
    most_kernels : int, default=256
        Of one view at one dilation.
    multiple : float, default=1
        Multiplies the kernels that result.
    constants : dict, optional
        Defaults to `current_constants`.
    """

    def __init__(
        self,
        n_channels: int,
        length: int,
        most_kernels: int = 256,
        multiple: float = 1.0,
        constants: dict[str, Any] | None = None,
    ):
        super().__init__()
        self.constants = c = constants or current_constants()
        self.config = {"n_channels": n_channels, "length": length, "most_kernels": most_kernels}
        self.config |= dict[str, Any](multiple=multiple, constants=c)
        scales, bands = [], []
        for view, view_length in enumerate((length, length, length // 2 + 1)):
            spaced = dilations(view_length, c["view_dilations"][view], c["taps"])
            size = multiple * min(c["view_kernels"][view] / len(spaced), most_kernels)
            size = 16 * max(1, round(size / 16))
            seen = min(
                n_channels, max(c["channels_per_scale"], math.ceil(n_channels / len(spaced)))
            )
            order = torch.randperm(n_channels)
            for i, dilation in enumerate(spaced):
                channels = order.roll(-i * seen)[:seen].clone()
                scales.append(Scale(view, view_length, dilation, channels, size, c))
                bands.append((view, 0 if view == 2 else 3 * i // len(spaced), size))
        self.scales = nn.ModuleList(scales)
        self.size = sum(size for *_, size in bands)
        self.width = sum(c["levels"]) * POOLINGS * self.size  # values in a case's pyramid
        # Kernels of one view and band (fine, medium, coarse) are neighbours: their counts.
        self.bands: dict[tuple[int, int], int] = {}
        for view, band, size in bands:
            self.bands[view, band] = self.bands.get((view, band), 0) + size

    @torch.no_grad()
    def draw(self, x: Tensor) -> "ConvolutionFeatures":
        """Draw every scale's kernels with the real series ``(cases, channels, time)``."""
        viewed = views(x, self.constants["spectrum_floor"])
        for scale in self.scales:
            assert isinstance(scale, Scale)
            scale.draw(viewed[scale.view])
        return self

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        """``(cases, channels, time)`` to ``(cases, SEGMENTS, POOLINGS, size)``."""
        parts = [x] if _all_at_once(x) else x.split(max(1, CACHE_STEPS // x.shape[2]))
        pooled = [self._pool(part) for part in parts]
        # The cases stay last in memory, where `pyramid` and the matrix products want them.
        return (pooled[0] if len(pooled) == 1 else torch.cat(pooled, 3)).permute(3, 2, 0, 1)

    def _pool(self, x: Tensor) -> Tensor:
        viewed = views(x, self.constants["spectrum_floor"])
        poolings = zip(*(scale(viewed[scale.view]) for scale in self.scales), strict=True)  # type: ignore[index]
        flat = torch.cat([part for pooling in poolings for part in pooling])
        return flat.unflatten(0, (POOLINGS, self.size))


def pyramid(features: Tensor, levels: tuple[int, ...] = LEVELS) -> Tensor:
    """Pool the segments further, to the whole series, its halves and its quarters.

    Takes ``(cases, SEGMENTS, POOLINGS, size)`` and returns ``(cases, 7, POOLINGS, size)``.
    """
    above, energy, match = features.permute(2, 1, 3, 0)
    parts: list[Tensor] = []
    for _ in levels:
        above, energy = above[::2] + above[1::2], energy[::2] + energy[1::2]
        match = torch.maximum(match[::2], match[1::2])
        stretches = zip(above, energy.sqrt(), match, strict=True)
        parts[:0] = [pooling for stretch in stretches for pooling in stretch]
    return torch.stack(parts).unflatten(0, (-1, POOLINGS)).permute(3, 0, 1, 2)
