"""Candidates of one shape train side by side, each with its own rate and regularisation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sktsdc.ldt.examples import Examples
from sktsdc.ldt.fitting import examples_for, schedule_of
from sktsdc.ldt.networks import net_for, sampler, stack_size
from sktsdc.nn.layers import Strength
from sktsdc.nn.ldt_model import TokenNetwork
from sktsdc.search.pruning import RUNGS
from sktsdc.training.batches import Rows
from sktsdc.training.net import Net
from sktsdc.training.stack import Stack

OWN = ("learning_rate", "weight_decay", "noise", "dropout", "mixup", "shift", "rescale")


def shape_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the ``settings`` in which a team has to agree."""
    return {name: value for name, value in settings.items() if name not in OWN}


class Team:
    """Trains ``networks[candidate][fold]`` by the candidate's plan, on the fold's rows.

    They are one stack, unless the folds are too many for one.
    """

    def __init__(
        self,
        plans: list[Any],
        networks: list[list[TokenNetwork]],
        source: Examples,
        folds: list[np.ndarray],
        steps: int,
    ):
        self.plans, self.examples = plans, examples_for(plans[0], source)
        schedule = schedule_of(plans[0]) | {"steps": steps, "epochs": RUNGS}
        schedule["groups"] = [  # The first candidate has the optimiser's defaults.
            (f"groups.{i}.*", {"lr": plan.learning_rate, "weight_decay": plan.weight_decay})
            for i, plan in enumerate(plans[1:], 1)
        ]
        size = max(1, stack_size(plans[0], source.data) // len(plans))
        self.nets: list[tuple[Net, list[np.ndarray]]] = []
        for start in range(0, len(folds), size):
            stack = Stack([own[start : start + size] for own in networks])
            self.nets.append((net_for(source.data, stack, **schedule), folds[start : start + size]))

    def train_rung(self, running: list[int]) -> int:
        """Train the candidates at these positions for a rung; return the steps that each took."""
        for net, folds in self.nets:
            net.partial_fit(self._prepare(net.module, running, folds), epochs=1)
        return sum(net.iterator_train__steps * len(folds) for net, folds in self.nets)

    def _prepare(self, stack: Stack, running: list[int], folds: list[np.ndarray]) -> Rows:
        """Leave the ``running`` candidates in the stack, and return the source of their batches."""

        def own(name: str, axes: int) -> Strength:
            values = np.repeat([float(getattr(self.plans[i], name)) for i in running], len(folds))
            return self.examples.data.tensor(values).view(-1, *[1] * axes) if values.any() else 0.0

        strengths = {name: own(name, 0) for name in ("noise", "dropout")}
        stack.keep(running, **{n: s for n, s in strengths.items() if not isinstance(s, float)})
        examples = replace(self.examples, shift=own("shift", 3), rescale=own("rescale", 3))
        return sampler(examples, folds * len(running), own("mixup", 1))
