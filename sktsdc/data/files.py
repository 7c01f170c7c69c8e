"""Write files that are either complete or absent."""

import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np


def atomic_savez(path: str | os.PathLike[str], **arrays: Any) -> None:
    """Write an npz file at exactly `path`; an interrupted write leaves what was there before."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
