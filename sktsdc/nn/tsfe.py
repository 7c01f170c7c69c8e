"""The TimeDC paper's time series feature extractor, and its two heads."""

from typing import Any

import torch
from torch import Tensor, nn

from sktsdc.nn.layers import (
    TokenBatchNorm,
    patch_count,
    patch_shape,
    patches,
    softmax_attention,
    widened,
)


def default_patch_length(length: int) -> int:
    """The paper's 16, and as much again for every 192 steps: attention then costs no more."""
    return 16 * -(-length // 192)


def instance_norm(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Standardise each series along time; also returns its level and its spread."""
    level = x.mean(-1, keepdim=True)
    centred = x - level
    spread = (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()
    return centred / spread, level, spread


class TSOperator(nn.Module):
    """Self-attention and a fully connected layer, each with BatchNorm (equations 4 and 5)."""

    def __init__(self, width: int, heads: int):
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.attention_norm, self.fc_norm = TokenBatchNorm(width), TokenBatchNorm(width)

    def forward(self, h: Tensor) -> Tensor:
        """``h`` is ``(series, patches, width)``."""
        qkv = self.qkv(h).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = softmax_attention(*qkv.contiguous()).transpose(1, 2).flatten(2)
        h = self.attention_norm(h + self.out(attended))
        return self.fc_norm(h + self.fc(h))


class TSFE(nn.Module):
    """Channel independence, patching and stacked TSOperators (algorithm 1).

    Parameters
    ----------
    length : int
        Steps in a series.
    depth, width, heads : int
        TSOperators, their width and their attention heads.
    patch_length : int
        Patches overlap by half. 1 turns patching off.
    """

    def __init__(self, length: int, *, depth: int, width: int, heads: int, patch_length: int):
        super().__init__()
        self.patch, self.stride = patch_shape(length, patch_length)
        n_patches = patch_count(length, self.patch, self.stride)
        self.size = n_patches * width
        self.embed = nn.Linear(self.patch, width)
        self.position = nn.Parameter(0.02 * torch.randn(n_patches, width))
        self.operators = nn.ModuleList(TSOperator(width, heads) for _ in range(depth))

    def forward(self, x: Tensor) -> list[Tensor]:
        """``(..., time)`` to every TSOperator's output, each ``(..., patches, width)``."""
        h = self.embed(patches(x.reshape(-1, x.shape[-1]), self.patch, self.stride)) + self.position
        outputs = []
        for operator in self.operators:
            h = operator(h)
            outputs.append(h.view(*x.shape[:-1], *h.shape[1:]))
        return outputs


class TSFEClassifierModule(nn.Module):
    """``(cases, channels, time)`` to logits; the head also sees each series' level and spread."""

    def __init__(self, n_channels: int, length: int, n_classes: int, **encoder: int):
        super().__init__()
        self.settings = {"n_channels": n_channels, "length": length, **encoder}
        self.encoder = TSFE(length, **encoder)
        self.head = nn.Linear(n_channels * (self.encoder.size + 2), n_classes)

    @property
    def config(self) -> dict[str, Any]:
        """The arguments that rebuild this network."""
        return self.settings | {"n_classes": self.head.out_features}

    def add_classes(self, positions: Tensor, n_classes: int) -> None:
        """Widen the head to ``n_classes``, with the present classes at ``positions``."""
        self.head = widened(self.head, positions, n_classes)

    def forward(self, x: Tensor) -> Tensor:
        normal, level, spread = instance_norm(x)
        features = self.encoder(normal)[-1].flatten(2)
        return self.head(torch.cat([features, level, spread], 2).flatten(1))


class TSFEForecasterModule(nn.Module):
    """``(..., lookback)`` to ``(..., horizon)``, each channel on its own."""

    def __init__(self, lookback: int, horizon: int, dropout: float = 0.0, **encoder: int):
        super().__init__()
        self.encoder = TSFE(lookback, **encoder)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(self.encoder.size, horizon)

    def change(self, x: Tensor) -> Tensor:
        """The forecast less the window's level."""
        normal, _, spread = instance_norm(x)
        return self.head(self.dropout(self.encoder(normal)[-1].flatten(-2))) * spread

    def forward(self, x: Tensor) -> Tensor:
        return self.change(x) + x.mean(-1, keepdim=True)
