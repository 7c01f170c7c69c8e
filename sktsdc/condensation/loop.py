"""The one optimisation loop: a weighted sum of terms (equation 16)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sktsdc.condensation.synthetic import SyntheticSet
from sktsdc.condensation.tasks.problem import Pair
from sktsdc.training.callbacks import progress_bar

CHECKPOINTS = 5


@dataclass
class Term:
    """A loss of the synthetic ``(x, y)``, computed ``every`` so many steps.

    A term that is not computed in every step keeps its last gradient in between, at ``weight``
    times the length of the first term's. Rare full-size gradients would knock Adam off course.
    """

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
    parameters = [*synthetic.parameters, *(p for term in terms for p in term.parameters)]
    rates = learning_rate * torch.linspace(2, 0, steps + 1, device=synthetic.x.device).clamp_max(1)
    rate = rates[0].clone()
    optimiser = torch.optim.Adam(parameters, rate, fused=True)
    gradients: dict[int, list[Tensor]] = {}
    weights, lengths = rates.new_tensor([term.weight for term in terms]), rates.new_ones(len(terms))
    reused = rates.new_tensor([term.every > 1 for term in terms], dtype=torch.bool)
    curves = torch.full((len(terms), steps), torch.nan, device=synthetic.x.device)
    checkpoints = set(np.linspace(0, steps, CHECKPOINTS + 1).astype(int).tolist())
    best, least = None, np.inf
    unobserved = synthetic.y.isnan()
    for step in progress_bar("Condensing", verbose, range(steps + 1)):
        if step in checkpoints:
            with torch.no_grad():
                synthetic.ask_teacher()
                x, y = synthetic()
                error = judge(x, y) if judge else -step
            finite = x.isfinite().all() and (y.isfinite() | unobserved).all()
            if finite and (best is None or error < least):
                best, least = (x, y), np.nan_to_num(error, nan=np.inf)
        if step == steps or not terms:
            continue
        x, y = synthetic()
        for i, term in enumerate(terms):
            if step % term.every == 0:
                loss = term.loss(x, y)
                curves[i, step] = loss.detach()
                found = torch.autograd.grad(
                    loss, parameters, retain_graph=True, materialize_grads=True
                )
                # One unroll that blows up must not end the run.
                gradients[i] = [part.nan_to_num(0, 0, 0) for part in found]
                lengths[i] = gradients[i][0].norm() + 1e-12
        factors = weights * (lengths[0] / lengths).where(reused, 1)
        for parameter, *parts in zip(parameters, *gradients.values(), strict=True):
            parameter.grad = torch.stack(parts, -1) @ factors
        rate.copy_(rates[step])
        optimiser.step()
    if best is None:
        raise ValueError("No finite set was found. Check the data's scale, or lower learning_rate.")
    return best, {term.name: row for term, row in zip(terms, curves.cpu().numpy(), strict=True)}
