"""Train a network on cases, by the loss that suits their targets."""

from functools import partial
from typing import Any

import numpy as np
from torch import nn
from torch.nn import functional as F

from sktsdc.ldt.examples import Examples
from sktsdc.nn.features import SEGMENTS
from sktsdc.nn.layers import Strength
from sktsdc.training.batches import Rows
from sktsdc.training.callbacks import RefuseDivergence, needs_validation, user_callbacks
from sktsdc.training.cases import Cases
from sktsdc.training.net import Net, make_net
from sktsdc.training.runtime import chunk_rows

EPOCHS = 10  # points of a loss curve
LABEL_SMOOTHING = 0.1
VALIDATION_SHARE, MAX_VALIDATION_ROWS = 0.2, 2000  # for a callback that asks for held-out rows
# Of the tokens in one step of a stack. Beyond them the CPU is faster with fewer networks at a time.
STACK_VALUES = 2**18
STEM_VALUES = 32  # that a stem makes of each value of a series, about
VALUE_BYTES = 256  # that the backward pass keeps for each value of a token, at most


def net_for(data: Cases, network: nn.Module, **schedule: Any) -> Net:
    """`make_net` with the loss of the data's targets."""
    if data.values is not None:
        return make_net(network, F.mse_loss, device=data.device, **schedule)
    loss = partial(F.cross_entropy, label_smoothing=LABEL_SMOOTHING)
    return make_net(network, loss, device=data.device, n_classes=len(data.classes), **schedule)


def sampler(examples: Examples, rows: np.ndarray | list[np.ndarray], mixup: Strength) -> Rows:
    """Draws batches from some rows, by their weights. A list has the rows of a stack's members."""
    data, weights = examples.data, examples.data.weights
    if isinstance(rows, list):
        weights = np.stack([weights * np.bincount(own, minlength=len(weights)) for own in rows])
        rows = np.flatnonzero(weights.any(0))
    return Rows(examples, data.answers, data.tensor(weights), data.tensor(rows), mixup)


def stack_size(plan: Any, data: Cases) -> int:
    """How many of a plan's Transformers to train as one `Stack`."""
    if plan.optimizer is not None:  # It may couple all its weights, as L-BFGS does.
        return 1
    values = (plan.n_tokens or SEGMENTS) * plan.width * (1 + plan.depth)
    values += STEM_VALUES * data.series.row_values * (plan.embedding != "convolution")
    values = int(values * plan.batch_size)
    return chunk_rows(data.device, STACK_VALUES // values, VALUE_BYTES * values)


def train_network(
    estimator: Any,
    model: nn.Module,
    network: nn.Module,
    examples: Examples,
    mixup: float,
    **schedule: Any,
) -> Net:
    """Train ``network``, a part of the finished ``model``, under an estimator's callbacks."""
    data, callbacks = examples.data, user_callbacks(estimator)
    rows, valid = data.rows, None
    if needs_validation(callbacks):
        size = min(max(1, round(VALIDATION_SHARE * len(rows))), MAX_VALIDATION_ROWS)
        rows, held = data.holdout(rows, size)
        if not len(held):
            raise ValueError(
                f"The callbacks watch held-out rows, but none of the {len(rows)} can be spared. "
                "Let them monitor 'train_loss'."
            )
        valid = examples.plain(held)
    net = net_for(
        data,
        network,
        epochs=EPOCHS,
        callbacks=[RefuseDivergence(), *callbacks],
        valid=valid,
        whole=model,
        progress=type(estimator).__name__ if estimator.verbose else None,
        **schedule,
    )
    return net.fit(sampler(examples, rows, mixup))
