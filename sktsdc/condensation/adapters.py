"""Put a condenser in front of other libraries' models."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sktsdc.base import SeriesEstimator
from sktsdc.condensation.tasks.inputs import describes_series
from sktsdc.condensation.timedc import TimeDCCondenser
from sktsdc.data import (
    Source,
    align,
    fill_gaps,
    read_collection,
    read_history,
    read_static,
    regularize,
)
from sktsdc.data.windows import mend
from sktsdc.ldt.estimator import CaseEstimator


def _fresh(condenser: Any) -> Any:
    return TimeDCCondenser() if condenser is None else clone(condenser)


def _as_plain(X: Any, source: Source, owner: str) -> Any:
    """Series as a condensed set has them: of one length, without gaps, with the columns' names."""
    layout = replace(source.layout, static=())
    if source.task != "forecasting":
        series = regularize(read_collection(X, layout, owner=owner)[0], layout)
    else:
        series = fill_gaps(mend(read_history(X, replace(source, layout=layout), owner=owner)[0]))
    named = layout.flat and layout.feature_names
    return pd.DataFrame(series[:, 0], columns=named) if named else layout.restore(series)


def _takes_table(estimator: Any) -> bool:
    """Whether neither an estimator nor any part of it says that it reads series."""
    parts = [estimator, *estimator.get_params().values()]
    return not any(
        # sktime's estimators have tags of their own.
        hasattr(part, "get_class_tags")
        or (isinstance(part, BaseEstimator) and get_tags(part).input_tags.three_d_array)
        for part in parts
    )


def _as_table(series: np.ndarray, static: np.ndarray, condenser: Any) -> pd.DataFrame:
    """The channels end to end, then the static features, with the set's mean for a missing one."""
    layout = condenser.source_.layout
    channels = layout.feature_names or range(layout.n_channels)
    steps = [f"{channel}_{step}" for channel in channels for step in range(layout.length)]
    usual = pd.DataFrame(condenser.static_condensed_).mean().fillna(0).to_numpy()
    values = np.hstack([series.reshape(len(series), -1), np.where(np.isnan(static), usual, static)])
    return pd.DataFrame(values, columns=[*steps, *layout.static_names])


def _plain_rows(condenser: Any, owner: str, estimator: Any = None) -> tuple[Any, np.ndarray]:
    """A fitted condenser's series and targets, for another library's ``estimator``, if known."""
    if condenser.source_.frame:
        raise ValueError(
            "Other libraries' models cannot read a dated frame. Cut it into X and y with "
            "make_windows, or use TSFEForecaster."
        )
    X = _as_plain(condenser.condensed_set_.X, condenser.source_, owner)
    if names := [name for name, _ in condenser.source_.layout.static]:
        if estimator is None or condenser.static_condensed_ is None or not _takes_table(estimator):
            raise ValueError(
                f"X has the static features {names}, which {owner} cannot pass on here. Only "
                "TrainOnCondensed does, to this package's classifiers and regressors and to those "
                "of flat tables, and not for forecasting. Use one of those, or drop the columns."
            )
        X = _as_table(X, condenser.static_condensed_, condenser)
    return X, condenser.y_condensed_


def task_of(estimator: Any, X: Any, y: Any, condenser: Any) -> str:
    """The task that an estimator needs a set for.

    Another library's regressor may forecast or not. Unless the condenser's settings say which,
    it forecasts if ``y`` continues a channel of ``X``.
    """
    if is_classifier(estimator):
        return "classification"
    if isinstance(estimator, SeriesEstimator):
        return "regression" if isinstance(estimator, CaseEstimator) else "forecasting"
    if not is_regressor(estimator) or condenser.task in ("regression", "forecasting"):
        return condenser.task
    return "regression" if describes_series(condenser, X, y) else "forecasting"


def _delegated(name: str) -> Any:
    def method(self: "TrainOnCondensed", X: Any, *args: Any, **kwargs: Any) -> Any:
        X = self._prepared(X)
        return getattr(self.estimator_, name)(X, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"Call the fitted estimator's ``{name}``."
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))(
        method
    )


class TrainOnCondensed(MetaEstimatorMixin, BaseEstimator):
    """Fits any estimator on the condensed set, and predicts with it on data as it comes.

    Another library's model gets series of one length and without gaps, in `predict` as in `fit`.
    With static features it gets a table: a column for each step of each channel, such as ``x_0``,
    and then those. A model that reads series has no place for them, and is refused.

    Parameters
    ----------
    estimator : estimator
        A classifier or a regressor, which sets the condenser's task.
    condenser : condenser, optional
        Defaults to ``TimeDCCondenser()``.

    Attributes
    ----------
    estimator_, condenser_
        The fitted clones.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sktsdc import CoresetCondenser
    >>> from sktsdc.datasets import make_classification_series
    >>> X, y = make_classification_series(100, random_state=0)
    >>> model = TrainOnCondensed(KNeighborsClassifier(1), CoresetCondenser(10)).fit(X[:, 0], y)
    >>> model.estimator_.n_samples_fit_
    10
    """

    def __init__(self, estimator: Any, condenser: Any = None):
        self.estimator = estimator
        self.condenser = condenser

    def __sklearn_tags__(self) -> Tags:
        tags = deepcopy(get_tags(self.estimator))
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, False
        tags.array_api_support = False
        return tags

    def _prepared(self, X: Any) -> Any:
        check_is_fitted(self)
        if isinstance(self.estimator_, SeriesEstimator):
            return X
        source = self.condenser_.source_
        series = _as_plain(X, source, type(self).__name__)
        static = read_static(X, source.layout)
        return series if static is None else _as_table(series, static, self.condenser_)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Condense, with any weights and groups, and fit the estimator on the result."""
        condenser, estimator = _fresh(self.condenser), clone(self.estimator)
        condenser.set_params(task=task_of(estimator, X, y, condenser))
        condensed = condenser.fit_transform(X, y, sample_weight, groups)
        if isinstance(estimator, SeriesEstimator):
            estimator.fit(condensed)
        elif y is None and condenser.whole_layout_:
            raise ValueError("TrainOnCondensed requires y to be passed, but the target y is None.")
        else:
            estimator.fit(*_plain_rows(condenser, type(self).__name__, estimator))
        self.estimator_, self.condenser_ = estimator, condenser
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.condenser_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.condenser_.feature_names_in_

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_interval = _delegated("predict_interval")
    predict_quantiles = _delegated("predict_quantiles")
    decision_function = _delegated("decision_function")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Call the fitted estimator's ``score``."""
        y, sample_weight = align(X, y=y, sample_weight=sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        X = self._prepared(X)
        return self.estimator_.score(X, y, **weights)


class CondensingSampler(BaseEstimator):
    """A condenser as a step of imbalanced-learn's Pipeline, which skips it in ``predict``.

    Parameters
    ----------
    condenser : condenser, optional
        Defaults to ``TimeDCCondenser()``.

    Attributes
    ----------
    condenser_
        The fitted clone.

    Examples
    --------
    >>> from sktsdc import CoresetCondenser
    >>> from sktsdc.datasets import make_classification_series
    >>> X, y = make_classification_series(100, random_state=0)
    >>> CondensingSampler(CoresetCondenser(10)).fit_resample(X, y)[1].shape
    (10,)
    """

    def __init__(self, condenser: Any = None):
        self.condenser = condenser

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(_fresh(self.condenser)).input_tags
        return tags

    def get_metadata_routing(self) -> Any:
        """Return the requests of `fit`, which hold for `fit_resample` too."""
        requests = super().get_metadata_routing()
        requests.fit_resample = requests.fit
        return requests

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit a clone of the condenser."""
        self.condenser_ = _fresh(self.condenser).fit(X, y, sample_weight, groups)
        self.n_features_in_ = self.condenser_.n_features_in_
        return self

    def fit_resample(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> tuple[Any, np.ndarray]:
        """Fit, and return the condensed series and their targets."""
        return _plain_rows(self.fit(X, y, sample_weight, groups).condenser_, type(self).__name__)
