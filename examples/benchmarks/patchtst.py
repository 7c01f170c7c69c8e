"""PatchTST from `transformers`, at the size that its authors use for ETTh1."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import PatchTSTConfig, PatchTSTForPrediction

from examples.benchmarks.datasets import Pair

EPOCHS, BATCH_SIZE = 5, 64
# Its authors take 100 epochs at 1e-4; five need a higher peak to get as far.
LEARNING_RATE = 1e-3
DROPOUT = 0.3  # as in their script for ETTh1
STRUCTURE: dict[str, Any] = {
    "d_model": 16,
    "num_attention_heads": 4,
    "num_hidden_layers": 3,
    "ffn_dim": 128,
    "patch_length": 16,
    "patch_stride": 8,
    "pre_norm": False,
    "pooling_type": None,  # the paper's head, which reads every patch
    "positional_dropout": DROPOUT,
    "path_dropout": DROPOUT,
    "ff_dropout": DROPOUT,
}


class PatchTST:
    """Train on windows ``(cases, channels, time)``, and keep the best epoch on validation."""

    def __init__(self, seed: int):
        self.seed = seed

    def fit(self, X: np.ndarray, y: np.ndarray, validation: Pair) -> Self:
        torch.manual_seed(self.seed)
        shapes: dict[str, Any] = {"context_length": X.shape[2], "prediction_length": y.shape[2]}
        config = PatchTSTConfig(num_input_channels=X.shape[1], **shapes, **STRUCTURE)
        self.model = PatchTSTForPrediction(config)
        optimiser = torch.optim.Adam(self.model.parameters())
        steps = EPOCHS * -(-len(X) // BATCH_SIZE)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps)
        epochs = []
        for _ in range(EPOCHS):
            self.model.train()
            for batch in torch.randperm(len(X)).split(BATCH_SIZE):
                rows = batch.numpy()
                optimiser.zero_grad()
                (self._forward(X[rows]) - torch.tensor(y[rows])).square().mean().backward()
                optimiser.step()
                schedule.step()
            error = np.square(self.predict(validation[0]) - validation[1]).mean()
            epochs.append((error, deepcopy(self.model.state_dict())))
        self.model.load_state_dict(min(epochs, key=lambda epoch: epoch[0])[1])
        return self

    def _forward(self, X: np.ndarray) -> Tensor:
        return self.model(past_values=torch.tensor(X).mT).prediction_outputs.mT

    @torch.no_grad()
    def predict(self, X: np.ndarray) -> np.ndarray:
        self.model.eval()
        parts = np.split(X, range(BATCH_SIZE, len(X), BATCH_SIZE))
        return torch.cat([self._forward(part) for part in parts]).numpy()
