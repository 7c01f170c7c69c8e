"""Devices, seeds and threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state

MAX_WORKERS = 4  # more Python threads would only wait for the interpreter's lock
# Threads share torch's generator, and inside another parallel loop joblib runs jobs as threads.
_ONE_AT_A_TIME = threading.Lock()


def resolve_device(device: str | torch.device) -> torch.device:
    """Turn "auto" into CUDA when there is one, and refuse a CUDA device that is not there."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if torch.device(device).type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device={device!r}, but torch finds no CUDA. Pass 'auto' or 'cpu'.")
    return torch.device(device)


def draw_seed(random_state: Any) -> int:
    """One integer from a ``random_state``; None leaves NumPy's global generator alone too."""
    source = np.random.RandomState() if random_state is None else check_random_state(random_state)
    return int(source.randint(2**31 - 1))


def next_seed() -> int:
    """A seed for an independent job, from the generator of the enclosing `seeded` block."""
    return int(torch.randint(2**31 - 1, ()))


def keep_freed_memory() -> None:
    """Allocate and free one untouched block of just under 32 MB.

    glibc hands freed memory back to the system once it exceeds twice the largest such block that
    it has seen. Chunked loops would then spend a third of their time faulting it in again.
    """
    np.empty(2**25 - 2**16, np.uint8)


def for_each(work: Callable[[Any], None], parts: Sequence[Any], device: torch.device) -> None:
    """Run ``work`` on every part, sharing out torch's threads among the parts.

    Operations on a chunk that fits the cache are too short to split well, so whole chunks side
    by side are faster. ``work`` must not draw random numbers.
    """
    threads = torch.get_num_threads()
    workers = min(threads, len(parts), MAX_WORKERS) if device.type == "cpu" else 1
    keep_freed_memory()
    if workers < 2:
        for part in parts:
            work(part)
        return
    pool = ThreadPoolExecutor(workers, initializer=_use_threads, initargs=(threads // workers,))
    try:
        deque(pool.map(work, parts), maxlen=0)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # A new thread's first call resets its count.
    torch.set_num_threads(count)


@contextmanager
def _single_precision() -> Iterator[None]:
    """Make float32, in which the scalers deliver all data, torch's default type for a block."""
    users = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        if users != torch.float32:  # Else it may be another thread's doing, not the user's.
            torch.set_default_dtype(users)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch, with gradients on and in float32, for a block; afterwards all is as it was."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.enable_grad(), _single_precision():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def job(seed: int, device: torch.device) -> Iterator[None]:
    """Seed an independent job and give it one thread.

    Sums depend on the number of threads, so this is what makes every ``n_jobs`` agree. Networks
    this small gain next to nothing from a second thread.
    """
    with _ONE_AT_A_TIME, seeded(seed, device):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
