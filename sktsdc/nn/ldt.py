"""The lightweight spatio-temporal decoupling Transformer of the AutoLDT paper.

Tokens are ``(cases, tokens, width)`` throughout.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktsdc.nn.layers import Strength, TokenBatchNorm, drop, is_on, softmax_attention


class FuzzyPositionEncoding(nn.Module):
    """``x + p + noise * N(0, 1)``, with noise in training only (equation 1)."""

    def __init__(self, n_tokens: int, width: int, noise: float):
        super().__init__()
        self.position = nn.Parameter(0.02 * torch.randn(n_tokens, width))
        self.noise = noise

    def forward(self, x: Tensor, noise: Strength | None = None) -> Tensor:
        x, noise = x + self.position, self.noise if noise is None else noise
        return x + noise * torch.randn_like(x) if self.training and is_on(noise) else x


def same_length(convolved: Tensor, length: int) -> Tensor:
    """Drop the extra step that an even kernel leaves; torch's ``padding="same"`` warns of one."""
    return convolved if convolved.shape[-1] == length else convolved[..., 1:]


class TimeConv(nn.Conv2d):
    """Depthwise convolution along time; as a channels-last ``Conv2d``, the CPU's fast path."""

    def __init__(self, width: int, kernel_size: int):
        super().__init__(
            width, width, (1, kernel_size), padding=(0, kernel_size // 2), groups=width
        )

    def forward(self, x: Tensor) -> Tensor:
        mixed = super().forward(x[:, None].permute(0, 3, 1, 2))
        return same_length(mixed, x.shape[1]).permute(0, 2, 3, 1)[:, 0]


class TSSeparableMixing(nn.Module):
    """Depthwise along time and along the variables, then pointwise fusion (equations 2, 3)."""

    def __init__(self, n_tokens: int, width: int, kernel_size: int):
        super().__init__()
        self.time = TimeConv(width, kernel_size)
        self.variables = nn.Conv1d(
            n_tokens, n_tokens, kernel_size, padding=kernel_size // 2, groups=n_tokens
        )
        self.fuse = nn.Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        variables = same_length(self.variables(x), x.shape[2])
        return self.fuse(torch.cat([self.time(x), variables], -1))


def linear_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Equation 5 with a Gaussian feature map, on ``(cases, heads, tokens, head width)``."""
    q, k = torch.exp(-0.5 * q * q), torch.exp(-0.5 * k * k)
    normaliser = (q * k.sum(-2, keepdim=True)).sum(-1, keepdim=True)
    return q @ (k.mT @ v) / (normaliser + 1e-6)


class Attention(nn.Module):
    """TS-separable linear self-attention (equation 6), or plain softmax attention."""

    def __init__(self, n_tokens: int, width: int, heads: int, kernel_size: int, linear: bool):
        super().__init__()
        self.heads = heads
        self.attend = linear_attention if linear else softmax_attention
        self.mix = TSSeparableMixing(n_tokens, width, kernel_size) if linear else nn.Identity()
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.mix(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(self.attend(*qkv.contiguous()).transpose(1, 2).flatten(2))


class ConvFFN(nn.Sequential):
    """Pointwise, depthwise and pointwise convolutions (equations 7 to 9)."""

    def __init__(self, width: int, hidden: int, kernel_size: int):
        super().__init__(
            nn.Linear(width, hidden),
            TokenBatchNorm(hidden),
            nn.GELU(),
            TimeConv(hidden, kernel_size),
            TokenBatchNorm(hidden),
            nn.GELU(),
            nn.Linear(hidden, width),
        )


class Block(nn.Module):
    """Attention and a feed-forward network, each normalised and added to its input."""

    def __init__(self, width: int, attention: Attention, ffn: nn.Sequential):
        super().__init__()
        self.attention_norm, self.attention = nn.LayerNorm(width), attention
        self.ffn_norm, self.ffn = nn.LayerNorm(width), ffn

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.ffn(self.ffn_norm(x))


class LDT(nn.Module):
    """Tokens ``(cases, tokens, token_size)`` to class logits.

    Parameters
    ----------
    token_size, n_classes : int
        Values in an input token; classes.
    n_tokens : int
        Input tokens are averaged down to this many.
    width, heads, kernel_size : int
        Of every block.
    hidden : list of int
        Units in each block's feed-forward network; its length is the depth.
    noise, dropout : float
        Of the position encoding, and of the input tokens.
    attention : {"linear", "softmax"}
    ffn : {"conv", "plain"}
    """

    def __init__(
        self,
        token_size: int,
        n_classes: int,
        *,
        n_tokens: int,
        width: int,
        heads: int,
        kernel_size: int,
        hidden: list[int],
        noise: float = 0.0,
        dropout: float = 0.0,
        attention: str = "linear",
        ffn: str = "conv",
    ):
        super().__init__()
        self.n_tokens, self.dropout = n_tokens, dropout
        self.settings: dict[str, Any] = {"width": width, "heads": heads, "kernel_size": kernel_size}
        self.settings |= {"noise": noise, "attention": attention, "ffn": ffn}
        self.embed = nn.Linear(token_size, width)
        self.position = FuzzyPositionEncoding(n_tokens, width, noise)
        self.blocks = nn.Sequential()
        for units in hidden:
            mixer = Attention(n_tokens, width, heads, kernel_size, attention == "linear")
            feed = (
                ConvFFN(width, units, kernel_size)
                if ffn == "conv"
                else nn.Sequential(nn.Linear(width, units), nn.GELU(), nn.Linear(units, width))
            )
            self.blocks.append(Block(width, mixer, feed))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, n_classes)

    @property
    def ffns(self) -> list[Any]:
        """Each block's feed-forward network."""
        return [block.ffn for block in self.blocks]

    @property
    def config(self) -> dict[str, Any]:
        """The arguments that rebuild this network as it now stands."""
        return self.settings | {
            "token_size": self.embed.in_features,
            "n_classes": self.head.out_features,
            "n_tokens": self.n_tokens,
            "hidden": [ffn[0].out_features for ffn in self.ffns],
            "dropout": self.dropout,
        }

    def forward(
        self, tokens: Tensor, noise: Strength | None = None, dropout: Strength | None = None
    ) -> Tensor:
        """``noise`` and ``dropout`` replace the network's own for this call."""
        if tokens.shape[1] != self.n_tokens:
            tokens = F.adaptive_avg_pool1d(tokens.mT, self.n_tokens).mT
        # A pruned network reads only the leading components of its tokens.
        tokens = tokens[..., : self.embed.in_features]
        if self.training:
            tokens = drop(tokens, self.dropout if dropout is None else dropout)
        x = self.position(self.embed(tokens), noise)
        return self.head(self.norm(self.blocks(x)).mean(1))
