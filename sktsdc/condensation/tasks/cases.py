"""Condensing whole series, with labels or numbers as their targets."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sktsdc.condensation.tasks.description import Description
from sktsdc.condensation.tasks.limits import Limits, held_stretches, on_steps
from sktsdc.condensation.tasks.problem import Architecture, Problem, pool_size
from sktsdc.data import Source, regularize
from sktsdc.data.scanning import BUDGET, chunks, spread
from sktsdc.nn.preparation import amplitude
from sktsdc.nn.readout import BASIS_ROWS, TUNING_ROWS, sample_columns
from sktsdc.nn.tsfe import TSFEClassifierModule
from sktsdc.training.batches import by_weight, to_inputs
from sktsdc.training.cases import Cases

POOL_FACTOR = 2  # times the usual pool: labels are solved on all of it, at little cost a row
HELD_SHARE, HELD_ROWS, HELD_VALUES = 0.1, 1024, 2**22
HOLDOUT_TRIES = 8
SAMPLE_ROWS = 512  # of the held-out rows, in the scoring sample
CLASS_ROWS = 256  # of every class are pooled before any class gets more, so rare ones are whole
RARE_SHARE = 0.3  # of an even share: no class counts for less
TELLING = 0.1  # amplitudes tell of the class if it explains this share of their log's variance
EMBEDDING_SIZE = 512
LEAST_PENALTY = 0.1
MOBILITY = (0.02, 2.0)  # the least and the most
LEVELS = (0, -1.3, 1.3)  # of evened series, in deviations of the log amplitude
SMALL = 0.01  # of a usual value
BANDS = 4  # of a numeric target, which stand in for classes in frequency matching


class Part(NamedTuple):
    """Scaled series, their targets, facts and static features, and what each was divided by."""

    x: Tensor
    y: Tensor
    facts: Tensor
    static: Tensor
    amplitudes: Tensor

    def take(self, rows: Tensor | np.ndarray | slice) -> "Part":
        return Part(*(values[rows] for values in self))


def _network(
    n_channels: int, length: int, n_outputs: int, encoder: dict[str, int]
) -> TSFEClassifierModule:
    return TSFEClassifierModule(n_channels, length, n_outputs, **encoder)


def _unit_norm(features: Tensor) -> Tensor:
    centred = features - features.mean(0)
    return centred / (centred.norm(dim=1).mean() + 1e-12)


def _hold_out(data: Cases, spare: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a few splits by group, the one that takes least of any class.

    One patient may have nearly all the rows of a rare class.
    """
    tries = 1 if data.split_groups is None else HOLDOUT_TRIES
    counts = np.maximum(np.bincount(data.codes[spare]), 1)
    return min(
        (data.holdout(spare, size) for _ in range(tries)),
        key=lambda split: (np.bincount(data.codes[split[1]], minlength=len(counts)) / counts).max(),
    )


def _pooled(codes: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """About ``size`` of the ``rows``, in proportion to their classes but for the rare ones."""
    if len(rows) <= size:
        return np.sort(rows)
    rows = rows[torch.randperm(len(rows)).numpy()]
    rows = rows[np.argsort(codes[rows], kind="stable")]
    counts = np.bincount(codes[rows])
    floor = max(1, min(CLASS_ROWS, size // (2 * len(counts))))
    kept = np.minimum(counts, np.maximum(floor, np.ceil(counts * size / len(rows)))).astype(int)
    starts = counts.cumsum() - counts
    return np.sort(np.concatenate([rows[s : s + k] for s, k in zip(starts, kept, strict=True)]))


def _log_sizes(X: np.ndarray) -> np.ndarray:
    """The log root mean square of each series; NaN for one that is all zero."""
    with np.errstate(divide="ignore"):
        sizes = np.log(np.nan_to_num(np.square(X, dtype=float)).mean((1, 2))) / 2
    return np.where(np.isfinite(sizes), sizes, np.nan)


def _usual_log_sizes(sizes: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """For each class, its own mean if the classes differ by more than chance, else that of all."""
    codes, sizes = codes[~np.isnan(sizes)], sizes[~np.isnan(sizes)]
    counts = np.bincount(codes, minlength=n_classes)
    means = np.bincount(codes, sizes - sizes.mean(), n_classes) / np.maximum(counts, 1)
    explained = counts @ means**2 / (len(sizes) * sizes.var() + 1e-12)
    return sizes.mean() + means * (explained > TELLING + 2 * n_classes / len(sizes))


class CaseProblem(Problem):
    """A pool of cases. ``spare`` lists the rows that may be held out; None holds out none.

    The last ``n_old`` rows of ``data`` are those of an earlier condensed set.

    Where amplitudes span orders of magnitude, the pool's series are *evened*: brought to one
    amplitude, so that small ones count as much as large ones.

    Attributes
    ----------
    numeric : bool
        Whether the targets are numbers. Then there is one class.
    pool, apart : Part
        The pool and any held-out rows. Their facts are the standardised static features, and what
        `prepare` takes out of a series.
    balance : ndarray of shape (classes,)
        The share that each class has in the students' losses.
    aims : Tensor of shape (rows,)
        The rows' weights under that balance, with a mean of 1.
    """

    def __init__(self, data: Cases, budget: int, spare: np.ndarray | None, n_old: int = 0):
        self.data, self.device, self.numeric = data, data.device, data.values is not None
        self.source, self.dtype = case_source(data), np.result_type(data.X[:1], np.float32)
        shape = data.layout.n_channels, data.layout.length
        codes = np.zeros_like(data.codes) if self.numeric else data.codes
        self.mass = np.bincount(codes, data.weights, 1 if self.numeric else len(data.classes))
        rows, held, values = data.rows, data.rows[:0], math.prod(shape)
        if spare is not None and (size := min(int(HELD_SHARE * len(spare)), len(rows) - budget)):
            train, held = _hold_out(data, spare, min(size, 2 * HELD_ROWS))
            train = np.union1d(train, np.setdiff1d(rows, spare, assume_unique=True))
            rows, held = (train, held) if len(train) >= budget else (rows, held[:0])
        self.rows = _pooled(codes, rows, max(POOL_FACTOR * pool_size(values, 0), 2 * budget))
        self.held_rows = _pooled(codes, held, max(16, min(HELD_ROWS, HELD_VALUES // values)))
        self.codes, self.weights = codes[self.rows], self._weights(self.rows, codes)
        self.held_codes, self.held_weights = (
            codes[self.held_rows],
            self._weights(self.held_rows, codes),
        )
        old = self.rows >= len(data.X) - n_old
        self.settled = old if n_old else None
        sample = self.rows[spread(len(self.rows), max(32, BUDGET // values))]
        self._measure(np.union1d(sample, self.rows[old]), int(old.sum()))
        self.pool = self._read(self.rows)
        self.x, self.y = self.pool[:2]
        self.amplitudes = self.pool.amplitudes.double().cpu().numpy()
        self.small = SMALL * (self.x[:TUNING_ROWS] - self.zero).square().mean().sqrt() + 1e-30
        self.apart = self._read(self.held_rows) if len(held) else None
        self.held = self.apart[:2] if self.apart else None
        self.large = len(self.rows) > BASIS_ROWS  # so that its products gain from more threads
        self.build = Architecture(_network, (*shape, self.y.shape[1]))
        self.loss = F.mse_loss if self.numeric else F.cross_entropy
        self.aim_at(self.mass)

    def _weights(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Those of a sample, with each class as heavy as in all the data."""
        weights, codes = self.data.weights[rows], codes[rows]
        return weights * self.mass[codes] / np.bincount(codes, weights)[codes]

    def _measure(self, rows: np.ndarray, n_old: int) -> None:
        """Fit the preparation, and find the usual amplitudes and the limits, on some rows."""
        data, X = self.data, self.data.X[rows]
        own = {name: getattr(data, name)[rows] for name in ("codes", "weights", "static")}
        self.preparation = replace(data, X=X, **own).preparation()
        self.usual, self.blank = None, data.tensor(data.static[:1])
        if self.preparation.normalize:
            self.usual = _usual_log_sizes(_log_sizes(X), own["codes"], len(data.classes))
            X = X / self._amplitudes(X, rows)[:, None, None]
        peaks = np.nan_to_num(np.abs(X - data.scaler.mean[:, None]) / data.scaler.scale[:, None])
        peaks = peaks.max((1, 2))
        # An earlier set is few rows beside a new batch, but they are no outliers.
        self.preparation.limit = float(peaks[len(X) - n_old :].max(initial=self.preparation.limit))
        tame = peaks <= self.preparation.limit
        self.limits = Limits.measure(X[tame] if tame.any() else X)
        self.bounds = self.limits.scaled(data.scaler, self.device)
        self.zero = data.tensor(-data.scaler.mean / data.scaler.scale)[:, None]
        self.units = data.tensor(data.scaler.scale / data.scaler.scale.max())[:, None]

    def _amplitudes(self, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self.usual is None:
            return np.ones(len(X))
        return np.exp(np.nan_to_num(_log_sizes(X) - self.usual[self.data.codes[rows]]))

    def _read(self, rows: np.ndarray) -> Part:
        data, parts, static = self.data, [], self.data.tensor(self.data.static[rows])
        for part in chunks(len(rows), data.layout.n_channels * data.layout.length):
            X = regularize(data.X[rows[part]], data.layout)
            amplitudes = self._amplitudes(X, rows[part])
            x = to_inputs(X, data.scaler, self.device)
            x, facts = self.preparation(x, static[part])
            if self.usual is not None:
                x = to_inputs(X / amplitudes[:, None, None], data.scaler, self.device)
            parts.append((x, facts, amplitudes))
        if data.values is not None and data.target_scaler is not None:
            y = data.tensor(data.target_scaler.transform(data.values[rows, :, None])[..., 0])
        else:
            y = F.one_hot(data.tensor(data.codes[rows]), len(data.classes)).float()
        series, known, factors = zip(*parts, strict=True)
        sizes = data.tensor(np.concatenate(factors))
        return Part(torch.cat(series), y, torch.cat(known), static, sizes)

    def prepare(self, x: Tensor) -> Tensor:
        """Series as the LDT's features read them."""
        return (
            self.preparation(x, self.blank.expand(len(x), -1))[0]
            if self.preparation.normalize
            else x
        )

    def uneven(self, x: Tensor, amplitudes: Tensor) -> Tensor:
        """Scaled series, multiplied by ``amplitudes`` in the user's units."""
        return x if self.usual is None else self.zero.lerp(x, amplitudes[:, None, None])

    def levels(self, rows: np.ndarray) -> np.ndarray:
        """The amplitudes that evened series are handed on at: the same three in every class.

        With one, a Rocket model would fail on the others; with their own, a few series would teach
        every model that the amplitude tells the class.
        """
        codes = self.codes[rows]
        ranks = np.tril(codes[:, None] == codes, -1).sum(1)
        return np.exp(np.log(self.amplitudes).std() * np.array(LEVELS)[ranks % len(LEVELS)])

    def need(self) -> np.ndarray:
        """The classes' real shares, with those of the rare ones raised."""
        shares = self.mass / self.mass.sum()
        return np.maximum(shares, RARE_SHARE / (shares > 0).sum()) * (shares > 0)

    def aim_at(self, shares: np.ndarray) -> None:
        """Set the `balance`."""
        self.balance = shares / shares.sum()
        self.factors = self.balance / np.where(self.mass > 0, self.mass, 1)
        aims = self.weights * self.factors[self.codes]
        self.aims = self.data.tensor(aims / aims.mean())
        firsts = np.unique(self.codes, return_index=True)[1]
        self.firsts = self.data.tensor(np.isin(np.arange(len(aims)), firsts))

    def sample(self, count: int, odds: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Distinct rows of the pool that hold every class, and weights that make up for the rest.

        They are drawn in proportion to ``odds``, by default the `aims`.
        """
        odds = self.aims if odds is None else odds
        rows, boost = sample_columns(odds.masked_fill(self.firsts, 1e20), count)
        weights = odds[rows] * boost.square()
        return rows, weights / weights.mean()

    @cached_property
    def description(self) -> Description:
        """A draw of features for real rows, weighed on a sample of the pool."""
        rows, weights = self.sample(TUNING_ROWS)
        some = self.pool.take(rows)
        return Description(self.prepare(some.x), some.facts, some.y, weights.clamp_min(1e-3))

    @property
    def penalty(self) -> float:
        """That of a regression of the pool on its `description`."""
        return max(LEAST_PENALTY, self.description.scaling.penalty)

    def describe(self, real: Part) -> Tensor:
        return self.description(self.prepare(real.x), real.facts)

    def start_from(self, rows: np.ndarray) -> None:
        start = self.x[rows]
        self.start_sizes = self._sizes(start)
        self.start_levels = self.data.tensor(self.levels(rows))
        # A row with a wild value lies outside the limits, and may stay there.
        self.low = self.bounds[0].minimum(start.amin(2, keepdim=True))
        self.high = self.bounds[1].maximum(start.amax(2, keepdim=True))

    def _sizes(self, x: Tensor) -> Tensor:
        return torch.linalg.vector_norm((x - self.zero) * self.units, dim=(1, 2), keepdim=True)

    def mobility(self, x: Tensor) -> Tensor:
        """A quiet series moves little, and a stretch that holds one value not at all."""
        sizes = amplitude(x)
        return (sizes / sizes.square().mean().sqrt()).clamp(*MOBILITY) * ~held_stretches(x)

    def constrain(self, x: Tensor) -> Tensor:
        x = x.clamp(self.low, self.high)
        if self.limits.step.any():
            x = on_steps(x, self.bounds[0], self.bounds[2])
        if self.usual is not None:  # Among series of one size, the nearest has the nearest shape.
            x = self.zero + (x - self.zero) * self.start_sizes / self._sizes(x).clamp_min(1e-30)
        return x

    @cached_property
    def _edges(self) -> Tensor:
        return self.y[:, 0].sort().values[len(self.y) // BANDS :: max(1, -(-len(self.y) // BANDS))]

    def membership(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.numeric:
            return y
        bands = (y[:, :1] > self._edges).sum(1, keepdim=True)
        return (bands == torch.arange(BANDS + 1, device=y.device)).to(y.dtype)

    def embedding(self) -> np.ndarray:
        parts = (self.pool.take(slice(i, i + 4096)) for i in range(0, len(self.x), 4096))
        width = len(self.description.columns)
        projection = torch.randn(width, min(width, EMBEDDING_SIZE), device=self.device)
        features = torch.cat([self.describe(part) @ projection for part in parts])
        views = [features, self.x.flatten(1), *([self.y] if self.numeric else [])]
        return torch.cat([_unit_norm(view) for view in views], 1).cpu().numpy()

    def variations(self) -> Tensor:
        inside = ((self.x >= self.bounds[0] - 1) & (self.x <= self.bounds[1] + 1)).flatten(1)
        return (self.x - self.x.mean(0)).flatten(1) * inside.all(1, keepdim=True)

    def restore(self, x: Tensor, y: Tensor, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data = self.data
        X = self.limits.snap(data.scaler.inverse(x.cpu().numpy()))
        X *= self.amplitudes[rows, None, None]
        if data.target_scaler is None:
            return X, data.classes[y.argmax(1).cpu().numpy()]
        return X, self.in_target_units(y)

    def as_set(self, x: Tensor, rows: np.ndarray) -> Cases:
        """Series that started as ``rows``, as a model reads them from a set with solved labels."""
        (X, y), data = self.restore(x, self.y[rows], rows), self.data
        X, static = data.layout.restore(X.astype(self.dtype)), data.static[self.rows[rows]]
        cases = Cases.of_set(X, y, static, data.layout, self.device, "A condenser", self.numeric)
        return replace(cases, solved=True, normalize=self.usual is not None or None)

    def in_target_units(self, y: Tensor) -> np.ndarray:
        """Undo the scaling of numeric targets; class scores have none."""
        scaler, values = self.data.target_scaler, y.cpu().numpy()
        return values if scaler is None else scaler.inverse(values[..., None])[..., 0]

    def originals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X, y, _ = take_cases(self.data, self.rows[rows])
        return regularize(X, self.data.layout).astype(self.dtype), y

    def extras(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return take_cases(self.data, self.rows[rows])[2]

    def scoring_sample(self) -> tuple[np.ndarray, ...]:
        count = min(SAMPLE_ROWS, len(self.held_rows))
        order = np.argsort(self.held_codes, kind="stable")
        X, y, extras = take_cases(
            self.data, self.held_rows[order[by_weight(self.held_weights[order], count)]]
        )
        return regularize(X, self.data.layout), y, *extras.values()


def case_source(data: Cases) -> Source:
    """The task and the shapes of a set of cases."""
    if data.values is None:
        return Source("classification", data.layout)
    return Source("regression", data.layout, target_ndim=data.target_ndim)


def take_cases(
    data: Cases, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Some rows in the user's units: their series, their targets, and any static features."""
    y = data.classes[data.codes[rows]] if data.values is None else data.values[rows]
    return data.X[rows], y, {"static": data.static[rows]} if data.static.shape[1] else {}
