"""Learn from held-out errors how far a forecast's intervals reach, and where its mean lies."""

import math

import numpy as np
import torch
from scipy import stats

from sktsdc.data import Windows
from sktsdc.forecasting.pool import Pool
from sktsdc.nn.error_sizes import FORMAT_2_PRIOR, ErrorSizes
from sktsdc.nn.forecast_model import ForecastModel

FITTED_VALUES = 2**17
LEAST_ERRORS = 30  # forecasts of zero, or the others, borrow from all if they are fewer
UNEVEN_PHASES = 0.1  # the length of their mean on the unit circle
ROUNDS, LARGEST_RATIO = 30, 50
# What each assumption counts for, in held-out forecasts that share no step: the usual weights of
# the features, equal errors above and below, no further difference among steps, a bell's shape.
USUAL_WEIGHTS, EQUAL_SIDES, EQUAL_STEPS, BELL_SHAPE = 1.0, 10.0, 20.0, 5.0


def log_linear(
    x: np.ndarray, sizes: np.ndarray, weights: np.ndarray, prior: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """The coefficients near ``prior`` for which ``sizes / exp(x @ coefficients)`` averages 1.

    This is a gamma regression, by Fisher scoring. Unlike scikit-learn's, it takes sizes of zero.
    """
    weighted = x.T * weights
    information, coefficients = weighted @ x + np.diag(penalty), prior
    for _ in range(ROUNDS):
        ratios = np.minimum(sizes * np.exp(-x @ coefficients), LARGEST_RATIO)
        gradient = weighted @ (ratios - 1) - penalty * (coefficients - prior)
        step = np.linalg.solve(information, gradient)
        coefficients = coefficients + step / max(1, np.sqrt(step @ information @ step))
    return coefficients


def size_weights(
    features: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    evidence: float,
    signs: tuple[int, ...],
) -> np.ndarray:
    """The weights ``(features, signs)`` of the mean error on each side. Feature 1 is constant."""
    centre = weights @ features
    centre[1] = 0
    x, prior = features - centre, np.zeros(len(centre))
    prior[: len(FORMAT_2_PRIOR)] = FORMAT_2_PRIOR
    sizes = np.abs(errors) / len(signs)
    prior[1] = np.log(weights @ (sizes * np.exp(-x @ prior)) + 1e-9)
    penalty = np.full(len(prior), 1 / evidence + 1e-4)
    free = np.where(np.arange(len(prior)) == 1, 1e-6, USUAL_WEIGHTS * penalty)
    both = log_linear(x, sizes, weights, prior, free)
    sides = np.column_stack(
        [
            log_linear(x, (sign * errors).clip(min=0), weights, both, EQUAL_SIDES * penalty)
            for sign in signs
        ]
    )
    sides[1] -= centre @ sides
    return sides


def step_profile(
    ratios: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    shape: tuple[int, ...],
    evidence: float,
) -> np.ndarray:
    """A factor for each target times one for each step, flat, from the ``ratios`` in ``cells``."""
    profile = np.ones(math.prod(shape))
    for groups in np.indices(shape).reshape(2, -1):
        mass, total = (
            np.bincount(groups[cells], weights * each, groups[-1] + 1)
            for each in (1, ratios / profile[cells])
        )
        doubt = mass.mean() * EQUAL_STEPS / evidence
        profile *= ((total + doubt) / (mass + doubt))[groups]
    return profile


def reaches(scores: np.ndarray, weights: np.ndarray, evidence: float, n_levels: int) -> np.ndarray:
    """For each coverage, the upper quantile of ``scores``: errors over their mean on that side.

    Few forecasts show no tails, so Student's t for that many has a say too.
    """
    levels = 0.5 + np.arange(n_levels + 1) / (2 * n_levels + 1)
    seen = np.quantile(scores, levels, weights=weights, method="inverted_cdf").clip(min=0)
    bell = stats.t.ppf(levels, 2 + evidence) * np.sqrt(2 * np.pi)
    blended = seen + (bell - seen) * BELL_SHAPE / (BELL_SHAPE + evidence)
    return blended * (levels > 0.5)


def separate_forecasts(windows: Windows) -> float:
    """How many forecasts that share no step the windows are worth.

    Series and channels err together, so their number counts by its square root.
    """
    each = max(1.0, windows.separate(windows.horizon) / windows.n_series)
    return each * math.sqrt(windows.n_series * windows.y.shape[1])


def _drop_partial_cycles(waves: np.ndarray, harmonics: int) -> None:
    """Zero the waves of cycles that were seen only in part: they would be carried on blindly."""
    if waves.size:
        first = waves.mean((0, 1)).reshape(2, harmonics, -1)[:, 0]
        waves *= np.tile(np.hypot(*first) < UNEVEN_PHASES, 2 * harmonics)


@torch.no_grad()
def calibrate(model: ForecastModel, held: Pool, windows: Windows) -> None:
    """Fit the model's `ErrorSizes` to ``held``, which was drawn from ``windows``."""
    evidence = separate_forecasts(windows)
    sizes, width = model.errors, held.y.shape[1]
    forecast = held.with_linear(model).apply(model.median)
    rows = torch.randperm(len(forecast), device=forecast.device)[: -(-FITTED_VALUES // width)]
    items = held.items.take(rows)
    forecast, y, weights = forecast[rows], held.y[rows], held.weights[rows, None].double()
    cells = items.target[:, None] * width + torch.arange(width, device=y.device)
    each = sizes.features(items, forecast).double(), y - forecast, weights.expand_as(y), cells
    zero, seen = (forecast <= items.lowest()).cpu().numpy(), ~y.isnan().cpu().numpy()
    columns = [part.cpu().numpy() for part in each]
    if not seen.any():  # Every history was flat, and so is every interval.
        sizes.count.fill_(seen.size)
        return
    _drop_partial_cycles(columns[0][..., len(FORMAT_2_PRIOR) :], sizes.harmonics)
    coefficients: list[np.ndarray] = []
    quantiles: list[np.ndarray] = []
    profile = np.ones(sizes.profile.numel())
    for kind, signs in ((zero, (1,)), (~zero, (-1, 1))):
        chosen = seen & kind if (seen & kind).sum() >= LEAST_ERRORS else seen
        features, errors, shares, places = (column[chosen] for column in columns)
        shares = shares / shares.sum()
        sides = size_weights(features, errors, shares, evidence, signs)
        means = np.exp(features @ sides).T
        if len(signs) > 1:
            ratios = np.minimum(np.abs(errors) / means.sum(0), LARGEST_RATIO)
            profile = step_profile(ratios, shares, places, sizes.profile.shape, evidence)
            means *= profile[places]
        coefficients.insert(0, sides)
        scores = np.array(signs)[:, None] * errors / means
        quantiles[:0] = [reaches(s, shares, evidence, sizes.quantiles.shape[1] - 1) for s in scores]
    found = {
        "weights": np.hstack(coefficients),
        "profile": profile,
        "quantiles": np.array(quantiles),
    }
    for name, value in found.items():
        buffer = sizes.get_buffer(name)
        buffer.copy_(torch.from_numpy(value).view_as(buffer))
    sizes.count.fill_(seen.sum())


@torch.no_grad()
def side_ratios(model: ForecastModel, held: Pool) -> torch.Tensor:
    """The errors below the median and above it, over what the model expects them to be.

    Forecasts of zero are left out, since their errors are of a kind of their own.
    """
    held = held.with_linear(model)
    items, forecast = held.items, held.apply(model.median)
    errors = held.y - forecast
    # As in a total, but with every series at the same size.
    weights = held.weights[:, None] * items.spread / (items.spread + items.level.abs())
    weights = torch.where(errors.isnan() | (forecast <= items.lowest()), 0, weights)
    found = torch.stack([-errors, errors]).nan_to_num().clamp_min(0)
    expected = model.errors(items, forecast)[:2]
    ratios = (found * weights).sum((1, 2)) / (expected * weights).sum((1, 2))
    return ratios.nan_to_num(1).clamp(1 / LARGEST_RATIO, LARGEST_RATIO).float()


@torch.no_grad()
def rescale_mean(sizes: ErrorSizes, factors: torch.Tensor) -> None:
    """Multiply the mean errors below and above a forecast, and leave the intervals as they are."""
    sizes.weights[1, :2] += factors.log()  # Feature 1 is constant.
    sizes.quantiles[:2] /= factors[:, None]


def quantile_positions(sizes: ErrorSizes, coverages: np.ndarray, asked: str) -> list[int]:
    """Where intervals of these coverages are stored, rounded up as split conformal needs."""
    if not (n := int(sizes.count)):
        raise ValueError(
            f"{asked} needs held-out errors, and none were seen in training. Fit on more data "
            "with validation_fraction > 0, or on a CondensedSet with a scoring sample."
        )
    if coverages.max() > n / (n + 1):
        raise ValueError(
            f"{asked} is out of reach. {n} held-out errors support a coverage up to "
            f"{math.floor(1000 * n / (n + 1)) / 1000}."
        )
    levels = (min(1.0, math.ceil((n + 1) * round(each, 12)) / n) for each in coverages)
    return [math.ceil(level * (sizes.quantiles.shape[1] - 1)) for level in levels]
