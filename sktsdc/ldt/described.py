"""A training set's features and tokens, computed once for every candidate and fold."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sktsdc.nn import readout
from sktsdc.nn.features import DRAW_ROWS
from sktsdc.nn.ldt_model import LDTModel
from sktsdc.nn.tokens import PCA_ROWS
from sktsdc.training.cases import Cases, interleave
from sktsdc.training.runtime import chunk_rows, map_chunks

KEPT_VALUES = 2**29  # larger features are computed again whenever they are needed
MAX_TOKEN_VALUES = 2**30
CHUNK_VALUES = 2**22  # in the features of one chunk, so that they stay in the CPU's last cache
STEP_VALUES = 400  # that the features or a network make of each value of a series, at their peak
CLASS_ROWS = 4  # for each class in the sample that the read-out is tuned on
SOLVED_COLUMNS = 4096


def chunk_sizes(model: torch.nn.Module, series_values: int) -> dict[str, int]:
    """The arguments of `map_chunks` for passing series of so many values through ``model``."""
    peak = max(getattr(model, "row_values", 0), STEP_VALUES * series_values)
    return {"cpu_rows": max(1, min(512, 2 * CHUNK_VALUES // peak)), "row_bytes": 4 * peak}


class Described:
    """Every row of ``data`` as ``model`` sees it. Rows are described when they are first asked for.

    Unless the model is ``fitted``, its kernels and components are first drawn from the training
    rows. That step uses no labels beyond stratifying its sample. With ``keep``, no row is described
    twice while memory allows.
    """

    def __init__(self, data: Cases, model: LDTModel, *, fitted: bool = False, keep: bool = True):
        self.data, self.model, self.preparation = data, model, model.preparation
        self.sizes = chunk_sizes(model, data.series.row_values)
        self.done = np.zeros(len(data.X), bool)
        self._tokens, self._kept = _room_for_tokens(data, model), None
        if model.features is None:
            return
        shape = len(data.X), model.features.width + model.preparation.n_facts
        if keep and model.readout is not None and math.prod(shape) <= KEPT_VALUES:
            self._kept = torch.empty(shape, device=data.device)
        if not fitted:
            with data.drawing():
                self._draw(interleave(data.codes, data.rows)[:PCA_ROWS])

    def prepared(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Some rows' prepared series, and their facts."""
        return self.model.preparation(*self.data.batch(rows))

    def _draw(self, rows: np.ndarray) -> None:
        model, index = self.model, self.data.tensor(rows)
        assert model.features is not None
        model.features.draw(self.prepared(index[:DRAW_ROWS])[0])
        if model.tokens is not None:
            x, facts = self.prepared(index)
            features, pooled = model.describe(x)
            model.tokens.fit(features, pooled)
            self._tokens[index] = model.tokens(features, pooled)
            if self._kept is not None:
                self._kept[index] = torch.cat([pooled.flatten(1), facts], 1)
            self.done[rows] = True

    def _fill(self, rows: np.ndarray) -> None:
        index = self.data.tensor(rows[~self.done[rows]])

        def fill(part: slice) -> None:
            features, self._tokens[index[part]] = self._encode(index[part])
            if self._kept is not None:
                self._kept[index[part]] = features

        map_chunks(fill, len(index), self.data.device, **self.sizes)
        self.done[rows] = True

    @torch.no_grad()
    def _encode(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.encode(*self.prepared(rows))

    @property
    def tokens(self) -> Tensor:
        """Every row's convolution tokens; empty if the model has none."""
        if self.model.tokens is not None:
            self._fill(np.arange(len(self.done)))
        return self._tokens

    def features(self, rows: Tensor) -> Tensor:
        """What the read-out reads of some rows: ``(rows, features)``."""
        if self._kept is not None:
            self._fill(rows.cpu().numpy())
            return self._kept.index_select(0, rows)
        parts = map_chunks(
            lambda part: self._encode(rows[part])[0].T, len(rows), rows.device, **self.sizes
        )
        return torch.cat(parts, 1).T

    @property
    def chunk(self) -> int:
        """How many rows' features to ask for at once."""
        return chunk_rows(self.data.device, 512, self.sizes["row_bytes"])

    def spanning_order(self, rows: np.ndarray) -> np.ndarray:
        """Shuffle ``rows`` so that the first ones hold every class, and plenty of the rare ones."""
        return interleave(self.data.codes, rows, evenness=0.5)

    @cached_property
    def scaling(self) -> readout.Scaling:
        """The read-out's scaling, tuned on all training rows."""
        with self.data.drawing():
            return self.tuned(self.data.rows)

    def solved_columns(self, scaling: readout.Scaling) -> tuple[Tensor, Tensor]:
        """The features that solved labels hold for, and their weights."""
        with self.data.drawing():
            return readout.sample_columns(scaling.variance, SOLVED_COLUMNS)

    def tuned(self, rows: np.ndarray) -> readout.Scaling:
        """The read-out's scaling, tuned on a sample of ``rows``."""
        data, features = self.data, self.model.features
        assert features is not None and self.model.readout is not None
        rows = self.spanning_order(rows)
        # Of very many classes it takes a few, since a row left out needs others of its class.
        classes = data.codes[rows]
        if len(rows) > readout.TUNING_ROWS:
            first = np.sort(np.unique(classes, return_index=True)[1])
            rows = rows[np.isin(classes, classes[first[: readout.TUNING_ROWS // CLASS_ROWS]])]
        index = data.tensor(rows[: readout.TUNING_ROWS])
        flat = self.features(index)
        # The labels were solved for this scaling, so it cannot depend on them.
        targets = data.own_targets if data.solved else data.targets
        missed = targets[index] - self.model.readout.scores(flat)
        pooled = flat[:, : features.width].reshape(len(flat), -1, 3, features.size)
        weights = data.tensor(data.weights)[index]
        scaling = readout.tune_scaling(
            pooled, flat[:, features.width :], missed, weights, features.bands
        )
        return scaling._replace(penalty=readout.LABEL_PENALTY) if data.solved else scaling


def _room_for_tokens(data: Cases, model: LDTModel) -> Tensor:
    shape = len(data.X), *(model.tokens.shape if model.tokens else (data.layout.n_channels, 0))
    if (size := math.prod(shape)) > MAX_TOKEN_VALUES:
        raise ValueError(
            f"The tokens of {len(data.X):,} rows take {4 * size / 1e9:.1f} GB; the limit is "
            f"{4 * MAX_TOKEN_VALUES / 1e9:.1f} GB. Pass embedding='learned', put a condenser in "
            "front, or pass the rows to partial_fit in parts."
        )
    return torch.empty(shape, device=data.device)
