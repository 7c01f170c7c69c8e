"""The whole forecaster: the window's level, two linear paths and the TSFE beside them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sktsdc.nn.tsfe import TSFEClassifierModule, TSFEForecasterModule

CROSS_FEATURES = 2048  # beyond this, older steps are averaged in ever wider bins
MAX_CROSS_WEIGHTS = 2**27
DROPOUT = 0.2


def recency_bins(lookback: int, count: int) -> Tensor:
    """``(lookback, bins)`` that averages a window in bins that narrow towards its end."""
    if count >= lookback:
        return torch.eye(lookback)
    ages = np.arange(count + 1) + np.geomspace(1, lookback - count + 1, count + 1).round() - 1
    age, edges = torch.arange(lookback - 1, -1, -1)[:, None], torch.tensor(ages)
    members = ((age >= edges[:-1]) & (age < edges[1:])).float()
    return members / members.sum(0).sqrt()


class ForecastModel(nn.Module):
    """Scaled windows ``(cases, channels, lookback)`` to ``(cases, targets, horizon)``.

    A target that continues an input channel gets that channel's level, a linear map of its centred
    history (``own``) and the TSFE of it. Unless every channel is forecast that way, once each, a
    linear map of all channels (``cross``) is added. Targets that continue no channel get that and a
    TSFE whose head reads all channels.

    Parameters
    ----------
    n_channels, lookback, n_targets, horizon : int
    continued : list of int or None
        The input channel that each target continues.
    encoder : dict
        The arguments of `TSFE`.
    """

    own: Tensor
    cross: Tensor
    bins: Tensor

    def __init__(
        self,
        n_channels: int,
        lookback: int,
        n_targets: int,
        horizon: int,
        continued: list[int] | None,
        encoder: dict[str, int],
    ):
        super().__init__()
        self.config: dict[str, Any] = {"n_channels": n_channels, "lookback": lookback}
        self.config |= {"n_targets": n_targets, "horizon": horizon}
        self.config |= {"continued": continued, "encoder": encoder}
        self.continued, self.shape = continued, (n_targets, horizon)
        self.crossed = continued is None or sorted(continued) != list(range(n_channels))
        if self.crossed:
            self.register_buffer(
                "bins", recency_bins(lookback, max(1, CROSS_FEATURES // n_channels))
            )
            shape = n_channels * (self.bins.shape[1] + 1) + 1, n_targets * horizon
            if shape[0] * shape[1] > MAX_CROSS_WEIGHTS:
                raise ValueError(
                    f"Mapping {n_channels} channels to {n_targets} other targets of {horizon} "
                    f"steps takes {shape[0] * shape[1]:,} weights; the limit is "
                    f"{MAX_CROSS_WEIGHTS:,}. Forecast every channel, or fewer targets or steps."
                )
            self.register_buffer("cross", torch.zeros(shape))
        self.network: TSFEClassifierModule | TSFEForecasterModule
        if continued is None:
            self.network = TSFEClassifierModule(
                n_channels, lookback, n_targets * horizon, **encoder
            )
        else:
            self.network = TSFEForecasterModule(lookback, horizon, DROPOUT, **encoder)
            self.register_buffer("own", torch.zeros(lookback, horizon))
        self.scale_network(0.0)

    @torch.no_grad()
    def scale_network(self, share: float) -> None:
        """Multiply what the TSFE adds to the forecast."""
        for weights in self.network.head.parameters():
            weights.mul_(share)

    def own_path(self, x: Tensor) -> Tensor:
        """Single-channel windows ``(..., lookback)`` to their level plus the linear forecast."""
        level = x.mean(-1, keepdim=True)
        return (x - level) @ self.own + level

    def cross_features(self, x: Tensor) -> Tensor:
        level = x.mean(-1, keepdim=True)
        features = torch.cat([(x - level) @ self.bins, level], 2).flatten(1)
        return torch.cat([features, torch.ones_like(features[:, :1])], 1)

    def linear(self, x: Tensor) -> Tensor:
        """The forecast without the TSFE; ``x`` may be single-channel windows unless `crossed`."""
        if not self.crossed:
            return self.own_path(self._histories(x))
        cross = (self.cross_features(x) @ self.cross).unflatten(1, self.shape)
        return cross if self.continued is None else cross + self.own_path(self._histories(x))

    def correction(self, x: Tensor) -> Tensor:
        """What the TSFE adds."""
        if isinstance(self.network, TSFEForecasterModule):
            return self.network.change(self._histories(x))
        return self.network(x).unflatten(1, self.shape)

    def _histories(self, x: Tensor) -> Tensor:
        return x if x.ndim == 2 else x[:, self.continued]

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x) + self.correction(x)
