"""Wild values are told from what a series really does."""

import numpy as np
import pytest

from sktsdc.data.wild import find_wild

pytestmark = pytest.mark.filterwarnings("error")
SALES = np.random.default_rng(0).normal(100, 10, 40)
RARE = np.where(np.arange(40) % 9 == 0, 1.0, 0)


def changed(series, steps, values):
    series = np.array(series)
    series[steps] = values
    return series


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("series", "steps", "values"),
    [
        (SALES, [0], -9999),
        (SALES, [39], 5432),
        (SALES, [7, 8, 9], -500),
        (SALES, [3, 20, 30], [9.97e36, 1e12, -9999]),
        (SALES, [3, 20, 30], 9999),
        (SALES, range(10, 40), -999.9),
        (SALES * 1e4, [5], -9999),
        (SALES - 100, [5, 30], -9999),
        (0 * SALES, [5], -9999),
        (RARE, [5], 1e6),
        (changed(SALES, [4, 6], np.nan), [5], 1e6),
    ],
)
def test_wild_values_are_found_and_no_others(series, steps, values, dtype):
    windows = np.array([[series, changed(series, steps, values)]], dtype)
    assert np.argwhere(find_wild(windows)).tolist() == [[0, 1, step] for step in steps]


@pytest.mark.parametrize(
    "series",
    [
        pytest.param(changed(SALES, 20, 2500), id="a promotion"),
        pytest.param(changed(SALES[:12], 5, 7000), id="a promotion in a short window"),
        pytest.param(changed(SALES, [9, 20], [8000, 6000]), id="huge promotions"),
        pytest.param(changed(SALES, [9, 20, 31], 8000), id="a regular payment"),
        pytest.param(changed(SALES, [38, 39], [1e6, 1.1e6]), id="a new level"),
        pytest.param(changed(SALES, [38, 39], 9000), id="a new constant"),
        pytest.param(changed(SALES, [5, 20], [0, -150]), id="a closed day and a refund"),
        pytest.param(changed(RARE, 20, 300), id="a large order"),
        pytest.param(changed(0 * SALES, 20, 1e6), id="a first sale"),
        pytest.param(changed(SALES * 90, 20, 9999), id="9999 among its like"),
        pytest.param(changed(-SALES, 20, -99), id="-99 among its like"),
        pytest.param(np.array([1, 2, 90]), id="a launch"),
        pytest.param(np.full(9, np.nan), id="nothing"),
        pytest.param(RARE > 0, id="a flag"),
    ],
)
def test_real_movements_are_kept(series):
    assert not find_wild(series).any()
