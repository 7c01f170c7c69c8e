"""The TimeDC paper's network as a forecaster."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from sktsdc.base import SeriesEstimator, encoder_settings
from sktsdc.data import (
    CondensedSet,
    Source,
    Windows,
    chunks,
    read_history,
    read_scoring,
    read_weights,
)
from sktsdc.data.ids import align
from sktsdc.data.windows import mend
from sktsdc.forecasting.conformal import quantile_positions
from sktsdc.forecasting.fitting import Training, fit_model, new_model
from sktsdc.forecasting.format_1 import migrate
from sktsdc.forecasting.inputs import read_training_windows, read_update
from sktsdc.forecasting.pool import in_chunks, to_device
from sktsdc.forecasting.updates import update_model
from sktsdc.nn.forecast_model import ForecastModel
from sktsdc.training.callbacks import user_callbacks
from sktsdc.training.net import Net, holding
from sktsdc.training.runtime import draw_seed, resolve_device, seeded

Forecast = Callable[[Tensor, Tensor | None], Tensor]


@dataclass(eq=False, repr=False)
class TSFEForecaster(RegressorMixin, SeriesEstimator):
    """Forecasts one series or many, with a linear map that small networks correct.

    One network is the TimeDC paper's time series feature extractor (TSFE), which reads the
    history. For a dated frame, a second one weighs simple forecasts of each step by the known
    columns, the calendar and the static features. Every window is scaled by its own mean and
    deviation, so series may differ in size and in length.

    Parameters
    ----------
    horizon, lookback : int, optional
        Steps to forecast, and steps of history to read. For a dated frame the horizon defaults to
        one season, and the lookback to two turns of the longest cycle that the series support, or
        3.5 horizons if that is more. Ready-made windows and a `CondensedSet` bring their own.
    target : column name or list of them, optional
        The columns of a dated frame to forecast; the others inform the forecast.
    known : column name or list of them, optional
        Columns whose future is given, such as prices, promotions or holidays. `predict` then needs
        ``horizon`` rows after each history, with these filled in and the target empty.
    id_column, time_column : column name, default="unique_id", None
        Where a frame has its series' ids and its dates. The dates are found if not named.
    statistic : {"median", "mean"}, default="median"
        What `predict` returns. The median has the least absolute error; means add up to the right
        total. Changing this needs no new fit.
    depth, width, heads : int, default=3, 16, 2
        The TSFE's layers (TSOperators), their width, and their attention heads.
    patch_length : int, optional
        Steps that the TSFE reads as one token. Defaults to 16 for every 192 steps of lookback.
    linear : bool, default=True
        False leaves the networks alone, without the linear paths.
    validation_fraction : float, default=0.2
        The end of each series, held out from a trial run to find how far the networks can be
        trusted and how wide the intervals are. The final model learns from it too.
    max_steps : int, default=600
        Of the final training. The trial takes half as many.
    batch_size : int, default=128
        Single-channel windows in a step.
    learning_rate : float, default=0.004
    optimizer : class or functools.partial, optional
        A torch optimiser, in place of AdamW.
    callbacks : list of skorch callbacks, optional
        For the final training. If one reads the validation loss, that part stays held out.
    device : str, default="auto"
        "auto" picks CUDA when there is one.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    horizon_, lookback_ : int
    network_share_ : float
        How much of the networks' correction `fit` kept; after an update, how much of the update.
    loss_curve_ : list of float
    net_ : skorch.NeuralNet

    Examples
    --------
    >>> from sktsdc.datasets import make_forecasting_frame
    >>> frame = make_forecasting_frame(600, n_channels=2, random_state=0)
    >>> TSFEForecaster(horizon=12, max_steps=6).fit(frame).predict(frame).shape
    (12, 2)
    """

    horizon: int | None = None
    _: KW_ONLY
    lookback: int | None = None
    target: Any = None
    known: Any = None
    id_column: Any = "unique_id"
    time_column: Any = None
    statistic: str = "median"
    depth: int = 3
    width: int = 16
    heads: int = 2
    patch_length: int | None = None
    linear: bool = True
    validation_fraction: float = 0.2
    max_steps: int = 600
    batch_size: int = Training.batch_size
    learning_rate: float = Training.learning_rate
    optimizer: Any = None
    callbacks: Any = None
    device: str = "auto"
    random_state: Any = None
    verbose: bool = False

    if TYPE_CHECKING:  # Outside this block they would become parameters.
        source_: Source = field(init=False)
        net_: Net = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        return migrate(state) if "net_" in state else state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on a dated frame, on ready-made windows, or on a `CondensedSet`.

        Parameters
        ----------
        X : dated DataFrame or Series, array-like of windows, or CondensedSet
            Windows are (cases, lookback) or (cases, channels, lookback).
        y : array-like of shape (cases,), (cases, horizon) or (cases, targets, horizon), optional
            Only beside windows. NaN marks a value that was not observed.
        """
        training = self._training()
        parts, source = read_training_windows(self, X, y)
        device, encoder = resolve_device(self.device), encoder_settings(self, source.lookback)
        with seeded(draw_seed(self.random_state), device):
            model = new_model(parts.everything or parts.train, source, encoder, device)
            net = fit_model(model, *parts, training, linear=self.linear)
            return self._keep(model, net, source, float(model.shares.sum()))

    def partial_fit(self, X: Any, y: Any = None, replay: CondensedSet | None = None) -> Self:
        """Train further on new data, given as in `fit`.

        The model moves in proportion to the evidence: little for a few overlapping windows, and
        nearly all the way for many, or for an error that held-out windows show to be avoidable.

        ``replay`` is a summary of earlier data, such as a condenser's ``condensed_set_``. It
        weighs as much as the new windows, and so the model forgets less.

        If no windows can be held out, the networks make at most one pass over them, and the
        intervals keep their earlier calibration.
        """
        with self._all_or_nothing():
            if first := not hasattr(self, "net_"):
                self.fit(X, y)
                if replay is None:
                    return self
            return self._update(X, y, replay, whole=first)

    def _update(self, X: Any, y: Any, replay: CondensedSet | None, whole: bool) -> Self:
        training, device = self._training(), resolve_device(self.device)
        parts = read_update(self, X, y, self.source_)
        earlier = None if replay is None else read_update(self, replay, None, self.source_).train
        model = deepcopy(self.net_.module_).to(device)
        with seeded(draw_seed(self.random_state), device):
            share, net = update_model(
                model, *parts, earlier, training, linear=self.linear, whole=whole
            )
            return self._keep(model, net, self.source_, share)

    def _training(self) -> Training:
        """Check the settings, and return those of the networks' training."""
        self._check_counts("max_steps")
        self._check_counts("batch_size", least=2)
        self._check_reals("learning_rate", closed="neither")
        self._check_reals("validation_fraction", most=1)
        self._check_choice("statistic", ("median", "mean"))
        settings = self.max_steps, self.batch_size, self.learning_rate, self.optimizer
        return Training(*settings, user_callbacks(self), "TSFE" if self.verbose else None)

    def _keep(self, model: ForecastModel, trained: Net, source: Source, share: float) -> Self:
        self._set_fitted(
            source.layout,
            source_=source,
            horizon_=source.horizon,
            lookback_=source.lookback,
            network_share_=share,
            loss_curve_=[each["train_loss"] for each in trained.history if "train_loss" in each],
            net_=holding(model, trained.device, trained),
        )
        return self

    def predict(self, X: Any) -> Any:
        """Forecast the targets of windows, or the next ``horizon`` rows of each dated series.

        Those are the rows after its last observed target. With ``known`` columns, X has to hold
        them: ``predict(pd.concat([history, future]))``.
        """
        return self._predict(X, self._point())[0]

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = (0.1, 0.5, 0.9)) -> list[Any]:
        """Return a forecast for each of ``quantiles``, in the form that `predict` returns.

        Each value stays below its own with about that probability, as long as the future errs like
        the validation part. Quantiles never cross, and 0.5 is the median.
        """
        return self._predict(X, self._quantiles(quantiles, f"quantiles={quantiles!r}"))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """Return the lower and the upper bounds, each in the form that `predict` returns.

        They are the two quantiles that leave half of ``1 - coverage`` on either side.
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage={coverage} is no probability. Pass a value such as 0.9.")
        ends = (1 - coverage) / 2, (1 + coverage) / 2
        lower, upper = self._predict(X, self._quantiles(ends, f"coverage={coverage}"))
        return lower, upper

    def _wants_mean(self) -> bool:
        check_is_fitted(self)
        self._check_choice("statistic", ("median", "mean"))
        if mean := self.statistic == "mean":
            quantile_positions(self.net_.module_.errors, np.zeros(1), "statistic='mean'")
        return mean

    def _point(self) -> Forecast:
        mean, model = self._wants_mean(), self.net_.module_
        return lambda x, future: model(x, future, mean)[:, None]

    def _quantiles(self, quantiles: Sequence[float], asked: str) -> Forecast:
        check_is_fitted(self)
        model, levels = self.net_.module_, np.atleast_1d(np.asarray(quantiles, float))
        if levels.ndim > 1 or not levels.size or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"{asked} are not all between 0 and 1. Pass such as [0.1, 0.5, 0.9].")
        positions = quantile_positions(model.errors, np.abs(2 * levels - 1), asked)
        where = torch.from_numpy(np.stack([levels > 0.5, positions])).to(self.net_.device)
        return lambda x, future: model.bounds(x, future, *where)

    def _predict(self, X: Any, forecast: Forecast) -> list[Any]:
        history, wrap, future = read_history(X, self.source_, owner=type(self).__name__)
        return [wrap(values) for values in self._run(forecast, history, future())]

    def _run(self, forecast: Forecast, X: np.ndarray, future: np.ndarray | None) -> np.ndarray:
        """``(forecasts, cases, targets, horizon)``, a chunk of windows at a time."""
        device, shape = self.net_.device, self.net_.module_.shape

        def work(part: slice) -> np.ndarray:
            inputs = mend(X[part]), None if future is None else future[part]
            return forecast(*(to_device(each, device) for each in inputs)).cpu().numpy()

        parts = in_chunks(work, len(X), X[0].size + shape[0] * shape[1], device)
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        return np.concatenate(parts, dtype=dtype).swapaxes(0, 1)

    def _forecast_windows(
        self, windows: Windows, quantiles: Sequence[float] | None = None
    ) -> np.ndarray:
        """``(cases, targets, horizon)`` for each window; ``quantiles`` add a first axis."""
        X, _, future = windows.batch(slice(None))
        if quantiles is None:
            return self._run(self._point(), X, future)[0]
        return self._run(self._quantiles(quantiles, f"quantiles={quantiles!r}"), X, future)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R², averaged over targets and steps; for a dated frame, over all its origins.

        ``sample_weight`` has a weight for each ready-made window.
        """
        check_is_fitted(self)
        windows = read_scoring(X, y, self.source_, owner=type(self).__name__)
        if sample_weight is not None and windows.panel is not None:
            raise ValueError("sample_weight needs ready-made windows, not a dated frame.")
        weights = read_weights(align(X, sample_weight=sample_weight)[0], len(windows.X))
        mean = self.net_.module_.target_scale[0].cpu().numpy()
        sums = np.zeros((4, *windows.y.shape[1:]))
        for part in chunks(len(windows), windows.X[0].size):
            some = windows.subset(part)
            actual = some.y[some.rows]
            error, centred = actual - self._forecast_windows(some), actual - mean
            terms = np.array([~np.isnan(actual), centred, centred**2, error**2])
            sums += np.nansum(terms * weights[some.rows, None, None], axis=1)
        count, total, squares, errors = sums[:, sums[0] > 0]
        variation = squares - total**2 / count
        varies = variation > 1e-12 * squares
        if not varies.any():
            raise ValueError("R² needs targets that vary. Pass more windows, or a longer frame.")
        return float(np.mean(1 - errors[varies] / variation[varies]))
