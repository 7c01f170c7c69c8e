"""Read windows for a condenser, and fold an earlier condensed set into them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sktsdc.base import window_settings
from sktsdc.condensation.tasks.futures import ForecastProblem
from sktsdc.condensation.tasks.problem import Earlier, Problem, held_size, pool_size
from sktsdc.data import (
    Windows,
    is_dated,
    read_collection,
    read_forecasting,
    read_groups,
    read_scoring,
    read_weights,
    regularize,
)
from sktsdc.data.forecasting import read_condensed
from sktsdc.data.ids import align
from sktsdc.data.windows import Batch
from sktsdc.forecasting.inputs import Parts
from sktsdc.forecasting.pool import thin_out
from sktsdc.training.batches import by_weight

VALIDATION_FRACTION = 0.2
# What n_series="auto" asks for. A linear map is learnt from a few dozen windows, but how to treat
# many different series, or known columns, takes far more.
FEW_WINDOWS, MANY_WINDOWS = 50, 4000
LEAST_ITEMS = 64  # single channels; a series too short to hold this many is not worth shrinking


class ForecastInput:
    """A dated frame, ready-made windows, or whole series whose ends are their targets."""

    def __init__(
        self,
        condenser: Any,
        X: Any,
        y: Any,
        weights: Any,
        earlier: Earlier | None,
        device: torch.device,
        groups: Any = None,
    ):
        owner, self.device = type(condenser).__name__, device
        if not (dated := is_dated(X, condenser.time_column)):
            weights, groups = align(X, sample_weight=weights, groups=groups)
        elif groups is not None:
            raise ValueError(
                "groups needs ready-made windows: of a dated frame, the end of every series is "
                "held out. Leave groups out, and name the series in id_column."
            )
        self.whole_layout = earlier.whole_layout if earlier else None
        may_cut = self.whole_layout is not None if earlier else condenser.lookback is None
        if y is None and may_cut and not dated:
            horizon = earlier.condensed.source.horizon if earlier else condenser.horizon
            X, y = self._cut(X, horizon, owner)
        self.old: Windows | None = None
        if earlier:
            self.source = earlier.condensed.source
            self.windows = read_scoring(X, y, self.source, owner=owner)
            old = earlier.condensed
            self.old = read_condensed(old.X, old.y, old.future, old.source, self.source, owner)
        else:
            settings = window_settings(condenser)
            self.windows, self.source = read_forecasting(X, y, **settings, owner=owner)
        if weights is not None and self.source.frame:
            raise ValueError(
                "sample_weight needs ready-made windows, not a dated frame. See make_windows."
            )
        self.windows = replace(self.windows, groups=read_groups(groups, len(self.windows.X)))
        if weights is not None:
            weights = read_weights(weights, len(self.windows.X))
            self.windows = replace(self.windows, weights=weights)
            self.windows = self.windows.subset(self.windows.importance() > 0)
        self.everything = self.windows.with_edges()
        if self._has_short_series():  # Their windows are what a forecaster will be asked about.
            whole = ~np.isnan(self.everything.y[self.everything.rows, :, -1]).all(axis=1)
            self.windows = self.everything.subset(whole)
        self.taught = getattr(condenser, "teacher_steps", 0) > 0
        self.old_mass = earlier.mass.sum() if earlier else 0.0
        self.new_mass = len(self.windows) if weights is None else self.windows.importance().sum()
        self.mass = np.array([self.new_mass + self.old_mass])
        self.n_rows = len(self.windows) + len(self.old or ())

    def _cut(self, X: Any, horizon: int | None, owner: str) -> tuple[np.ndarray, np.ndarray]:
        X, layout = read_collection(X, self.whole_layout, owner=owner)
        horizon = horizon or max(1, layout.length // 4)
        if horizon >= layout.length:
            raise ValueError(
                f"With no y, the last {horizon} steps of each series are its target, but X has "
                f"only {layout.length} steps (n_features = {layout.length}). Pass longer series."
            )
        self.whole_layout = self.whole_layout or layout
        X = layout.restore(regularize(X, layout) if layout.ragged else X)
        return X[..., :-horizon], X[..., -horizon:]

    def auto_size(self) -> int:
        """How many windows ``n_series="auto"`` asks for."""
        windows, spec = self.windows, self.source.frame
        if windows.n_series > 1 or (spec and spec.known):
            return min(MANY_WINDOWS, max(FEW_WINDOWS, len(windows) // 10))
        values = sum(part.size for part in windows.batch(slice(1)) if part is not None)
        fewer_than_raw = (windows.raw_values() - 1) // values
        enough = fewer_than_raw * windows.y.shape[1] >= LEAST_ITEMS
        return min(FEW_WINDOWS, fewer_than_raw) if enough else FEW_WINDOWS

    def as_it_is(self) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        X, y, future = _joined(
            [part.batch(slice(None)) for part in (self.windows, self.old) if part]
        )
        return X, y, {} if future is None else {"future": future}

    def problem(self, budget: int, hold_out: bool) -> Problem:
        windows, fraction = self.windows, VALIDATION_FRACTION if hold_out else 0
        # Without a teacher a window keeps its own targets, so they must not be held out.
        # Nor may a held-out group lend the set a history, or teach its teacher.
        if not self.taught or windows.groups is not None:
            train, valid = windows.split(fraction)
            train, valid = (train, valid) if len(train) > budget else (windows, None)
            return self._problem(Parts(train, valid), train, valid and _sample(valid), budget)
        # A teacher writes the targets of any history, and the newest are most like those to come.
        everything, spec = self.everything, self.source.frame
        train, valid = everything.split(fraction, blank=True)
        candidates = everything if self._has_short_series() and spec and not spec.known else windows
        if valid is None:
            return self._problem(Parts(everything, None), candidates, None, budget)
        held = _sample(valid.subset(np.isin(valid.rows, windows.rows)) or valid)
        others = candidates.subset(~np.isin(candidates.rows, held.rows))
        candidates = others if len(others) > budget else candidates
        return self._problem(Parts(train, valid, everything), candidates, held, budget)

    def _has_short_series(self) -> bool:
        panel, windows = self.windows.panel, self.windows
        if panel is None or windows.n_series == 1:
            return False
        return bool(np.diff(panel.bounds).min() < 2 * (windows.lookback + windows.horizon))

    def _problem(
        self, parts: Parts, candidates: Windows, held: Windows | None, budget: int
    ) -> ForecastProblem:
        if self.old:
            train, everything = (self._with_old(each, budget) for each in (parts.train, candidates))
            parts, candidates = Parts(train, parts.valid, parts.valid and everything), everything
        return ForecastProblem(parts, candidates, held, self.source, budget, self.device)

    def _with_old(self, new: Windows, budget: int) -> Windows:
        """A sample of the new windows, and the earlier set, each with the weight it stands for."""
        assert self.old is not None
        rows, weights = thin_out(new.importance(), pool_size(new.X[0].size + new.y[0].size, budget))
        X, y, future = _joined([new.batch(rows), self.old.batch(slice(None))])
        old_weights = np.full(len(self.old), self.old_mass / len(self.old))
        weights = np.append(weights * self.new_mass / weights.sum(), old_weights)
        channels = self.source.target_channels
        return Windows(X, y, np.arange(len(X)), channels, future, weights=weights)


def _sample(valid: Windows) -> Windows:
    """The scoring sample: held-out windows, listed in proportion to their weight."""
    size = min(len(valid), held_size(valid.X[0].size + valid.y[0].size))
    return valid.subset(by_weight(valid.importance(), size))


def _joined(batches: list[Batch]) -> Batch:
    parts = zip(*batches, strict=True)
    return Batch._make(None if each[-1] is None else np.concatenate(each) for each in parts)
