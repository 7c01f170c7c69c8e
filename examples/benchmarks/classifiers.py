"""The classifiers under comparison, and what is measured of each."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from examples.benchmarks.datasets import load_classification
from examples.benchmarks.harness import Options, timed
from sktsdc import AutoLDTClassifier, LDTClassifier
from sktsdc.data import fill_gaps
from sktsdc.data.gaps import observed_lengths

_alone = partial(LDTClassifier, linear_share=0)
OURS = {
    "AutoLDT": partial(AutoLDTClassifier),
    "LDT": partial(LDTClassifier),
    "Transformer alone": _alone,
    "Plain position encoding": partial(_alone, noise=0),
    "Softmax attention": partial(_alone, attention="softmax"),
    "Plain FFN": partial(_alone, ffn="plain"),
    "All three plain": partial(_alone, noise=0, attention="softmax", ffn="plain"),
    "Patch embedding": partial(_alone, embedding="patch"),
    "No blocks": partial(_alone, depth=0),
    "Read-out alone": partial(LDTClassifier, linear_share=1),
    "Random search": partial(AutoLDTClassifier, strategy="random"),
    "Unpruned search": partial(AutoLDTClassifier, pruning=False),
}
PEERS = {"MiniRocket": "MiniRocketClassifier", "MultiRocket-Hydra": "MultiRocketHydraClassifier"}
PEER_STEPS = 10  # aeon's kernels span nine steps, and MultiRocket also reads the difference
PREDICT_ROWS = 1024  # MultiRocket-Hydra's features of a whole test set take gigabytes
LATENCY_REPEATS = 5
LEAST_PROBABILITY = 1e-15


def make_classifier(method: str, seed: int, threads: int) -> Any:
    """Return the unfitted classifier of a name in `OURS` or `PEERS`."""
    if method in OURS:
        return OURS[method](device="cpu", random_state=seed)
    from aeon.classification import convolution_based

    return getattr(convolution_based, PEERS[method])(n_jobs=threads, random_state=seed)


def completed(X: np.ndarray) -> np.ndarray:
    """Return a collection as aeon takes it: gaps interpolated, and zeros after a series' end."""
    if np.isnan(X).any():
        ended = np.arange(X.shape[2]) >= observed_lengths(X)[:, None, None]
        X = np.where(ended, 0, np.nan_to_num(fill_gaps(X)))
    return np.ascontiguousarray(np.pad(X, [(0, 0), (0, 0), (0, max(0, PEER_STEPS - X.shape[2]))]))


@cache
def warm_up(method: str, multivariate: bool, threads: int) -> None:
    """Run a method on a toy problem, so that no timing includes compiling or importing."""
    X = np.random.default_rng(0).standard_normal((24, 1 + multivariate, 32), np.float32)
    model = make_classifier(method, 0, threads)
    brief = {"max_steps": 10, "n_candidates": 2}
    model.set_params(**{name: brief[name] for name in brief.keys() & model.get_params().keys()})
    model.fit(X, np.array(["a", "b"] * 12)).predict_proba(X)
    model.predict(X[:1])


@cache
def peers_process() -> ProcessPoolExecutor:
    """A process for aeon: once MultiRocket-Hydra has run in one, torch is three times slower."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def measure_classifier(options: Options, dataset: str, method: str, seed: int) -> dict[str, Any]:
    """Fit a method on a dataset's training split, and return its figures on the test split."""
    if method in PEERS:
        return peers_process().submit(_measure, options, dataset, method, seed).result()
    return _measure(options, dataset, method, seed)


def _measure(options: Options, dataset: str, method: str, seed: int) -> dict[str, Any]:
    X, y, X_test, y_test = load_classification(options.data, dataset)
    if method in PEERS:
        X, X_test = completed(X), completed(X_test)
    warm_up(method, X.shape[1] > 1, options.threads)
    model, fit_seconds = timed(make_classifier(method, seed, options.threads).fit, X, y)
    # Every method's predict is the argmax of these; the peers' are its one-hot encoding.
    parts = np.split(X_test, range(PREDICT_ROWS, len(X_test), PREDICT_ROWS))
    proba, predict_seconds = timed(lambda: np.concatenate([model.predict_proba(p) for p in parts]))
    truth = (proba * (y_test[:, None] == model.classes_)).sum(1)
    latencies = [timed(model.predict, X_test[:1])[1] for _ in range(LATENCY_REPEATS)]
    return {
        "accuracy": 100 * np.mean(model.classes_[proba.argmax(1)] == y_test),
        "log_loss": -np.log(truth.clip(LEAST_PROBABILITY)).mean(),
        "fit_seconds": fit_seconds,
        "predict_seconds": predict_seconds,
        "latency_ms": 1000 * np.median(latencies),
        "pickle_mb": len(pickle.dumps(model)) / 1e6,
    } | (_internals(model) if method in OURS else {})


def _internals(model: Any) -> dict[str, Any]:
    """The network's size, and the work that its search did."""
    final = getattr(model, "best_estimator_", model)
    module, layout = final.net_.module_, final.layout_
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        module(torch.zeros(1, layout.n_channels, layout.length))
    trained = sum(weights.numel() for weights in module.parameters())
    figures = {
        "parameters": trained,
        "stored_values": trained + sum(buffer.numel() for buffer in module.buffers()),
        "macs": counter.get_total_flops() // 2,
    }
    if search := getattr(model, "search_results_", None):
        figures |= {f"search_{name}": sum(search[name]) for name in ("steps", "seconds")}
        figures["best_params"] = model.best_params_
    return figures
