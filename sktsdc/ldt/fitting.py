"""Fit one LDT: describe the rows, solve the read-out, and train the Transformer beside it.

A *plan* is an `LDTSettings` whose defaults have been settled.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from sktsdc.ldt.described import Described
from sktsdc.ldt.examples import Examples
from sktsdc.ldt.networks import stack_size, train_network
from sktsdc.ldt.readouts import calibrate_on_sample, fit_readout, harmless_augmentation
from sktsdc.ldt.settings import LDTSettings, for_data, is_large, rows_worth, training_steps
from sktsdc.nn import readout as ridge
from sktsdc.nn.features import DRAW_ROWS
from sktsdc.nn.ldt import LDT
from sktsdc.nn.ldt_model import LDTModel, TokenNetwork
from sktsdc.nn.readout import Readout
from sktsdc.nn.tokens import LearnedTokens, PatchTokens
from sktsdc.training.cases import Cases
from sktsdc.training.muon import Muon
from sktsdc.training.net import Net
from sktsdc.training.stack import Stack

TOKEN_RANK = 64  # principal components in each half of a convolution token
LEARNED_TOKENS = 8
MOST_KERNELS, THIN_KERNELS = 256, 32  # of a scale. Many rows gain next to nothing from more.
# Mixup and label smoothing leave the Transformer's logits too modest by about this factor.
TRANSFORMER_SHARPNESS = 1.6
# The Transformer's share: on fixed tokens, on learned ones, and for an average of several.
FIXED_SHARE, LEARNED_SHARE, ENSEMBLE_SHARE = 0.2, 0.35, 0.4
SOLVED_SHARE = 0.08  # beside a read-out whose labels were solved for it
CLASS_DRAWS = 40  # rows of each class that it has to see to earn that share
FIXED_TOKENS = ("convolution", "both")


class LDTEstimator(LDTSettings):
    """An estimator that fits one LDT."""

    def _train(self, data: Cases, module: Any = None) -> tuple[LDTModel, Net | None]:
        if fitted := module is not None:
            plan = for_data(self, data, _embedding_of(module))
            plan.linear_share = module.linear_share
        else:
            plan = for_data(self, data)
            module = new_model(plan, data, tokens=plan.embedding in FIXED_TOKENS)
        keep = not is_large(data) or module.tokens is not None  # Else each row is read once.
        described = Described(data, module, fitted=fitted, keep=keep)
        return module, fit_transformers(solve_readout(plan, described), described)


def _embedding_of(model: Any) -> str:
    stem = model.transformers[0].stem if model.transformers else None
    if isinstance(stem, LearnedTokens):
        return "both" if model.tokens else "learned"
    return "patch" if stem else "convolution"


def new_model(plan: Any, data: Cases, *, tokens: bool) -> LDTModel:
    """A model with a fitted preparation, room for its features, and no Transformer yet."""
    layout, n_outputs = data.layout, data.targets.shape[1]
    preparation = data.preparation(plan.normalize, summary=data.values is not None)
    tokens = tokens and plan.linear_share != 1
    features = {"n_channels": layout.n_channels, "length": layout.length}
    features["most_kernels"] = THIN_KERNELS if rows_worth(data) > ridge.BASIS_ROWS else MOST_KERNELS
    with data.drawing():
        model = LDTModel(
            preparation.config,
            n_outputs,
            features | {"multiple": 1.0 if data.solved else float(plan.effort)},
            min(TOKEN_RANK, len(data.rows)) if tokens else None,
            temperature=float(plan.temperature),
            gain=TRANSFORMER_SHARPNESS if data.values is None else 1.0,
        )
    assert model.features is not None
    model.preparation = preparation
    model.readout = Readout(model.features.width + preparation.n_facts, n_outputs)
    return model.to(data.device)


def solve_readout(plan: Any, described: Described) -> Any:
    """Fit the model's read-out on every row; return the plan with the defaults that it settles."""
    data, model = described.data, described.model
    model.offset = data.logit_offset
    found = {"shift": 0.0, "rescale": 0.0}
    changes = plan.embedding != "convolution" and None in (plan.shift, plan.rescale)
    if (readout := model.readout) is not None and (plan.linear_share != 0 or changes):
        check = fit_readout(described, readout, plan, data.rows, described.scaling)
        calibrate_on_sample(described, readout)
        if changes and plan.linear_share != 1:
            found = harmless_augmentation(described, readout, check)
        # The Transformer cannot learn hundreds of classes in its steps. It learns noisy numbers by
        # heart, and only blurs those that the read-out gets nearly right.
        draws = training_steps(plan, len(data.rows)) * plan.batch_size / len(model.offset)
        trust = min(1.0, draws / CLASS_DRAWS)
        if data.values is not None:
            trust = 4 * check.unexplained * (1 - check.unexplained)
        share = ENSEMBLE_SHARE if plan.n_networks > 1 else LEARNED_SHARE
        share = FIXED_SHARE if plan.embedding == "convolution" else share
        share = SOLVED_SHARE if data.solved else share
        found["linear_share"] = round(1 - max(0.01, share * trust), 2)
    return replace(plan, **{n: value for n, value in found.items() if getattr(plan, n) is None})


def new_transformer(plan: Any, examples: Examples) -> TokenNetwork:
    """An untrained network of the plan's structure."""
    data = examples.data
    stem: Any = None
    shape = data.layout.n_channels, data.layout.length
    inputs = examples[
        data.tensor(data.rows[np.linspace(0, len(data.rows) - 1, DRAW_ROWS, dtype=int)])
    ]
    n_tokens, size = inputs.tokens.shape[1], inputs.tokens.shape[2] + inputs.facts.shape[1]
    if plan.embedding == "patch":
        stem = PatchTokens(*shape)
    elif plan.embedding != "convolution":
        stem = LearnedTokens(*shape, int(plan.width), int(plan.n_tokens or LEARNED_TOKENS))
        stem = stem.fit(inputs.series)
    if stem is not None:
        n_tokens, size = stem.shape[0], size + stem.shape[1]
    ldt = LDT(
        size,
        data.targets.shape[1],
        n_tokens=min(int(plan.n_tokens or n_tokens), n_tokens),
        width=int(plan.width),
        heads=int(plan.heads),
        kernel_size=int(plan.kernel_size),
        hidden=[max(1, round(plan.ffn_ratio * plan.width))] * plan.depth,
        noise=float(plan.noise),
        dropout=float(plan.dropout),
        attention=plan.attention,
        ffn=plan.ffn,
    )
    return TokenNetwork(ldt, stem).to(data.device)


def examples_for(plan: Any, source: Described | Examples) -> Examples:
    """The rows of ``source`` as a plan's Transformer trains on them."""
    tokens = source.tokens if plan.embedding in FIXED_TOKENS else None
    reads_series = plan.embedding != "convolution"
    return Examples(source.data, source.preparation, tokens, plan.shift, plan.rescale, reads_series)


def schedule_of(plan: Any) -> dict[str, Any]:
    """A plan's arguments for `make_net`, but for the length of the training."""
    names = "batch_size", "learning_rate", "weight_decay"
    return {name: getattr(plan, name) for name in names} | {"optimizer": plan.optimizer or Muon}


def keep_used_parts(plan: Any, model: LDTModel) -> None:
    """Give the model the plan's blend, and drop the parts that nothing then reads."""
    model.linear_share, model.temperature = float(plan.linear_share), float(plan.temperature)
    if plan.embedding not in FIXED_TOKENS:
        model.tokens = None
    if plan.linear_share == 0:
        model.readout, model.features = None, model.features if model.tokens else None


def _stacks(plan: Any, described: Described) -> Iterator[list[TokenNetwork]]:
    """Transformers that train together. Callbacks expect one, and pruned ones differ in shape."""
    size = 1 if plan.callbacks else stack_size(plan, described.data)
    for _, run in groupby(described.model.transformers, lambda network: network.config):
        alike = list(run)
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def fit_transformers(plan: Any, described: Described) -> Net | None:
    """Train the model's Transformers on every row, a stack at a time; return the last one's net."""
    model, net = described.model, None
    if plan.linear_share != 1:
        examples, fresh = examples_for(plan, described), not model.transformers
        steps = training_steps(plan, len(described.data.rows), fresh)
        model.transformers.extend(
            new_transformer(plan, examples) for _ in range(fresh * plan.n_networks)
        )
    keep_used_parts(plan, model)
    for networks in _stacks(plan, described):
        stack = Stack([networks])
        whole, part = (model, networks[0]) if len(networks) == 1 else (stack, stack)
        schedule = schedule_of(plan) | {"batch_size": len(networks) * plan.batch_size}
        net = train_network(plan, whole, part, examples, plan.mixup, steps=steps, **schedule)
    return net
