"""The expert buffer: parameter snapshots of networks trained on the real data."""

import hashlib
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed
from skorch.callbacks import Callback
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from sktsdc.condensation.problem import Problem
from sktsdc.data import atomic_savez
from sktsdc.training.batches import Rows
from sktsdc.training.callbacks import progress_bar
from sktsdc.training.net import make_net
from sktsdc.training.runtime import job

FORMAT_VERSION = 1
EPOCHS, EPOCH_STEPS = 8, 10  # a snapshot before the first epoch and after each
BATCH_SIZE = 64
LEARNING_RATE = 0.03
EXPERT_ITEMS = 8192  # more than an expert draws in all its steps


class Snapshots(Callback):
    """Records the flat parameters at the start and after every epoch."""

    def on_train_begin(self, net: Any, **_: Any) -> None:
        self.taken_: list[Tensor] = []
        self.on_epoch_end(net)

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        self.taken_.append(parameters_to_vector(net.module_.parameters()).detach())


def train_expert(
    build: Callable[[], nn.Module], loss: Any, rows: Rows, seed: int, path: Path | None
) -> np.ndarray:
    """One trajectory ``(snapshots, parameters)``, read from ``path`` or else written there."""
    if path is not None:
        unusable = OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile
        with suppress(*unusable), path.open("rb") as file:  # Absent or damaged: train it again.
            return np.lib.npyio.NpzFile(file)["trajectory"]
    device, snapshots = rows.targets.device, Snapshots()
    with job(seed, device):
        make_net(
            build(),
            loss,
            steps=EPOCHS * EPOCH_STEPS,
            epochs=EPOCHS,
            batch_size=BATCH_SIZE,
            learning_rate=LEARNING_RATE,
            device=device,
            sgd=True,
            callbacks=[snapshots],
        ).fit(rows)
    trajectory = torch.stack(snapshots.taken_).cpu().numpy()
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        atomic_savez(path, trajectory=trajectory, version=FORMAT_VERSION)
    return trajectory


@dataclass
class ExpertBuffer:
    """``trajectories`` is ``(experts, snapshots, parameters)``."""

    trajectories: Tensor

    @classmethod
    def train(
        cls,
        problem: Problem,
        encoder: dict[str, int],
        n_experts: int,
        seed: int,
        *,
        folder: Path | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> "ExpertBuffer":
        """Train the experts, or take from ``folder`` those that an earlier fit left there.

        Each has a file of its own, named for all that shapes it, so a killed run resumes.
        """
        with job(seed, problem.device):
            x, y = problem.draw_items(EXPERT_ITEMS)
        order = torch.arange(len(x), device=x.device)
        rows = Rows(x, y, torch.ones_like(order), order)
        recipe = FORMAT_VERSION, EPOCHS, EPOCH_STEPS, BATCH_SIZE, LEARNING_RATE
        key = hashlib.sha256(repr((recipe, encoder, problem.build, x.shape, y.shape)).encode())
        key.update(x.cpu().numpy().tobytes() + y.cpu().numpy().tobytes())
        jobs = (
            delayed(train_expert)(
                partial(problem.build, encoder),
                problem.loss,
                rows,
                seed + i,
                folder and folder / f"expert-{key.hexdigest()[:32]}-{seed + i}.npz",
            )
            for i in progress_bar("Experts", verbose, range(n_experts))
        )
        return cls(torch.tensor(np.stack(Parallel(n_jobs)(jobs)), device=problem.device))
