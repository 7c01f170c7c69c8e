"""The settings of one LDT, and the defaults that follow from the data."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from sktsdc.base import check_heads
from sktsdc.ldt.estimator import CaseEstimator
from sktsdc.nn import readout
from sktsdc.training.callbacks import user_callbacks
from sktsdc.training.cases import Cases

EMBEDDINGS = ("convolution", "both", "learned", "patch")
# Fixed tokens come with few rows, and are many values: they need strong regularisation.
FIXED = {"depth": 1, "noise": 0.3, "dropout": 0.2, "mixup": 0.5, "batch_size": 32}
LEARNED = {"depth": 2, "noise": 0.0, "dropout": 0.0, "mixup": 0.3, "batch_size": 128}
# Each multiplies the share that the read-out's own tuning gives to a part of the features.
WEIGHTS = (
    "difference_weight",
    "spectrum_weight",
    "energy_weight",
    "match_weight",
    "position_weight",
)
STRAIGHT_ROWS = 200  # up to these, the read-out is linear by default
SOLVED_ROWS = 5  # that a series with solved labels counts for
LEAST_CURVATURE = 0.4  # for numbers, which a linear read-out throws far off on unusual series


@dataclass(eq=False, repr=False, kw_only=True)
class LDTSettings(CaseEstimator):
    """The parameters that `LDTClassifier` documents."""

    embedding: str = "auto"
    effort: float = 1.0
    n_networks: int | None = None
    normalize: bool | str = "auto"
    depth: int | None = None
    width: int = 64
    heads: int = 4
    kernel_size: int = 3
    ffn_ratio: float = 2.0
    n_tokens: int | None = None
    attention: str = "linear"
    ffn: str = "conv"
    noise: float | None = None
    dropout: float | None = None
    mixup: float | None = None
    shift: float | None = None
    rescale: float | None = None
    curvature: float | None = None
    penalty_weight: float = 1.0
    difference_weight: float = 1.0
    spectrum_weight: float = 1.0
    energy_weight: float = 1.0
    match_weight: float = 1.0
    position_weight: float = 1.0
    linear_share: float | None = None
    temperature: float = 1.0
    max_steps: int | None = None
    batch_size: int | None = None
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
    optimizer: Any = None
    callbacks: Any = None
    device: str = "auto"
    random_state: Any = None
    verbose: bool = False

    def check_settings(self) -> Self:
        """Raise a ValueError that names any setting which is out of range."""
        self._check_counts("width", "heads", "kernel_size")
        self._check_counts("depth", least=0, optional=True)
        self._check_counts("batch_size", least=2, optional=True)
        self._check_counts("n_networks", "n_tokens", "max_steps", optional=True)
        positive = "effort", "ffn_ratio", "temperature", "learning_rate", "penalty_weight"
        self._check_reals(*positive, closed="neither")
        self._check_reals("weight_decay", *WEIGHTS)
        self._check_reals("noise", "rescale", optional=True)
        self._check_reals("dropout", "shift", most=1, optional=True)
        self._check_reals(
            "mixup", "linear_share", "curvature", most=1, closed="both", optional=True
        )
        self._check_choice("embedding", ("auto", *EMBEDDINGS))
        self._check_choice("normalize", ("auto", True, False))  # type: ignore[arg-type]
        self._check_choice("attention", ("linear", "softmax"))
        self._check_choice("ffn", ("conv", "plain"))
        check_heads(self.width, self.heads)
        user_callbacks(self)
        return self


def is_large(data: Cases) -> bool:
    """Whether there are rows enough to learn tokens from, and too many for an exact read-out."""
    return len(data.rows) > readout.BASIS_ROWS


def rows_worth(data: Cases) -> int:
    """The rows that the read-out learns from, or that solved labels stand for."""
    return len(data.rows) * (SOLVED_ROWS if data.solved else 1)


def default_curvature(n_rows: int, numeric: bool) -> float:
    """The Gaussian kernel's share in the read-out, which grows with the rows."""
    return round(min(1.0, max(LEAST_CURVATURE * numeric, (n_rows - STRAIGHT_ROWS) / 2000)), 2)


def for_data(settings: LDTSettings, data: Cases, embedding: str | None = None) -> Any:
    """A copy with the defaults that the data's size settles; a fitted read-out settles the rest."""
    if (embedding := embedding or settings.embedding) == "auto":
        embedding = "learned" if is_large(data) else "convolution"
    n_rows, defaults = (
        len(data.rows),
        dict[str, Any](FIXED if embedding == "convolution" else LEARNED),
    )
    if n_rows <= readout.BASIS_ROWS:
        defaults["batch_size"] = FIXED["batch_size"]
    defaults["curvature"] = default_curvature(rows_worth(data), data.values is not None)
    defaults["n_networks"] = max(1, round(settings.effort**1.5))
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return replace(settings, embedding=embedding, **unset)


def training_steps(plan: Any, n_rows: int, fresh: bool = True) -> int:
    """A few passes, or some hundred steps at least for a ``fresh`` network to learn tokens."""
    if plan.max_steps:
        return int(plan.max_steps)
    batches = n_rows / plan.batch_size
    if plan.embedding == "convolution" or not fresh:
        return min(30 + math.ceil(3 * batches), 2000)
    return math.ceil(plan.effort**0.25 * max(300, min(10 * batches, 600), min(2 * batches, 2000)))
