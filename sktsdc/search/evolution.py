"""CMA-ES over a search space, a generation at a time."""

import math
import time
import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from sktsdc.search.pruning import Pruner, Trial
from sktsdc.search.space import SearchSpace
from sktsdc.training.callbacks import progress_bar

STEP_SIZE = 0.25  # of the unit cube's side
TEAM = 3  # candidates in a row that agree in the shared settings

Evaluator = Callable[[list[dict[str, Any]], Pruner], list[Trial]]


def _strategy(start: np.ndarray, population: int, rng: np.random.Generator) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # cma warns without matplotlib, and is slow to import
        import cma
    options = {
        "popsize": population,
        "seed": np.nan,  # any number would reseed NumPy's global generator
        "randn": lambda *shape: rng.standard_normal(shape),
        "CMA_mirrors": 0,
        "verbose": -9,
        "verb_log": 0,
        "signals_filename": "",
    }
    # cma needs two dimensions; decoding ignores the spare ones.
    padded = np.pad(start, (0, max(0, 2 - len(start))), constant_values=0.5)
    return cma.CMAEvolutionStrategy(padded, STEP_SIZE, options)


def _in_teams(points: Any, space: SearchSpace, shared: Collection[str]) -> list[np.ndarray]:
    """Give each point the ``shared`` settings of its team's first, unless that repeats one."""
    axes = [axis for axis, name in enumerate(space.dimensions) if name in shared]
    moved: list[np.ndarray] = []
    for i, point in enumerate(points):
        joined = point.copy()
        joined[axes] = points[i - i % TEAM][axes]
        moved.append(point if space.decode(joined) in map(space.decode, moved) else joined)
    return moved


def evolve(
    evaluate: Evaluator,
    space: SearchSpace,
    start: dict[str, Any],
    *,
    n_candidates: int,
    seed: int,
    population: int = 5,
    shared: Collection[str] = (),
    deadline: float = math.inf,
    strategy: str = "cma",
    pruning: bool = True,
    verbose: bool = False,
) -> list[Trial]:
    """Evaluate ``start``, which is never pruned, then generations around it until the deadline.

    A generation tries few values of the ``shared`` settings, each with several of the others.
    """
    rng, origin, search = np.random.default_rng(seed), space.encode(start), None
    with progress_bar("Search", verbose, total=n_candidates) as bar:
        trials = evaluate([space.decode(origin)], Pruner(None, deadline))
        bar.update()
        while len(trials) < n_candidates and time.time() < deadline:
            if strategy == "cma":
                search = search or _strategy(origin, population, rng)
            points = search.ask() if search else rng.random((population, len(space)))
            points = _in_teams(points, space, shared)
            pruner = Pruner.adapted_to(trials, deadline) if pruning else Pruner(None, deadline)
            wanted = points[: n_candidates - len(trials)]
            generation = evaluate([space.decode(point) for point in wanted], pruner)
            trials += generation
            if search and len(generation) == population:
                # Scores of different rungs do not compare, and CMA-ES only needs an order.
                order = sorted(range(population), key=lambda i: _merit(generation[i]), reverse=True)
                search.tell(points, np.argsort(order).astype(float).tolist())
            bar.set_postfix(best=max(trial.score for trial in trials), refresh=False)
            bar.update(len(generation))
    return trials


def _merit(trial: Trial) -> tuple[bool, int, float]:
    return math.isfinite(trial.score), len(trial.scores), trial.score
