"""Forecasting students from outside this package: networks with one fixed recipe for any set."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from sktsdc.training.runtime import seeded

MLP = "MLP"
ENCODER_DECODERS = {
    "Autoformer": ("Autoformer", {"label_length": 48, "moving_average": 25}),
    "Informer": ("Informer", {}),
    "Transformer": ("TimeSeriesTransformer", {}),
}
# Steps, windows in a step, and peak learning rate.
RECIPES = {
    MLP: (800, 32, 1e-3),
    "Autoformer": (240, 16, 3e-3),
    "Informer": (430, 16, 3e-3),
    "Transformer": (430, 16, 3e-3),
}
MLP_WIDTH, MLP_DROPOUT = 256, 0.1
STRUCTURE: dict[str, Any] = {
    "d_model": 32,
    **{
        f"{side}_{name}": value
        for side in ("encoder", "decoder")
        for name, value in {"attention_heads": 2, "ffn_dim": 64, "layerdrop": 0.0}.items()
    },
    "encoder_layers": 2,
    "decoder_layers": 1,
    "dropout": 0.05,
    "attention_dropout": 0.0,
    "activation_dropout": 0.0,
}
PREDICT_WINDOWS = 64


class EncoderDecoder(nn.Module):
    """A model of `transformers`, decoding in one pass as the Informer and Autoformer papers do.

    The decoder reads zeros in place of the future, so nothing has to be sampled step by step.
    """

    def __init__(self, name: str, n_channels: int, lookback: int, horizon: int):
        import transformers  # takes seconds

        super().__init__()
        family, settings = ENCODER_DECODERS[name]
        config = getattr(transformers, f"{family}Config")(
            input_size=n_channels,
            context_length=lookback,
            prediction_length=horizon,
            lags_sequence=[0],
            scaling=False,
            distribution_output="normal",
            **STRUCTURE | settings,
        )
        self.model = getattr(transformers, f"{family}ForPrediction")(config)
        self.horizon = horizon

    def forward(self, x: Tensor) -> Tensor:
        """Map ``(cases, channels, lookback)`` to ``(cases, channels, horizon)``."""
        past, future = x.mT, x.new_zeros(len(x), self.horizon, x.shape[1])
        output = self.model(
            past_values=past,
            past_observed_mask=torch.ones_like(past),
            past_time_features=past[..., :0],
            future_values=future,
            future_time_features=future[..., :0],
        )
        return output.params[0].mT


class CentredNetwork:
    """Forecast a window's level plus a network, named in `RECIPES`, of the window less that."""

    def __init__(self, name: str, seed: int):
        self.name, self.seed = name, seed

    def _build(self, n_channels: int, lookback: int, horizon: int) -> nn.Module:
        if self.name != MLP:
            return EncoderDecoder(self.name, n_channels, lookback, horizon)
        hidden = nn.Linear(lookback, MLP_WIDTH), nn.GELU(), nn.Dropout(MLP_DROPOUT)
        return nn.Sequential(*hidden, nn.Linear(MLP_WIDTH, horizon))

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Train on squared error for a fixed number of steps, with nothing held out."""
        steps, batch_size, learning_rate = RECIPES[self.name]
        with seeded(self.seed):
            self.module = self._build(X.shape[1], X.shape[2], y.shape[2])
            optimiser = torch.optim.AdamW(self.module.parameters())
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, steps)
            for rows in torch.randint(len(X), (steps, batch_size)).numpy():
                optimiser.zero_grad()
                (self._forward(X[rows]) - torch.tensor(y[rows])).square().mean().backward()
                optimiser.step()
                schedule.step()
        self.module.eval()
        return self

    def _forward(self, X: np.ndarray) -> Tensor:
        x = torch.tensor(X, dtype=torch.float32)
        level = x.mean(-1, keepdim=True)
        return self.module(x - level) + level

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Map ``(cases, channels, lookback)`` to ``(cases, channels, horizon)``."""
        parts = np.split(X, range(PREDICT_WINDOWS, len(X), PREDICT_WINDOWS))
        with seeded(self.seed), torch.no_grad():  # Informer samples its keys
            return torch.cat([self._forward(part) for part in parts]).numpy()
