"""Whole series: the size that "auto" takes, the report, and data as users hold it."""

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sktsdc import (
    CondensedSet,
    CoresetCondenser,
    LDTClassifier,
    LDTRegressor,
    TrainOnCondensed,
    TSFEForecaster,
    make_windows,
)
from sktsdc.condensation.judging import Candidate, Judge
from sktsdc.condensation.kernels import Kernel
from sktsdc.condensation.tasks.inputs import CaseInput
from sktsdc.datasets import make_classification_series
from sktsdc.plot import plot_budget
from sktsdc.training.runtime import seeded

STILL = {"max_steps": 0}
TASK_ONLY = {"frequency_weight": 0, "trajectory_weight": 0, "keep_best": False}
READOUT = {"linear_share": 1, "random_state": 0}


def nearest(series, X):
    return np.abs(series[:, None] - X).reshape(len(series), len(X), -1).sum(2).argmin(1)


def case_frame(X, **static):
    return pd.DataFrame({"signal": list(X[:, 0]), **static})


def test_auto_takes_few_series_of_easy_data_and_reports_every_size(tiny, waves):
    condenser = tiny("auto", **STILL).fit(*waves(1200, classes=3))
    report = condenser.report_
    assert len(condenser.X_condensed_) == 50
    assert report["n_series"].tolist() == [10, 20, 50, 120]
    assert report["chosen"].tolist() == [False, False, True, False]
    assert (report[["condensed", "all_data"]] > 0.99).all(axis=None)
    assert len(CoresetCondenser(random_state=0).fit(*waves(1200)).X_condensed_) == 50


def test_auto_takes_a_tenth_of_hard_data_and_warns_once_that_it_falls_short(tiny):
    rng = np.random.default_rng(0)
    y = np.arange(1500) % 100
    X = rng.normal(size=(100, 24))[y] + rng.normal(0, 0.8, (1500, 24))
    with pytest.warns(UserWarning, match="comes close to all the data") as caught:
        condenser = CoresetCondenser(random_state=0).fit(X, y)
    assert (len(caught), len(condenser.X_condensed_)) == (1, 150)
    last = condenser.report_.iloc[-1]
    assert last["condensed"] < last["all_data"] - 0.1


@pytest.mark.parametrize("kind", ["plain", "amplitudes", "static", "ragged", "numbers"])
def test_an_ldt_of_any_seed_and_effort_predicts_what_the_labels_were_solved_for(
    tiny, waves, kind, monkeypatch
):
    fits, solve = [], Kernel.solve
    monkeypatch.setattr(Kernel, "solve", lambda own: fits.append((own, solve(own))) or fits[0][1])
    rng, (X, y) = np.random.default_rng(0), waves(300, 3, channels=2, noise=2)
    X = 10 + X if kind != "amplitudes" else X * rng.lognormal(0, 2, (300, 1, 1))
    if kind == "static":
        X = case_frame(X, age=y + rng.normal(size=300))
    if kind == "ragged":
        X = [series[:, : rng.integers(18, 25)] for series in X]
    numeric = kind == "numbers"
    y, task = (y + rng.normal(size=300), "regression") if numeric else (y, "auto")
    options = TASK_ONLY | {"scoring_sample": False, "allocation": "balanced", "task": task}
    condensed = tiny(80, **options).fit_transform(X, y)
    ((kernel, fit),) = fits
    problem, expected = kernel.problem, fit.scores
    for settings in {"random_state": 1}, {"random_state": 2, "effort": 2}:
        model = (LDTRegressor if numeric else LDTClassifier)(linear_share=1, **settings)
        if numeric:
            found = model.fit(condensed).predict(X)
            assert_allclose(found, problem.in_target_units(expected)[:, 0], atol=0.03)
        else:
            found = model.fit(condensed).predict_proba(X)
            assert_allclose(found, (10 * expected).softmax(1), atol=0.02)


def test_of_a_large_set_only_the_teachers_last_picks_move(tiny, waves, monkeypatch):
    monkeypatch.setattr("sktsdc.condensation.optimising.MOVED", 10)
    X, y = waves(200, noise=1)
    fits = [tiny(n, **TASK_ONLY).fit(X, y).n_real_rows_ for n in (8, 30, 80)]
    assert fits == [0, 20, 60]
    assert tiny(30, init="random", **TASK_ONLY).fit(X, y).n_real_rows_ == 0


def test_solved_labels_beat_hard_ones_which_beat_random_rows(tiny, monkeypatch):
    monkeypatch.undo()  # This data needs all the kernels.
    X, y = make_classification_series(1500, length=48, random_state=0)

    def score(*training):
        return LDTClassifier(**READOUT).fit(*training).score(X[900:], y[900:])

    condensed = tiny(15, **STILL).fit_transform(X[:900], y[:900])
    drawn = (CoresetCondenser(15, random_state=i).fit_transform(X[:900], y[:900]) for i in range(3))
    assert score(condensed) > score(condensed.X, condensed.y) > np.mean([*map(score, drawn)]) + 0.03


def test_a_rare_class_is_recalled_with_real_priors_and_class_weight_still_works(tiny):
    def rows(counts):
        y = np.repeat([0, 1], counts)
        return np.random.default_rng(counts[0]).normal(0.55 * y[:, None], size=(len(y), 16)), y

    (X, y), (X_test, y_test) = rows([1960, 40]), rows([980, 20])
    condensed = tiny(50, **STILL).fit_transform(X, y)
    assert_allclose(condensed.priors, [0.98, 0.02])
    assert (condensed.y == 1).sum() >= 4
    plain = LDTClassifier(**READOUT).fit(condensed)
    assert 0.005 < plain.predict_proba(X_test)[:, 1].mean() < 0.05
    weighted = LDTClassifier(class_weight="balanced", **READOUT).fit(condensed)
    recalls = [recall_score(y_test, model.predict(X_test)) for model in (plain, weighted)]
    assert recalls[1] > max(0.6, recalls[0] + 0.2)


@pytest.mark.parametrize("n_series", [12, "auto"])
def test_no_group_is_both_condensed_and_held_out(tiny, waves, n_series):
    (X, y), groups = waves(200), np.arange(200) // 10
    condensed = tiny(n_series, **STILL).fit_transform(X, y, groups=groups.astype(str))
    used, held = (
        set(groups[nearest(rows, X)]) for rows in (condensed.X, condensed.scoring_sample[0])
    )
    assert len(held) == 2 and not used & held


def test_overlapping_windows_stay_on_one_side_without_groups(tiny):
    recordings = np.random.default_rng(0).normal(size=(20, 132))
    X = np.lib.stride_tricks.sliding_window_view(recordings, 24, 1)[:, ::12].reshape(-1, 24)
    condensed = tiny(100, **STILL).fit_transform(X, np.arange(200) // 10 % 2)
    assert len(held := condensed.scoring_sample[0]) and not np.isin(held, condensed.X).any()


def test_values_keep_their_range_their_steps_and_their_type(tiny, waves):
    X, y = waves(80, channels=3, noise=0.5)
    X[:, 0], X[:, 1], X[:, 2] = (
        (50 + 60 * X[:, 0]).clip(0, 100),
        3 + 2 * (X[:, 1] > 0),
        np.round(9 + 2 * X[:, 2]),
    )
    options = TASK_ONLY | {"learning_rate": 0.5, "max_steps": 4}
    for condenser in (
        tiny(**options),
        tiny(movement="free", **options),
        CoresetCondenser(6, method="kmeans", random_state=0),
    ):
        series = condenser.fit(X.astype(np.float32), y).X_condensed_
        assert (series.dtype, condenser.n_real_rows_) == (np.float32, 0)
        assert 0 <= series[:, 0].min() < series[:, 0].max() <= 100
        assert set(series[:, 1].flat) == {3, 5}
        assert_array_equal(series[:, 2], series[:, 2].round())
    assert tiny().fit(X, y).X_condensed_.dtype == np.float64


def test_a_stretch_that_holds_one_value_does_not_move(tiny, waves):
    X, y = waves(40, noise=0.5)
    X[..., 5:10] = np.linspace(-0.5, 0.5, 40)[:, None, None]
    series = tiny(**TASK_ONLY).fit(X, y).X_condensed_
    start = X[nearest(series, X)]
    assert_allclose(series[..., 5:10], start[..., 5:10], atol=1e-6)
    assert np.abs(series - start)[..., 10:].mean() > 1e-3


@pytest.mark.parametrize("value", [-9999, 1e12, 9.97e36])
def test_one_bad_value_touches_no_other_series(tiny, waves, value):
    X, y = waves(60, noise=0.3)
    clean = X.copy()
    X[7, 0, 3] = value
    series = tiny(12, **TASK_ONLY | {"max_steps": 10}).fit(X, y).X_condensed_
    others = series[nearest(series, clean) != 7]
    assert clean.min() <= others.min() and others.max() <= clean.max()
    assert np.abs(others - clean[nearest(others, clean)]).max() < 0.6


def test_heavy_tailed_amplitudes_are_evened_for_other_models_and_kept_for_ours(
    tiny, waves, tmp_path
):
    X, y = waves(400, classes=4, noise=0.5)
    X *= np.exp(np.random.default_rng(1).normal(0, 2, (400, 1, 1)))
    condenser = tiny(12, allocation="proportional", **TASK_ONLY)
    condensed = condenser.fit_transform(X[:200], y[:200])
    sizes = np.linalg.norm(condensed.X, axis=(1, 2)).reshape(4, 3)  # A row for each class.
    assert_allclose(sizes / sizes[0], 1, rtol=1e-3)
    assert_allclose(np.log(sizes[0] / sizes[0, 0]), [0, -2.6, 2.6], atol=0.3)
    assert np.log(np.linalg.norm(condensed.unevened(), axis=(1, 2))).std() > 1
    neighbour = KNeighborsClassifier(1).fit(condensed.X[:, 0], condensed.y)
    assert neighbour.score(X[200:, 0], y[200:]) > 0.95
    condensed.save(tmp_path / "set.npz")
    loaded = CondensedSet.load(tmp_path / "set.npz")
    assert LDTClassifier(**READOUT).fit(loaded).score(X[200:], y[200:]) > 0.9
    assert condenser.partial_fit(X[200:], y[200:]).amplitudes_.shape == (12,)
    real = CoresetCondenser(8, method="herding", random_state=0).fit(X, y).X_condensed_
    assert_array_equal(real, X[nearest(real, X)])


def test_static_features_and_lengths_survive(tiny, waves):
    X, y = waves(160)[0], np.arange(160) // 2 % 2
    frame = case_frame(X, site=np.array(["north", "south"])[y], age=np.arange(160.0) % 7)
    ragged = [
        row[:, : 14 + 10 * label]
        for row, label in zip(np.random.default_rng(0).normal(size=X.shape), y, strict=True)
    ]
    for cases in frame, ragged:
        pipe = make_pipeline(tiny(10), LDTClassifier(**READOUT)).fit(cases[:120], y[:120])
        assert pipe.score(cases[120:], y[120:]) > 0.95
        assert pipe[0].partial_fit(cases[120:], y[120:]).static_condensed_.shape[0] == 10


@pytest.fixture(scope="module")
def measured():
    """Waves of any phase, and a number that grows with their amplitude."""
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 3, (300, 1))
    X = size * np.sin(np.arange(24) + rng.uniform(0, 7, (300, 1))) + rng.normal(0, 0.1, (300, 24))
    return X, 100 + 5 * size[:, 0]


@pytest.mark.parametrize("task", ["auto", "regression"])
def test_a_pipeline_with_a_regressor(tiny, measured, task):
    X, y = measured
    pipe = make_pipeline(tiny(20, task=task), LDTRegressor(**READOUT)).fit(X[:200], y[:200])
    assert pipe.score(X[200:], y[200:]) > 0.95
    assert (pipe[0].y_condensed_.shape, pipe[0].soft_labels_.shape) == ((20,), (20, 1))
    assert pipe[0].report_.query("chosen")["condensed"].item() > 0.9
    assert pipe[0].partial_fit(X[200:], y[200:]).y_condensed_.shape == (20,)


def test_several_targets_and_every_kind_of_condenser(tiny, measured):
    X, y = measured[0], np.stack([measured[1], -measured[1]], 1)
    for condenser in (
        tiny(20),
        *(CoresetCondenser(20, method=m, random_state=0) for m in ("herding", "kmeans")),
    ):
        model = TrainOnCondensed(LDTRegressor(**READOUT), condenser).fit(X[:200], y[:200])
        assert model.condenser_.source_.task == "regression"
        assert_allclose(model.condenser_.y_condensed_.sum(1), 0, atol=1e-3)
        assert model.score(X[200:], y[200:]) > 0.5


def test_static_features_inform_a_regressor_of_two_targets(tiny, waves, monkeypatch):
    monkeypatch.setattr("sktsdc.nn.readout.TUNING_STEPS", 10)  # to find the feature that counts
    X, site = waves(80)[0], np.arange(80) // 2 % 2
    frame, y = case_frame(X, site=np.array(["north", "south"])[site]), np.c_[site + 0.5, -site]
    assert make_pipeline(tiny(12), LDTRegressor(**READOUT)).fit(frame, y).score(frame, y) > 0.9


def test_one_number_a_series_serves_a_forecaster_too(tiny, measured):
    X, y = measured
    forecaster = TSFEForecaster(max_steps=2, depth=1, random_state=0)
    assert make_pipeline(tiny(20), forecaster).fit(X, y).predict(X).shape == y.shape
    past, future = make_windows(np.sin(np.arange(200) / 5), 16, 1)
    assert tiny().fit(past, future[:, 0]).task_ == "forecasting"
    model = TrainOnCondensed(Ridge(), CoresetCondenser(10))
    assert clone(model).fit(X, y).condenser_.task_ == "regression"
    assert model.fit(past, future).condenser_.task_ == "forecasting"


def test_forecasting_settings_are_refused_beside_labels(tiny, waves):
    with pytest.raises(ValueError, match=r"lookback.*make_segments"):
        tiny(lookback=8).fit(*waves())


def test_the_report_is_drawn_beside_random_rows_and_all_the_data(tiny, waves):
    report = tiny(20, **STILL).fit(*waves(200, noise=2)).report_
    ax = plot_budget(report, ax=Figure().subplots())
    assert set(ax.get_legend_handles_labels()[1]) == {"condensed", "random", "all data", "chosen"}
    drawn = {line.get_label(): line.lines[0].get_ydata() for line in ax.containers}
    assert_allclose(np.array(drawn["condensed"], float), report["condensed"])
    assert_allclose(np.array(drawn["random"], float), report["random"])


def test_a_set_without_its_scoring_sample_still_gives_calibrated_probabilities(tiny):
    y = np.arange(3000) % 2
    X = np.random.default_rng(0).normal(0.4 * y[:, None], size=(3000, 12))
    condensed = tiny(30, **STILL).fit(X[:2000], y[:2000]).condensed_set_
    shares = LDTClassifier(**READOUT).fit(condensed).predict_proba(X[2000:])
    accuracy = np.mean(shares.argmax(1) == y[2000:])
    assert accuracy > 0.65
    assert_allclose(shares.max(1).mean(), accuracy, atol=0.06)


def test_only_auto_leaves_a_large_set_unmoved(tiny, waves, monkeypatch):
    monkeypatch.setattr("sktsdc.condensation.optimising.AUTO_MOVED", 49)
    monkeypatch.setattr("sktsdc.condensation.optimising.MOST_STEPS", 2)
    fits = (tiny(n, max_steps=None, **TASK_ONLY).fit(*waves(200)) for n in ("auto", 50))
    assert [(len(each.X_condensed_), each.n_real_rows_) for each in fits] == [(50, 50), (50, 0)]


@pytest.mark.parametrize(("groups", "winner"), [(None, 1), (np.arange(5000) // 100, 0)])
def test_a_slight_lead_overturns_moving_on_many_rows_but_not_on_few_subjects(
    waves, groups, winner, monkeypatch
):
    with seeded(0):
        data = CaseInput(*waves(5000), None, None, torch.device("cpu"), "test", groups)
        problem = data.problem(4, hold_out=True)
        judge, rows = Judge(problem), np.arange(4)
        marks = np.ones((3, 5, len(judge.weights)))
        marks[0, :, :11], marks[1:, :, 11:20] = 0, 0  # The moved set misses two rows more.
        answers = iter(marks)
        monkeypatch.setattr(judge, "students", lambda *_: next(answers))
        sets = [Candidate(problem.x[rows], rows) for _ in marks]
        assert judge.best(sets, evened=False).x is sets[winner].x


def test_in_a_stream_an_easy_old_class_keeps_its_share_of_the_series(tiny, waves):
    X, y = waves(400, classes=4, noise=2)
    X[y < 2] = waves(400, classes=4, noise=0.01)[0][y < 2]
    condenser = tiny(20, keep_best=False, **STILL)
    assert np.bincount(condenser.fit(X, y).y_condensed_)[:2].max() < 5
    condenser.fit(X[y < 2], y[y < 2]).partial_fit(X[y > 1], y[y > 1])
    assert np.bincount(condenser.y_condensed_).tolist() == [5] * 4
