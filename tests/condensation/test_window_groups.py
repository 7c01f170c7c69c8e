"""Groups beside forecasting windows."""

import numpy as np
import pandas as pd
import pytest

from sktsdc import CoresetCondenser
from sktsdc.datasets import make_forecasting_frame


def subjects_in(X):
    return set((X.reshape(len(X), -1).mean(1) / 1000).round().astype(int))


@pytest.mark.parametrize("teacher_steps", [0, 2])
@pytest.mark.parametrize("n_groups", [2, 10])
def test_no_group_is_both_condensed_and_held_out(tiny, futures, teacher_steps, n_groups):
    groups = np.arange(300) % n_groups
    X, y = (part + 1000 * groups[:, None, None] for part in futures(300))
    condensed = tiny(30, teacher_steps=teacher_steps).fit_transform(X, y, groups=groups)
    held = subjects_in(condensed.scoring_sample[0])
    assert len(held) == max(1, n_groups // 5)
    assert not held & subjects_in(condensed.X)


def test_groups_are_paired_by_id_with_series_that_hold_their_own_targets(tiny, futures):
    groups = pd.Series(np.arange(300) % 5).rename("s{}".format)
    X = pd.DataFrame(futures(300)[0][:, 0] + 1000 * groups.to_numpy()[:, None], groups.index)
    condensed = tiny(30).fit_transform(X, groups=groups.sort_index())
    assert not subjects_in(condensed.scoring_sample[0]) & subjects_in(condensed.X)


def test_one_group_leaves_nothing_to_hold_out(tiny, futures):
    assert tiny().fit_transform(*futures(300), groups=np.zeros(300)).scoring_sample is None


def test_groups_that_can_mean_nothing_are_refused(futures):
    with pytest.raises(ValueError, match=r"dated frame.*id_column"):
        CoresetCondenser(6).fit(make_forecasting_frame(200), groups=np.arange(200) // 20)
    with pytest.raises(ValueError, match=r"groups has shape \(3,\)"):
        CoresetCondenser(6).fit(*futures(), groups=[0, 1, 2])
