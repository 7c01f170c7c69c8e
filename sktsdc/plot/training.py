"""How a fit went."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from sktsdc.plot.canvas import MADE, REAL, axes


def plot_losses(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a condenser's unweighted loss terms by step, or a network's training loss by epoch.

    Parameters
    ----------
    estimator : fitted condenser, classifier or forecaster
        Of an `AutoLDTClassifier`, the final training is drawn.
    ax : Axes, optional
        Defaults to those of a new figure.
    """
    check_is_fitted(estimator)
    model = getattr(estimator, "best_estimator_", estimator)
    terms = getattr(model, "loss_curves_", None)
    curves = terms or {"training": getattr(model, "loss_curve_", [])}
    if not any(map(len, curves.values())):
        raise ValueError(
            f"This {type(model).__name__} has no loss curve. Pass a condenser that optimised or "
            "an estimator that trained a network; of a Pipeline, pass that step."
        )
    ax = axes(ax)
    for name, curve in curves.items():
        steps = np.flatnonzero(~np.isnan(curve))
        marker = "." if len(steps) < 50 else None
        ax.plot(steps + 1, np.asarray(curve)[steps], marker=marker, label=name)
    ax.set(xlabel="step" if terms else "epoch", ylabel="loss")
    ax.locator_params("x", integer=True)
    ax.legend()
    return ax


def plot_search(classifier: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each candidate's last validation score, marked by how it ended, and ring the winner.

    Parameters
    ----------
    classifier : fitted AutoLDTClassifier
        Candidate 0 is its default structure. One that diverged has no score, and so no mark.
    ax : Axes, optional
        Defaults to those of a new figure.
    """
    check_is_fitted(classifier)
    trials = pd.DataFrame(getattr(classifier, "search_results_", {}))
    if trials.empty:
        raise ValueError(
            f"This {type(classifier).__name__} has no search history. Pass an AutoLDTClassifier "
            "that had rows to validate on; of a Pipeline, pass that step."
        )
    trials = trials[np.isfinite(trials["score"])]
    ax = axes(ax)
    ax.step(trials.index, trials["score"].cummax(), where="post", color=REAL, label="best so far")
    marks = {"completed": ("o", MADE), "trailing": ("x", "C1"), "stalled": ("+", "C3")}
    for status, rows in trials.groupby("status"):
        marker, color = marks.get(status, ("s", "C4"))
        label = f"pruned: {status}" if rows["pruned"].any() else status
        ax.plot(rows.index, rows["score"], marker, color=color, label=label)
    winner = trials[trials["selected"]]
    ax.plot(winner.index, winner["score"], "ko", markersize=13, fillstyle="none", label="selected")
    ax.set(xlabel="candidate", ylabel="validation score")
    ax.locator_params("x", integer=True)
    ax.legend()
    return ax
