"""The optimiser of small networks that have few steps to learn in."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

MATRIX_RATE = 4.0  # times the learning rate
MOMENTUM = 0.9
LEAST_SIDE = 24  # narrower weights, such as depthwise kernels, are left to AdamW
ITERATIONS, COEFFICIENTS = 4, (3.4445, -4.775, 2.0315)  # of Jordan et al.'s Newton-Schulz step


def orthogonalize(x: Tensor) -> Tensor:
    """Bring the singular values of ``(matrices, rows, columns)`` near 1."""
    if x.shape[1] > x.shape[2]:
        return orthogonalize(x.mT).mT
    a, b, c = COEFFICIENTS
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        square = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(square, square, square, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for weight matrices and convolutions, and AdamW for the rest.

    torch's own Muon takes nothing but 2-D weights, one at a time and in bfloat16, which most CPUs
    emulate. Here the weights of one shape are one batch, whatever their parameter groups.
    """

    takes_tensor_rate = True

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.0):
        super().__init__(params, lr, weight_decay=weight_decay, fused=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        groups = [
            [w for w in group["params"] if w.grad is not None and min(_shape(w)) >= LEAST_SIDE]
            for group in self.param_groups
        ]
        with torch.no_grad():
            moves = self._moves([w for weights in groups for w in weights]) if any(groups) else {}
            for group, weights in zip(self.param_groups, groups, strict=True):
                if weights:
                    rate, own = MATRIX_RATE * group["lr"], [moves[w] for w in weights]
                    torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
                    torch._foreach_mul_(own, rate)
                    torch._foreach_sub_(weights, own)
        for w in moves:
            w.grad = None  # So AdamW passes it over.
        super().step()
        return loss

    def _moves(self, weights: list[Any]) -> dict[Tensor, Tensor]:
        """The orthogonal factor of each weight's Nesterov momentum."""
        batches: dict[tuple[int, int], list[Any]] = {}
        for w in weights:
            batches.setdefault(_shape(w), []).append(w)
            if not self.state[w]:  # AdamW's loader asks every state for its step.
                self.state[w].update(momentum=torch.zeros_like(w), step=torch.zeros(()))
        gradients, momenta = [w.grad for w in weights], [self.state[w]["momentum"] for w in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)
        moves: dict[Tensor, Tensor] = {}
        for (rows, columns), batch in batches.items():
            factors = orthogonalize(torch.stack([w.grad.reshape(rows, columns) for w in batch]))
            if rows > columns:
                factors = factors.contiguous().mul_((rows / columns) ** 0.5)
            moves |= {w: factor.view(w.shape) for w, factor in zip(batch, factors, strict=True)}
        return moves


def _shape(weights: Tensor) -> tuple[int, int]:
    return len(weights), weights.numel() // max(1, len(weights))
