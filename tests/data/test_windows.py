import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sktsdc import data

RNG = np.random.default_rng(0)


def read(X, y, **settings):
    settings = {"lookback": None, "horizon": None} | settings
    return data.read_forecasting(X, y, owner="Model", **settings)


def test_make_windows_returns_read_only_views():
    series = np.arange(20).reshape(10, 2)
    X, y = data.make_windows(series, 3, 2, stride=2)
    assert X[1].tolist() == [[4, 6, 8], [5, 7, 9]] and y[1].tolist() == [[10, 12], [11, 13]]
    assert len(X) == 3 and np.shares_memory(X, series) and not y.flags.writeable
    assert data.make_windows(series[:, 0], 3, 2)[0].shape == (6, 3)


@pytest.mark.parametrize(("lookback", "message"), [(9, "at least"), (0, "=0"), (2.5, "=2.5")])
def test_make_windows_refuses_impossible_sizes(lookback, message):
    with pytest.raises(ValueError, match=message):
        data.make_windows(np.arange(10), lookback, 2)


@pytest.mark.parametrize(
    ("stride", "order"),
    [(s, o) for s in (1, 5) for o in ("view", "copy", "reversed", "shuffled")]
    + [(1, "sampled"), (24, "copy")],
)
def test_no_training_value_is_a_validation_target(stride, order):
    time = np.arange(600.0 * stride)
    X, y = data.make_windows(np.c_[time % 2, time], 24, 12, stride=stride)
    shuffled = np.random.default_rng(0).permutation(len(X))
    rows = {"copy": np.arange(len(X)), "reversed": np.arange(len(X))[::-1], "view": slice(None)}
    rows |= {"shuffled": shuffled, "sampled": shuffled[:450]}
    train, held = read(X[rows[order]], y[rows[order]])[0].split(0.2)
    (X_train, y_train), (_, y_held) = train.take(slice(None)), held.take(slice(None))
    assert not np.isin(y_held[:, 1], np.dstack([X_train, y_train])[:, 1]).any()
    assert len(train) > 3.5 * len(held) > 300


def test_independent_rows_are_split_without_a_gap():
    windows, _ = read(RNG.normal(size=(300, 16)), RNG.normal(size=(300, 4)))
    train, held = windows.split(0.2)
    assert (len(train), len(held)) == (240, 60) and held.rows.min() < 100
    assert_array_equal(held.rows, windows.split(0.2)[1].rows)


@pytest.mark.parametrize(("steps", "horizon"), [(150, 4), (460, 200)])
def test_too_few_windows_are_not_split(steps, horizon):
    windows, _ = read(*data.make_windows(np.arange(steps), 10, horizon))
    assert windows.split(0.2) == (windows, None)


def test_take_fills_inputs_only_and_skips_rows_without_targets():
    X = np.array([[[1, np.nan, 3], [4, 5, 6]]] * 3)
    y = np.array([[[np.nan], [np.nan]], [[np.nan], [7]], [[8], [9]]])
    windows, _ = read(X, y)
    assert windows.rows.tolist() == [1, 2]
    inputs, targets = windows.take_channels(np.array([0, 1]), np.array([0, 1]))
    assert_array_equal(inputs, [[1, 2, 3], [4, 5, 6]])
    assert_array_equal(targets, [[np.nan], [9]])


def test_ragged_histories_are_right_aligned():
    windows, source = read([[1, 2], [1, 2, 3, 4]], [3, 5])
    assert windows.take(slice(None))[0][:, 0].tolist() == [[1, 1, 1, 2], [1, 2, 3, 4]]
    history, _ = data.read_history([[1, 2, 3, 4, 5, 6], [7]], source, owner="Model")
    assert_array_equal(history[:, 0], [[3, 4, 5, 6], [np.nan, np.nan, np.nan, 7]])


@pytest.mark.parametrize("shape", [(16,), (16, 6), (16, 3, 6)])
def test_forecasts_are_shaped_like_y_and_never_broadcast(shape):
    X, y = RNG.normal(size=(16, 4, 24)), RNG.normal(size=shape)
    windows, source = read(X, y)
    assert_array_equal(data.read_history(X, source, owner="Model")[1](windows.y), y, strict=True)
    assert len(data.read_scoring(X, y, source, owner="Model")) == 16
    with pytest.raises(ValueError, match="shaped like"):
        data.read_scoring(X, np.ones((16, 2, 6)), source, owner="Model")


def test_conflicts_and_dateless_series_are_refused():
    with pytest.raises(ValueError, match=r"horizon=3.*2 steps"):
        read(np.ones((5, 4)), np.ones((5, 2)), horizon=3)
    with pytest.raises(ValueError, match=r"requires y to be passed.*make_windows"):
        read(np.ones((500, 4)), None)
