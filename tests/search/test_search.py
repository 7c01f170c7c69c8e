import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sktsdc.nn.ldt import LDT
from sktsdc.search import evolution
from sktsdc.search.evolution import evolve
from sktsdc.search.pruning import RUNGS, Pruner, Trial
from sktsdc.search.shrinking import cut_components, cut_hidden_units, shrink
from sktsdc.search.space import SearchSpace

SQUARE = {"a": (0.0, 1.0), "b": (0.0, 1.0)}


def run(merit, space=SQUARE, **options):
    """Search with candidates that approach ``merit(params)`` rung by rung."""

    def one(params, pruner):
        trial, verdict = Trial(params), None
        while verdict is None:
            trial.scores.append(merit(params) - 1 / (len(trial.scores) + 1))
            verdict = pruner.verdict(trial.scores)
        trial.status = verdict
        return trial

    def evaluate(generation, pruner):
        return [one(params, pruner) for params in generation]

    start, options = dict.fromkeys(space, 0.25), {"n_candidates": 16, "seed": 0} | options
    return evolve(evaluate, SearchSpace(space), start, **options)


def bowl(params):
    return -sum((value - 0.7) ** 2 for value in params.values())


def best(trials):
    return max(trials, key=lambda trial: trial.score)


def test_lists_whole_ranges_and_real_ranges_decode():
    space = SearchSpace({"c": ["x", None], "n": (1, 3), "r": (0.0, 2.0), "log": (0.01, 1.0)})
    assert space.decode(np.zeros(4)) == {"c": "x", "n": 1, "r": 0, "log": 0.01}
    assert space.decode(np.ones(4)) == {"c": None, "n": 3, "r": 2, "log": 1}
    settings = {"c": None, "n": 2, "r": 1.0, "log": 0.1}
    assert space.encode(settings) == pytest.approx([0.75, 0.5, 0.5, 0.5])
    assert space.decode(space.encode(settings)) == settings


def test_points_outside_the_cube_are_mirrored_in():
    assert SearchSpace(SQUARE).decode(np.array([-0.25, 1.25])) == {"a": 0.25, "b": 0.75}


def test_a_value_outside_the_space_becomes_the_nearest_inside():
    space = SearchSpace({"n": (2, 6), "c": [None, 8, 16, 32, 48], "r": (0.0, 1.0)})
    assert space.decode(space.encode({"n": 1, "c": 64, "r": 7})) == {"n": 2, "c": 48, "r": 1}


@pytest.mark.parametrize("given", [[], 3, (3, 1), (1, 2, 3), "ab"])
def test_a_malformed_dimension_is_refused_by_name(given):
    with pytest.raises(ValueError, match=r"search_space\['depth'\]"):
        SearchSpace({"depth": given})


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([0.5], None),
        ([0.4], "trailing"),
        ([0.9, 0.8, 0.8], None),
        ([0.9, 0.8, 0.8, 0.9], "stalled"),
        ([0.9, math.nan], "diverged"),
        ([0.1] * RUNGS, "completed"),
    ],
)
def test_verdicts(scores, verdict):
    assert Pruner((0.5,) * RUNGS).verdict(scores) == verdict


def test_thresholds_adapt_to_the_finite_scores_at_each_rung():
    trials = [Trial({}, scores) for scores in ([0.0], [1.0, 3.0], [-math.inf])]
    thresholds = Pruner.adapted_to(trials, math.inf).thresholds
    assert thresholds[:3] == pytest.approx([0.6, 3.0, -math.inf])


def test_cma_closes_in_on_the_optimum_where_random_search_does_not():
    cma, random = (run(bowl, n_candidates=101, strategy=name) for name in ("cma", "random"))
    assert cma[0].params == {"a": 0.25, "b": 0.25}
    assert best(cma).params == pytest.approx({"a": 0.7, "b": 0.7}, abs=0.02)
    late = [np.mean([bowl(trial.params) for trial in trials[-20:]]) for trials in (cma, random)]
    assert late[0] > -0.01 > late[1]


def test_cma_beats_random_search_at_the_size_and_budget_of_the_read_out_search():
    space = dict.fromkeys("abcdefg", (0.0, 1.0))

    def valley(params):
        return -sum((value - 0.1 * i) ** 2 for i, value in enumerate(params.values(), 2))

    def found(strategy, seed):
        options = {"n_candidates": 65, "population": 8, "pruning": False}
        return valley(best(run(valley, space, strategy=strategy, seed=seed, **options)).params)

    cma, random = (np.mean([found(name, seed) for seed in range(8)]) for name in ("cma", "random"))
    assert cma > 0.7 * random


@pytest.mark.parametrize("strategy", ["cma", "random"])
def test_a_generation_tries_two_values_of_a_shared_setting(strategy):
    trials = run(bowl, shared=["a"], n_candidates=6, strategy=strategy)[1:]
    a, b = ([trial.params[name] for trial in trials] for name in "ab")
    assert ([a.count(value) for value in a], len(set(b))) == ([3, 3, 3, 2, 2], 5)


def test_a_shared_setting_is_still_optimised():
    trials = run(bowl, shared=["a"], n_candidates=101)
    assert best(trials).params == pytest.approx({"a": 0.7, "b": 0.7}, abs=0.03)


def test_settings_are_not_shared_if_that_would_repeat_a_candidate():
    trials = run(bowl, {"a": (0.0, 1.0), "b": [0.5]}, shared=["a"], n_candidates=6)
    assert len({trial.params["a"] for trial in trials}) == 6


def test_pruning_saves_work_and_keeps_the_winner():
    options = {"strategy": "random", "n_candidates": 41}
    pruned, whole = run(bowl, **options), run(bowl, pruning=False, **options)
    assert best(pruned).params == best(whole).params
    assert sum(len(trial.scores) for trial in whole) == 41 * RUNGS
    assert sum(len(trial.scores) for trial in pruned) < 0.65 * 41 * RUNGS


def test_the_budget_may_end_within_a_generation():
    assert len(run(bowl, n_candidates=8)) == 8


def test_no_generation_starts_after_the_deadline(monkeypatch):
    clock = iter([1, 11])
    monkeypatch.setattr(evolution, "time", SimpleNamespace(time=lambda: next(clock)))
    assert len(run(bowl, deadline=10)) == 6
    assert Pruner(None, deadline=0).verdict([0.5]) == "out of time"


@pytest.mark.parametrize("space", [SQUARE, {"a": (0.0, 1.0)}, {"a": [0.5]}, {}])
def test_the_search_finishes_when_all_candidates_tie(space):
    assert [trial.status for trial in run(lambda _: 0.0, space)] == ["completed"] * 16


def test_one_free_dimension_is_optimised():
    trials = run(bowl, {"a": (0.0, 1.0)}, n_candidates=51)
    assert best(trials).params["a"] == pytest.approx(0.7, abs=0.02)


def test_the_search_goes_on_around_diverging_candidates():
    trials = run(lambda p: -math.inf if p["a"] < 0.25 else bowl(p), n_candidates=51)
    assert "diverged" in [trial.status for trial in trials]
    assert best(trials).params == pytest.approx({"a": 0.7, "b": 0.7}, abs=0.1)


def network(ffn="conv"):
    return LDT(8, 3, n_tokens=4, width=8, heads=2, kernel_size=3, hidden=[8, 8], ffn=ffn).eval()


@pytest.mark.parametrize("ffn", ["conv", "plain"])
@torch.no_grad()
def test_cutting_constant_units_changes_nothing(fixed_seed, ffn):
    whole, tokens = network(ffn), torch.randn(16, 4, 8)
    for layers in whole.ffns:
        layers[3 if ffn == "conv" else 0].weight[::2] = 0
    smaller = cut_hidden_units(whole, 0.5, tokens)
    assert (smaller.config["hidden"], whole.config["hidden"]) == ([4, 4], [8, 8])
    assert_close(smaller(tokens), whole(tokens))


def test_cutting_components_equals_zeroing_them(fixed_seed):
    whole, tokens = network(), torch.randn(16, 4, 8)
    assert_close(cut_components(whole, 0.5)(tokens), whole(tokens * (torch.arange(8) < 4)))


def test_shrinking_stops_at_the_last_cut_that_holds(fixed_seed):
    def holds(smaller):
        return smaller.config["hidden"][0] >= 4 and smaller.config["token_size"] >= 6

    config = shrink(network(), torch.randn(16, 4, 8), holds, components=True).config
    assert (config["hidden"], config["token_size"]) == ([4, 4], 6)
