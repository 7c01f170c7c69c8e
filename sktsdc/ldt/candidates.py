"""The search's second stage: Transformers, trained briefly and scored beside the read-out."""

import time
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import torch
from joblib import delayed
from torch import Tensor

from sktsdc.data.scanning import spread
from sktsdc.ldt.described import Described
from sktsdc.ldt.examples import Examples
from sktsdc.ldt.fitting import examples_for, new_transformer
from sktsdc.ldt.networks import stack_size
from sktsdc.ldt.readouts import fit_readout
from sktsdc.ldt.settings import training_steps
from sktsdc.ldt.teams import Team, shape_of
from sktsdc.ldt.validation import Judge
from sktsdc.nn.ldt_model import TokenNetwork, blend
from sktsdc.nn.readout import Readout
from sktsdc.search.pruning import RUNGS, Pruner, Trial
from sktsdc.training.cases import Cases
from sktsdc.training.runtime import Parallel, job, seeded

MAX_CANDIDATE_STEPS = 150  # a candidate trains as long as a final model, up to this

FOLD_ROWS = 6000  # that a fold's read-out is fitted on, which then matches so brief a training
BLEND = ("linear_share", "temperature")

Split = tuple[np.ndarray, np.ndarray]


def buildable(params: dict[str, Any], plan: Any) -> dict[str, Any]:
    """``params`` with the plan's values for None and "auto", and a width that the heads divide."""
    params = {n: getattr(plan, n) if v in (None, "auto") else v for n, v in params.items()}
    width, heads = (params.get(name, getattr(plan, name)) for name in ("width", "heads"))
    if "width" in params and isinstance(heads, Integral) and int(heads) > 0:
        return params | {"width": width + -width % heads}
    return params


@dataclass
class Outcome:
    """What a candidate leaves: its first fold's network, its blend, and its held-out outputs."""

    network: TokenNetwork
    blend: dict[str, float]
    outputs: Tensor


@dataclass(eq=False)  # joblib hashes it
class Arena:
    """All that a worker needs to try candidates.

    ``splits`` pair rows of ``train`` with rows of ``held``, and ``linear`` is the read-outs' output
    for the latter, fold after fold.
    """

    plan: Any
    train: Examples
    held: Examples
    splits: list[Split]
    linear: Tensor | None
    gain: float
    judge: Judge

    @classmethod
    def build(
        cls, plan: Any, described: Described, held: Cases, splits: list[Split], judge: Judge
    ) -> "Arena":
        """The model's own read-out has to be fitted. It serves if ``held`` is other data."""
        data, model, parts = described.data, described.model, []
        source = described if held is data else Described(held, model, fitted=True)
        for train, valid in splits if plan.linear_share else ():
            readout = model.readout
            assert readout is not None
            if held is data:
                readout = Readout(*readout.weight.shape[::-1]).to(data.device)
                rows = train[spread(len(train), FOLD_ROWS)]
                fit_readout(described, readout, replace(plan, effort=1.0), rows, described.scaling)
            parts += [
                readout(source.features(rows)).cpu()
                for rows in data.tensor(valid).split(source.chunk)
            ]
        own, other = (Examples(s.data, s.preparation, s.tokens) for s in (described, source))
        return cls(plan, own, other, splits, torch.cat(parts) if parts else None, model.gain, judge)

    def __call__(
        self, generation: list[dict[str, Any]], pruner: Pruner, *, seed: int, n_jobs: int | None
    ) -> list[Trial]:
        """Try a generation, with one job for each team of candidates that can share a stack.

        All get the same seed, so that they differ by their settings and not by luck.
        """
        settings = [buildable(params, self.plan) for params in generation]
        teams: list[list[int]] = []
        for i, params in enumerate(settings):
            size = stack_size(self._plan(params), self.train.data) // len(self.splits)
            alike = (team for team in teams if shape_of(settings[team[0]]) == shape_of(params))
            if team := next((team for team in alike if len(team) < size), None):
                team.append(i)
            else:
                teams.append([i])
        jobs = (delayed(self._try)([settings[i] for i in team], seed, pruner) for team in teams)
        trials = dict(zip(chain(*teams), chain(*Parallel(n_jobs)(jobs)), strict=True))
        return [trials[i] for i in range(len(settings))]

    def _plan(self, params: dict[str, Any]) -> Any:
        return replace(self.plan, **params).check_settings()

    def _try(self, settings: list[dict[str, Any]], seed: int, pruner: Pruner) -> list[Trial]:
        """Train candidates of one shape on every fold, a rung at a time, until each is stopped."""
        trials, clock = [Trial(params) for params in settings], time.perf_counter()
        plans, data = [self._plan(params) for params in settings], self.train.data
        folds = [train for train, _ in self.splits]
        steps = max(RUNGS, min(training_steps(plans[0], len(folds[0])), MAX_CANDIDATE_STEPS))
        with job(seed + 1, data.device):
            held = [examples_for(plans[0], self.held).plain(valid) for _, valid in self.splits]
            networks = [self._networks(plan, seed) for plan in plans]
            team = Team(plans, networks, self.train, folds, steps)
            while running := [i for i, trial in enumerate(trials) if trial.result is None]:
                taken = team.train_rung(running)
                for i in running:
                    self._score(trials[i], plans[i], networks[i], held, pruner)
                started, clock = clock, time.perf_counter()
                for i in running:
                    trials[i].steps += taken
                    trials[i].seconds += (clock - started) / len(running)
        return trials

    def _networks(self, plan: Any, seed: int) -> list[TokenNetwork]:
        with seeded(seed, self.train.data.device):
            return [new_transformer(plan, examples_for(plan, self.train)) for _ in self.splits]

    @torch.no_grad()
    def _score(
        self, trial: Trial, plan: Any, networks: list[TokenNetwork], held: list[Any], pruner: Pruner
    ) -> None:
        """Add a rung's score to the trial, and its status and result if that rung is its last."""
        parts = [n(x) for n, batches in zip(networks, held, strict=True) for x, _ in batches]
        heads = self.gain * torch.cat(parts).cpu(), self.linear
        mix = {name: getattr(plan, name) for name in BLEND}
        trial.scores.append(self.judge.score(outputs := blend(*heads, **mix)))
        if (verdict := pruner.verdict(trial.scores)) is None:
            return
        if verdict == "completed":
            best = self.judge.calibrate(*heads, *mix.values())
            if self.judge.clearly_better(calibrated := blend(*heads, **best), outputs):
                mix, outputs, trial.scores[-1] = best, calibrated, self.judge.score(calibrated)
        trial.status, trial.result = verdict, Outcome(networks[0], mix, outputs)

    def winner(self, trials: list[Trial]) -> Trial:
        """The best candidate if it clearly beats the first, which is the default structure."""
        finite = [trial for trial in trials if np.isfinite(trial.score)]
        if not finite:
            raise ValueError(
                "No candidate has a finite score. Lower the search space's learning_rate, or "
                "check that scoring is defined on the validation rows."
            )
        best = max([t for t in finite if not t.pruned] or finite, key=lambda trial: trial.score)
        default = trials[0]
        if best is default or default is not finite[0]:
            return best
        better = self.judge.clearly_better(best.result.outputs, default.result.outputs)
        return best if better else default
