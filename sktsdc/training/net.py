"""The one skorch network that trains experts, candidates and final models."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor, nn

from sktsdc.training.batches import Batches
from sktsdc.training.callbacks import Progress, StopTraining, WarmupCosine
from sktsdc.training.runtime import keep_freed_memory


class Loss(nn.Module):
    """A loss function as the module that skorch asks for."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]):
        super().__init__()
        self.function = function

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.function(output, target)


class Net(NeuralNet):
    """A `skorch.NeuralNet` that trains its module in place on a `Sampler`.

    It differs from skorch's in that Ctrl-C reaches the caller, callbacks stop it by raising
    `StopTraining`, and it reads the loss from the device once an epoch, not once a step.
    """

    def get_default_callbacks(self) -> list[Callback]:
        return []

    def initialize_optimizer(self, triggered_directly: bool | None = None) -> "Net":
        return self if self.optimizer is None else super().initialize_optimizer()

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> "Net":
        if not self.initialized_:
            self.initialize()
        keep_freed_memory()
        self.notify("on_train_begin", X=X, y=y)
        try:
            self.fit_loop(X, y, epochs=fit_params.get("epochs"))
        except StopTraining:
            pass
        finally:
            self.module_.eval()
        self.notify("on_train_end", X=X, y=y)
        return self

    def run_single_epoch(
        self, iterator: Iterable[Any] | None, training: bool, prefix: str, step_fn: Any, **_: Any
    ) -> None:
        if iterator is None:
            return
        self.module_.train()
        losses = []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            losses.append(step_fn(batch)["loss"].detach())
        self.module_.eval()
        self.history.record(f"{prefix}_loss", torch.stack(losses).mean().item())

    def train_step(self, batch: tuple[Tensor, Tensor], **_: Any) -> dict[str, Tensor]:
        self.optimizer_.zero_grad()
        loss = self.criterion_(self.module_(batch[0]), batch[1])
        loss.backward()
        self.optimizer_.step()
        return {"loss": loss}

    def on_batch_begin(self, net: NeuralNet, **_: Any) -> None:
        """Keep no history of single batches."""


def make_net(
    module: nn.Module,
    loss: Callable[[Tensor, Tensor], Tensor],
    *,
    steps: int,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    device: torch.device,
    weight_decay: float = 0.0,
    sgd: bool = False,
    callbacks: Sequence[Callback] = (),
    progress: str | None = None,
) -> Net:
    """Wrap ``module`` for about ``steps`` steps, with callbacks run after each of ``epochs``.

    The optimiser is AdamW on a warm-up and cosine schedule, or with ``sgd`` plain SGD at a fixed
    rate. ``progress`` labels a progress bar.
    """
    epochs = min(epochs, steps)
    per_epoch = math.ceil(steps / epochs)
    schedule = [] if sgd else [WarmupCosine(per_epoch * epochs)]
    bar = [Progress(progress)] if progress else []
    return Net(
        module,
        Loss(loss),
        optimizer=torch.optim.SGD if sgd else torch.optim.AdamW,
        optimizer__weight_decay=weight_decay,
        optimizer__fused=True,
        lr=learning_rate,
        max_epochs=epochs,
        batch_size=batch_size,
        iterator_train=Batches,
        iterator_train__steps=per_epoch,
        train_split=None,
        callbacks=[*schedule, *bar, *callbacks],
        device=device,
        verbose=0,
    )


def holding(module: nn.Module, device: torch.device) -> Net:
    """A trained module as a `Net` that has no optimiser state and no training data."""
    return Net(module.eval(), nn.MSELoss, optimizer=None, device=device, verbose=0).initialize()


def default_steps(n_rows: int, batch_size: int, passes: int) -> int:
    """A hundred steps and some passes over the rows, up to what a small network can use."""
    return min(100 + passes * n_rows // batch_size, 5000)
