"""Condensers in front of other libraries' models."""

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sktsdc import (
    CondensingSampler,
    CoresetCondenser,
    SeriesFeatures,
    TrainOnCondensed,
    TSFEForecaster,
)
from sktsdc.datasets import make_forecasting_frame


def coreset(n_series=6):
    return CoresetCondenser(n_series, random_state=0)


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), SVC(), ExtraTreesClassifier(10, random_state=0)], ids=str
)
def test_a_classifier_is_fitted_on_the_condensed_set_alone(tiny, waves, estimator):
    X, y = waves(40)
    X, y = X[:, 0], np.array(["b", "a"])[y]
    model = TrainOnCondensed(estimator, tiny()).fit(X, y)
    direct = clone(estimator).fit(model.condenser_.transform(), model.condenser_.y_condensed_)
    assert (model.score(X, y), model.classes_.tolist()) == (1, ["a", "b"])
    for name in "predict_proba", "decision_function":
        assert hasattr(model, name) == hasattr(direct, name)
        if hasattr(direct, name):
            assert_allclose(getattr(model, name)(X), getattr(direct, name)(X))
    assert not hasattr(estimator, "classes_")


@pytest.mark.parametrize("steps", [0, slice(None)], ids=["one step", "four steps"])
def test_a_regressor_makes_counts_a_forecasting_task(tiny, futures, steps):
    X, y = futures()
    X, y = X[:, 0], y[:, 0, steps].round().astype(int)
    model = TrainOnCondensed(Ridge(), tiny(10)).fit(X, y)
    assert model.predict(X).shape == y.shape
    assert model.score(X, y) > 0.95


@pytest.mark.filterwarnings("ignore:n_series=")
@pytest.mark.parametrize("n_series", [6, 99])
def test_unequal_series_are_brought_to_one_length_in_predict_too(waves, n_series):
    cases = [waves(2, length=16 + 2 * i, seed=i)[0][i % 2, 0] for i in range(20)]
    y = np.arange(20) % 2
    model = TrainOnCondensed(KNeighborsClassifier(1), coreset(n_series)).fit(cases, y)
    assert_array_equal(model.predict(cases[:5]), y[:5])
    model = TrainOnCondensed(KNeighborsRegressor(1), coreset(99)).fit(cases, y + 0.5)
    assert_array_equal(model.predict(cases[:5]), y[:5] + 0.5)


def test_gaps_are_filled_and_columns_matched_in_predict(waves):
    X, y = waves()
    frame = pd.DataFrame(X[:, 0]).add_prefix("t")
    frame.iloc[::2, 5] = np.nan
    model = TrainOnCondensed(LogisticRegression(), coreset()).fit(frame, y)
    assert_array_equal(model.estimator_.feature_names_in_, frame.columns)
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), y)


def test_a_grid_reaches_both_parts_and_weights_reach_the_condenser(waves):
    X, y = waves(30, classes=3)
    model = TrainOnCondensed(KNeighborsClassifier(), coreset())
    grid = {"estimator__n_neighbors": [1], "condenser__n_series": [4]}
    search = GridSearchCV(model, grid, cv=2).fit(X[:, 0], y)
    assert (search.best_score_, search.best_estimator_.estimator_.n_samples_fit_) == (1, 4)
    assert model.fit(X[:, 0], y, sample_weight=y != 1).classes_.tolist() == [0, 2]


def test_only_this_packages_forecaster_gets_a_dated_frame():
    frame = make_forecasting_frame(200, 2, random_state=0)
    model = TrainOnCondensed(TSFEForecaster(max_steps=1, depth=1), coreset()).fit(frame)
    assert model.predict(frame).index[0] == frame.index[-1] + pd.Timedelta(hours=1)
    with pytest.raises(ValueError, match="make_windows"):
        TrainOnCondensed(Ridge(), coreset()).fit(frame)


def test_quantiles_come_from_the_estimator_that_has_them(tiny, futures):
    X, y = futures(300)
    model = TrainOnCondensed(TSFEForecaster(max_steps=1, depth=1), tiny()).fit(X, y)
    assert_array_equal(model.predict_quantiles(X, [0.25, 0.75]), model.predict_interval(X, 0.5))
    assert not hasattr(TrainOnCondensed(Ridge()), "predict_quantiles")


@pytest.fixture
def patients():
    """The series are noise: only the static features tell the label."""
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    channels = {name: list(rng.normal(0, 0.1, (80, 6))) for name in "ab"}
    age = np.where(np.arange(80) % 7, y + 0.5, np.nan)
    return pd.DataFrame(channels | {"age": age, "site": np.where(y, "Oslo", "Rome")}), y


@pytest.mark.filterwarnings("ignore:n_series=")
@pytest.mark.parametrize("n_series", [20, 99])
def test_a_model_of_tables_gets_the_static_features_as_columns(patients, n_series):
    X, y = patients
    model = TrainOnCondensed(LogisticRegression(), coreset(n_series)).fit(X, y)
    names = model.estimator_.feature_names_in_.tolist()
    assert names[-4:] == ["b_5", "age", "site=Oslo", "site=Rome"]
    assert model.score(X.iloc[:, ::-1], y) == 1
    assert TrainOnCondensed(Ridge(), coreset(n_series)).fit(X, y + 0.5).score(X, y + 0.5) > 0.9
    with pytest.raises(ValueError, match=r"lacks the static features \['site'\]"):
        model.predict(X.drop(columns="site"))


@pytest.mark.parametrize(
    "model",
    [
        TrainOnCondensed(make_pipeline(SeriesFeatures(), LogisticRegression()), coreset()),
        CondensingSampler(coreset()),
    ],
    ids=["series", "sampler"],
)
def test_static_features_that_cannot_be_passed_on_are_named(patients, model):
    with pytest.raises(ValueError, match=r"static features \['age', 'site'\].*drop"):
        getattr(model, "fit_resample", model.fit)(*patients)


def test_the_sampler_shrinks_the_training_rows_in_imbalanced_learns_pipeline(tiny, waves):
    X, y = waves(40)
    X = pd.DataFrame(X[:, 0]).add_prefix("t")
    pipe = make_pipeline(CondensingSampler(tiny()), StandardScaler(), KNeighborsClassifier(1))
    assert_array_equal(pipe.fit(X, y).predict(X), y)
    assert pipe[-1].n_samples_fit_ == 6
    assert_allclose(pipe[1].mean_, pipe[0].condenser_.transform().mean(0))
    assert_array_equal(pipe[1].feature_names_in_, X.columns)


def test_the_sampler_takes_a_frame_with_one_row_for_each_case_and_step(waves):
    X, y = waves(channels=2)
    index = pd.MultiIndex.from_product([range(24), range(24)])
    frame = pd.DataFrame(X.transpose(0, 2, 1).reshape(-1, 2), index, ["a", "b"])
    from_frame, from_array = (CondensingSampler(coreset()).fit_resample(x, y) for x in (frame, X))
    assert_array_equal(from_frame[0], from_array[0])
