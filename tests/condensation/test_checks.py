"""scikit-learn's own checks."""

import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from sktsdc import (
    CondensingSampler,
    CoresetCondenser,
    GradientMatchingCondenser,
    TimeDCCondenser,
    TrainOnCondensed,
    TrajectoryMatchingCondenser,
)
from sktsdc.condensation.base import BaseCondenser

pytestmark = pytest.mark.filterwarnings("ignore:n_series=")
SMALL = {"max_steps": 1, "depth": 1, "width": 4, "heads": 1, "init": "random", "keep_best": False}
EXPERTS = {"n_experts": 1, "unroll_steps": 1}
ESTIMATORS = [
    TimeDCCondenser(5, teacher_steps=1, random_state=0, **SMALL, **EXPERTS),
    GradientMatchingCondenser(5, random_state=0, **SMALL),
    TrajectoryMatchingCondenser(5, random_state=0, **SMALL, **EXPERTS),
    CoresetCondenser(5, random_state=0),
    TrainOnCondensed(LogisticRegression(), CoresetCondenser(0.8, random_state=0)),
    TrainOnCondensed(Ridge(), CoresetCondenser(0.8, random_state=0)),
    CondensingSampler(CoresetCondenser(5, random_state=0)),
]


def expected_failures(estimator):
    if isinstance(estimator, BaseCondenser):
        reason = "fit_transform returns a CondensedSet, not an array with the rows of X"
        names = "general", "data_not_an_array", "preserve_dtypes"
        checks = [f"check_transformer_{name}" for name in names] + ["check_pipeline_consistency"]
        return dict.fromkeys(checks, reason)
    if isinstance(estimator, TrainOnCondensed):
        return {
            "check_sample_weight_equivalence_on_dense_data": (
                "rows are drawn at random, and a repeated row can be drawn twice"
            )
        }
    return {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(clone(estimator))
