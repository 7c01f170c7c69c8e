"""The LDT that designs itself, as a classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sktsdc.classification.base import Classifier
from sktsdc.classification.ldt import LDTClassifier
from sktsdc.ldt.auto import AutoLDT


@dataclass(eq=False, repr=False, kw_only=True)
class AutoLDTClassifier(Classifier, AutoLDT):
    """Searches `LDTClassifier`'s settings by CMA-ES, trains the winner on all rows, and prunes it.

    Parameters
    ----------
    search_space : dict, optional
        Settings of `LDTClassifier`, each with a list of choices or a ``(low, high)`` range. A list
        of one fixes a setting, and one left out keeps its default. ``effort`` and ``linear_share``
        take one value, though validation may still move the share. A searched ``width`` is rounded
        up to a multiple of ``heads``. Defaults to `SEARCH_SPACE`.
    n_candidates : int, optional
        Transformers to try. The first is the default structure, which another has to beat by two
        standard errors. By default there is another for every 100 validation rows, up to five.
    max_seconds : float, optional
        The time for the whole `fit`. It cuts the search and the final training short, but not the
        read-out of all rows.
    max_steps : int, optional
        Steps of the final training, as in `LDTClassifier`. A candidate gets at most 150.
    strategy : {"cma", "random"}, default="cma"
        How candidates are drawn: by CMA-ES, or uniformly from the space.
    pruning : bool, default=True
        Stop candidates that stall or trail the others.
    shrink : bool, default=True
        Cut out of the final Transformer the units and token components that its answers do not
        depend on.
    scoring : str or callable, optional
        A scikit-learn scorer. Defaults to the negative log-loss.
    cv : int, splitter or iterable of splits, optional
        Defaults to one quarter of the rows or of the ``groups``, at most about 2,000 rows.
    optimizer, callbacks
        As in `LDTClassifier`. The callbacks see the final training only.
    n_jobs : int, optional
        Stacks of candidates to train at once, through joblib. It does not change the result.
    class_weight : dict or "balanced", optional
        Weights by label, as in scikit-learn. Validation rows get them too.
    device : str, default="auto"
        "auto" picks CUDA when there is one.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    best_estimator_ : LDTClassifier
    best_params_ : dict
        Its settings: the searched ones, and its blend.
    best_score_ : float
        The winner's validation score; NaN if no row could be held out, and so nothing was searched.
    search_results_, readout_results_ : dict of lists
        One entry for each Transformer and for each read-out that was tried, for
        ``pandas.DataFrame``: ``param_*``, ``score``, ``rung_scores``, ``status``, ``pruned``,
        ``selected``, ``steps`` and ``seconds``.
    classes_ : ndarray

    Examples
    --------
    >>> from sktsdc.datasets import make_classification_series
    >>> X, y = make_classification_series(60, random_state=0)
    >>> clf = AutoLDTClassifier(n_candidates=3, max_steps=12).fit(X, y)
    >>> len(clf.search_results_["score"])
    3
    """

    _kind = LDTClassifier

    class_weight: Any = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities of shape (cases, classes), in the order of ``classes_``."""
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(X)

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in state.items() if name != "classes_"}
