"""Design an LDT: choose its read-out, then its Transformer, then train and prune it."""

import math
import time
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from sktsdc.ldt.candidates import Arena, Split, buildable
from sktsdc.ldt.closed_form import BY_SIZE, READOUT_SETTINGS, ReadoutArena
from sktsdc.ldt.described import Described
from sktsdc.ldt.fitting import (
    FIXED_TOKENS,
    examples_for,
    fit_transformers,
    keep_used_parts,
    new_model,
    solve_readout,
)
from sktsdc.ldt.settings import for_data, is_large, training_steps
from sktsdc.ldt.teams import shape_of
from sktsdc.ldt.validation import Judge, make_folds, make_judge
from sktsdc.nn.ldt import LDT
from sktsdc.nn.ldt_model import LDTModel
from sktsdc.nn.readout import TUNING_ROWS
from sktsdc.search.evolution import evolve
from sktsdc.search.pruning import Trial
from sktsdc.search.shrinking import shrink
from sktsdc.search.space import SearchSpace
from sktsdc.training.cases import Cases
from sktsdc.training.net import Net
from sktsdc.training.runtime import next_seed, seeded

SHARED_SETTINGS = ("effort", "linear_share")  # of all candidates, so each takes one value
SAMPLE_ROWS = 600  # on each side of the split that read-outs are compared on
POPULATION, GENERATIONS = 8, 8  # of read-outs, at most
GENERATION_ROWS = 50  # scored rows for each generation that they can support
CANDIDATE_ROWS, MOST_CANDIDATES = 100, 6  # likewise, for Transformers
# Standard errors by which a read-out has to win if it was fitted on a mere sample of the rows, on
# labels that were solved for the default, or on numbers, where a few rows hold most of the error.
CAUTIOUS_ERRORS = 2
# Of the time that is left, under max_seconds.
READOUT_TIME, CANDIDATE_TIME, FINAL_TIME = 0.15, 0.35, 0.8
ACTIVITY_ROWS = 256  # on which pruning measures what each hidden unit does
SHRINK_TOLERANCE = 0.03  # by which it may move the Transformer's answers, on average


@dataclass
class Stage:
    """The candidates of one stage of the search, and the one that was selected."""

    trials: list[Trial]
    winner: Trial


@dataclass
class Design:
    """What a search finds. ``params`` are the settings that differ from the template's."""

    model: LDTModel
    net: Net | None
    params: dict[str, Any]
    readouts: Stage
    networks: Stage


class Search:
    """One run of an `AutoLDT` estimator on ``data``; ``held`` is its validation data, if given.

    ``template`` is the LDT estimator whose settings ``space`` varies.
    """

    def __init__(
        self, auto: Any, template: Any, space: dict[str, Any], data: Cases, held: Cases | None
    ):
        self.auto, self.template, self.space, self.data = auto, template, space, data
        self.given, self.held = held is not None, held or data
        self.splits: list[Split] = []
        self.end = math.inf if auto.max_seconds is None else time.time() + auto.max_seconds

    def _deadline(self, share: float) -> float:
        return time.time() + share * (self.end - time.time())

    def _subspace(self, names: Any) -> SearchSpace:
        return SearchSpace({name: values for name, values in self.space.items() if name in names})

    def _start(self, plan: Any, names: Any) -> Any:
        """The plan, with the settings ``names`` as near to its own as the space allows."""
        space = self._subspace(names)
        return replace(plan, **buildable(space.decode(space.encode(vars(plan))), plan))

    def run(self, seed: int) -> Design:
        data = self.data
        with seeded(seed + 1, data.device):
            self.splits = (
                [(data.rows, self.held.rows)] if self.given else make_folds(data, self.auto.cv)
            )
        plan = self._start(self.template, SHARED_SETTINGS)
        plan = for_data(plan, data, self._start(for_data(plan, data), ["embedding"]).embedding)
        if plan.normalize == "auto":
            plan.normalize = data.preparation().normalize
        if self.auto.max_seconds is not None and not self._affordable(plan, seed):
            plan = replace(plan, effort=min(plan.effort, 1.0), n_networks=1)
        tokens = any(n in FIXED_TOKENS for n in (plan.embedding, *self.space.get("embedding", ())))

        @cache
        def describe(normalize: bool) -> Described:
            with seeded(seed, data.device):
                return Described(
                    data, new_model(replace(plan, normalize=normalize), data, tokens=tokens)
                )

        with seeded(seed + 2, data.device):
            readouts = self._search_readouts(self._start(plan, READOUT_SETTINGS), describe)
            plan = replace(plan, **readouts.winner.params)
            described = describe(plan.normalize)
            describe.cache_clear()
            plan = solve_readout(plan, described)
            networks, judge = self._search_networks(plan, described)
            winner = networks.winner
            plan = replace(plan, **winner.params | (winner.result.blend if winner.result else {}))
            net = self._finish(plan, described, winner)
            if judge is not None and self.auto.shrink and time.time() < self.end:
                _shrink(plan, described, judge)
        kept = {*self.space, "linear_share", "temperature", "embedding", "n_networks"}
        params = {name: value for name, value in vars(plan).items() if name in kept}
        return Design(described.model, net, params, readouts, networks)

    def _affordable(self, plan: Any, seed: int) -> bool:
        """Whether features at the plan's effort take a small part of the time that is left."""
        with seeded(seed, self.data.device):
            described = Described(self.data, new_model(plan, self.data, tokens=False), keep=False)
        rows, started = self.data.rows[:64], time.time()
        described.features(self.data.tensor(rows))
        seconds = (time.time() - started) * len(self.data.rows) / len(rows)
        return time.time() + seconds < self._deadline(READOUT_TIME / 2)

    def _search_readouts(self, plan: Any, describe: Any) -> Stage:
        data, space = self.data, self._subspace(READOUT_SETTINGS)
        start = {name: getattr(plan, name) for name in space.dimensions}
        if not self.splits or not len(space) or plan.linear_share == 0:
            return Stage([], Trial(start, [np.nan]))
        order = describe(plan.normalize).spanning_order
        train, valid = self.splits[0]
        if (
            self.given
            or self.auto.cv is not None
            or data.split_groups is not None
            or is_large(data)
        ):
            train, valid = (
                order(train)[:SAMPLE_ROWS],
                valid[torch.randperm(len(valid))[:SAMPLE_ROWS].numpy()],
            )
        else:
            train, valid = order(data.rows)[:TUNING_ROWS], valid[:0]
        fixed = set(BY_SIZE if (sampled := 2 * len(train) < len(data.rows)) else ())
        if _is_normalized(data):
            fixed.add("normalize")
        space = self._subspace(set(READOUT_SETTINGS) - fixed)
        scored = valid if len(valid) else train
        judge = make_judge(self.held, scored, self.auto.scoring, data.offset)
        arena = ReadoutArena(plan, describe, train, self.held, valid, judge)
        generations = min(len(scored) // GENERATION_ROWS, GENERATIONS) if len(space) else 0
        trials = evolve(
            arena,
            space,
            start,
            n_candidates=1 + POPULATION * generations,
            seed=next_seed(),
            population=POPULATION,
            deadline=self._deadline(READOUT_TIME),
            strategy=self.auto.strategy,
        )
        cautious = sampled or data.solved or data.values is not None
        winner = arena.winner(trials, space, CAUTIOUS_ERRORS * cautious)
        for trial in trials:
            trial.params = start | trial.params
        return Stage(trials, winner)

    def _search_networks(self, plan: Any, described: Described) -> tuple[Stage, Judge | None]:
        auto, space = (
            self.auto,
            self._subspace(set(self.space) - {*READOUT_SETTINGS, *SHARED_SETTINGS}),
        )
        plan = self._start(plan, space.dimensions)
        if not self.splits:
            return Stage(
                [], Trial({name: getattr(plan, name) for name in space.dimensions}, [np.nan])
            ), None
        valid = np.concatenate([valid for _, valid in self.splits])
        judge = make_judge(self.held, valid, auto.scoring, self.data.offset)
        arena = Arena.build(plan, described, self.held, self.splits, judge)
        trials = evolve(
            partial(arena, seed=next_seed(), n_jobs=auto.n_jobs),
            space,
            vars(plan),
            n_candidates=auto.n_candidates
            or min(1 + len(valid) // CANDIDATE_ROWS, MOST_CANDIDATES),
            seed=next_seed(),
            shared=shape_of(space.dimensions),
            deadline=self._deadline(CANDIDATE_TIME),
            strategy=auto.strategy,
            pruning=auto.pruning,
            verbose=auto.verbose,
        )
        return Stage(trials, arena.winner(trials)), judge

    def _finish(self, plan: Any, described: Described, winner: Trial) -> Net | None:
        """Train afresh on every row, since training on from a candidate's weights overfits."""
        if self.auto.max_seconds is None or winner.result is None:
            return fit_transformers(plan, described)
        steps = training_steps(plan, len(self.data.rows))
        affordable = int(FINAL_TIME * (self.end - time.time()) * winner.steps / winner.seconds)
        if affordable < min(
            steps, winner.steps
        ):  # The candidate is the best that there is time for.
            plan.n_networks = 1
            described.model.transformers.append(winner.result.network)
            keep_used_parts(plan, described.model)
            return None
        plan.n_networks = max(1, min(plan.n_networks, affordable // steps))
        return fit_transformers(replace(plan, max_steps=min(steps, affordable)), described)


def _is_normalized(data: Cases) -> bool:
    """Whether the series all have one level and amplitude, so that normalising changes nothing."""
    x = data.series[data.tensor(data.rows[:: -(-len(data.rows) // ACTIVITY_ROWS)])]
    return bool(torch.cat([x.mean(2), x.std(2, correction=0)], 1).std(0, correction=0).max() < 0.02)


@torch.no_grad()
def _shrink(plan: Any, described: Described, judge: Judge) -> None:
    """Cut out of each Transformer what its answers, on rows mixed as in training, do not need."""
    data, model = described.data, described.model
    rows = described.spanning_order(data.rows)[:ACTIVITY_ROWS]
    inputs, n_facts = examples_for(plan, described)[data.tensor(rows)], model.preparation.n_facts
    for network in model.transformers:
        tokens = network.tokenize(inputs)
        # Its own rows it knows by heart. Blends of them show a loss as new rows would.
        tokens = torch.cat([tokens, tokens.lerp(tokens.roll(1, 0), 0.2)])
        before = judge.answers(model.gain * network.ldt(tokens).cpu())

        def holds(
            smaller: LDT, tokens: torch.Tensor = tokens, before: torch.Tensor = before
        ) -> bool:
            change = judge.answers(model.gain * smaller(tokens).cpu()) - before
            return bool(change.abs().amax(1).mean() <= SHRINK_TOLERANCE)

        network.ldt = shrink(network.ldt, tokens, holds, network.stem is None, n_facts)
    if model.tokens is not None and plan.embedding == "convolution":
        size = max(network.ldt.embed.in_features for network in model.transformers)
        model.tokens.keep((size - n_facts) // 2)
