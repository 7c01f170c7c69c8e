"""Networks of one shape as one module, so that each kernel is launched once for all of them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.utils._pytree import tree_map


class Stack(nn.Module):
    """Gives each of its ``members`` an equal part of a batch, in their order.

    The members are the networks of ``groups``, one group after another. They keep their own weights
    and buffers, so each is a finished network at any moment, and an optimiser can treat each group
    in its own way. In a step they all draw the same random numbers. Under a loss that is the mean
    over rows, each gets the gradient that it would get alone.
    """

    def __init__(self, groups: Sequence[Sequence[nn.Module]]):
        super().__init__()
        self.groups: Any = nn.ModuleList(map(nn.ModuleList, groups))
        self.keep(range(len(groups)))

    def keep(self, groups: Sequence[int], **arguments: Tensor) -> None:
        """Run only these groups. Their ``forward`` gets ``arguments``, one value a member."""
        self.members = [network for i in groups for network in self.groups[i]]
        self.arguments = arguments

    def forward(self, batch: Any) -> Tensor:
        first, count = self.members[0], len(self.members)
        if count == 1:
            return first(batch, **{name: values[0] for name, values in self.arguments.items()})

        def run(state: dict[str, Tensor], part: Any, arguments: dict[str, Tensor]) -> Tensor:
            return functional_call(first, state, (part,), arguments, tie_weights=False)

        states = [member.state_dict(keep_vars=True) for member in self.members]
        state = {name: torch.stack([own[name] for own in states]) for name in states[0]}
        for value in state.values():
            if value.requires_grad:  # Else every member would copy its part of the gradient.
                value.register_hook(Tensor.contiguous)
        parts = tree_map(lambda x: x.unflatten(0, (count, len(x) // count)), batch)
        outputs = vmap(run, randomness="same")(state, parts, self.arguments).flatten(0, 1)
        for name, _ in first.named_buffers():  # BatchNorm has updated the stacked copies.
            torch._foreach_copy_([own[name] for own in states], state[name].unbind())
        if outputs.requires_grad:
            outputs.register_hook(lambda gradient: count * gradient)
        return outputs
