"""What varies between trainings: this package's callbacks, and the checks of a user's."""

import inspect
import math
from collections.abc import Callable, Iterable
from copy import copy, deepcopy
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback, LoadInitState, LRScheduler
from torch.optim.lr_scheduler import ReduceLROnPlateau
from tqdm import tqdm

WARMUP_SHARE = 0.1


def progress_bar(label: str, verbose: bool, items: Any = None, total: int | None = None) -> tqdm:
    """A bar that suits a terminal and a notebook; silent unless ``verbose``."""
    if not verbose:
        return tqdm(items, disable=True)
    from tqdm import auto  # It warns in a notebook that has no widgets.

    return auto.tqdm(items, label, total, leave=False)


class StopTraining(Exception):
    """Raise this in a callback to end the training and keep the model.

    skorch's own signal is KeyboardInterrupt, which cannot be told from Ctrl-C.
    """


def user_callbacks(estimator: Any) -> list[Any]:
    """Check an estimator's ``callbacks`` and ``optimizer``; return callbacks for one training.

    They are shallow copies, so that fitting changes no parameter and a pickle stays small.
    """
    optimizer, callbacks = estimator.optimizer, estimator.callbacks
    if optimizer is not None and not callable(optimizer):
        raise ValueError(
            f"optimizer={optimizer!r} cannot make an optimiser. Pass a class such as "
            "torch.optim.SGD, or functools.partial(torch.optim.SGD, momentum=0.9)."
        )
    if callbacks is not None and not isinstance(callbacks, list | tuple):
        raise ValueError(f"callbacks={callbacks!r} is not a list. Pass [callback, ...].")
    return [_fresh(item) for item in callbacks or ()]


def _fresh(item: Any) -> Any:
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
        return item[0], _fresh(item[1])
    callback = item() if inspect.isclass(item) and issubclass(item, Callback) else copy(item)
    if not isinstance(callback, Callback):
        raise ValueError(
            f"callbacks holds {item!r}. Pass skorch callbacks, or (name, callback) pairs."
        )
    if isinstance(callback, LoadInitState):  # It reads what `initialize` sets on its checkpoint.
        callback.checkpoint = copy(callback.checkpoint).initialize()
    return callback


def unnamed(callbacks: Iterable[Any]) -> list[Callback]:
    """Callbacks without the names that skorch lets them have."""
    return [item[1] if isinstance(item, tuple) else item for item in callbacks]


def needs_validation(callbacks: Iterable[Any]) -> bool:
    """Whether any of `user_callbacks` reads held-out rows, or the ``valid_loss`` of those."""
    return any(map(_reads_validation, unnamed(callbacks)))


def _reads_validation(callback: Callback) -> bool:
    if isinstance(callback, LRScheduler) and callback.policy not in (
        ReduceLROnPlateau,
        "ReduceLROnPlateau",
    ):
        return False
    monitor = getattr(callback, "monitor", None)
    # What a function looks at is unknown, and skorch would have given it held-out rows.
    watched = callable(monitor) or (isinstance(monitor, str) and monitor.startswith("valid"))
    return watched or not getattr(callback, "on_train", True)


class WarmupCosine(Callback):
    """Raise each parameter group's learning rate linearly, then let it fall along a cosine.

    With ``on_device`` the whole schedule is uploaded once, and the optimiser reads its rate from
    a tensor there, which only torch's fused optimisers do without waiting.
    """

    def __init__(self, steps: int, on_device: bool = False):
        self.steps, self.on_device = steps, on_device

    def initialize(self) -> "WarmupCosine":
        self.step_, steps = 0, np.arange(self.steps)
        rise = np.minimum(1.0, (steps + 1) / (WARMUP_SHARE * self.steps))
        self.factors_ = rise * (1 + np.cos(np.pi * steps / self.steps)) / 2
        return self

    def on_train_begin(self, net: Any, **_: Any) -> None:
        if self.step_:
            return
        groups = net.optimizer_.param_groups
        self.rates_: Any = np.outer(self.factors_, [group["lr"] for group in groups])
        if self.on_device:
            self.rates_ = torch.tensor(self.rates_, dtype=torch.float32, device=net.device)
            self.present_ = self.rates_[0].clone()
            for group, rate in zip(groups, self.present_, strict=True):
                group["lr"] = rate

    def on_batch_begin(self, net: Any, training: bool = True, **_: Any) -> None:
        if not training:
            return
        rates, self.step_ = self.rates_[min(self.step_, self.steps - 1)], self.step_ + 1
        if self.on_device:
            self.present_.copy_(rates)
        else:
            for group, rate in zip(net.optimizer_.param_groups, rates.tolist(), strict=False):
                group["lr"] = rate


class Progress(Callback):
    """Show the epochs and their loss."""

    def __init__(self, label: str):
        self.label = label

    def __getstate__(self) -> dict[str, Any]:
        return {"label": self.label}

    def on_train_begin(self, net: Any, **_: Any) -> None:
        self.bar_ = progress_bar(self.label, True, total=net.max_epochs)

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        self.bar_.set_postfix(loss=net.history[-1, "train_loss"], refresh=False)
        self.bar_.update()

    def on_train_end(self, net: Any, **_: Any) -> None:
        self.bar_.close()


class RefuseDivergence(Callback):
    """Raise rather than hand back a network whose weights or outputs are not finite."""

    def on_batch_begin(self, net: Any, batch: Any = None, **_: Any) -> None:
        self.inputs_ = batch[0]

    @torch.no_grad()
    def on_train_end(self, net: Any, **_: Any) -> None:
        # Weights can be finite and still so large that the output overflows.
        values = *net.trained.parameters(), net.infer(self.inputs_)
        if not torch.cat([value.flatten() for value in values]).isfinite().all():
            raise ValueError(f"Training diverged at learning_rate={net.lr}. Pass a lower one.")


class KeepBest(Callback):
    """End on the weights of least ``error()``, the first ones included; stop when it stalls.

    The error is the history's ``valid_loss``, for the callbacks that come after this one.
    """

    def __init__(self, error: Callable[[], float], patience: int):
        self.error, self.patience = error, patience

    def __getstate__(self) -> dict[str, Any]:
        return {"patience": self.patience}  # Checkpoint can pickle a net; error is a closure.

    def on_train_begin(self, net: Any, **_: Any) -> None:
        self.best_, self.stalled_ = math.inf, 0
        self.weights_ = deepcopy(net.trained.eval().state_dict())
        self._check(net)

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        net.record_loss("valid_loss", self._check(net))
        if self.stalled_ >= self.patience:
            raise StopTraining

    def on_train_end(self, net: Any, **_: Any) -> None:
        net.trained.load_state_dict(self.weights_)

    @torch.no_grad()
    def _check(self, net: Any) -> float:
        error = self.error()
        self.stalled_ += 1
        if error < self.best_:
            self.best_, self.stalled_ = error, 0
            self.weights_ = deepcopy(net.trained.state_dict())
        return error
