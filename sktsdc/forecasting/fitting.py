"""Train a `ForecastModel`: for the forecaster, and as a condenser's teacher."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from sktsdc.data import Source, Windows, fit_scalers
from sktsdc.data.frames.calendars import cycles_of
from sktsdc.data.scanning import spread
from sktsdc.forecasting.conformal import calibrate, rescale_mean, separate_forecasts, side_ratios
from sktsdc.forecasting.linear import fit_linear
from sktsdc.forecasting.pool import Pool, Residuals
from sktsdc.nn.forecast_model import RECIPE, ForecastModel
from sktsdc.nn.ridge import absolute_error, best_mixture
from sktsdc.training.callbacks import RefuseDivergence, needs_validation
from sktsdc.training.net import Net, make_net

POOL_VALUES = 2**25  # numbers in the sample of windows that a model is trained on
HELD_VALUES = 2**21  # and in the one that it is judged on
EPOCHS = 6
# The weight decay is 1 for every so many passes over the items, within these bounds.
PASSES_PER_DECAY, WEIGHT_DECAY = 25, (0.5, 4.0)
TRIAL_STEPS = 0.5  # of the final training's, for the one that is judged on held-out rows
# The doubt in the networks, in held-out forecasts that share no step: with this many, half of
# the shares that those favour are kept. It is less if the networks judged are the final ones.
DOUBT, FINAL_DOUBT = 10, 2
LEAST_TRUST = 0.3  # in networks that nothing was held out for
# The share of the held-out squared error that the calendar has to remove to be read; and what is
# added to that, divided by the number of separate forecasts, since a few may gain by chance.
CALENDAR_GAIN, CHANCE_GAIN = 0.03, 5
UNEVEN = 30  # the ratio of a large window's deviation to a small one's
STRAY_NEGATIVES = 0.01  # so few after histories that have none are errors, or refunds


@dataclass(frozen=True)
class Training:
    """How the networks train; the forecaster's parameters of the same names."""

    steps: int
    batch_size: int = 128
    learning_rate: float = 4e-3
    optimizer: Any = None
    callbacks: Sequence[Any] = ()
    progress: str | None = None

    def run(
        self, model: ForecastModel, pool: Pool, held: Pool | None = None, own: Sequence[Any] = ()
    ) -> Net:
        """Train the networks on what the linear paths miss, with our ``own`` callbacks first.

        The absolute error generalises better than the squared one, even by the squared measure.
        """
        with_head, valid = model.networks.head is not None, None
        if needs_validation(self.callbacks):
            if held is None:
                raise ValueError(
                    "A callback reads the validation loss, but no windows could be held out. Pass "
                    "more data and validation_fraction > 0, or let it monitor 'train_loss'."
                )
            valid = Residuals(held.with_linear(model), with_head).batches(8 * self.batch_size)
        model.networks.head_alone = with_head and not model.shares[0]
        passes = self.steps * self.batch_size / pool.worth
        net = make_net(
            model.networks,
            absolute_error,
            steps=self.steps,
            epochs=EPOCHS,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            device=pool.y.device,
            weight_decay=float(np.clip(passes / PASSES_PER_DECAY, *WEIGHT_DECAY)),
            optimizer=self.optimizer,
            callbacks=[RefuseDivergence(), *own, *self.callbacks],
            valid=valid,
            whole=model,
            progress=self.progress,
        )
        return net.fit(Residuals(pool.with_linear(model), with_head))


def new_model(
    windows: Windows, source: Source, encoder: dict[str, int], device: torch.device
) -> ForecastModel:
    """An untrained model for these windows. It reads the calendar only where that can help."""
    inputs, targets, continued = fit_scalers(windows)
    spec = source.frame
    dated: dict[str, Any] = {}
    panel = continued is not None and differ_in_scale(windows, source)
    if spec is not None:

        def described(names: tuple[Any, ...]) -> list[tuple[int, int]]:
            return [(spec.columns.index(n), len(spec.categories.get(n, ()))) for n in names]

        dated = {"known": described(spec.known), "static": described(spec.static)}
        dated |= {"cycles": list(cycles_of(spec.freq))}

    def build(n_calendar: int) -> ForecastModel:
        shape = windows.X.shape[1], windows.lookback, windows.y.shape[1], windows.horizon
        channels = None if continued is None else list(continued)
        model = ForecastModel(
            *shape, channels, encoder, RECIPE, **dated, panel=panel, n_calendar=n_calendar
        )
        for buffer, scaler in ((model.input_scale, inputs), (model.target_scale, targets)):
            buffer.copy_(torch.tensor(np.stack([scaler.mean, scaler.scale])[..., None]))
        model.nonnegative.copy_(torch.from_numpy(stays_nonnegative(windows, channels)))
        return model.eval()

    n_calendar = 0 if spec is None or windows.future is None else len(spec.calendar)
    if spec is not None and n_calendar and not spec.known:
        trial = build(n_calendar)  # On the CPU: its sample is too small to be worth moving.
        left = fit_linear(trial, Pool.draw(trial, windows, HELD_VALUES))["ahead"]
        n_calendar *= 1 - left > CALENDAR_GAIN + CHANCE_GAIN / separate_forecasts(windows)
    return build(n_calendar).to(device)


def differ_in_scale(windows: Windows, source: Source) -> bool:
    """Whether the windows may be of many series, or are so uneven that large ones would rule."""
    if source.frame is not None and source.frame.form == "long":
        return True
    X = windows.take(spread(len(windows), max(16, 2**17 // windows.X[0].size)))[0]
    sizes = np.nan_to_num(X.astype(float).std(axis=2)).mean(axis=1)
    low, high = np.quantile(sizes[sizes > 0], [0.1, 0.9]) if sizes.any() else (1, 1)
    return bool(high > UNEVEN * low)


def stays_nonnegative(windows: Windows, continued: Sequence[int] | None) -> np.ndarray:
    """For each target, whether a history without negative values is followed by none."""
    rows = spread(len(windows), max(16, HELD_VALUES // 4 // windows.X[0].size))
    X, y, _ = windows.batch(rows).without_wild_targets(continued)
    never = np.sum(y < 0, axis=(0, 2)) == 0
    if continued is None:
        return never
    after = ~(X[:, list(continued)] < 0).any(axis=2, keepdims=True)
    count, negative = (np.sum(after & each, axis=(0, 2)) for each in (~np.isnan(y), y < 0))
    return never | (negative < STRAY_NEGATIVES * count)


@torch.no_grad()
def choose_shares(model: ForecastModel, held: Pool, evidence: float, doubt: float) -> None:
    """Give each network the share of its correction that ``evidence`` forecasts support."""
    held = held.with_linear(model)
    weights, power = held.stakes / held.items.unit[:, 0], 1
    if not model.panel and model.networks.head is None:  # As the ridge is judged for such windows.
        weights, power = weights * held.items.stake[:, 0], 2
    best = best_mixture(held.apply(model.corrections), held.missed(), weights, power)
    model.shares.copy_(best * evidence / (evidence + doubt))


def fit_model(
    model: ForecastModel,
    train: Windows,
    valid: Windows | None,
    everything: Windows | None,
    training: Training,
    *,
    linear: bool = True,
) -> Net:
    """Train a new model, and return the net of its last training.

    A trial on ``train`` is judged on ``valid``, which sets the networks' shares and the intervals.
    Then the model goes on with ``everything``, unless a user's callback needs ``valid`` kept out.
    """

    def solved_on(windows: Windows) -> tuple[Pool, float]:
        pool = Pool.draw(model, windows, POOL_VALUES)
        for name in model.linear_names:
            model.get_buffer(name).zero_()
        return pool, math.prod(fit_linear(model, pool).values()) if linear else 0.0

    pool, unexplained = solved_on(train)
    # What a ridge can explain is also how far a network can be trusted not to learn noise.
    model.shares.fill_(max(LEAST_TRUST, 1 - unexplained) / len(model.shares))
    if valid is None:
        return training.run(model, pool)
    held = Pool.draw(model, valid, HELD_VALUES)
    if needs_validation(training.callbacks):
        everything = None
    twice = everything is not None or bool(training.callbacks)
    trial = replace(training, steps=math.ceil(TRIAL_STEPS * training.steps), callbacks=())
    net = (trial if twice else training).run(model, pool)
    if linear:
        choose_shares(model, held, valid.separate(valid.horizon), DOUBT if twice else FINAL_DOUBT)
    calibrate(model, held, valid)
    if everything is not None:
        del pool
        of_trial = side_ratios(model, held)
        net = training.run(model, solved_on(everything)[0], held)
        # The mean adds the trial's bias to the median. What has now been learnt would count twice.
        rescale_mean(model.errors, side_ratios(model, held) / of_trial)
    elif twice:
        net = training.run(model, pool, held)
        calibrate(model, held, valid)
    return net
