"""The suites, and their data in the standard splits."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sktsdc.data import atomic_savez, make_windows
from sktsdc.data.containers import pad

PAPER = (
    *("ACSF1", "BME", "ECG5000", "LargeKitchenAppliances", "Plane", "SyntheticControl"),
    *("Wafer", "Wine", "Handwriting", "SelfRegulationSCP1", "UWaveGestureLibrary"),
)
SUITES = {
    "paper": PAPER,
    "accuracy": (*PAPER, "ECG200", "SwedishLeaf", "MedicalImages", "CricketX", "TwoPatterns"),
    "ablation": (
        *("ACSF1", "LargeKitchenAppliances", "Handwriting", "SwedishLeaf", "MedicalImages"),
        *("CricketX", "Wafer"),
    ),
    "awkward": ("JapaneseVowels", "PickupGestureWiimoteZ", "DodgerLoopDay"),
    "unseen": (
        *("Epilepsy", "GunPoint", "ItalyPowerDemand", "NATOPS", "PhalangesOutlinesCorrect"),
        "PenDigits",
    ),
    "condensation": (
        *("TwoPatterns", "SwedishLeaf", "ECG5000", "PenDigits", "PhalangesOutlinesCorrect"),
        "MedicalImages",
    ),
    "forecasting": ("ETTh1", "ETTh2", "ETTm1", "weather"),
}
ETT_END_DAYS = 360, 480, 600  # of the training, validation and test parts

Pair = tuple[np.ndarray, np.ndarray]


class Collection(NamedTuple):
    """An archive's split: (cases, channels, time) with NaN for gaps and padding, and labels."""

    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def load_classification(data: Path, name: str) -> Collection:
    """Read ``classification/NAME.npz`` in `data`, fetching it through aeon if it is missing."""
    path = data / "classification" / f"{name}.npz"
    if not path.exists():
        _fetch(name, path)
    with np.load(path) as arrays:
        return Collection(*(arrays[field] for field in Collection._fields))


def _fetch(name: str, path: Path) -> None:
    from aeon.datasets import load_classification as load

    as_published = {"load_equal_length": False, "load_no_missing": False}
    (train, y_train), (test, y_test) = (load(name, s, **as_published) for s in ("train", "test"))
    X = pad([*train, *test]).astype(np.float32)
    split = Collection(X[: len(train)], y_train.astype(str), X[len(train) :], y_test.astype(str))
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic_savez(path, **split._asdict())


@dataclass(frozen=True)
class Series:
    """A long series in its chronological split.

    Attributes
    ----------
    values : ndarray of shape (time, channels)
        Scaled by the training part's mean and deviation.
    ends : tuple of int
        The rows at which the training, validation and test parts end.
    season : int
        Steps in a day.
    """

    values: np.ndarray
    ends: tuple[int, ...]
    season: int

    def windows(self, part: str, lookback: int, horizon: int) -> Pair:
        """Return every window with its targets in "train", "valid", "train+valid" or "test"."""
        train, valid, test = self.ends
        start, end = {
            "train": (lookback, train),
            "valid": (train, valid),
            "train+valid": (lookback, valid),
            "test": (valid, test),
        }[part]
        return make_windows(self.values[start - lookback : end], lookback, horizon)


@lru_cache(maxsize=4)
def load_forecasting(data: Path, name: str) -> Series:
    """Read ``forecasting/NAME.csv.gz`` in `data`. ETT splits 12:4:4 months, the others 7:1:2."""
    frame = pd.read_csv(data / "forecasting" / f"{name}.csv.gz")
    step = pd.to_datetime(frame.pop("date").head(100)).diff().median()
    season, n = round(pd.Timedelta(days=1) / step), len(frame)
    ends: tuple[int, ...] = int(0.7 * n), n - int(0.2 * n), n
    if name.startswith("ETT"):
        ends = tuple(days * season for days in ETT_END_DAYS)
    values = frame.to_numpy(float)
    mean, spread = values[: ends[0]].mean(0), values[: ends[0]].std(0)
    return Series(((values - mean) / np.where(spread, spread, 1)).astype(np.float32), ends, season)
