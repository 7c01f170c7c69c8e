"""Business series: any scale, short histories, a known future, and honest quantiles."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline
from support.simulated_gpu import other_device

from sktsdc import CondensedSet, CoresetCondenser, TimeDCCondenser, TSFEForecaster, make_windows

pytestmark = pytest.mark.filterwarnings("error")
HORIZON = 7


def forecaster(**options):
    small = {"depth": 1, "width": 4, "heads": 1, "max_steps": 4, "random_state": 0}
    return TSFEForecaster(**{"horizon": HORIZON} | small | options)


def long(values, **columns):
    """A daily frame from arrays of shape (series, days); NaN in `values` leaves a row out."""
    ids, days = np.indices(values.shape).reshape(2, -1)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    columns = {name: np.broadcast_to(each, values.shape).ravel() for name, each in columns.items()}
    frame = pd.DataFrame({"unique_id": ids, "ds": dates, "y": values.ravel(), **columns})
    return frame.dropna(subset="y")


def weekly(n_series, n_days, noise=0.05, seed=0):
    errors = np.random.default_rng(seed).normal(0, noise, (n_series, n_days))
    return 100 * (1 + 0.3 * np.sin(2 * np.pi * np.arange(n_days) / 7) + errors)


def cut(frame):
    """The history; the history and the rows to forecast; and what those really held."""
    future = frame.groupby("unique_id").tail(HORIZON)
    past = frame.drop(future.index)
    return past, pd.concat([past, future.drop(columns="y")]), future["y"].to_numpy()


def relative_error(forecast, actual):
    return np.mean(np.abs(forecast["y"].to_numpy() / actual - 1))


@pytest.fixture(scope="module")
def shops():
    """Each shop's sales rise by its own share on a promotion, which comes at random."""
    rng = np.random.default_rng(1)
    promotion, lift = rng.random((12, 130)) < 0.25, np.linspace(0.3, 1.5, 12)[:, None]
    sales = weekly(12, 130, 0.02) * (1 + lift * promotion) * np.geomspace(0.01, 1e4, 12)[:, None]
    town = np.array(["Oslo", "Rome"] * 6)[:, None]
    return long(sales, deal=np.where(promotion, "yes", "no"), town=town)


@pytest.fixture(scope="module")
def informed(shops):
    return forecaster(known="deal").fit(cut(shops)[0])


def test_rescaling_one_series_changes_no_others_forecast_or_interval():
    values = weekly(6, 60)
    scales = np.array([1e-6, 1, 1, 1, 1, 1e7])[:, None]
    plain, scaled = (
        np.array([each["y"] for each in model.predict_quantiles(frame, [0.05, 0.5, 0.95])])
        for frame in (long(values), long(values * scales))
        for model in [forecaster().fit(frame)]
    )
    assert_allclose(scaled, plain * scales.repeat(HORIZON), rtol=1e-4)


def test_a_wrong_value_in_one_column_changes_no_others_error():
    days = pd.date_range("2024", periods=400)
    frame = pd.DataFrame(weekly(3, 400).T, days, ["a", "b", "c"])
    flawed = frame[:300].copy()
    flawed.iloc[270, 2] = -9999
    clean, found = (
        forecaster(target=target).fit(each).score(frame[300:])
        for each, target in ((frame[:300], None), (flawed, None))
    )
    assert found == pytest.approx(clean, abs=0.005)
    model = forecaster(target="a").fit(flawed)
    assert_allclose(model.predict(flawed[:272]), model.predict(frame[:272]), rtol=0.02)


@pytest.mark.parametrize("value", [-9999, 1e12])
@pytest.mark.parametrize("days", [[-1], [-20, -3], slice(-6, None)], ids=["last", "two", "outage"])
def test_a_wild_value_in_the_lookback_gives_about_the_clean_forecast(value, days):
    values = weekly(3, 100)
    model, flawed = forecaster().fit(long(values)), values.copy()
    flawed[0, days] = value
    assert_allclose(model.predict(long(flawed))["y"], model.predict(long(values))["y"], rtol=0.1)


def test_a_wild_value_in_the_held_out_rows_moves_neither_the_mean_nor_the_interval():
    values = weekly(1, 150)
    flawed = np.where(np.arange(150) == 135, -9999, values)
    clean, found = (
        [each["y"] for each in (model.predict(frame), *model.predict_interval(frame))]
        for frame in (long(values), long(flawed))
        for model in [forecaster(statistic="mean").fit(frame)]
    )
    assert_allclose(found, clean, rtol=0.03)


def test_a_new_level_is_followed_however_far_it_is():
    values = weekly(3, 100)
    shifted = values * np.where(np.arange(100) < 86, 1, 100)
    assert forecaster().fit(long(values)).predict(long(shifted))["y"].min() > 1000


def test_a_cycle_that_began_in_the_newest_fifth_is_learnt():
    steps = np.arange(1012)
    values = np.random.default_rng(0).normal(50, 0.5, 1012) + 5 * np.sin(steps) * (steps > 810)
    series = pd.Series(values, pd.date_range("2024", periods=1012, freq="h"))
    forecast = forecaster(horizon=12, lookback=36).fit(series[:1000]).predict(series[:1000])
    assert np.abs(forecast - series[1000:]).mean() < 1


def test_short_and_new_series_get_forecasts_and_wider_intervals():
    values = weekly(8, 100 + HORIZON)
    values[6, :90], values[7, :99] = np.nan, np.nan
    past, _, actual = cut(long(values))
    model = forecaster().fit(past[past["unique_id"] < 7])
    assert model.lookback_ > 10
    errors = np.abs(model.predict(past)["y"] / actual - 1).to_numpy().reshape(8, -1).mean(1)
    assert errors[:7].max() < 0.12
    assert_allclose(model.predict(past)["y"][-HORIZON:], values[7, 99], rtol=0.1)
    lower, upper = model.predict_interval(past)
    widths = (upper["y"] - lower["y"]).to_numpy().reshape(8, -1).mean(1)
    assert widths[7] > 2 * widths[:6].max()


def test_a_constant_series_is_continued_exactly():
    values = weekly(4, 60)
    values[0], values[1] = 0.1, 0
    frame = long(values)
    assert forecaster().fit(frame).predict(frame)["y"][:14].tolist() == [0.1] * 7 + [0] * 7


def test_the_known_future_is_used_with_each_series_own_effect(shops, informed):
    past, X, actual = cut(shops)
    assert relative_error(informed.predict(X), actual) < 0.04
    assert relative_error(forecaster().fit(past.drop(columns="deal")).predict(past), actual) > 0.1
    shuffled = X.sample(frac=1, random_state=0)[X.columns[::-1]]
    assert_frame_equal(pickle.loads(pickle.dumps(informed)).predict(shuffled), informed.predict(X))
    assert informed.score(shops) > 0.99


def test_an_effect_that_adds_is_found_in_one_series_that_can_be_negative():
    heat = np.random.default_rng(0).normal(size=(1, 207))
    past, X, actual = cut(long(weekly(1, 207, 0.002) - 100 + 20 * heat, heat=heat))
    forecast = forecaster(known=["heat"]).fit(past).predict(X)
    assert np.abs(forecast["y"] - actual).mean() < 1


def test_a_missing_or_short_future_names_the_series_and_the_column(shops, informed):
    past, X, _ = cut(shops)
    with pytest.raises(ValueError, match=r"Series 0 .* 'deal' .* step 1 .*add 7 rows"):
        informed.predict(past)
    with pytest.raises(ValueError, match=r"Series 11 .* 'deal' for 2024-05-09.* step 7"):
        informed.predict(X[:-1])
    with pytest.raises(ValueError, match=r"known columns \['deal'\].*dated frame"):
        informed.predict(np.zeros((1, 3, informed.lookback_)))


def test_an_update_keeps_the_known_columns_and_takes_an_unseen_level(shops, informed):
    _, X, actual = cut(shops.assign(town="Bern"))
    updated = pickle.loads(pickle.dumps(informed)).partial_fit(cut(shops)[0])
    assert relative_error(updated.predict(X), actual) < 0.04


def test_a_static_feature_tells_what_the_history_cannot():
    rises = np.arange(60)[:, None] % 2
    values = weekly(60, 21, 0.02)[:, :1] + np.where(rises, 3, -3) * np.arange(21)
    values += np.random.default_rng(1).normal(0, 8, values.shape)
    frame = long(values, kind=np.where(rises, "up", "down"))
    model = forecaster(lookback=3, horizon=5, max_steps=80, learning_rate=0.02).fit(frame)
    up, down = (model.predict(frame.assign(kind=kind))["y"] for kind in ("up", "down"))
    assert (up - down).mean() > 8


def test_the_calendar_is_read_only_where_it_helps():
    days = pd.date_range("2022", periods=500)
    noise = np.random.default_rng(0).normal(50, 1, 500)
    monthly = pd.Series(noise + 6 * np.cos(2 * np.pi * (days.day - 1) / days.days_in_month), days)
    model = forecaster(lookback=4, horizon=14).fit(monthly[:-14])
    dateless = forecaster(horizon=14).fit(*make_windows(monthly[:-14], 4, 14))
    errors = model.predict(monthly[:-14]), dateless.predict(monthly.to_numpy()[None, -18:-14])[0]
    with_calendar, without = (np.abs(each - monthly[-14:]).mean() for each in errors)
    assert with_calendar < 0.7 * without
    assert model.net_.module_.has_future
    assert not forecaster(lookback=4).fit(pd.Series(noise, days)).net_.module_.has_future


@pytest.fixture(scope="module")
def spares():
    """Mostly zeros, with a long tail."""
    rng = np.random.default_rng(0)
    demand = rng.poisson(rng.uniform(2, 6, (300, 1)), (300, 47)) * (rng.random((300, 47)) < 0.3)
    past, _, actual = cut(long(demand.astype(float)))
    return forecaster(max_steps=60, learning_rate=0.02).fit(past), past, actual


def test_the_median_of_rare_demand_is_zero_and_the_mean_adds_up(spares):
    model, past, actual = spares
    assert (model.predict(past)["y"] == 0).mean() > 0.9
    mean = pickle.loads(pickle.dumps(model)).set_params(statistic="mean").predict(past)["y"]
    assert mean.sum() == pytest.approx(actual.sum(), rel=0.1)


def test_the_mean_does_not_add_again_what_the_final_model_has_learnt(monkeypatch):
    """Promotions have lately grown stronger, so the trial forecasts them too low."""
    rng = np.random.default_rng(0)
    deal = rng.random((60, 111)) < 0.2
    lift = np.where(deal, np.where(np.arange(111) < 70, 3, 6), 1)
    past, X, actual = cut(long(100 * lift * rng.lognormal(0, 0.3, deal.shape), deal=deal))
    model = forecaster(known="deal", statistic="mean")
    assert model.fit(past).predict(X)["y"].sum() == pytest.approx(actual.sum(), rel=0.07)
    bounds = [each["y"] for each in model.predict_interval(X)]
    monkeypatch.setattr("sktsdc.forecasting.fitting.rescale_mean", lambda sizes, factors: None)
    assert model.fit(past).predict(X)["y"].sum() > 1.1 * actual.sum()
    assert_allclose([each["y"] for each in model.predict_interval(X)], bounds, rtol=1e-4)


def test_an_update_keeps_the_zeros(spares):
    model, past, _ = spares
    updated = pickle.loads(pickle.dumps(model)).set_params(max_steps=4).partial_fit(past)
    assert (updated.predict(past)["y"] == 0).mean() > 0.9


def test_a_fit_with_every_kind_of_column_runs_on_another_device(shops):
    past, X, actual = cut(shops.assign(size=shops["unique_id"], visits=shops["y"]))
    with other_device() as device:
        model = forecaster(known="deal", lookback=42, device=device).fit(past).partial_fit(past)
        forecast, (lower, _) = model.predict(X), model.predict_interval(X)
    assert relative_error(forecast, actual) < 0.06
    assert (lower["y"] < forecast["y"]).all()


def test_quantiles_are_ordered_never_negative_and_as_skewed_as_the_errors(spares):
    model, past, actual = spares
    low, median, high, top = (
        each["y"] for each in model.predict_quantiles(past, [0.05, 0.5, 0.9, 0.97])
    )
    assert ((low == 0) & (low <= median) & (median < high) & (high < top)).mean() > 0.99
    assert min(low.min(), median.min()) == 0
    assert_allclose([(actual <= high).mean(), (actual <= top).mean()], [0.9, 0.97], atol=0.02)
    assert median.equals(model.predict(past)["y"])
    assert low.equals(model.predict_interval(past, 0.9)[0]["y"])


def test_small_and_large_series_and_noisy_weekdays_are_covered_alike():
    rng = np.random.default_rng(0)
    noise = np.where(np.arange(91) % 7 == 5, 12, 2) * rng.normal(size=(300, 91))
    scales = np.geomspace(1e-3, 1e6, 300)[:, None]
    past, _, actual = cut(long((weekly(300, 91, 0) + noise) * scales))
    lower, upper = forecaster().fit(past).predict_interval(past)
    covered = ((lower["y"] <= actual) & (actual <= upper["y"])).to_numpy()
    assert_allclose(covered.reshape(4, -1).mean(1), 0.9, atol=0.05)
    assert covered.reshape(-1, HORIZON).mean(0).min() > 0.8


def test_one_short_series_gets_intervals():
    past, _, actual = cut(long(weekly(1, 49)))
    lower, upper = forecaster().fit(past).predict_interval(past)
    assert ((lower["y"] <= actual) & (actual <= upper["y"])).mean() > 0.8
    assert (upper["y"] - lower["y"]).mean() < 60


def test_one_negative_value_does_not_lift_the_floor_but_a_signed_series_has_none():
    falling = np.linspace(60, 1, 60) * np.ones((6, 1)) + weekly(6, 60, 0.003) / 100
    falling[0, 3] = -2
    frame = long(falling)
    assert forecaster().fit(frame).predict_interval(frame)[0]["y"].min() == 0
    signed = long(falling - 30)
    assert forecaster().fit(signed).predict(signed)["y"].max() < -20


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: model.predict_quantiles(X, [0.5, 90]), "between 0 and 1"),
        (lambda model, X: model.predict_quantiles(X, []), "between 0 and 1"),
        (lambda model, X: model.predict_interval(X, 90), "no probability"),
        (lambda model, X: model.predict_interval(X, 1 - 1e-9), "out of reach"),
        (lambda model, X: forecaster(statistic="mode").fit(X), "median"),
    ],
)
def test_impossible_requests_are_refused(spares, call, message):
    with pytest.raises(ValueError, match=message):
        call(*spares[:2])


QUICK = {"horizon": HORIZON, "known": "deal", "random_state": 0}
QUICK_TIMEDC = QUICK | {"teacher_steps": 4, "depth": 1, "width": 4, "heads": 1, "n_experts": 1}


@pytest.mark.usefixtures("quick_condensers")
@pytest.mark.parametrize(
    "condenser",
    [
        TimeDCCondenser(400, **QUICK_TIMEDC),
        TimeDCCondenser(100, max_steps=3, **QUICK_TIMEDC),
        CoresetCondenser(200, **QUICK),
    ],
    ids=["relabelled", "moved", "coreset"],
)
def test_a_condensed_panel_keeps_every_scale_and_the_known_future(shops, condenser, tmp_path):
    past, X, actual = cut(shops)
    pipeline = make_pipeline(condenser, forecaster(horizon=None)).fit(past)
    assert relative_error(pipeline.predict(X), actual) < 0.05
    condenser.condensed_set_.save(tmp_path / "set.npz")
    stored = CondensedSet.load(tmp_path / "set.npz")
    assert relative_error(forecaster().fit(stored).predict(X), actual) < 0.05
    sales, deal, town = stored.X.transpose(1, 0, 2)
    assert 0.25 < np.mean(np.nanmean(sales, 1) < 1000) < 0.75
    assert set(deal[:, -1]) == set(town[:, -1]) == set(stored.future[:, 0].ravel()) == {0, 1}
    assert np.nanmin(sales) >= 0
    condenser.partial_fit(past)
    assert condenser.future_condensed_.shape == stored.future.shape


@pytest.mark.parametrize(("n_series", "n_days", "size"), [(1, 2000, 50), (40, 200, 664)])
def test_the_automatic_size_suits_the_frame(n_series, n_days, size):
    frame = long(weekly(n_series, n_days))
    assert len(CoresetCondenser(horizon=7, lookback=28).fit(frame).X_condensed_) == size


def test_a_long_series_is_condensed_to_fewer_values_than_it_has():
    frame = pd.DataFrame(weekly(8, 1500).T, pd.date_range("2020", periods=1500))
    stored = CoresetCondenser(horizon=28, lookback=56).fit(frame).condensed_set_
    assert 0.9 < (stored.X.size + stored.y.size + stored.future.size) / frame.size < 1
