"""One LDT of a given structure, as a classifier."""

from dataclasses import dataclass
from typing import Any

from sktsdc.classification.base import NetClassifier
from sktsdc.classification.format_1 import ldt_state
from sktsdc.ldt.fitting import LDTEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class LDTClassifier(NetClassifier, LDTEstimator):
    """Classifies series with a small Transformer and, beside it, a ridge regression.

    The ridge, called the read-out, reads how a series responds to many fixed random convolutions
    (kernels). The two outputs are blended.

    Parameters
    ----------
    embedding : {"auto", "convolution", "learned", "both", "patch"}, default="auto"
        The Transformer's tokens: responses of fixed random convolutions, convolutions that it
        learns, both, or raw patches. "auto" takes learned ones for more than 2,048 rows.
    effort : float, default=1.0
        Trades time for accuracy. It multiplies the fixed kernels and the training rows that the
        read-out compares a series with, averages more Transformers, and gives learned tokens more
        steps. A condensed set's soft labels fix the kernels.
    n_networks : int, optional
        Transformers to average. By default ``effort ** 1.5``, rounded.
    normalize : bool or "auto", default="auto"
        Standardise each series by itself, and pass its level and amplitude on as features. "auto"
        does so if amplitudes span orders of magnitude.
    depth : int, optional
        Blocks. By default 1 for convolution tokens, else 2.
    width, heads, kernel_size : int, default=64, 4, 3
        The blocks' width, their attention heads and their depthwise kernels.
    ffn_ratio : float, default=2.0
        Feed-forward units for each unit of width.
    n_tokens : int, optional
        The most tokens. By default eight, or one for each patch.
    attention : {"linear", "softmax"}, default="linear"
        TS-separable linear attention, or plain multi-head attention.
    ffn : {"conv", "plain"}, default="conv"
        The paper's convolutional feed-forward network, or a plain one.
    noise, dropout : float, optional
        In training: the deviation of the noise on the position encoding, and the share of token
        values that are dropped. By default 0.3 and 0.2 for convolution tokens, else 0.
    mixup : float, optional
        Blend each training row with another by a random share of up to this much. By default 0.5
        for convolution tokens, else 0.3.
    shift, rescale : float, optional
        For learned and patch tokens: move each training series by up to this share of its length,
        and multiply its channels by log-normal factors of this deviation. By default as much as
        leaves the read-out's error as it was.
    curvature : float, optional
        The Gaussian kernel's share of the read-out: 0 is a linear ridge. By default it rises from
        0 at 200 rows to 1 at 2,200. A series with soft labels counts as five rows.
    penalty_weight : float, default=1.0
        Multiplies the ridge penalty that the read-out chooses for itself.
    difference_weight, spectrum_weight : float, default=1.0
        Multiply the weight that the read-out chooses for the series' step-to-step changes, and for
        its spectrum.
    energy_weight, match_weight, position_weight : float, default=1.0
        Likewise for how strongly kernels respond, how well snippets of the training series match,
        and where in the series either happens.
    linear_share : float, optional
        The read-out's share of the output: 0 is the Transformer alone, 1 the read-out alone. By
        default 0.8 beside fixed tokens and 0.65 beside learned ones; more if classes are very many,
        and 0.92 on the soft labels of a condensed set.
    temperature : float, default=1.0
        Divides the output.
    max_steps : int, optional
        Optimiser steps of a network. By default 30 and three passes over the rows for convolution
        tokens, else 300 to 2,000.
    batch_size : int, optional
        By default 32, or 128 for learned tokens of more than 2,048 rows.
    learning_rate : float, default=0.005
    weight_decay : float, default=0.1
    optimizer : torch optimiser class or functools.partial of one, optional
        Defaults to Muon for the weight matrices and AdamW for the rest.
    callbacks : list of skorch callbacks, optional
        For the Transformer's training. If one watches held-out rows, a fifth are set aside from it.
    class_weight : dict or "balanced", optional
        Weights by label, as in scikit-learn.
    device : str, default="auto"
        "auto" picks CUDA when there is one.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray
    loss_curve_ : list of float
        The Transformer's training loss in each tenth of its steps.
    net_ : skorch.NeuralNet
        Its ``module_`` maps scaled series to logits, and its ``history`` is that of the last
        stack of Transformers.

    Examples
    --------
    >>> from sktsdc.datasets import make_classification_series
    >>> X, y = make_classification_series(60, random_state=0)
    >>> LDTClassifier(max_steps=10).fit(X, y).predict_proba(X).shape
    (60, 5)
    """

    class_weight: Any = None

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        return ldt_state(state)
