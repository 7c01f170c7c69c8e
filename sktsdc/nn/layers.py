"""Pieces that both papers' networks use."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Strength = float | Tensor  # of a random change; a tensor where networks side by side differ in it


def is_on(strength: Strength) -> bool:
    """Whether it may change anything. Looking into a tensor would wait for its device."""
    return isinstance(strength, Tensor) or strength > 0


def drop(x: Tensor, share: Strength) -> Tensor:
    """Dropout. torch's own takes no tensor as its ``share``."""
    if not isinstance(share, Tensor):
        return F.dropout(x, share)
    return x * (torch.rand(x.shape, device=x.device) >= share) / (1 - share)


class TokenBatchNorm(nn.BatchNorm1d):
    """BatchNorm over the last axis of ``(cases, tokens, width)``."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, 1)).view_as(x)


@torch.no_grad()
def widened(head: nn.Linear, positions: Tensor, n_classes: int) -> nn.Linear:
    """A head for ``n_classes`` that keeps ``head``'s outputs at ``positions``."""
    wider = nn.Linear(head.in_features, n_classes, device=head.weight.device)
    wider.weight[positions], wider.bias[positions] = head.weight, head.bias
    return wider


def softmax_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Scaled dot-product attention, written out: the fused kernel has no second derivative."""
    return torch.softmax((q * q.shape[-1] ** -0.5) @ k.mT, -1) @ v


def patch_shape(length: int, patch_length: int) -> tuple[int, int]:
    """The patch length, shrunk so that a short series has several patches, and its stride."""
    size = max(1, min(patch_length, max(2, length // 4), length))
    return size, max(1, size // 2)


def patch_count(length: int, size: int, stride: int) -> int:
    """The TimeDC paper's ``floor((n - L) / S) + 2``."""
    return (length - size) // stride + 2


def patches(x: Tensor, size: int, stride: int) -> Tensor:
    """Cut ``(..., time)`` into ``(..., patches, size)``, repeating the last value for a stride."""
    padded = torch.cat([x, x[..., -1:].expand(*x.shape[:-1], stride)], -1)
    return padded.unfold(-1, size, stride)
