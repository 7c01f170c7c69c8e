"""The teacher's choice of rows and its labels, against direct calculations."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close

from sktsdc.condensation.greedy import Learners, greedy
from sktsdc.condensation.spans import LOGIT_PENALTY, Span
from sktsdc.condensation.tasks.closed_form import kernel_ridge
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


def choose(rows, wanted, views=(slice(None),)):
    z, y, weights = rows
    learners = Learners((span_of(z[:, view], y, weights) for view in views), y[:15], len(wanted))
    return greedy(learners, y[:15].argmax(1), np.array(wanted))


def test_each_chosen_row_is_the_one_that_lowers_the_students_errors_most(rows):
    (z, y, weights), views = rows, (slice(10), slice(10, None))
    level = weights @ y / weights.sum()

    def error(chosen, view):
        kernel = z[:, view] @ z[chosen, view].T + 1
        scores = kernel_ridge(kernel[chosen], kernel, y[chosen] - level, PENALTY) + level
        return weights @ (scores - y).square().sum(1)

    expected = []
    for _ in range(8):
        others = [row for row in range(15) if row not in expected]
        expected.append(min(others, key=lambda row: sum(error([*expected, row], v) for v in views)))
    assert choose(rows, [-1] * 8, views).tolist() == expected


def test_wanted_classes_are_taken_while_they_last_and_no_row_twice(rows):
    codes, chosen = rows[1][:15].argmax(1), choose(rows, [2] * 15)
    assert (codes[chosen][: int((codes == 2).sum())] == 2).all()
    assert sorted(chosen.tolist()) == list(range(15))


def test_a_class_that_has_its_share_already_is_not_forced_again(rows):
    codes, free = rows[1][:15].argmax(1), choose(rows, [-1] * 6)
    turn = next(k for k in range(1, 6) if codes[free[k]] != codes[free[0]])
    assert choose(rows, [-1] * turn + [int(codes[free[0]])]).tolist() == free[: turn + 1].tolist()


@pytest.mark.parametrize("classes", [False, True])
def test_a_ridge_on_the_solved_labels_predicts_what_the_span_does(rows, classes):
    z = rows[0]
    fit = span_of(*rows).fit(slice(None), classes)
    kernel = z @ z[:15].T + 1
    learnt = kernel_ridge(kernel[:15], kernel, fit.labels - fit.level, LABEL_PENALTY) + fit.level
    assert_close(learnt, fit.scores, atol=1e-4, rtol=0)


def test_class_scores_are_those_of_a_logistic_regression_in_the_span(rows):
    z, y, weights = rows
    z = torch.cat([z, torch.ones(len(z), 1)], 1)
    inside = z @ torch.linalg.qr(z[:15].T).Q
    model = LogisticRegression(C=1 / LOGIT_PENALTY, fit_intercept=False, tol=1e-7, max_iter=1000)
    expected = model.fit(inside.double(), y.argmax(1), weights).predict_proba(inside)
    found = (LABEL_SHARPNESS * span_of(*rows).fit(slice(None), classes=True).scores).softmax(1)
    assert_close(found.double(), torch.from_numpy(expected), atol=0.01, rtol=0)
