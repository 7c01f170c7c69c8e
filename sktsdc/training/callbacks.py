"""What varies between trainings."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from skorch.callbacks import Callback
from tqdm import tqdm

WARMUP_SHARE = 0.1


def progress_bar(label: str, verbose: bool, items: Any = None, total: int | None = None) -> tqdm:
    """A bar that suits a terminal and a notebook; silent unless ``verbose``."""
    if not verbose:
        return tqdm(items, disable=True)
    from tqdm import auto  # It warns in a notebook that has no widgets.

    return auto.tqdm(items, label, total, leave=False)


class StopTraining(Exception):
    """Ends a training. skorch's own signal is KeyboardInterrupt, which would hide Ctrl-C."""


class WarmupCosine(Callback):
    """Raise the learning rate linearly, then let it fall along a cosine."""

    def __init__(self, steps: int):
        self.steps = steps

    def initialize(self) -> "WarmupCosine":
        self.step_ = 0
        return self

    def on_batch_begin(self, net: Any, **_: Any) -> None:
        rise = min(1.0, (self.step_ + 1) / (WARMUP_SHARE * self.steps))
        fall = (1 + math.cos(math.pi * self.step_ / self.steps)) / 2
        self.step_ += 1
        for group in net.optimizer_.param_groups:
            group["lr"] = net.lr * rise * fall


class Progress(Callback):
    """Show the epochs and their loss."""

    def __init__(self, label: str):
        self.label = label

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
        values = *net.module_.parameters(), net.module_(self.inputs_)
        if not all(value.isfinite().all() for value in values):
            raise ValueError(f"Training diverged at learning_rate={net.lr}. Pass a lower one.")


class KeepBest(Callback):
    """End on the weights of least ``error()``, the first ones included; stop when it stalls."""

    def __init__(self, error: Callable[[], float], patience: int):
        self.error, self.patience = error, patience

    def on_train_begin(self, net: Any, **_: Any) -> None:
        self.best_, self.stalled_ = math.inf, 0
        self.weights_ = deepcopy(net.module_.eval().state_dict())
        self._check(net)

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        net.history.record("valid_loss", self._check(net))
        if self.stalled_ >= self.patience:
            raise StopTraining

    def on_train_end(self, net: Any, **_: Any) -> None:
        net.module_.load_state_dict(self.weights_)

    @torch.no_grad()
    def _check(self, net: Any) -> float:
        error = self.error()
        self.stalled_ += 1
        if error < self.best_:
            self.best_, self.stalled_ = error, 0
            self.weights_ = deepcopy(net.module_.state_dict())
        return error
