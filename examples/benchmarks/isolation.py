"""Measure a call's time and peak memory in a process of its own."""

import ctypes
import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from examples.benchmarks.harness import timed

SAMPLE_SECONDS = 0.01
# Imported once, by a server that computes nothing. torch's optimisers import _dynamo on first use.
PRELOADED = ["sktsdc", "torch._dynamo", "cma", "psutil"]
NOTE = (
    "Each case runs in a fresh process. Memory is resident and not backed by a file, sampled every "
    f"{1000 * SAMPLE_SECONDS:.0f} ms: the peak includes the imports and any input held in memory, "
    "and the extra is what the call adds."
)


def isolated(function: Callable[..., Any], *args: Any) -> tuple[Any, dict[str, float]]:
    """Return ``function(*args)`` and its costs. A `Path` argument arrives as that file's memmap."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_sampled, function, *args).result()


def _sampled(function: Callable[..., Any], *args: Any) -> tuple[Any, dict[str, float]]:
    opened = [np.load(arg, mmap_mode="r") if isinstance(arg, Path) else arg for arg in args]
    return with_costs(function, *opened)


def with_costs(function: Callable[..., Any], *args: Any) -> tuple[Any, dict[str, float]]:
    """Return ``function(*args)``, with its seconds and this process's peak memory during it."""
    if psutil.LINUX:  # Or what earlier work has freed would be reused without showing.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    process, done = psutil.Process(), threading.Event()

    def megabytes() -> float:
        memory = process.memory_info()
        return (memory.rss - getattr(memory, "shared", 0)) / 1e6  # Only Linux tells them apart.

    def watch() -> None:
        while not done.wait(SAMPLE_SECONDS):
            samples.append(megabytes())

    samples = [megabytes()]
    threading.Thread(target=watch, daemon=True).start()
    try:
        result, seconds = timed(function, *args)
    finally:
        done.set()
    peak = max([*samples, megabytes()])
    return result, {"seconds": seconds, "peak_mb": peak, "extra_mb": peak - samples[0]}
