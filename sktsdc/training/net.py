"""The one skorch network that trains experts, candidates and final models."""

import inspect
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, LRScheduler, ProgressBar
from skorch.dataset import get_len
from skorch.history import History
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from sktsdc.training.batches import Batches
from sktsdc.training.callbacks import Progress, StopTraining, WarmupCosine, unnamed
from sktsdc.training.runtime import threads_for

# Weights times the rows of a batch. Below this, operators are too short to share among threads.
THREADED_WORK = 2**27

Batch = tuple[Any, Any]


class Loss(nn.Module):
    """A loss function as the module that skorch asks for."""

    def __init__(self, function: Callable[[Any, Any], Tensor]):
        super().__init__()
        self.function = function

    def forward(self, output: Any, target: Any) -> Tensor:
        return self.function(output, target)


class Net(NeuralNet):
    """A `skorch.NeuralNet` that trains its module in place on a `Sampler`.

    It differs from skorch's in that Ctrl-C reaches the caller, callbacks stop it by raising
    `StopTraining`, and it reads the losses from the device once an epoch, not once a step.

    Parameters
    ----------
    part : str
        The name of the submodule that is trained, or "" for all of the module.
    valid : sequence of (inputs, targets), optional
        Held-out batches.
    eager : bool
        Put each batch's loss in the history at once, at the price of waiting for the device.
    """

    def __init__(
        self,
        *args: Any,
        part: str = "",
        valid: Sequence[Batch] | None = None,
        eager: bool = False,
        **kwargs: Any,
    ):
        super().__init__(*args, **kwargs)
        self.part, self.valid, self.eager = part, valid, eager

    @property
    def trained(self) -> nn.Module:
        """The part of ``module_`` that reads the batches and whose weights change."""
        return self.module_.get_submodule(self.part)

    def get_default_callbacks(self) -> list[Callback]:
        return []

    def get_all_learnable_params(self) -> Iterator[tuple[str, Tensor]]:
        return self.trained.named_parameters(self.part)

    def initialize_optimizer(self, triggered_directly: bool | None = None) -> "Net":
        return self if self.optimizer is None else super().initialize_optimizer()

    def load_params(self, *args: Any, checkpoint: Any = None, **files: Any) -> None:
        if checkpoint is not None and self.optimizer is None:
            checkpoint = copy(checkpoint)
            checkpoint.f_optimizer = None
        super().load_params(*args, checkpoint=checkpoint, **files)

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        getattr(self, method_name)(self, **cb_kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **cb_kwargs)
            except KeyboardInterrupt:
                # This is how EarlyStopping signals. Any other interrupt is the user's.
                if isinstance(callback, EarlyStopping) and callback.misses_ >= callback.patience:
                    raise StopTraining from None
                raise

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> "Net":
        if not self.initialized_:
            self.initialize()
        work = self.batch_size * sum(weights.numel() for weights in self.trained.parameters())
        with threads_for(large=work >= THREADED_WORK):
            self.notify("on_train_begin", X=X, y=y)
            try:
                with suppress(StopTraining):
                    self.fit_loop(X, y, epochs=fit_params.get("epochs"))
            finally:
                self.trained.eval()
            self.notify("on_train_end", X=X, y=y)
        return self

    def fit_loop(self, X: Any, y: Any = None, epochs: int | None = None, **_: Any) -> "Net":
        datasets = {"dataset_train": X, "dataset_valid": self.valid}
        batches = self.get_iterator(X, training=True)
        for _epoch in range(self.max_epochs if epochs is None else epochs):
            started = time.perf_counter()
            self.notify("on_epoch_begin", **datasets)
            self.run_single_epoch(batches, True, "train", self.train_step)
            self.run_single_epoch(self.valid, False, "valid", self.validation_step)
            self.history.record("dur", time.perf_counter() - started)
            self.notify("on_epoch_end", **datasets)
        return self

    def run_single_epoch(
        self, iterator: Iterable[Batch] | None, training: bool, prefix: str, step_fn: Any, **_: Any
    ) -> None:
        if not iterator:
            return
        self.trained.train(training)
        records, losses, sizes = self.history[-1]["batches"], [], []
        first = len(records)
        try:
            for batch in iterator:
                self.notify("on_batch_begin", batch=batch, training=training)
                step = step_fn(batch)
                losses.append(step["loss"].detach())
                sizes.append(get_len(batch[1]))
                records[-1][f"{prefix}_batch_size"] = sizes[-1]
                if self.eager:
                    records[-1][f"{prefix}_loss"] = losses[-1].item()
                    batch = self.for_scoring(batch)
                self.notify("on_batch_end", batch=batch, training=training, **step)
        finally:
            self.trained.eval()
            if losses:  # Also when a callback stops the training in the middle of an epoch.
                values = torch.stack(losses).tolist()
                for record, value in zip(records[first:], values, strict=False):
                    record[f"{prefix}_loss"] = value
                self.history.record(f"{prefix}_batch_count", len(values))
                self.record_loss(f"{prefix}_loss", float(np.average(values, weights=sizes)))

    def record_loss(self, name: str, value: float) -> None:
        """Put an epoch's loss in the history, and whether it is the lowest so far."""
        earlier = [epoch[name] for epoch in self.history.to_list()[:-1] if name in epoch]
        self.history.record(name, value)
        self.history.record(f"{name}_best", value < min([math.inf, *earlier]))

    def for_scoring(self, batch: Batch) -> Batch:
        """A batch with its targets in the form that `predict` returns."""
        return batch

    def infer(self, x: Any, **_: Any) -> Any:
        return super().infer(x) if self.optimizer is None else self.trained(x)

    def train_step(self, batch: Batch, **_: Any) -> dict[str, Any]:
        steps = []

        def evaluate() -> Tensor:  # An optimiser such as L-BFGS calls it several times.
            self.optimizer_.zero_grad()
            steps.append(self._evaluate(batch))
            steps[-1]["loss"].backward()
            parameters = TeeGenerator(self.get_all_learnable_params())
            self.notify("on_grad_computed", named_parameters=parameters, batch=batch, training=True)
            return steps[-1]["loss"]

        self.optimizer_.step(evaluate)
        return steps[0]

    @torch.no_grad()
    def validation_step(self, batch: Batch, **_: Any) -> dict[str, Any]:
        return self._evaluate(batch)

    def _evaluate(self, batch: Batch) -> dict[str, Any]:
        output = self.infer(batch[0])
        return {"loss": self.criterion_(output, batch[1]), "y_pred": output}


class ClassifierNet(ClassifierMixin, Net):
    """A `Net` of logits that scikit-learn's scorers can judge. Its classes are 0, 1, 2..."""

    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        return torch.from_numpy(super().predict_proba(X)).softmax(1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(1)

    def for_scoring(self, batch: Batch) -> Batch:
        inputs, targets = batch
        return inputs, targets.argmax(1) if targets.ndim == 2 else targets


def make_net(
    module: nn.Module,
    loss: Callable[[Any, Any], Tensor],
    *,
    steps: int,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    device: torch.device,
    weight_decay: float = 0.0,
    sgd: bool = False,
    optimizer: Any = None,
    groups: Sequence[tuple[str, dict[str, float]]] = (),
    callbacks: Sequence[Any] = (),
    valid: Sequence[Batch] | None = None,
    whole: nn.Module | None = None,
    n_classes: int | None = None,
    progress: str | None = None,
) -> Net:
    """Wrap ``module`` for about ``steps`` steps, which are shared evenly among ``epochs``.

    Parameters
    ----------
    sgd : bool
        Plain SGD at a fixed rate. Otherwise the rate warms up and then falls along a cosine,
        unless ``callbacks`` holds an `LRScheduler`.
    optimizer : class or functools.partial, optional
        Defaults to AdamW. Only AdamW gets ``weight_decay``: most others add it to the gradient,
        where the same number is far too strong.
    groups : sequence of (pattern, settings)
        The optimiser's own settings for the parameters whose names match, as skorch takes them.
    callbacks : sequence
        This package's first, then `user_callbacks`.
    valid : sequence of (inputs, targets), optional
        Held-out batches on the device, which give each epoch a ``valid_loss``.
    whole : Module, optional
        The model that ``module`` is a part of, so that a `Checkpoint` fits the finished model.
    n_classes : int, optional
        Says that the outputs are logits, for the sake of `EpochScoring`.
    progress : str, optional
        Labels a progress bar.
    """
    epochs = min(epochs, steps)
    per_epoch = math.ceil(steps / epochs)
    users = [each for each in unnamed(callbacks) if _is_users(each)]
    own: list[Callback] = [Progress(progress)] if progress else []
    if not sgd and not any(isinstance(each, LRScheduler) for each in users):
        fused = optimizer is None or getattr(optimizer, "takes_tensor_rate", False)
        own.insert(0, WarmupCosine(per_epoch * epochs, on_device=fused and not users))
    for each in users:
        if isinstance(each, ProgressBar) and each.batches_per_epoch == "auto":
            each.batches_per_epoch = per_epoch + len(valid or ())  # A sampler has no length.
    whole = module if whole is None else whole
    net = (Net if n_classes is None else ClassifierNet)(
        whole,
        Loss(loss),
        part=next(name for name, part in whole.named_modules() if part is module),
        valid=valid,
        eager=any(map(_reads_batches, users)),
        **_optimizer_settings(optimizer, sgd, learning_rate, weight_decay),
        optimizer__param_groups=list(groups),
        max_epochs=epochs,
        batch_size=batch_size,
        iterator_train=Batches,
        iterator_train__steps=per_epoch,
        train_split=None,
        predict_nonlinearity=None,
        callbacks=[*own, *callbacks],
        device=device,
        verbose=0,
    )
    if n_classes is not None:
        net.classes_ = np.arange(n_classes)
    return net


def _reads_batches(callback: Callback) -> bool:
    if isinstance(callback, LRScheduler):  # Of torch's schedules, this one alone reads a loss.
        return callback.step_every == "batch" and "ReduceLROnPlateau" in str(callback.policy)
    return type(callback).on_batch_end is not Callback.on_batch_end


def _optimizer_settings(
    optimizer: Any, sgd: bool, learning_rate: float, weight_decay: float
) -> dict[str, Any]:
    settings = {"lr": learning_rate, "optimizer__weight_decay": weight_decay}
    if optimizer is None:
        kind = torch.optim.SGD if sgd else torch.optim.AdamW
        return settings | {"optimizer": kind, "optimizer__fused": True}
    kind, given = getattr(optimizer, "func", optimizer), getattr(optimizer, "keywords", {})
    if "weight_decay" in given or not (
        inspect.isclass(kind) and issubclass(kind, torch.optim.AdamW)
    ):
        del settings["optimizer__weight_decay"]
    return settings | {"optimizer": optimizer, "lr": given.get("lr", learning_rate)}


def holding(module: nn.Module, device: torch.device, trained: Net | None = None) -> Net:
    """A finished module as a `Net` that has no optimiser state and no training data.

    It takes over the history and the user's callbacks of the net that ``trained`` the module.
    """
    net = Net(module.eval(), nn.MSELoss, optimizer=None, device=device, verbose=0).initialize()
    if trained is not None:
        net.history = History(trained.history)
        net.callbacks_ = [item for item in trained.callbacks_ if _is_users(item[1])]
    return net


def _is_users(callback: Callback) -> bool:
    return not type(callback).__module__.startswith("sktsdc.")


def default_steps(n_rows: int, batch_size: int, passes: int) -> int:
    """A hundred steps and some passes over the rows, up to what a small network can use."""
    return min(100 + passes * n_rows // batch_size, 5000)
