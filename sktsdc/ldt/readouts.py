"""Fit the read-out, and ask it what the Transformer's training should allow for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sktsdc.ldt.described import Described
from sktsdc.ldt.examples import augment
from sktsdc.nn import readout as ridge
from sktsdc.nn.features import ConvolutionFeatures
from sktsdc.nn.readout import Readout, Scaling, best_sharpness, by_feature
from sktsdc.training.runtime import threads_for

# Tried from the strongest down. One is harmless if it adds under HARM to the read-out's error.
AUGMENTATIONS = {"shift": (0.12, 0.06, 0.02), "rescale": (0.2, 0.1, 0.03)}
HARM = 0.1
LEAST_ERROR = 0.2  # of the targets' variance; an easy task has that much to spare
PROBE_ROWS = 256
THREADED_ROWS = 1000  # from here on, the products are worth sharing among threads
# The read-out is tuned on the rows that check it, which explains about this many rows' worth of
# pure noise. Predictions of numbers shrink by as much, as in James and Stein's estimator.
TUNED = 6


def group_weights(settings: dict[str, Any]) -> Tensor:
    """``(levels, poolings, views)``: the factor that the settings put on each group's share."""
    levels = torch.tensor([1.0, settings["position_weight"], settings["position_weight"]])
    poolings = torch.tensor([1.0, settings["energy_weight"], settings["match_weight"]])
    views = torch.tensor([1.0, settings["difference_weight"], settings["spectrum_weight"]])
    return levels[:, None, None] * poolings[:, None] * views


def view_sizes(features: ConvolutionFeatures) -> list[int]:
    """The kernels of the series, of its difference and of its spectrum."""
    return [sum(n for (own, _), n in features.bands.items() if own == view) for view in range(3)]


def reweighed(scaling: Scaling, plan: Any, features: ConvolutionFeatures) -> Scaling:
    """``scaling`` under a plan's weights, with the same variance in all."""
    factors = torch.ones_like(scaling.variance)
    weights = group_weights(vars(plan)).to(factors)
    factors[: features.width] = by_feature(weights, view_sizes(features)).flatten()
    factors *= (scaling.variance.sum() + 1e-12) / (scaling.variance @ factors + 1e-12)
    penalty = scaling.penalty * plan.penalty_weight
    return Scaling(
        scaling.centre, scaling.scale * factors.sqrt(), scaling.variance * factors, penalty
    )


def calibration(scores: Tensor, targets: Tensor, weights: Tensor, numeric: bool) -> Tensor:
    """The factor on held-out ``scores`` that predicts best: a sharpness, or a slope up to 1."""
    if numeric:
        pairs = (scores, targets), (scores, scores), (targets, targets)
        fit, size, total = (weights @ (a * b).sum(1) + 1e-12 for a, b in pairs)
        evidence = -len(scores) * torch.log1p(-(fit / size * fit / total).clamp(1e-9, 1 - 1e-6))
        return (fit / size).clamp(0, 1) * (1 - TUNED / evidence).clamp_min(0)
    return best_sharpness(scores, targets, weights)


@dataclass
class Check:
    """Some training rows, and the share of their targets' variance that is missed if left out."""

    rows: Tensor
    scores: Tensor
    unexplained: float


def fit_readout(
    described: Described, readout: Readout, plan: Any, rows: np.ndarray, scaling: Scaling
) -> Check:
    """Fit ``readout`` on some rows, or update it if it has been fitted before."""
    data, features = described.data, described.model.features
    assert features is not None
    weights, numeric = data.tensor(data.weights), data.values is not None
    scaling = reweighed(scaling, plan, features)
    with threads_for(large=len(rows) > THREADED_ROWS):
        checked, scores = readout.fit(
            described.features,
            data.tensor(described.spanning_order(rows)),
            data.targets,
            weights,
            scaling,
            curvature=0.0 if readout.weight.any() or readout.radial else float(plan.curvature),
            n_basis=round(ridge.BASIS_ROWS * max(1.0, plan.effort)),
            sample=described.solved_columns(scaling) if data.solved else None,
            chunk=described.chunk,
        )
    targets, weights = data.targets[checked], weights[checked]
    if data.solved:  # Such labels are a model's predictions, and calibrated already.
        readout.sharpness = scores.new_full((), 1.0 if numeric else ridge.LABEL_SHARPNESS)
    else:
        readout.sharpness = calibration(scores, targets, weights, numeric)
    spread = weights @ (targets - weights @ targets / weights.sum()).square().sum(1)
    error = weights @ (targets - (readout.sharpness if numeric else 1) * scores).square().sum(1)
    return Check(checked, scores, float((error / (spread + 1e-12)).clamp_max(1)))


def calibrate_on_sample(described: Described, readout: Readout) -> None:
    """Take the sharpness from a condensed set's real rows: its own do not predict each other.

    Solved labels have been calibrated on those rows, by a condenser that knew their groups.
    """
    data = described.data
    if (sample := data.sample) is None or data.values is not None or data.solved:
        return
    rows = sample.tensor(sample.rows)
    scores = readout.scores(
        Described(sample, described.model, fitted=True, keep=False).features(rows)
    )
    weights = sample.tensor(sample.weights)[rows]
    readout.sharpness = best_sharpness(
        scores, sample.targets[rows], weights, described.model.offset
    )


def harmless_augmentation(described: Described, readout: Readout, check: Check) -> dict[str, float]:
    """The strongest shift and rescaling that leave the targets about as predictable as they were.

    Both help a network where they change nothing that matters, and cost it points where timing or
    amplitude is the signal.
    """
    step = -(-len(check.rows) // PROBE_ROWS)
    rows, data = check.rows[::step], described.data
    (x, facts), weights = described.prepared(rows), data.tensor(data.weights)[rows]

    def error(scores: Tensor) -> float:
        return float(weights @ (scores - data.targets[rows]).square().sum(1))

    def harmless(name: str, strength: float) -> bool:
        changed = augment(x, **dict.fromkeys(AUGMENTATIONS, 0.0) | {name: strength})
        return error(readout.scores(described.model.encode(changed, facts)[0])) <= bound

    left_out = max(error(check.scores[::step]), LEAST_ERROR * error(data.targets.mean(0)))
    # It has been fitted on these rows, so the left-out error is the measure of a rise in theirs.
    bound = error(readout.scores(described.features(rows))) + HARM * left_out
    return {
        name: next((strength for strength in strengths if harmless(name, strength)), 0.0)
        for name, strengths in AUGMENTATIONS.items()
    }
