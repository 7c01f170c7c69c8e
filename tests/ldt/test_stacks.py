"""Candidates, folds and ensembles that train as one stack."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold
from skorch.callbacks import Callback
from support.simulated_gpu import simulated

from sktsdc import AutoLDTClassifier, LDTClassifier, LDTRegressor
from sktsdc.ldt import search
from sktsdc.ldt.examples import Examples, augment
from sktsdc.ldt.networks import sampler
from sktsdc.ldt.teams import OWN
from sktsdc.nn.layers import drop
from sktsdc.search.pruning import RUNGS, Pruner
from sktsdc.search.shrinking import cut_hidden_units
from sktsdc.training.batches import Batches
from sktsdc.training.cases import Cases
from sktsdc.training.net import Net

pytestmark = pytest.mark.usefixtures("few_kernels")
# Wide enough for Muon. With no read-out, a score is the Transformer's alone.
SPACE = {"embedding": ["both"], "width": [24], "depth": [1], "linear_share": [0]}
BASE = dict.fromkeys(OWN, 0.05) | {"learning_rate": 0.002}


class Tried(Exception):
    pass


@pytest.fixture
def sizes(monkeypatch):
    """Gains the number of networks in every training step."""
    found, step = [], Net.train_step

    def watched(net, batch):
        found.append(len(getattr(net.trained, "members", [net.trained])))
        return step(net, batch)

    monkeypatch.setattr(Net, "train_step", watched)
    monkeypatch.setattr("sktsdc.ldt.networks.STACK_VALUES", 2**24)
    return found


@pytest.fixture
def evaluator(waves, monkeypatch):
    """Makes the function by which a search tries a generation."""

    def stop(evaluate, *_, **__):
        raise Tried(evaluate)

    def make(**options):
        monkeypatch.setattr(search, "evolve", stop)
        clf = AutoLDTClassifier(search_space=SPACE, max_steps=RUNGS, random_state=0, **options)
        with pytest.raises(Tried) as stopped:
            clf.fit(*waves(40, noise=1))
        return partial(stopped.value.args[0], pruner=Pruner())

    return make


def scores(trials):
    return np.array([trial.scores for trial in trials])


def test_each_candidate_of_a_stack_scores_as_it_does_alone(evaluator, sizes):
    evaluate = evaluator(cv=KFold(2))
    generation = [BASE, *(BASE | {name: 10 * BASE[name]} for name in OWN)]
    together = scores(evaluate(generation))
    assert sizes == [2 * len(generation)] * RUNGS
    alone = scores([evaluate([params])[0] for params in generation])
    # BatchNorm cancels some biases, and AdamW blows up the rounding in their gradients.
    error, effects = np.abs(together - alone).max(1), np.abs(alone - alone[0]).max(1)
    assert (error[1:] < 0.2 * effects[1:]).all()


def test_a_pruned_or_diverged_candidate_leaves_the_stack_and_spoils_no_other(evaluator, sizes):
    evaluate = evaluator()
    (alone,) = evaluate([BASE])
    generation = [BASE | {"learning_rate": 1e30}, BASE | {"learning_rate": 1e-9}, BASE]
    pruner = Pruner((-np.inf, alone.scores[1] - 0.01, *[-np.inf] * 4))
    trials = evaluate(generation, pruner=pruner)
    assert [trial.status for trial in trials] == ["diverged", "trailing", "completed"]
    assert ([trial.steps for trial in trials], sizes[RUNGS:]) == ([1, 2, 6], [3, 2, 1, 1, 1, 1])
    assert_allclose(trials[2].scores, alone.scores, atol=1e-3)


def test_shapes_train_apart_and_the_trials_keep_their_order(evaluator, sizes):
    generation = [BASE | {"heads": heads, "noise": i / 10} for i, heads in enumerate([1, 2, 1])]
    assert [trial.params for trial in evaluator()(generation)] == generation
    assert sizes == [2] * RUNGS + [1] * RUNGS


def test_folds_that_are_too_large_for_one_stack_take_turns(evaluator, sizes, monkeypatch):
    monkeypatch.setattr("sktsdc.ldt.networks.STACK_VALUES", 100_000)
    trials = evaluator(cv=KFold(3))([BASE, BASE])
    assert (sizes, trials[1].steps) == ([2, 1] * 2 * RUNGS, 3 * RUNGS)


def test_a_users_optimiser_gets_one_candidate_at_a_time(evaluator, sizes):
    evaluator(optimizer=torch.optim.SGD)([BASE, BASE])
    assert set(sizes) == {1}


def test_the_default_space_stacks_candidates_and_the_final_networks(waves, sizes):
    clf = AutoLDTClassifier(n_candidates=6, max_steps=RUNGS, pruning=False, random_state=0)
    table = clf.fit(*waves()).search_results_
    assert sizes[::RUNGS] == [1, 3, 2, 3]
    assert (len(set(table["param_ffn_ratio"])), len(set(table["param_noise"]))) == (3, 6)


def test_each_member_draws_from_its_own_rows_by_their_weights(waves, fixed_seed):
    X, weights = waves(4)[0], np.array([1.0, 3, 1, 0])
    data = Cases.read(X, np.arange(4), weights, torch.device("cpu"), "test")
    rows = sampler(Examples(data, data.preparation()), [np.array([0, 1]), np.array([2, 3])], 0.0)
    shares = rows.draw(2000)[1].unflatten(0, (2, -1)).mean(1)
    assert_allclose(shares, [[0.25, 0.75, 0, 0], [0, 0, 1, 0]], atol=0.03)


def test_each_member_is_shifted_as_far_as_its_own_setting_allows(fixed_seed):
    shift = torch.tensor([0, 0.1, 0.2]).view(3, 1, 1, 1)
    moved = augment(torch.arange(10.0).expand(3, 200, 1, 10), shift, 0.0)[..., 0, 5] - 5
    assert [own.unique().tolist() for own in moved] == [[0], [-1, 0, 1], [-2, -1, 0, 1, 2]]


def test_each_member_drops_its_own_share_and_keeps_the_mean(fixed_seed):
    kept = drop(torch.ones(2, 5000), torch.tensor([[0.1], [0.5]]))
    assert_allclose((kept == 0).float().mean(1), [0.1, 0.5], atol=0.03)
    assert_allclose(kept.mean(1), 1, atol=0.05)


@pytest.mark.parametrize(
    ("options", "size"),
    [({}, 3), ({"callbacks": [Callback()]}, 1), ({"optimizer": torch.optim.AdamW}, 1)],
)
def test_an_ensemble_is_one_stack_unless_the_user_steers_its_training(waves, sizes, options, size):
    clf = LDTClassifier(n_networks=3, width=8, max_steps=20, linear_share=0, random_state=0)
    clf.set_params(learning_rate=0.03, **options).fit(*waves())
    assert sizes == [size] * (60 // size)
    assert len(clf.loss_curve_) == 10 and 0.15 < clf.loss_curve_[-1] < 0.6  # of one network
    networks = clf.net_.module_.transformers
    for network in list(networks):
        clf.net_.module_.transformers = torch.nn.ModuleList([network])
        assert clf.score(*waves(seed=1)) == 1


@pytest.mark.filterwarnings("error:There is a performance drop")
@pytest.mark.parametrize(
    "structure",
    [
        {"embedding": "patch", "n_tokens": 3, "attention": "softmax", "ffn": "plain"},
        {"embedding": "both", "kernel_size": 4, "shift": 0.1, "rescale": 0.1},
        {"embedding": "learned", "depth": 0},
    ],
)
def test_every_layer_runs_in_a_stack_without_a_loop_over_its_members(waves, sizes, structure):
    X, y = waves(channels=2)
    LDTRegressor(n_networks=2, width=8, max_steps=1, random_state=0, **structure).fit(X, y)
    assert sizes == [2]


def test_networks_that_were_pruned_to_other_shapes_train_on(waves, sizes):
    clf = LDTClassifier(n_networks=3, width=8, max_steps=1, random_state=0).fit(*waves())
    last = clf.net_.module_.transformers[2]
    last.ldt = cut_hidden_units(last.ldt, 0.5, torch.eye(8, 48)[None])
    clf.partial_fit(*waves())
    assert sizes == [3, 2, 1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the simulated device would displace CUDA")
def test_more_candidates_add_few_launches_and_no_wait_or_upload_to_a_step(evaluator, monkeypatch):
    draw, steps = Batches.__iter__, []

    def watched(self):
        before = np.array([counts[kind] for kind in counts.by_line])
        yield from draw(self)
        steps.append([counts[kind] for kind in counts.by_line] - before)

    monkeypatch.setattr(Batches, "__iter__", watched)
    with simulated() as counts:
        evaluate = evaluator(device="sim")
        for count in 2, 4:
            evaluate([BASE] * count)
    two, four = steps[RUNGS - 1], steps[-1]
    assert len(steps) == 2 * RUNGS and four[0] < 1.1 * two[0]
    assert not np.array(steps)[:, 1:].any()
