"""A training set of whole series, ready for the networks."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.utils.class_weight import compute_class_weight
from torch import Tensor
from torch.nn import functional as F

from sktsdc.data import (
    Layout,
    Scaler,
    align,
    overlap_groups,
    read_collection,
    read_groups,
    read_labels,
    read_static,
    read_values,
    read_weights,
)
from sktsdc.data.gaps import observed_lengths
from sktsdc.data.scaling import CONSTANT
from sktsdc.data.scanning import by_chunks, spread
from sktsdc.nn.preparation import Batch, Preparation, is_heavy_tailed, summary_widths
from sktsdc.nn.readout import LABEL_SHARPNESS
from sktsdc.training.batches import ScaledSeries, Stacked
from sktsdc.training.runtime import seeded

STRATA = 8  # of a numeric target, which stand in for classes wherever rows are sampled
SAMPLE_VALUES = 2**19  # that the preparation is measured on
SOLVED_SEED = 0  # Stored sets depend on it.


def case_features(X: Any, series: np.ndarray, layout: Layout) -> np.ndarray:
    """``(cases, n)``: the static features of ``X``, then the log length if lengths vary."""
    columns = [np.empty((len(series), 0)), read_static(X, layout)]
    if layout.ragged:
        columns.append(np.log(by_chunks(observed_lengths, series))[:, None])
    return np.hstack([part for part in columns if part is not None])


def _standardizer(values: np.ndarray, weights: np.ndarray) -> Scaler:
    """The plain mean and deviation, since a prediction that knows nothing should be that mean."""
    mean = np.average(values, 0, weights)
    deviation = np.average((values - mean) ** 2, 0, weights) ** 0.5
    return Scaler(mean, np.where(deviation > CONSTANT * np.abs(mean), deviation, 1.0))


def _strata(values: np.ndarray) -> np.ndarray:
    edges = np.quantile(values[:, 0], np.linspace(0, 1, min(STRATA, len(values) // 8) + 1)[1:-1])
    return np.unique(np.searchsorted(edges, values[:, 0]), return_inverse=True)[1]


def interleave(codes: np.ndarray, rows: np.ndarray, evenness: float = 0.0) -> np.ndarray:
    """Shuffle ``rows`` so that any leading part is a stratified sample that holds every class.

    At an ``evenness`` of 1, that sample has equally many rows of each class.
    """
    rows = rows[torch.randperm(len(rows)).numpy()]
    rows = rows[np.argsort(codes[rows], kind="stable")]
    counts = np.bincount(codes[rows])
    rank = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    return rows[np.argsort(rank / np.repeat(counts, counts) ** (1 - evenness), kind="stable")]


def stratified_holdout(codes: np.ndarray, rows: np.ndarray, size: int) -> tuple[Any, Any]:
    """Split ``rows`` into those to train on and up to ``size`` others; no class loses its last."""
    rows = interleave(codes, rows)
    cut = max(len(rows) - size, len(np.unique(codes[rows])))
    return rows[:cut], rows[cut:]


def merge_classes(known: np.ndarray, more: Any) -> np.ndarray:
    """The sorted union of two sets of labels. NumPy's would turn numbers into strings."""
    if len({isinstance(label, str) for label in (*known, *more)}) > 1:
        raise ValueError(
            f"The labels {known} and {more} mix strings and numbers. Pass labels of one kind."
        )
    return np.union1d(known, more)


@dataclass(eq=False)
class Cases:
    """Series with weights, and with labels or numbers as their targets.

    Attributes
    ----------
    X : ndarray or Stacked of shape (cases, channels, time)
        As it came: never copied, gaps and padding included.
    codes, weights : ndarray of shape (cases,)
        Positions in ``classes``; rows of weight zero are not trained on. For numeric targets the
        classes are a few ranges of the first target.
    static : ndarray of shape (cases, n)
        See `case_features`; ``n`` may be 0.
    soft_labels : ndarray of shape (cases, classes or targets) or None
        They replace the labels or the ``values`` as the targets.
    solved : bool
        Whether a condenser solved them for just these rows. If not, they are probabilities.
    values : ndarray of shape (cases, targets) or None
        Numeric targets in their own units, with their ``target_scaler`` and the axes they came in.
    groups : ndarray of shape (cases,) or None
    offset, sample, normalize
        From a condensed set: what to add to the logits for the real priors, its real held-out
        rows, and whether its series have to be normalised one by one.
    """

    X: np.ndarray | Stacked
    layout: Layout
    scaler: Scaler
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    device: torch.device
    static: np.ndarray
    soft_labels: np.ndarray | None = None
    solved: bool = False
    values: np.ndarray | None = None
    target_scaler: Scaler | None = None
    target_ndim: int = 1
    groups: np.ndarray | None = None
    offset: np.ndarray | None = None
    sample: "Cases | None" = None
    normalize: bool | None = None

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        device: torch.device,
        owner: str,
        layout: Layout | None = None,
        *,
        groups: Any = None,
        numeric: bool = False,
    ) -> "Cases":
        """Check a user's input, against ``layout`` if one is given, and measure its scale."""
        y, sample_weight, groups = align(X, y=y, sample_weight=sample_weight, groups=groups)
        series, layout = read_collection(X, layout, owner=owner)
        weights = read_weights(sample_weight, len(series))
        rows, own = np.flatnonzero(weights), dict[str, Any](groups=read_groups(groups, len(series)))
        if numeric:
            values, own["target_ndim"] = read_values(y, len(series))
            own |= {"values": values, "target_scaler": _standardizer(values, weights)}
            classes, codes = np.unique(_strata(values), return_inverse=True)
        else:
            classes, codes = read_labels(y, len(series))
        static = case_features(X, series, layout)
        scaler = Scaler.fit(series, rows)
        return cls(series, layout, scaler, classes, codes, weights, device, static, **own)

    @classmethod
    def of_set(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        static: np.ndarray | None,
        layout: Layout,
        device: torch.device,
        owner: str,
        numeric: bool,
    ) -> "Cases":
        """Read the arrays of a condensed set, whose static features stand apart from its series."""
        rows = cls.read(X, y, None, device, owner, replace(layout, static=()), numeric=numeric)
        return replace(rows, layout=layout, static=rows.static[:, :0] if static is None else static)

    @cached_property
    def series(self) -> ScaledSeries:
        return ScaledSeries(self.X, self.layout, self.scaler, self.device)

    @cached_property
    def targets(self) -> Tensor:
        """``(cases, outputs)``: the `own_targets`, or any soft labels on their scale."""
        return self.own_targets if self.soft_labels is None else self._scaled(self.soft_labels)

    @cached_property
    def own_targets(self) -> Tensor:
        """One-hot labels, or standardised numbers."""
        if self.values is not None:
            return self._scaled(self.values)
        return F.one_hot(self.tensor(self.codes).long(), len(self.classes)).float()

    @property
    def answers(self) -> Tensor:
        """The `targets`, with those of classes as probabilities."""
        scores = self.solved and self.values is None
        return (LABEL_SHARPNESS * self.targets).softmax(1) if scores else self.targets

    def _scaled(self, targets: np.ndarray) -> Tensor:
        scaler = self.target_scaler
        return self.tensor(scaler.transform(targets[..., None])[..., 0] if scaler else targets)

    def drawing(self) -> AbstractContextManager[None]:
        """A block that draws a read-out's features. Solved labels hold for one draw alone."""
        return seeded(SOLVED_SEED, self.device) if self.solved else nullcontext()

    @property
    def logit_offset(self) -> Tensor:
        """``offset``, or zeros."""
        return self.tensor(np.zeros(self.targets.shape[1]) if self.offset is None else self.offset)

    @cached_property
    def _static(self) -> Tensor:
        return self.tensor(self.static)

    def batch(self, rows: Tensor | slice) -> Batch:
        """Some rows as a `Preparation` takes them."""
        return Batch(self.series[rows], self._static[rows])

    def preparation(self, normalize: bool | str = "auto", summary: bool = False) -> Preparation:
        """A fitted `Preparation`; "auto" normalises each series if amplitudes are heavy-tailed."""
        rows = self.rows[spread(len(self.rows), max(32, SAMPLE_VALUES // self.series.row_values))]
        sample = self.batch(self.tensor(rows))
        if normalize == "auto":
            codes = torch.from_numpy(self.codes[rows])
            normalize = self.normalize or is_heavy_tailed(sample.series, codes)
        widths = summary_widths(self.layout.length) if summary else ()
        shape = self.layout.n_channels, self.static.shape[1]
        layer = Preparation(*shape, bool(normalize), widths=widths)
        return layer.to(self.device).fit(*sample)

    @cached_property
    def split_groups(self) -> np.ndarray | None:
        """The given groups, or else those of windows that overlap; -1 marks a row of two groups."""
        if self.groups is not None or isinstance(self.X, Stacked):
            return self.groups
        return overlap_groups(self.X)

    def holdout(self, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Split ``rows`` into those to train on and about ``size`` others, both `interleave`-d.

        No group is on both sides, and no class loses its last training row. Whole groups may hold
        more than ``size`` rows or, if every group is needed for training, none.
        """
        if (groups := self.split_groups) is None or not size:
            return stratified_holdout(self.codes, rows, size)
        inside = interleave(self.codes, rows[groups[rows] >= 0])
        # The first rows hold every class, and their groups always train.
        names, first, counts = np.unique(groups[inside], return_index=True, return_counts=True)
        spare = np.flatnonzero(first >= len(np.unique(self.codes[inside])))
        if not len(spare):  # Few groups: any one will do whose classes others hold too.
            spare = np.flatnonzero([self._dispensable(inside, groups[inside] == n) for n in names])
            spare = spare[torch.randperm(len(spare))[:1].numpy()]
        spare = interleave(self.codes[inside[first]], spare)[::-1]
        taken = spare[: max(1, np.searchsorted(counts[spare].cumsum(), size, side="right"))]
        held = np.isin(groups[inside], names[taken])
        if not held.any():
            return interleave(self.codes, rows), rows[:0]
        return interleave(self.codes, inside[~held]), interleave(self.codes, inside[held])

    def _dispensable(self, rows: np.ndarray, marked: np.ndarray) -> bool:
        return bool(np.isin(self.codes[rows[marked]], self.codes[rows[~marked]]).all())

    @property
    def rows(self) -> np.ndarray:
        """The rows that may be trained on."""
        return np.flatnonzero(self.weights)

    @property
    def present(self) -> np.ndarray:
        """The classes of those rows."""
        return self.classes[np.unique(self.codes[self.rows])]

    def tensor(self, array: np.ndarray) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.tensor(array, dtype=dtype, device=self.device)

    def weigh_classes(self, class_weight: Any) -> None:
        """Multiply the rows' weights by scikit-learn's ``class_weight``."""
        if isinstance(class_weight, dict):
            # Looked up here: scikit-learn reads the label "1" as the number 1.
            factors = np.array([class_weight.get(label, 1) for label in self.classes], float)
            self.weights *= factors[self.codes]
            if not (np.isfinite(factors).all() and factors.min() >= 0 and self.weights.any()):
                raise ValueError(
                    f"class_weight={class_weight} is unusable. Pass finite, non-negative weights "
                    "that leave some rows above zero."
                )
        elif class_weight is not None:
            present, codes = np.unique(self.codes[self.rows], return_inverse=True)
            classes = self.classes[present]
            factors = compute_class_weight(
                class_weight,
                classes=classes,
                y=classes[codes],
                sample_weight=self.weights[self.rows],
            )
            self.weights[self.rows] *= factors[codes]

    def joined(self, other: "Cases", weight: float) -> "Cases":
        """These rows, then those of ``other`` with ``weight`` times these rows' total weight."""
        parts, own = [self, other], dict[str, Any](groups=None, offset=None, sample=None)
        own |= {"soft_labels": None, "solved": False}
        if self.values is not None:
            numbers: Any = [p.values if p.soft_labels is None else p.soft_labels for p in parts]
            own["values"] = np.vstack(numbers)
            own["classes"], own["codes"] = np.unique(_strata(own["values"]), return_inverse=True)
        else:
            own["classes"] = merge_classes(self.classes, other.classes)
            parts = [part.relabelled(own["classes"]) for part in parts]
            own["codes"] = np.concatenate([part.codes for part in parts])
            own["soft_labels"] = np.concatenate([part.answers.cpu().numpy() for part in parts])
        static = np.full((len(self.X) + len(other.X), self.static.shape[1]), np.nan)
        static[: len(self.X)] = self.static
        static[len(self.X) :, : other.static.shape[1]] = other.static[:, : static.shape[1]]
        factor = weight * self.weights.sum() / other.weights.sum()
        weights = np.concatenate([self.weights, factor * other.weights])
        return replace(self, X=Stacked(self.X, other.X), weights=weights, static=static, **own)

    def beside(self, held: "Cases") -> "Cases":
        """Other rows, coded and scaled like these, so that one model can read both."""
        if self.values is None:
            if len(unseen := np.setdiff1d(held.classes, self.classes)):
                raise ValueError(
                    f"The held-out rows hold classes {unseen} that y lacks. Drop them."
                )
            held = held.relabelled(self.classes)
        return replace(held, scaler=self.scaler, target_scaler=self.target_scaler)

    def relabelled(self, classes: np.ndarray) -> "Cases":
        """The same rows, coded among more ``classes``."""
        positions = np.searchsorted(classes, self.classes)
        soft, offset = None, None
        if self.offset is not None:
            offset = np.zeros(len(classes))
            offset[positions] = self.offset
        if self.soft_labels is not None:
            soft = np.full((len(self.X), len(classes)), self.soft_labels.min(initial=0))
            soft[:, positions] = self.soft_labels
        sample = self.sample and self.sample.relabelled(classes)
        own = dict[str, Any](soft_labels=soft, offset=offset, sample=sample)
        return replace(self, classes=classes, codes=positions[self.codes], **own)
