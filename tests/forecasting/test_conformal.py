import numpy as np
import pytest
from numpy.testing import assert_allclose

from sktsdc.forecasting.conformal import calibrate, half_widths


@pytest.mark.parametrize(("n", "coverage", "rank"), [(19, 0.9, 18), (19, 0.5, 10), (99, 0.8, 80)])
def test_the_half_width_is_the_conformal_order_statistic(n, coverage, rank):
    errors = (np.arange(1.0, n + 1) * (-1) ** np.arange(n))[:, None, None]
    spread = np.ones_like(errors)
    width = half_widths(calibrate(errors, spread), spread[:1], coverage).item()
    assert rank - 1e-6 <= width <= rank + 1 + 1e-6  # the stored quantiles round up


def test_widths_follow_each_steps_error_and_ignore_gaps():
    errors = np.random.default_rng(0).normal(size=(4000, 1, 2)) * [1, 3]
    errors[::3, 0, 1] = np.nan
    spread = np.ones((4000, 1, 1))
    widths = half_widths(calibrate(errors, spread), spread[:1], 0.95)
    assert_allclose(widths.ravel(), [1.96, 3 * 1.96], rtol=0.05)


def test_a_livelier_window_gets_a_wider_interval():
    calibration = calibrate(np.ones((50, 1, 1)), np.ones((50, 1, 1)))
    widths = half_widths(calibration, np.array([1.0, 4.0])[:, None, None], 0.9)
    assert_allclose(widths.ravel(), [1, 3], rtol=1e-3)


@pytest.mark.parametrize("coverage", [0, 0.96, 90, np.nan])
def test_a_coverage_out_of_reach_is_refused(coverage):
    ones = np.ones((19, 1, 1))
    with pytest.raises(ValueError, match=r"up to 0\.95"):
        half_widths(calibrate(ones, ones), ones, coverage)
