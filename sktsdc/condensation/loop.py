"""The one optimisation loop: a weighted sum of terms (equation 16)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import trange

from sktsdc.condensation.problem import Pair
from sktsdc.condensation.synthetic import SyntheticSet

CHECKPOINTS = 5


@dataclass
class Term:
    """A loss of the synthetic ``(x, y)``, computed ``every`` so many steps."""

    name: str
    weight: float
    loss: Callable[[Tensor, Tensor], Tensor]
    every: int = 1
    parameters: Sequence[Tensor] = ()


def optimise(
    synthetic: SyntheticSet,
    terms: Sequence[Term],
    steps: int,
    learning_rate: float,
    judge: Callable[[Tensor, Tensor], float] | None,
    verbose: bool,
) -> tuple[Pair, dict[str, np.ndarray]]:
    """Return the set that ``judge`` finds best, the start included, or else the last.

    Also returns each term's loss in each step, NaN where it was not computed.
    """
    optimiser = torch.optim.Adam([*synthetic.parameters, *(p for t in terms for p in t.parameters)])
    curves = torch.full((len(terms), steps), torch.nan, device=synthetic.x.device)
    checkpoints = set(np.linspace(0, steps, CHECKPOINTS + 1).astype(int).tolist())
    best, least = None, np.inf
    for step in trange(steps + 1, desc="Condensing", disable=not verbose, leave=False):
        if step in checkpoints:
            with torch.no_grad():
                synthetic.ask_teacher()
                x, y = synthetic()
                error = judge(x, y) if judge else -step
            if x.isfinite().all() and not y.isinf().any() and error < least:
                best, least = (x, y), error
        due = [i for i, term in enumerate(terms) if step % term.every == 0]
        if step == steps or not due:
            continue
        x, y = synthetic()
        losses = torch.stack([terms[i].loss(x, y) for i in due])
        curves[due, step] = losses.detach()
        optimiser.zero_grad()
        (losses @ losses.new_tensor([terms[i].weight for i in due])).backward()
        for group in optimiser.param_groups:
            group["lr"] = learning_rate * min(1, 2 * (1 - step / steps))
            for parameter in group["params"]:
                if parameter.grad is not None:  # One unroll that blows up must not end the run.
                    parameter.grad.nan_to_num_(0, 0, 0)
        optimiser.step()
    if best is None:
        raise ValueError("No finite set was found. Check the data's scale, or lower learning_rate.")
    return best, {term.name: row for term, row in zip(terms, curves.cpu().numpy(), strict=True)}
