import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sktsdc import TSFEForecaster
from sktsdc.datasets import make_forecasting_frame
from sktsdc.evaluation import backtest

MODEL = TSFEForecaster(4, lookback=12, depth=1, max_steps=6, random_state=0)
WIDE = make_forecasting_frame(80, 2, random_state=0)
LONG = make_forecasting_frame(80, 1, n_series=3, random_state=0)


def test_each_cutoff_gives_what_a_fit_on_its_past_predicts():
    result = backtest(MODEL, WIDE, n_origins=2, step=3)
    assert list(result) == ["cutoff", "time", "column", "actual", "forecast"]
    assert list(result["cutoff"].unique()) == list(WIDE.index[[-8, -5]])
    for cutoff, rows in result.groupby("cutoff"):
        table, past = rows.pivot(index="time", columns="column"), WIDE[:cutoff]
        expected = clone(MODEL).fit(past).predict(past)
        assert list(table.index) == list(expected.index)
        np.testing.assert_allclose(table["forecast"][list(WIDE)], expected)
        np.testing.assert_array_equal(table["actual"][list(WIDE)], WIDE.loc[table.index])


@pytest.mark.parametrize("refit", [True, False])
def test_nothing_after_a_cutoff_reaches_its_forecast(refit):
    frame = WIDE.copy()
    frame.iloc[-9, 0] = np.nan  # a gap at the first cutoff must not be filled from its future
    changed = frame.copy()
    changed.iloc[-8:] += 100
    first, second = (backtest(MODEL, f, n_origins=2, refit=refit) for f in (frame, changed))
    same = first["forecast"] == second["forecast"]
    assert (same == (first["cutoff"] == frame.index[-9])).all()


def test_long_frames_share_cutoffs_and_skip_series_that_have_ended():
    ended = (LONG["unique_id"] == "series_0") & (LONG["ds"] > WIDE.index[-5])
    frame = LONG[~ended].sample(frac=1, random_state=0).rename(columns={"unique_id": "shop"})
    result = backtest(clone(MODEL).set_params(id_column="shop"), frame, n_origins=2)
    assert result.groupby("cutoff")["shop"].nunique().tolist() == [3, 2]
    joined = result.merge(frame, left_on=["shop", "time"], right_on=["shop", "ds"])
    np.testing.assert_array_equal(joined["y"], result["actual"])


def test_a_pipeline_reads_text_dates_and_blank_rows():
    sheet = WIDE.reset_index().astype({"ds": str}).assign(note="text").reindex(range(82))
    drop = FunctionTransformer(lambda frame: frame.drop(columns="note"))
    result = backtest(make_pipeline(drop, MODEL), sheet, n_origins=1)
    pd.testing.assert_frame_equal(result, backtest(MODEL, WIDE, n_origins=1), check_dtype=False)


def test_a_series_gets_the_default_horizon():
    result = backtest(clone(MODEL).set_params(horizon=None), WIDE["y"], n_origins=1)
    np.testing.assert_array_equal(result["actual"], WIDE["y"][-24:])


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (WIDE, {"n_origins": 19}, "too few"),
        (WIDE, {"step": 0}, "step=0"),
        (WIDE.to_numpy(), {}, "no dates"),
    ],
)
def test_an_impossible_backtest_names_the_cause(frame, settings, message):
    with pytest.raises(ValueError, match=message):
        backtest(MODEL, frame, **settings)
