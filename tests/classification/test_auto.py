import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import KFold

from sktsdc import AutoLDTClassifier, CondensedSet, LDTClassifier
from sktsdc.data import Source, read_collection
from sktsdc.ldt import search
from sktsdc.ldt.candidates import Arena, Outcome
from sktsdc.ldt.closed_form import ReadoutArena
from sktsdc.ldt.described import Described
from sktsdc.ldt.fitting import new_model
from sktsdc.ldt.readouts import fit_readout
from sktsdc.ldt.settings import FIXED, for_data
from sktsdc.ldt.validation import ClassJudge, make_folds, make_judge
from sktsdc.nn.readout import Readout
from sktsdc.search.pruning import RUNGS, Trial
from sktsdc.training.cases import Cases

pytestmark = pytest.mark.usefixtures("few_kernels")
SPACE = {"width": [8, 16], "learning_rate": (1e-4, 0.05)}


def auto(**options):
    defaults = {"search_space": SPACE, "n_candidates": 3, "max_steps": 4, "random_state": 0}
    return AutoLDTClassifier(**defaults | options)


def results(clf):
    return pd.DataFrame(clf.search_results_)


def folds(X, y, cv=None, groups=None):
    return make_folds(Cases.read(X, y, None, torch.device("cpu"), "test", groups=groups), cv)


def judge_of(classes, codes, weights, scoring=None):
    targets = torch.eye(len(classes))[codes]
    return ClassJudge(classes=classes, targets=targets, weights=weights, scoring=scoring)


def test_the_results_load_into_a_frame_that_shows_the_winner_and_the_work_saved(waves):
    X, y = waves(40, noise=1)
    clf = auto(n_candidates=11).fit(X, y)
    table = results(clf)
    (winner,) = table[table.selected].itertuples()
    assert (winner.score, winner.param_width) == (clf.best_score_, clf.best_params_["width"])
    assert clf.best_params_.items() <= clf.best_estimator_.get_params().items()
    assert (len(table), table.status[0], winner.pruned) == (11, "completed", False)
    assert table.pruned.any()
    assert_array_equal(table.pruned, table.steps < RUNGS)
    assert_array_equal(table.steps, table.rung_scores.map(len))


def test_without_pruning_every_candidate_completes(waves):
    table = results(auto(pruning=False).fit(*waves(noise=1)))
    assert table.status.tolist() == ["completed"] * 3


def test_the_default_space_starts_at_the_default_structure(waves):
    table = results(auto(search_space=None).fit(*waves()))
    defaults = LDTClassifier().get_params() | FIXED
    for name in ("depth", "width", "heads", "noise", "learning_rate", "weight_decay"):
        assert table[f"param_{name}"][0] == defaults[name]


def test_a_search_out_of_time_returns_its_best(waves):
    clf = auto(max_seconds=0).fit(*waves())
    assert results(clf).status.tolist() == ["out of time"]
    assert clf.score(*waves(seed=1)) == 1


def test_a_diverging_candidate_is_recorded_and_loses(waves):
    space = {"width": [8], "learning_rate": [0.005, 1e30]}
    clf = auto(search_space=space, strategy="random", n_candidates=6).fit(*waves())
    assert "diverged" in clf.search_results_["status"]
    assert clf.best_params_["learning_rate"] == 0.005


def test_a_range_of_widths_is_searched_in_multiples_of_the_heads(waves):
    space = {"width": (9, 30), "heads": [2, 4]}
    table = results(auto(search_space=space, n_candidates=6).fit(*waves()))
    assert not (table.param_width % table.param_heads).any()
    assert table.param_width.nunique() > 1


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"layers": [1]}, "layers"),
        ({"effort": [1, 2]}, "share effort"),
        ({"linear_share": [1]}, "no Transformer"),
        ({"heads": [0]}, "heads"),
    ],
)
def test_an_impossible_space_is_refused(waves, space, cause):
    with pytest.raises(ValueError, match=cause):
        auto(search_space=space).fit(*waves())


def test_the_transformer_can_be_searched_alone_on_patches(waves):
    space = SPACE | {"embedding": ["patch"], "linear_share": [0]}
    module = auto(search_space=space).fit(*waves()).best_estimator_.net_.module_
    assert (module.readout, module.features) == (None, None)


def test_the_default_is_kept_unless_clearly_beaten():
    codes = np.arange(40) % 2
    right = torch.eye(2)[codes]
    judge = judge_of(np.arange(2), codes, np.ones(40))
    arena = Arena(None, None, None, [], None, 1.0, judge)
    lucky = right * torch.tensor([3.0] * 24 + [0.0] * 16)[:, None]
    default, noisy, clear = (
        Trial({}, [judge.score(logits)], result=Outcome(None, {}, logits))
        for logits in (right, lucky, 1.2 * right)
    )
    assert noisy.score > default.score
    assert arena.winner([default, noisy]) is default
    assert arena.winner([default, clear]) is clear
    clear.status = "trailing"
    assert arena.winner([default, clear]) is default


def test_the_best_params_make_an_ldt_like_the_winner(waves):
    X, y = waves(60, noise=1)
    searched = auto(search_space=None, shrink=False).fit(X, y)
    plain = LDTClassifier(max_steps=4, random_state=0, **searched.best_params_).fit(X, y)
    assert plain.net_.module_.config == searched.best_estimator_.net_.module_.config
    assert np.abs(searched.predict_proba(X) - plain.predict_proba(X)).mean() < 0.05


@pytest.mark.parametrize("held_out", [False, True])
def test_a_generation_of_read_outs_scores_as_each_one_fitted_alone(waves, fixed_seed, held_out):
    data = Cases.read(*waves(60, noise=2), None, torch.device("cpu"), "test")
    plan = for_data(LDTClassifier(normalize=False), data)
    described = Described(data, new_model(plan, data, tokens=False))
    held = Cases.read(*waves(20, noise=2, seed=1), None, torch.device("cpu"), "test")
    held, valid = (data.beside(held), held.rows) if held_out else (data, data.rows[:0])
    judge = make_judge(held, held.rows, None, None)
    generation = [
        {"curvature": 0.7, "energy_weight": 3, "penalty_weight": 2},
        {"spectrum_weight": 0.2},
    ]
    trials = ReadoutArena(plan, lambda _: described, data.rows, held, valid, judge)(generation)
    for params, trial in zip(generation, trials, strict=True):
        readout = Readout(described.model.features.width, 2)
        check = fit_readout(
            described, readout, replace(plan, **params), data.rows, described.scaling
        )
        scores = check.scores[check.rows.argsort()]
        if held_out:
            scores = readout.scores(
                described.model.encode(*described.preparation(held.series[:]))[0]
            )
        assert_allclose(trial.result / trial.result.norm(), scores / scores.norm(), atol=1e-3)


def test_the_search_normalises_series_whose_amplitude_is_noise(waves, monkeypatch):
    monkeypatch.setattr("sktsdc.nn.preparation.HEAVY_TAIL", np.inf)
    X, y = waves(200, 4, noise=0.7)
    X *= np.random.default_rng(0).lognormal(0, 3, (200, 1, 1))
    clf = auto(search_space={"normalize": [False, True]}, n_candidates=1).fit(X, y)
    table = pd.DataFrame(clf.readout_results_)
    assert table.param_normalize[[0, *table.index[table.selected]]].tolist() == [False, True]
    assert clf.best_estimator_.net_.module_.preparation.normalize


def test_the_search_can_pick_the_embedding(waves):
    space = {"embedding": ["convolution", "both", "learned"], "width": [8]}
    table = results(auto(search_space=space, strategy="random", n_candidates=8).fit(*waves()))
    assert set(table.param_embedding) == set(space["embedding"])
    assert np.isfinite(table.score).all()


def test_a_space_may_list_the_defaults_that_depend_on_the_data(waves):
    space = {"embedding": ["auto"], "depth": [None], "curvature": [None], "normalize": ["auto"]}
    params = auto(search_space=space).fit(*waves(60)).best_params_
    assert [params[name] for name in space] == ["convolution", 1, 0, False]


def test_max_seconds_cuts_the_final_training_too(waves):
    clf = auto(max_seconds=0, max_steps=10**7, search_space=None).fit(*waves())
    assert clf.score(*waves(seed=1)) == 1
    assert clf.best_params_["effort"] == 1


def test_a_plain_function_scores_beside_class_weights(waves):
    def accuracy(estimator, X, y):
        return np.mean(estimator.predict(X) == y)

    options = {"class_weight": {0: 3}, "n_candidates": 1}
    own, named = (
        auto(scoring=s, **options).fit(*waves(80, noise=4)) for s in (accuracy, "accuracy")
    )
    assert own.best_score_ == pytest.approx(named.best_score_, abs=0.01)
    assert own.best_score_ < 1


def test_physical_pruning_leaves_fewer_parameters_and_a_smaller_pickle(waves):
    options = {"search_space": {"width": [16]}, "n_candidates": 1, "max_steps": 120}
    small, whole = (auto(shrink=shrink, **options).fit(*waves()) for shrink in (True, False))

    def size(clf):
        return sum(weights.numel() for weights in clf.best_estimator_.net_.module_.parameters())

    assert size(small) < 0.9 * size(whole)
    assert len(pickle.dumps(small)) < 0.95 * len(pickle.dumps(whole))
    assert small.score(*waves(seed=1)) == 1


def test_scores_equal_scikit_learns_weighted_metrics(fixed_seed):
    classes, codes, weights = np.array(["a", "b", "c"]), np.arange(9) % 3, np.arange(1.0, 10)
    logits = torch.randn(9, 3)
    loss = log_loss(codes, logits.double().softmax(1).numpy(), sample_weight=weights)
    accuracy = weights @ (logits.argmax(1).numpy() == codes) / 45
    for scoring, expected in (
        (None, -loss),
        (get_scorer("neg_log_loss"), -loss),
        ("accuracy", accuracy),
    ):
        assert judge_of(classes, codes, weights, scoring).score(logits) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "f1_macro"])
def test_a_scorer_sets_the_scale_of_the_best_score(waves, scoring):
    X, y = waves()
    assert auto(scoring=scoring, n_candidates=1).fit(X, np.array(["a", "b"])[y]).best_score_ == 1


def test_log_loss_is_defined_when_a_class_is_too_small_to_hold_out(waves):
    X, y = waves()
    y[0] = 2
    assert -1 < auto(scoring="neg_log_loss", n_candidates=1).fit(X, y).best_score_ < 0


def test_a_candidate_trains_on_every_fold(waves):
    assert results(auto(cv=KFold(3), n_candidates=1).fit(*waves())).steps[0] == 3 * RUNGS


def test_explicit_splits_are_used_as_given(waves):
    ((train, held),) = folds(*waves(), cv=[(np.arange(24) < 20, [22, 23])])
    assert (train.tolist(), held.tolist()) == (list(range(20)), [22, 23])


@pytest.mark.parametrize(("cv", "count"), [(None, 1), (3, 3), (np.int64(3), 3)])
def test_a_group_stays_on_one_side_of_each_split(waves, fixed_seed, cv, count):
    groups = np.arange(24) // 2 % 6
    splits = folds(*waves(), cv, groups)
    assert [set(groups[a]) & set(groups[b]) for a, b in splits] == [set()] * count


@pytest.mark.parametrize("cv", [None, 3])
def test_groups_keep_the_search_from_scoring_what_it_has_memorised(cv):
    rng, groups = np.random.default_rng(0), np.arange(240) // 6
    X = rng.normal(size=(40, 1, 16))[groups] + rng.normal(0, 0.01, (240, 1, 16))
    y, rows = groups % 2, rng.permutation(240)
    clf = auto(scoring="accuracy", n_candidates=1, cv=cv)
    assert clf.fit(X[rows], y[rows]).best_score_ == 1
    assert clf.fit(X[rows], y[rows], groups=groups[rows]).best_score_ < 0.8


@pytest.mark.parametrize("cv", [None, 3])
def test_overlapping_windows_stay_on_one_side_of_each_split(fixed_seed, cv):
    recording, starts = np.random.default_rng(0).normal(size=4020), np.arange(0, 4000, 10)
    X = np.stack([recording[start : start + 20] for start in starts])
    splits = folds(X, starts // 500 % 2, cv)
    assert len(splits) == (cv or 1)
    assert all(np.abs(starts[a][:, None] - starts[b]).min() >= 20 for a, b in splits)


def test_validation_rows_are_scored_and_never_trained_on(waves):
    (X, y), (X_held, y_held) = waves(), waves(200, seed=1)
    options = {"n_candidates": 1, "shrink": False, "scoring": "accuracy"}
    honest = auto(**options).fit(X, y, validation_data=(X_held, y_held))
    source = Source("classification", read_collection(X, owner="test")[1])
    lying = auto(**options).fit(
        CondensedSet(X=X, y=y, source=source, scoring_sample=(2 * X_held, 1 - y_held))
    )
    assert honest.best_score_ == 1
    assert lying.best_score_ < 0.6
    first, second = (c.best_estimator_.net_.module_.state_dict() for c in (honest, lying))
    differing = [name for name in first if not torch.equal(first[name], second[name])]
    assert differing == ["readout.sharpness"]


def test_validation_rows_of_an_unknown_class_are_refused(waves):
    with pytest.raises(ValueError, match=r"classes \[2\]"):
        auto().fit(*waves(), validation_data=waves(classes=3))


def test_with_no_row_to_spare_nothing_is_searched(waves):
    clf = auto().fit(*waves(2))
    assert np.isnan(clf.best_score_)
    assert results(clf).empty


def test_two_jobs_give_the_result_of_one(waves):
    X, y = waves(noise=1)
    one, two = (
        auto(n_jobs=n_jobs, n_candidates=6, search_space=None).fit(X, y) for n_jobs in (1, 2)
    )
    assert one.search_results_["rung_scores"] == two.search_results_["rung_scores"]
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "scoring", ["roc_auc_ovr", "roc_auc_ovo", "neg_brier_score", get_scorer("neg_log_loss")]
)
def test_a_scorer_of_probabilities_works_when_a_class_is_too_small_to_hold_out(
    waves, classes, scoring
):
    X, y = waves(classes=classes)
    y[0] = -1
    clf = auto(scoring=scoring, n_candidates=1).fit(X, y)
    assert clf.best_score_ == pytest.approx(1 if "auc" in str(scoring) else 0, abs=0.4)


def test_a_score_that_one_held_out_class_leaves_undefined_gives_way_to_the_log_loss(waves):
    X, y = waves()[0], np.arange(24) < 2
    with pytest.warns(UserWarning, match="roc_auc.*uses the log-loss"):
        clf = auto(scoring="roc_auc", n_candidates=1).fit(X, y)
    assert clf.best_score_ == auto(n_candidates=1).fit(X, y).best_score_
    with pytest.raises(ValueError, match="not a valid scoring value"):
        auto(scoring="auc").fit(X, y)


def test_a_label_of_a_class_that_is_not_held_out_still_counts_as_an_error():
    judge = judge_of(np.arange(3), np.array([0, 1]), np.ones(2), "accuracy").workable()
    assert judge.score(torch.tensor([[1.0, 0, 0], [0, 1, 2]])) == 0.5


def test_units_are_pruned_by_their_activity_on_every_class_of_sorted_rows(waves, monkeypatch):
    X, y = waves(800)
    seen = []
    monkeypatch.setattr(search, "shrink", lambda net, tokens, *_: seen.append(tokens) or net)
    auto(n_candidates=1).fit(X[np.argsort(y)], np.sort(y))
    # The first principal component tells the two classes apart.
    assert (seen[0][:, 0, 0] > 0).float().mean() == pytest.approx(0.5, abs=0.05)
