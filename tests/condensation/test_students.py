"""The closed-form students of classification, and the features that they read."""

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier
from torch.testing import assert_close

from sktsdc.condensation.tasks import closed_form
from sktsdc.condensation.tasks.quantiles import quantiles
from sktsdc.condensation.tasks.random_features import Network, Rocket
from sktsdc.training.batches import by_weight

pytestmark = pytest.mark.usefixtures("fixed_seed")
MAKERS = {"rocket": lambda x: Rocket(x, 32), "network": Network, "quantiles": lambda x: quantiles}


def test_a_rockets_features_are_shares_of_positions_and_ignore_the_level():
    x = torch.randn(40, 2, 400)
    rocket = Rocket(x, 16)
    counts = 16 * rocket(x)
    assert_close(counts, counts.round().clamp(0, 16), atol=1e-3, rtol=0)
    assert counts.mean(1).std() > 3  # Each threshold is another quantile of the responses.
    finest = slice(len(counts) // 4)  # Wider kernels reach the zeros beyond the ends.
    assert (16 * rocket(x + 5) - counts)[finest].abs().mean() < 0.5


@pytest.mark.parametrize("name", MAKERS)
def test_the_features_gradient_points_the_way_that_they_change(name):
    x = torch.randn(40, 2, 32)
    make = MAKERS[name](x)
    probe = torch.randn_like(make(x))
    (slope,) = torch.autograd.grad((make(x.requires_grad_()) * probe).sum(), x)
    step = 0.03 * slope / slope.std()
    rise = ((make(x + step) - make(x - step)) * probe).sum() / (2 * (slope * step).sum())
    assert 0.6 < rise < 1.2


@pytest.mark.parametrize("length", [1, 3, 24, 600])
@pytest.mark.parametrize("name", MAKERS)
def test_flat_series_of_any_length_have_finite_gradients(name, length):
    x = torch.cat([torch.zeros(1, 1, length), torch.ones(1, 1, length), torch.randn(3, 1, length)])
    MAKERS[name](x)(x.requires_grad_()).square().sum().backward()
    assert x.grad.isfinite().all()


def test_the_ridge_students_are_ridges_on_features_standardised_on_the_set():
    own, real, y = 9 * torch.randn(2, 20, 6), 9 * torch.randn(2, 20, 9), torch.randn(6, 2)
    floors = torch.tensor([0, 1e3])[:, None, None]  # each feature alone, and all by one factor
    found = closed_form.ridge_students(own, y, real, floors, torch.tensor([0.3]))[0]
    variances = own[0].var(1, correction=0), own[1].var(1, correction=0).mean()
    for i, variance in enumerate(variances):
        z, scored = ((part[i].T - own[i].mean(1)) / (20 * variance).sqrt() for part in (own, real))
        expected = closed_form.kernel_ridge(z @ z.T + 1, scored @ z.T + 1, y, 0.3)
        assert_close(found[i], expected, atol=5e-3, rtol=0)


def test_each_forest_learns_a_checkerboard_from_its_own_columns_in_any_units():
    points = torch.rand(2, 500, 2) * 2 - 1
    codes = (points[0].prod(1) > 0).long()
    points = points * torch.tensor([1, 30]) + 5
    scores = closed_form.forest_students(
        points[:, :100], torch.eye(2)[codes[:100]], points[:, 100:]
    )
    right = (scores.argmax(2) == codes[100:]).float().mean(1)
    assert right[0] > 0.85 and right[1] < 0.6


def test_positions_are_listed_in_proportion_to_their_weights():
    assert by_weight(np.full(7, 0.1)).tolist() == list(range(7))
    assert by_weight(np.array([3.0, 0, 1]), 8).tolist() == [0] * 6 + [2] * 2


def test_the_scoring_sample_follows_the_weights(tiny, waves, futures):
    for X, y in waves(400), futures(400):
        heavy = np.arange(400) % 3 == 0
        weights = np.where(heavy, 1000, 1)
        sample = tiny(max_steps=0).fit_transform(X, y, weights).scoring_sample[0]
        assert heavy[np.abs(sample[:, None] - X).sum((2, 3)).argmin(1)].mean() > 0.9


def test_a_balanced_set_keeps_serving_a_rare_class(tiny, monkeypatch):
    # The classes differ in level, and the features have to be tuned in full to find that.
    monkeypatch.setattr("sktsdc.nn.readout.TUNING_STEPS", 10)

    def rows(counts):
        y = np.repeat([0, 1], counts)
        return np.random.default_rng(counts[0]).normal(0.6 * y[:, None], size=(len(y), 12)), y

    (X, y), (X_test, y_test) = rows([2000, 40]), rows([300, 300])
    options = {"frequency_weight": 0, "trajectory_weight": 0, "learning_rate": 0.1}
    options |= {"allocation": "balanced", "max_steps": 40, "keep_best": False}

    def recall(seed):
        condenser = tiny(soft_labels=False, random_state=seed, **options).fit(X, y)
        model = KNeighborsClassifier(1).fit(condenser.transform(), condenser.y_condensed_)
        return np.mean(model.predict(X_test[y_test == 1]) == 1)

    assert np.mean([recall(seed) for seed in range(2)]) > 0.7
