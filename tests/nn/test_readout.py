import pytest
import torch
from torch.testing import assert_close

from sktsdc.nn import readout
from sktsdc.nn.readout import LinearReadout, best_sharpness, leave_one_out, tune_groups

pytestmark = pytest.mark.usefixtures("fixed_seed")
BANDS = {(0, 0): 2, (1, 0): 2}


def problem(n):
    """A pyramid whose second band alone tells two classes apart."""
    labels = torch.arange(n) % 2
    pooled = torch.randn(n, 7, 3, 4)
    pooled[..., 2:] += labels[:, None, None, None]
    return pooled, torch.eye(2)[labels]


def fitted(pooled, targets, weights):
    rows = torch.arange(len(pooled))
    return LinearReadout(4, 2).fit(lambda part: pooled[part], rows, targets, weights, BANDS)


def test_leave_one_out_residuals_equal_refitting_without_the_row():
    x, y, noise = torch.randn(7, 4), torch.randn(7, 2), torch.rand(7) + 0.1
    kernel = x @ x.T
    dual, residuals = leave_one_out(kernel, noise, y)
    assert_close((kernel + noise.diag()) @ dual, y, atol=1e-4, rtol=0)
    for i in range(7):
        rest = torch.arange(7) != i
        others = torch.linalg.solve(kernel[rest][:, rest] + noise[rest].diag(), y[rest])
        assert_close(residuals[i], y[i] - kernel[i, rest] @ others, atol=1e-4, rtol=0)


def test_tuning_favours_the_informative_band():
    pooled, targets = problem(200)
    pooled = (pooled - pooled.mean(0)) / pooled.std(0)
    factors, _ = tune_groups(pooled, targets, torch.ones(200), BANDS)
    assert (factors[..., 2:] > 1.5 * factors[..., :2]).all()


@pytest.mark.parametrize("basis_rows", [40, 12])
def test_the_solution_is_weighted_kernel_ridge_on_the_basis_rows(monkeypatch, basis_rows):
    monkeypatch.setattr(readout, "BASIS_ROWS", basis_rows)
    monkeypatch.setattr(readout, "CHUNK_ROWS", 16)
    monkeypatch.setattr(readout, "tune_groups", lambda *_: (torch.full((7, 3, 4), 0.1), 0.5))
    (pooled, targets), weights = problem(40), torch.rand(40) + 0.5
    first = pooled[:basis_rows]
    x = (0.1 * (pooled - first.mean(0)) * readout.inverse_spread(first)).flatten(1)
    similar = x @ x[:basis_rows].T + 1
    weighted = (similar.T * weights / weights.mean()).double()
    normal = weighted @ similar.double() + 0.5 * similar[:basis_rows]
    expected = similar @ torch.linalg.solve(normal, weighted @ targets.double()).float()
    assert_close(fitted(pooled, targets, weights).scores(pooled), expected, atol=2e-3, rtol=0)


def test_a_second_fit_adds_to_the_first():
    (pooled, targets), rows = problem(40), torch.arange(40)
    model = fitted(pooled, targets, torch.ones(40))
    before = (model.scores(pooled) - targets).square().mean()
    model.fit(lambda part: pooled[part], rows, targets, torch.ones(40), BANDS)
    assert (model.scores(pooled) - targets).square().mean() < before < 0.1


def test_faultless_scores_are_sharpened_more_than_doubtful_ones():
    targets, weights = torch.eye(2).repeat(50, 1), torch.ones(100)
    doubtful = torch.cat([targets[:90], 1 - targets[90:]])
    assert best_sharpness(doubtful, targets, weights) == pytest.approx(2.15, abs=0.15)  # log 9
    assert best_sharpness(targets, targets, weights) == pytest.approx(5.3, abs=0.4)  # log 199


def test_the_gram_matrix_in_blocks_is_the_plain_product(monkeypatch):
    monkeypatch.setattr(readout, "GRAM_ROWS", 4)
    rows = torch.arange(30.0).view(10, 3)
    assert torch.equal(readout.gram(rows), rows @ rows.T)
