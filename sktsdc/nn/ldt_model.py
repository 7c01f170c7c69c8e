"""The whole model: features, tokens, the Transformer and the read-out beside it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktsdc.nn.features import POOLINGS, ConvolutionFeatures, pyramid
from sktsdc.nn.layers import widened
from sktsdc.nn.ldt import LDT
from sktsdc.nn.preparation import Preparation
from sktsdc.nn.readout import Readout
from sktsdc.nn.tokens import ConvolutionTokens, LearnedTokens, PatchTokens

STEMS: dict[str, Any] = {"learned": LearnedTokens, "patch": PatchTokens}


def blend(
    transformer: Any, linear: Any, linear_share: float, temperature: float = 1.0, gain: float = 1.0
) -> Tensor:
    """Mix the read-out's output with ``gain`` times the Transformer's.

    A head with no share is not looked at.
    """
    mixed: Any = 0 if linear_share == 1 else (1 - linear_share) * gain * transformer
    return (mixed if linear_share == 0 else mixed + linear_share * linear) / temperature


class Inputs(NamedTuple):
    """What a `TokenNetwork` reads: prepared series, their facts, and their convolution tokens."""

    series: Tensor
    facts: Tensor
    tokens: Tensor


class TokenNetwork(nn.Module):
    """The trained part: an `LDT`, and the ``stem`` that makes its tokens from the series, if any.

    A token holds the facts, then the stem's values, then those of the convolution token.
    """

    def __init__(self, ldt: LDT, stem: LearnedTokens | PatchTokens | None):
        super().__init__()
        self.stem, self.ldt = stem, ldt

    @property
    def config(self) -> dict[str, Any]:
        """The argument of `from_config`."""
        stems = {name: s.config for name, kind in STEMS.items() if isinstance(s := self.stem, kind)}
        return {"ldt": self.ldt.config, "stems": stems}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TokenNetwork":
        stems = (STEMS[name](**settings) for name, settings in config["stems"].items())
        return cls(LDT(**config["ldt"]), next(stems, None))

    def tokenize(self, inputs: Inputs) -> Tensor:
        series, facts, tokens = inputs
        if self.stem is not None:
            own = self.stem(series)
            if tokens.shape[2]:
                own = torch.cat([own, F.adaptive_avg_pool1d(tokens.mT, own.shape[1]).mT], 2)
            tokens = own
        if facts.shape[1]:
            tokens = torch.cat([facts[:, None].expand(-1, tokens.shape[1], -1), tokens], 2)
        return tokens

    def forward(self, inputs: Inputs, **strengths: Tensor) -> Tensor:
        return self.ldt(self.tokenize(inputs), **strengths)


class LDTModel(nn.Module):
    """Scaled series ``(cases, channels, time)`` to class logits or to standardised numbers.

    Parameters
    ----------
    preparation : dict
        The arguments of `Preparation`.
    n_outputs : int
    features, readout : dict, optional
        The configs of `ConvolutionFeatures` and of the `Readout`.
    transformers : list of dict
        Those of each `TokenNetwork`. Their outputs are averaged.
    rank : int, optional
        Components in each half of a convolution token.
    linear_share, temperature, gain : float
        See `blend`.
    """

    offset: Tensor

    def __init__(
        self,
        preparation: dict[str, Any],
        n_outputs: int,
        features: dict[str, Any] | None = None,
        rank: int | None = None,
        readout: dict[str, Any] | None = None,
        transformers: Sequence[dict[str, Any]] = (),
        linear_share: float = 1.0,
        temperature: float = 1.0,
        gain: float = 1.0,
    ):
        super().__init__()
        self.linear_share, self.temperature, self.gain = linear_share, temperature, gain
        self.preparation = Preparation(**preparation)
        self.features = None if features is None else ConvolutionFeatures(**features)
        self.tokens: ConvolutionTokens | None = None
        if self.features is not None and rank:
            segments = self.features.constants["segments"]
            self.tokens = ConvolutionTokens(self.features.size, rank, segments)
        self.readout = None if readout is None else Readout(**readout)
        self.transformers: Any = nn.ModuleList(map(TokenNetwork.from_config, transformers))
        self.register_buffer("offset", torch.zeros(n_outputs))  # moves logits to other priors

    @property
    def config(self) -> dict[str, Any]:
        """The arguments that rebuild this model as it now stands."""
        parts = "preparation", "features", "readout"
        return (
            {name: (part := getattr(self, name)) and part.config for name in parts}
            | {name: getattr(self, name) for name in ("linear_share", "temperature", "gain")}
            | {"n_outputs": len(self.offset), "rank": self.tokens and self.tokens.rank}
            | {"transformers": [network.config for network in self.transformers]}
        )

    @property
    def row_values(self) -> int:
        """About how many values one case's features take at their peak."""
        if self.features is None:
            return 0
        segments = self.features.constants["segments"]
        return 2 * (self.features.width + segments * POOLINGS * self.features.size)

    def describe(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The convolution features of prepared series, and their pyramid."""
        assert self.features is not None
        features = self.features(x)
        return features, pyramid(features, self.features.constants["levels"])

    def encode(self, x: Tensor, facts: Tensor) -> tuple[Any, Tensor]:
        """The read-out's ``(cases, features)``, and the convolution tokens, which may be empty."""
        if self.features is None:
            return None, x[..., :0]
        features, pooled = self.describe(x)
        tokens = x[..., :0] if self.tokens is None else self.tokens(features, pooled)
        flat = pooled.permute(1, 2, 3, 0).flatten(0, 2)
        return (torch.cat([flat, facts.T]) if facts.shape[1] else flat).T, tokens

    def add_classes(self, positions: Tensor, n_classes: int) -> None:
        """Widen both heads to ``n_classes``, with the present classes at ``positions``."""
        self.offset = self.offset.new_zeros(n_classes)
        for network in self.transformers:
            network.ldt.head = widened(network.ldt.head, positions, n_classes)
        if self.readout is not None:
            self.readout.widen(positions, n_classes)

    def forward(self, x: Tensor, static: Tensor | None = None) -> Tensor:
        x, facts = self.preparation(x, static)
        features, tokens = self.encode(x, facts)
        outputs = [network(Inputs(x, facts, tokens)) for network in self.transformers]
        transformer = torch.stack(outputs).mean(0) if outputs else None
        linear = self.readout and self.readout(features)
        mixed = blend(transformer, linear, self.linear_share, self.temperature, self.gain)
        return mixed + self.offset
