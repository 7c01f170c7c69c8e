"""A condensed set beside the data that it replaces."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances_argmin

from sktsdc.data import (
    CondensedSet,
    Scaler,
    fill_gaps,
    is_dated,
    read_collection,
    read_scoring,
    regularize,
)
from sktsdc.data.gaps import right_align
from sktsdc.data.scanning import spread
from sktsdc.data.windows import check_steps
from sktsdc.plot.canvas import MADE, REAL, axes, choose

REAL_ROWS = 2000
TSNE_ROWS = 500  # as in the TimeDC paper
PERPLEXITY = 30
TSNE_STEPS = 500  # half the default: a few hundred points have settled by then


def _read(condensed: Any, X: Any, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The condensed and some real ``(cases, channels, time)``, and the former's labels, if any."""
    whole = getattr(condensed, "whole_layout_", None)
    small = condensed if isinstance(condensed, CondensedSet) else condensed.condensed_set_
    source, owner = small.source, type(condensed).__name__
    layout, labelled = whole or source.layout, source.task == "classification"

    def sample(data: Any, limit: int) -> np.ndarray:
        if is_dated(data, source.frame and source.frame.time_column):
            windows = read_scoring(data, None, source, owner=owner)
            return windows.take(spread(len(windows), limit))[0]
        array, _ = read_collection(data, layout, owner=owner)
        array = array[spread(len(array), limit)]
        if layout.ragged and not labelled and not whole:
            return fill_gaps(right_align(array, layout.length))
        return regularize(array, layout)

    own = sample(condensed.X_condensed_ if whole else small.X, len(small))
    return own, sample(X, limit), small.y if labelled else None


def _channel(series: np.ndarray, channel: int) -> np.ndarray:
    """``(cases, time)``, without the cases in which the channel was never observed."""
    values = series[:, choose("channel", channel, range(series.shape[1]))]
    return values[~np.isnan(values).any(1)]


def plot_condensed(
    condensed: Any, X: Any, *, n_series: int = 5, channel: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw condensed series one below another, each with the real series nearest to it.

    Parameters
    ----------
    condensed : fitted condenser or CondensedSet
    X : array-like, list or dated frame
        Real data, as the condenser takes it. Up to 2,000 evenly spread cases are searched.
    n_series : int, default=5
        How many to draw, evenly spread over the set. Each is marked with its class, if it has one.
    channel : int, default=0
    ax : Axes, optional
        Defaults to those of a new figure.
    """
    check_steps(n_series=n_series)
    own, real, labels = _read(condensed, X, REAL_ROWS)
    real = _channel(real, channel)
    seen = np.flatnonzero(~np.isnan(own[:, channel]).any(1))
    rows = seen[spread(len(seen), n_series)]
    own, level = own[rows, channel], real.mean()
    pairs = np.stack([real[pairwise_distances_argmin(own - level, real - level)], own], 1)
    low, high = pairs.min((1, 2), keepdims=True), pairs.max((1, 2), keepdims=True)
    offsets = -1.1 * ((high - low).max() or 1) * np.arange(len(rows))
    pairs = pairs - (low + high) / 2 + offsets[:, None, None]
    ax = axes(ax)
    ax.plot(pairs[:, 0].T, color=REAL, linewidth=1)[0].set_label("nearest real")
    ax.plot(pairs[:, 1].T, color=MADE, linewidth=1.3)[0].set_label("condensed")
    ax.set_yticks(offsets, map(str, rows if labels is None else labels[rows]))
    ax.set(xlabel="time step", ylabel="series" if labels is None else "class")
    ax.set_ylim(top=pairs.max() + 0.15 * np.ptp(pairs) + 1e-9)  # room for the legend
    ax.legend(loc="upper right", ncols=2)
    return ax


def plot_spectra(condensed: Any, X: Any, *, channel: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the mean power spectrum of the condensed series and that of the real ones.

    The parameters are those of `plot_condensed`. The zero frequency is left out.
    """
    own, real, _ = _read(condensed, X, REAL_ROWS)
    frequencies = np.fft.rfftfreq(own.shape[2])[1:]
    powers = [np.abs(np.fft.rfft(_channel(x, channel), norm="ortho")) ** 2 for x in (real, own)]
    ax = axes(ax)
    ax.semilogy(frequencies, powers[0].mean(0)[1:], color=REAL, linewidth=2.5, label="real")
    ax.semilogy(frequencies, powers[1].mean(0)[1:], color=MADE, label="condensed")
    ax.set(xlabel="cycles per step", ylabel="mean power")
    ax.legend()
    return ax


def plot_tsne(condensed: Any, X: Any, *, random_state: Any = 0, ax: Axes | None = None) -> Axes:
    """Draw the condensed series among up to 500 real ones, in one t-SNE of their scaled values.

    ``random_state`` seeds the t-SNE. The other parameters are those of `plot_condensed`.
    """
    own, real, _ = _read(condensed, X, TSNE_ROWS)
    both = np.nan_to_num(Scaler.fit(real).transform(np.concatenate([real, own])))
    perplexity = min(PERPLEXITY, (len(both) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=TSNE_STEPS, random_state=random_state)
    x, y = tsne.fit_transform(both.reshape(len(both), -1)).T
    n = len(real)
    ax = axes(ax)
    ax.scatter(x[:n], y[:n], s=10, color=REAL, linewidths=0, label="real")
    ax.scatter(x[n:], y[n:], s=40, color=MADE, edgecolors="white", label="condensed")
    ax.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    ax.legend()
    return ax
