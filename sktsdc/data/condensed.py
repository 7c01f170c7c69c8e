"""What a condenser hands to the next step of a Pipeline."""

import html
import json
import os
import zipfile
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from sktsdc.data.files import atomic_savez
from sktsdc.data.plain import from_plain, to_plain
from sktsdc.data.source import Source
from sktsdc.data.targets import digest

FORMAT = "sktsdc.CondensedSet"
VERSION = 2
OPTIONAL_ARRAYS = ("soft_labels", "priors", "balance", "amplitudes", "static", "future")


@dataclass(kw_only=True, eq=False, repr=False)
class CondensedSet:
    """A small training set, with what an estimator must know about the data that it replaces.

    Attributes
    ----------
    X, y : ndarray
        The series and their targets, in the shapes, units and labels of the original data.
    source : Source
        The task and shapes of the original data.
    y_digest : str or None
        A fingerprint of the original `y`.
    soft_labels : ndarray of shape (series, classes or targets) or None
        Targets from which a ridge learns more than from `y`. For classes they are scores on the
        scale of one-hot labels, in the order of ``np.unique(y)``, and may leave 0 to 1: ten times
        them are logits. For regression they are in the units of `y`.
    priors : ndarray of shape (classes,) or None
        Each class's share of the original data.
    balance : ndarray of shape (classes,) or None
        The class shares that the set teaches, in which rare classes count for more.
        None means the shares of `y`. A classifier shifts its logits from these to the `priors`.
    amplitudes : ndarray of shape (series,) or None
        Set if the real series' amplitudes span orders of magnitude. In `X` every class then has the
        same few amplitudes, and these factors restore the real ones: see `unevened`.
    static : ndarray of shape (series, features) or None
        The static features of a case frame, with text one-hot encoded.
    future : ndarray of shape (series, features, horizon) or None
        What is known in advance about the steps that each window forecasts.
    scoring_sample : tuple or None
        Real rows for search, calibration and early stopping: ``(X, y)``, followed by their
        `static` or `future` if the set has one. They are never trained on, and never saved.
    """

    X: np.ndarray
    y: np.ndarray
    source: Source
    y_digest: str | None = None
    soft_labels: np.ndarray | None = None
    priors: np.ndarray | None = None
    balance: np.ndarray | None = None
    amplitudes: np.ndarray | None = None
    static: np.ndarray | None = None
    future: np.ndarray | None = None
    scoring_sample: tuple[np.ndarray, ...] | None = None

    def __len__(self) -> int:
        return len(self.X)

    def unevened(self) -> np.ndarray:
        """Return the series at the amplitudes of the real ones: `X` times any `amplitudes`."""
        if self.amplitudes is None:
            return self.X
        return (self.X.T * self.amplitudes).T.astype(self.X.dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            "A CondensedSet is not an array: it has fewer rows than the y that a Pipeline passes "
            "on. Put other transformers before the condenser, wrap another library's model in "
            "TrainOnCondensed(estimator, condenser), or use the set's .X and .y."
        )

    def __repr__(self) -> str:
        facts = ", ".join(f"{name}={value}" for name, value in self._facts().items())
        return f"CondensedSet({facts})"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{name}</th><td>{html.escape(str(value))}</td></tr>"
            for name, value in self._facts().items()
        )
        return f"<table><caption>CondensedSet</caption>{rows}</table>"

    def _facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"task": self.source.task, "X": self.X.shape, "y": self.y.shape}
        if self.source.task == "classification":
            facts["classes"] = len(np.unique(self.y))
        if frame := self.source.frame:
            facts["freq"] = frame.freq
        if self.soft_labels is not None:
            facts["soft_labels"] = self.soft_labels.shape
        if self.scoring_sample is not None:
            facts["scoring_rows"] = len(self.scoring_sample[0])
        return facts

    def check(self, task: str, y: Any = None, **row_arguments: Any) -> None:
        """Raise a ValueError unless an estimator may train on this set with these arguments.

        Parameters
        ----------
        task : {"classification", "regression", "forecasting"}
            The estimator's task.
        y : array-like or None
            What `fit` got beside the set: None, the condenser's `y`, or the set's own.
        **row_arguments
            Arguments with one entry for each original row. All have to be None.
        """
        # Numbers beside series may be either kind of target, and the condenser could not tell.
        either = self.source.task == "forecasting" and not self.source.frame and self.y.ndim < 3
        if task != self.source.task and not (task == "regression" and either):
            raise ValueError(
                f"This set was condensed for {self.source.task}, but the estimator does {task}. "
                f"Pass task={task!r} to the condenser."
            )
        for name, value in row_arguments.items():
            if value is not None:
                raise ValueError(
                    f"{name} describes the original rows, which {len(self)} condensed series have "
                    "replaced. Leave it out here; weights go to the condenser's fit."
                )
        if y is not None and digest(y) not in (self.y_digest, digest(self.y)):
            raise ValueError(
                "y is not the y that this set was condensed from, so its targets would be wrong. "
                "Transform y before the condenser: put TransformedTargetRegressor around the "
                "whole Pipeline."
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the set, without its scoring sample, atomically as an npz file at `path`."""
        header = {
            "format": FORMAT,
            "version": VERSION,
            "source": to_plain(self.source),
            "y_digest": self.y_digest,
        }
        arrays = {"X": self.X}
        if self.y.dtype == object:  # NumPy would pickle these.
            header["labels"] = self.y.tolist()
        else:
            arrays["y"] = self.y
        for name in OPTIONAL_ARRAYS:
            if (array := getattr(self, name)) is not None:
                arrays[name] = array
        atomic_savez(path, header=json.dumps(header, default=_builtin), **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "CondensedSet":
        """Read a file written by `save`. No code in it can run.

        Raises
        ------
        ValueError
            If the file is damaged, is something else, or has a newer format.
        """
        with open(path, "rb") as file:
            try:
                arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
                header = json.loads(arrays["header"].item())
                if header["format"] != FORMAT:
                    raise ValueError(f"its format is {header['format']!r}")
                if header["version"] <= VERSION:
                    extras: dict[str, Any] = {name: arrays.get(name) for name in OPTIONAL_ARRAYS}
                    return cls(
                        X=arrays["X"],
                        y=arrays["y"] if "y" in arrays else np.array(header["labels"], object),
                        source=from_plain(header["source"]),
                        y_digest=header["y_digest"],
                        **extras,
                    )
            except (
                zipfile.BadZipFile,
                EOFError,
                KeyError,
                OSError,
                TypeError,
                ValueError,
            ) as error:
                raise ValueError(
                    f"{path} is truncated or is not a saved CondensedSet ({error}). "
                    "Write it again with CondensedSet.save."
                ) from error
        raise ValueError(
            f"{path} has format version {header['version']}, newer than the {VERSION} that this "
            "sktsdc reads. Upgrade sktsdc."
        )


def _builtin(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise ValueError(f"{value!r} cannot be saved. Use strings or numbers as labels and names.")
