"""The condensers' contract with scikit-learn."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from sktsdc.base import SeriesEstimator
from sktsdc.condensation.judging import Candidate
from sktsdc.condensation.selection import turns
from sktsdc.condensation.survey import Survey
from sktsdc.condensation.tasks.cases import CaseProblem
from sktsdc.condensation.tasks.inputs import CaseInput, describes_series
from sktsdc.condensation.tasks.problem import Earlier, Problem
from sktsdc.condensation.tasks.windows import ForecastInput
from sktsdc.data import (
    CondensedSet,
    Layout,
    Source,
    digest,
    infer_task,
    read_collection,
    read_history,
)
from sktsdc.training.runtime import draw_seed, next_seed, resolve_device, seeded, threads_for

REPORT_SERIES = 1000  # beside a given n_series, `report_` shows larger sizes up to this
MAX_VALUES = 2**27  # in a condensed set; working on it takes about ten times as many
# The fitted attribute that holds each of a `CondensedSet`'s optional arrays.
ATTRIBUTES = {
    "soft_labels": "soft_labels_",
    "priors": "priors_",
    "balance": "balance_",
    "amplitudes": "amplitudes_",
    "static": "static_condensed_",
    "future": "future_condensed_",
}


@dataclass
class Result:
    """A condensed set in the pool's scale, the rows it started from, and what comes with it."""

    x: Tensor
    y: Tensor
    rows: np.ndarray
    judged: Candidate | None = None
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    share_held: bool = False
    curves: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class BaseCondenser(TransformerMixin, SeriesEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Reads any task and keeps the contract; a subclass writes `_condense`."""

    n_series: int | float | str = "auto"
    _: KW_ONLY
    task: str = "auto"
    allocation: str = "proportional"
    horizon: int | None = None
    lookback: int | None = None
    target: Any = None
    known: Any = None
    id_column: Any = "unique_id"
    time_column: Any = None
    device: str = "auto"
    random_state: Any = None

    if TYPE_CHECKING:  # Outside this block they would become parameters.
        X_condensed_: np.ndarray = field(init=False)
        y_condensed_: np.ndarray = field(init=False)
        task_: str = field(init=False)
        n_real_rows_: int = field(init=False)
        mass_: np.ndarray = field(init=False)
        source_: Source = field(init=False)
        whole_layout_: Layout | None = field(init=False)

    def _check_settings(self) -> None:
        self._check_choice("allocation", ("need", "proportional", "balanced"))
        self._check_counts("horizon", "lookback", optional=True)
        count = isinstance(self.n_series, Integral) and self.n_series >= 1
        fraction = isinstance(self.n_series, Real) and 0 < self.n_series <= 1
        if not (count or fraction or self.n_series == "auto"):
            raise ValueError(
                f"n_series={self.n_series!r}. Pass 'auto', a count from 1 or a fraction up to 1.0."
            )

    def _check_budget(self, budget: int) -> None:
        """Refuse more series than the method can make."""

    def _check_size(self, budget: int, values: int) -> None:
        """Refuse a set of ``budget`` series of ``values`` numbers each that would not fit."""
        if budget * values > MAX_VALUES:
            raise ValueError(
                f"n_series={self.n_series} asks for {budget:,} series of {values:,} values each; "
                f"a set holds at most {MAX_VALUES:,} values. Lower it to {MAX_VALUES // values:,}."
            )

    def _holds_out(self) -> bool:
        return False

    def _seed(self) -> int:
        return draw_seed(self.random_state)

    def _survey(self, problem: CaseProblem, order: np.ndarray, most: int) -> Survey | None:
        """The scores by size, where they are needed. ``order`` has the classes' `turns`."""
        return Survey(problem, len(order), None, False) if self.n_series == "auto" else None

    def _condense(self, problem: Problem, quotas: np.ndarray, survey: Survey | None) -> Result:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Condense labelled series, windows with their futures, a dated frame, or bare series.

        Parameters
        ----------
        X : array-like of shape (cases, time) or (cases, channels, time), list, or dated frame
        y : array-like, optional
            Labels, numbers or forecast targets. With none, a dated frame is windowed, and the last
            ``horizon`` steps (by default a quarter) of other series are their targets.
        sample_weight : array-like of shape (cases,), optional
            Weights shape the condensed set, whose own rows then all weigh the same.
        groups : array-like of shape (cases,), optional
            The subject or recording of each series. No group is both condensed and held out.
            Without it, labelled windows that overlap are found and kept together.
        """
        self._fit(X, y, sample_weight, groups, None)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fold new data into the condensed set, which keeps its size. New classes may arrive.

        The set so far counts for as many rows as it has replaced; nothing else is remembered.
        """
        earlier = None
        if hasattr(self, "X_condensed_"):
            earlier = Earlier(self.condensed_set_, self.mass_, self.whole_layout_)
        self._fit(X, y, sample_weight, groups, earlier)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> CondensedSet:
        """Fit, and return the `CondensedSet` that this package's estimators train on."""
        sample = self._fit(X, y, sample_weight, groups, None)
        return replace(self.condensed_set_, y_digest=digest(y), scoring_sample=sample)

    def transform(self, X: Any = None) -> Any:
        """With no argument, return the condensed series; else check ``X`` and return it as is."""
        check_is_fitted(self)
        if X is None:
            return self.X_condensed_
        owner = type(self).__name__
        if self.source_.frame:
            read_history(X, self.source_, owner=owner)
        else:
            layout = self.source_.layout
            # Fitted on whole series, it also passes on their pasts, for a forecaster to read.
            if self.whole_layout_ and read_collection(X, owner=owner)[1].length != layout.length:
                layout = self.whole_layout_
            read_collection(X, layout, owner=owner)
        return X

    def set_output(self, *, transform: Any = None) -> Self:
        """Do nothing: `transform` returns its input in whatever container it came."""
        return self

    @property
    def condensed_set_(self) -> CondensedSet:
        """The fitted set, without a scoring sample: to save, to train on, or to replay."""
        check_is_fitted(self)
        X, y = self.X_condensed_, self.y_condensed_
        if self.whole_layout_ is not None:
            X = X[..., : self.source_.lookback]
        extras = {name: getattr(self, attribute) for name, attribute in ATTRIBUTES.items()}
        return CondensedSet(X=X, y=y, source=self.source_, **extras)

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        if "X_condensed_" not in state:
            return state
        newer = dict.fromkeys([*ATTRIBUTES.values(), "report_"])
        return newer | {"task_": state["source_"].task} | state

    def _read(
        self, X: Any, y: Any, weights: Any, groups: Any, earlier: Earlier | None
    ) -> tuple[CaseInput | ForecastInput, str]:
        """The input, and the task that it is condensed for."""
        device, owner = resolve_device(self.device), type(self).__name__
        task = self.task_ if earlier else infer_task(y, self.task)
        if task != "forecasting":
            if self.lookback or self.horizon or self.known:
                raise ValueError(
                    f"lookback, horizon and known are for forecasting, but the task is {task}. "
                    "Leave them out; make_segments cuts a labelled recording into series."
                )
            data = CaseInput(X, y, weights, earlier, device, owner, groups, task == "regression")
            data.source = earlier.condensed.source if earlier else data.source
            return data, task
        if earlier or self.task != "auto" or not describes_series(self, X, y, most=1):
            return ForecastInput(self, X, y, weights, earlier, device, groups), task
        data = CaseInput(X, y, weights, None, device, owner, groups, numeric=True)
        # The numbers could also be a forecast, so the set serves a forecaster too.
        horizon = data.new.targets.shape[1]
        data.source = replace(data.source, task="forecasting", horizon=horizon, n_targets=1)
        return data, "regression"

    def _budget(self, data: CaseInput | ForecastInput, earlier: Earlier | None) -> int:
        """How many series to make; for "auto" on whole series, how many at most."""
        if isinstance(self.n_series, str):
            return data.auto_size()
        budget, n_classes = int(self.n_series), len(data.mass)
        if not isinstance(self.n_series, Integral):
            share = round(self.n_series * data.n_rows, 6)  # 0.07 * 100 is a little over 7.
            budget = len(earlier.condensed) if earlier else max(1, math.ceil(share))
        if budget < n_classes:
            warnings.warn(
                f"n_series={self.n_series} cannot hold {n_classes} classes, so each gets one.",
                stacklevel=4,
            )
        return max(budget, n_classes)

    def _solve(
        self, problem: Problem, budget: int, most: int, may_shrink: bool
    ) -> tuple[Result, pd.DataFrame | None]:
        """Share the budget among the classes, condense, and report on sizes up to ``most``."""
        available = np.bincount(problem.codes, minlength=len(problem.mass))
        shares = (problem.mass > 0) * 1.0 if self.allocation == "balanced" else problem.mass
        if not isinstance(problem, CaseProblem):
            return self._condense(problem, np.array([min(budget, *available)]), None), None
        shares = problem.need() if self.allocation == "need" else shares
        order = turns(shares, available, budget)
        # A class weighs by its series in the losses, or a rare one's would be given up.
        problem.aim_at(
            shares if self.allocation == "need" else np.bincount(order, minlength=len(shares))
        )
        with seeded(next_seed(), problem.device), threads_for(problem.large):
            survey = self._survey(problem, order, len(turns(shares, available, most)))
        order = order[: survey.fewest()] if survey and may_shrink else order
        result = self._condense(problem, np.bincount(order, minlength=len(shares)), survey)
        if survey is None:
            return result, None
        report, far = survey.report(result.judged or Candidate(result.x, result.rows))
        if report is not None and far and may_shrink:
            found = report[report["chosen"]].iloc[0]
            warnings.warn(
                f"No size that n_series='auto' allows comes close to all the data: on held-out "
                f"rows, {len(order)} series score {found['condensed']:.3f} and all the rows "
                f"{found['all_data']:.3f}. See report_, and pass a larger n_series.",
                stacklevel=4,
            )
        return result, report

    def _fit(self, X: Any, y: Any, weights: Any, groups: Any, earlier: Earlier | None) -> Any:
        """Set the fitted attributes; return the scoring sample, which is not among them."""
        self._check_settings()
        data, task = self._read(X, y, weights, groups, earlier)
        budget, auto = self._budget(data, earlier), self.n_series == "auto"
        source, curves, report, sample = data.source, {}, None, None
        values = source.layout.n_channels * source.lookback
        values += (source.n_targets or 0) * (source.horizon or 0)
        budget = max(1, min(budget, MAX_VALUES // values)) if auto else budget
        self._check_size(min(budget, data.n_rows), values)
        if budget >= data.n_rows:
            warnings.warn(
                f"n_series={self.n_series!r} is no fewer than the {data.n_rows} rows, so the data "
                "is kept as it is.",
                stacklevel=3,
            )
            (series, targets, extras), n_real = data.as_it_is(), data.n_rows
        else:
            self._check_budget(budget)
            with seeded(self._seed(), resolve_device(self.device)):
                problem = data.problem(
                    budget, self._holds_out() or (auto and task != "forecasting")
                )
                most = budget if earlier else max(budget, min(data.auto_size(), REPORT_SERIES))
                result, report = self._solve(problem, budget, most, auto and not earlier)
            series, targets, n_real = _in_user_units(problem, result)
            extras, curves = problem.extras(result.rows) | result.extras, result.curves
            source = problem.source if task == "forecasting" else source
            if result.share_held and problem.held:
                held = problem.scoring_sample()
                sample = *_in_user_shapes(held[0], held[1], source), *held[2:]
        series, targets = _in_user_shapes(series, targets, source)
        if earlier:  # Its synthetic series do not become real by being kept.
            n_real -= max(0, _count_among(series, earlier.condensed.X) - self.n_real_rows_)
        if data.whole_layout is not None:
            series = np.concatenate([series, targets], -1)
        self._set_fitted(
            data.whole_layout or source.layout,
            X_condensed_=series,
            y_condensed_=targets,
            **{attribute: extras.get(name) for name, attribute in ATTRIBUTES.items()},
            report_=report,
            n_real_rows_=n_real,
            loss_curves_=curves,
            mass_=data.mass,
            task_=task,
            source_=source,
            whole_layout_=data.whole_layout,
        )
        return sample


def _in_user_units(problem: Problem, result: Result) -> tuple[np.ndarray, np.ndarray, int]:
    """Undo the scaling; series that never moved come back exactly, and are counted."""
    series, targets = problem.restore(result.x, result.y, result.rows)
    real, real_targets = problem.originals(result.rows)
    same = _unchanged(result.x, problem.x[result.rows])
    series[same] = np.where(np.isnan(real), series, real)[same]
    kept = _unchanged(result.y, problem.y[result.rows])
    targets[kept] = real_targets[kept]
    if "amplitudes" in result.extras:
        series /= result.extras["amplitudes"][:, None, None]
    return series.astype(np.result_type(real, np.float32)), targets, int(same.sum())


def _unchanged(rows: Tensor, real: Tensor) -> np.ndarray:
    return rows.isclose(real, 0, 1e-6, equal_nan=True).flatten(1).all(1).cpu().numpy()


def _count_among(rows: np.ndarray, others: np.ndarray) -> int:
    known = {row.astype(np.float32).tobytes() for row in others}
    return sum(row.astype(np.float32).tobytes() in known for row in rows)


def _in_user_shapes(X: np.ndarray, y: np.ndarray, source: Source) -> tuple[np.ndarray, np.ndarray]:
    if source.task != "classification":  # Numbers that describe a series come as (cases, targets).
        y = source.restore(y if y.ndim == 3 else y[:, None])
    return source.layout.restore(X), y
