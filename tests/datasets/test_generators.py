import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

from sktsdc.datasets import make_classification_series, make_forecasting_frame


def test_classification_series_are_balanced_and_seeded():
    X, y = make_classification_series(30, 2, 40, 3, random_state=0)
    assert X.shape == (30, 2, 40) and np.bincount(y).tolist() == [10, 10, 10]
    assert_array_equal(X, make_classification_series(30, 2, 40, 3, random_state=0)[0])
    assert not np.allclose(X, make_classification_series(30, 2, 40, 3, random_state=1)[0])


def test_fifty_rows_lose_clearly_to_a_thousand():
    X, y = make_classification_series(1400, random_state=0)
    few, many = (
        KNeighborsClassifier(1).fit(X[:n, 0], y[:n]).score(X[1000:, 0], y[1000:])
        for n in (50, 1000)
    )
    assert many > 0.75 and many - few > 0.15


def test_forecasting_frame_has_a_daily_cycle():
    frame = make_forecasting_frame(1000, random_state=0)
    assert frame.shape == (1000, 3) and frame.index.freqstr == "h"
    assert (frame.diff(24).std() < frame.diff(12).std()).all()
    assert frame.equals(make_forecasting_frame(1000, random_state=0))


def test_several_series_come_in_the_long_form():
    long = make_forecasting_frame(20, 1, freq="MS", n_series=3, random_state=0)
    assert long.columns.tolist() == ["unique_id", "ds", "y"]
    assert long.groupby("unique_id").size().tolist() == [20, 20, 20]


@pytest.mark.parametrize("make", [make_classification_series, make_forecasting_frame])
def test_empty_sizes_are_refused(make):
    with pytest.raises(ValueError, match="n_channels=0"):
        make(n_channels=0)
