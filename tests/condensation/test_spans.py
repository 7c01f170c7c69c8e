"""The teacher's choice of rows and its labels, against direct calculations."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close

from sktsdc.condensation.spans import LOGIT_PENALTY, Span, greedy
from sktsdc.condensation.tasks.students import kernel_ridge
from sktsdc.nn.readout import LABEL_PENALTY, LABEL_SHARPNESS

pytestmark = pytest.mark.usefixtures("fixed_seed")
PENALTY = 0.2


@pytest.fixture
def rows():
    """Features, one-hot labels and weights of 60 rows, of which the first 15 are candidates."""
    z = torch.randn(60, 25) / 5
    return z, torch.eye(3)[(z[:, :3] + 0.1 * torch.randn(60, 3)).argmax(1)], torch.rand(60) + 0.5


def span_of(z, y, weights):
    return Span(z @ z[:15].T, z[:15] @ z[:15].T, y, weights, PENALTY)


def test_each_chosen_row_is_the_one_that_lowers_both_students_errors_most(rows):
    z, y, weights = rows
    span = span_of(*rows)

    def error(chosen):
        kernel = z @ z[chosen].T + 1
        own = kernel_ridge(kernel[chosen], kernel, y[chosen] - span.level, PENALTY) + span.level
        fit = span.fit(torch.tensor(chosen), classes=False)
        size = (z[chosen].T @ fit.dual).square().sum()
        return weights @ ((own - y).square() + (fit.scores - y).square()).sum(1) + PENALTY * size

    expected = []
    for _ in range(8):
        others = [row for row in range(15) if row not in expected]
        expected.append(min(others, key=lambda row: error([*expected, row])))
    assert greedy(span, y[:15], y[:15].argmax(1), np.full(8, -1)).tolist() == expected


def test_wanted_classes_are_taken_while_they_last_and_no_row_twice(rows):
    codes = rows[1][:15].argmax(1)
    chosen = greedy(span_of(*rows), rows[1][:15], codes, np.full(15, 2))
    assert (codes[chosen][: int((codes == 2).sum())] == 2).all()
    assert sorted(chosen.tolist()) == list(range(15))


@pytest.mark.parametrize("classes", [False, True])
def test_a_ridge_on_the_solved_labels_predicts_what_the_span_does(rows, classes):
    z = rows[0]
    fit = span_of(*rows).fit(slice(None), classes)
    kernel = z @ z[:15].T
    learnt = kernel_ridge(kernel[:15], kernel, fit.labels - fit.level, LABEL_PENALTY) + fit.level
    assert_close(learnt, fit.scores, atol=1e-4, rtol=0)


def test_class_scores_are_those_of_a_logistic_regression_in_the_span(rows):
    z, y, weights = rows
    inside = z @ torch.linalg.qr(z[:15].T).Q
    model = LogisticRegression(C=1 / LOGIT_PENALTY, tol=1e-7, max_iter=1000)
    expected = model.fit(inside.double(), y.argmax(1), weights).predict_proba(inside)
    found = (LABEL_SHARPNESS * span_of(*rows).fit(slice(None), classes=True).scores).softmax(1)
    assert_close(found.double(), torch.from_numpy(expected), atol=0.01, rtol=0)
