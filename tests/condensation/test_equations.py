"""Each formula against a direct calculation."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_ridge import KernelRidge

from sktsdc.condensation.matching import losses
from sktsdc.condensation.selection import centres, herding, k_center, medoids, random_rows, turns
from sktsdc.condensation.tasks.closed_form import kernel_ridge, squared_distances

pytestmark = pytest.mark.usefixtures("fixed_seed")


def allocate(mass, available, budget, balanced):
    shares = (mass > 0) * 1.0 if balanced else mass
    return np.bincount(turns(shares, available, budget), minlength=len(mass))


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def cosine(a, b):
    return float((a * b).sum() / np.sqrt(float((a * a).sum() * (b * b).sum())))


def moving_average(h, window):
    patches = np.arange(h.shape[-2])
    near = (patches[:, None] + np.arange(window) - window // 2).clip(0, patches[-1])
    return h[..., near, :].mean(-2)


@pytest.mark.parametrize("shape", [(3, 9, 4), (3, 2, 9, 4), (1, 2, 4)])
def test_the_trend_is_a_padded_moving_average_and_the_season_is_the_rest(shape):
    h = normal(*shape)
    trend, seasonal = losses.series_decomposition(h, 5)
    assert_allclose(trend, moving_average(h, 5))
    assert_allclose(seasonal, h - moving_average(h, 5), atol=1e-12)


def test_the_frequency_loss_is_minus_both_cosines_averaged_over_operators_and_shared_groups():
    real, own = normal(3, 2, 4, 9), normal(3, 2, 4, 9)  # operators, trend or season, groups
    shared = torch.tensor([True, False, True, True])
    pairs = zip(real[:, :, shared].flatten(0, 2), own[:, :, shared].flatten(0, 2), strict=True)
    total = sum(cosine(a, b) for a, b in pairs)
    assert losses.frequency_matching_loss(real, own, shared) == pytest.approx(-total / 9)
    assert losses.frequency_matching_loss(real, 2 * real, shared) == pytest.approx(-2)


def test_a_groups_frequencies_are_its_mean_trend_and_its_mean_seasonal_amplitudes():
    h, groups = normal(5, 9, 2), torch.tensor([0, 1, 0, 0, 1])
    h[4] = -h[1]  # Their seasonal parts would cancel in a mean.
    trends, seasons = losses.frequencies(h, torch.eye(2).double()[groups])
    for k in 0, 1:
        trend = moving_average(h[groups == k], losses.TREND_PATCHES)
        amplitudes = np.abs(np.fft.rfft((h[groups == k] - trend).numpy(), axis=1))
        assert_allclose(trends[k], trend.mean(0).flatten(), atol=1e-12)
        assert_allclose(seasons[k], amplitudes.mean(0).flatten(), atol=1e-4)


def test_the_trajectory_loss_is_the_distance_left_over_the_distance_at_the_start():
    student, start, target = torch.tensor([[1.0, 3], [4, 5], [1, 1]])
    assert losses.trajectory_matching_loss(student, start, target) == pytest.approx(4 / 25)


def test_the_curriculum_goes_from_similar_to_dissimilar_whatever_the_lengths():
    taken = torch.tensor([[-1.0, 0], [50, 50], [0.1, 0], [0, 1]])
    assert losses.curriculum_order(torch.tensor([[1.0, 0]] * 4), taken).tolist() == [2, 1, 3, 0]


def test_the_gradient_loss_compares_each_output_unit_and_skips_biases():
    real, own = ([normal(3, 4), normal(3), normal(2, 5)] for _ in range(2))
    units = [1 - cosine(a, b) for i in (0, 2) for a, b in zip(real[i], own[i], strict=True)]
    assert losses.gradient_matching_loss(real, own) == pytest.approx(np.mean(units))


def test_the_spectrum_is_each_channels_mean_periodogram():
    x = normal(20, 2, 12)
    power = (np.abs(np.fft.rfft(x.numpy())) ** 2).mean(0) / 12
    assert_allclose(losses.log_spectrum(x), np.log(power), atol=1e-3)


def test_kernel_ridge_equals_scikit_learns():
    x, y, new = normal(8, 3), normal(8, 2), normal(5, 3)
    own, across = (torch.exp(-0.3 * squared_distances(rows, x)) for rows in (x, new))
    reference = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.3).fit(x.numpy(), y.numpy())
    assert_allclose(kernel_ridge(own, across, y, 0.1), reference.predict(new.numpy()))


def test_herding_adds_the_row_that_brings_the_mean_closest():
    features, weights = normal(30, 4).numpy(), torch.rand(30).double().numpy()
    mean, taken = weights @ features / weights.sum(), []
    for _ in range(8):
        free = set(range(30)) - set(taken)
        taken.append(min(free, key=lambda i: np.linalg.norm(features[[*taken, i]].mean(0) - mean)))
    assert herding(features, weights, 8).tolist() == taken


def test_k_center_starts_in_the_middle_and_adds_the_farthest_row():
    features = normal(30, 4).numpy()
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    taken = [np.linalg.norm(features - features.mean(0), axis=1).argmin()]
    for _ in range(7):
        taken.append(distances[taken].min(0).argmax())
    assert k_center(features, np.ones(30), 8).tolist() == taken


def test_centres_are_weighted_cluster_means_and_medoids_their_nearest_rows():
    features, weights = np.array([[0.0], [1], [2], [100], [104]]), np.array([1.0, 1, 1, 1, 3])
    assert_allclose(np.sort(centres(features, weights, 2).ravel()), [1, 103])
    assert sorted(medoids(features, weights, 2)) == [1, 4]


@pytest.mark.parametrize("pick", [random_rows, herding, k_center, medoids])
def test_no_row_is_picked_twice_even_if_all_are_equal(pick):
    assert sorted(pick(np.ones((5, 3)), np.ones(5), 5)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("mass", "available", "balanced", "expected"),
    [
        ([60, 30, 10], [60, 30, 10], False, [6, 3, 1]),
        ([980, 10, 10], [980, 10, 10], False, [8, 1, 1]),
        ([90, 10], [90, 10], True, [5, 5]),
        ([98, 2], [98, 2], True, [8, 2]),
        ([90, 10], [3, 50], False, [3, 7]),
        ([5, 0, 5], [20, 0, 20], True, [5, 0, 5]),
    ],
)
def test_ten_series_are_split_by_mass_or_evenly(mass, available, balanced, expected):
    assert_array_equal(allocate(np.array(mass), np.array(available), 10, balanced), expected)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.integers(1, 50), min_size=1, max_size=8), st.integers(8, 99), st.booleans())
def test_an_allocation_spends_the_budget_and_loses_no_class(counts, budget, balanced):
    counts = np.array(counts)
    quotas = allocate(counts.astype(float), counts, budget, balanced)
    assert quotas.sum() == min(budget, counts.sum())
    assert ((quotas >= 1) & (quotas <= counts)).all()
