"""Convert this package's records to builtins and back, so that files name no internal class."""

from dataclasses import fields
from typing import Any

from sktsdc.data.collections import Layout
from sktsdc.data.scaling import Scaler
from sktsdc.data.source import FrameSpec, Source

TAG = "__sktsdc__"
# These tags are written to files: keep them when a class is renamed.
RECORDS: dict[str, Any] = {"layout": Layout, "scaler": Scaler, "source": Source, "frame": FrameSpec}


def to_plain(obj: Any) -> Any:
    """Return a Layout, Scaler, Source or FrameSpec as a tagged dict, and anything else as it is."""
    for tag, record in RECORDS.items():
        if type(obj) is record:
            return {TAG: tag} | {f.name: to_plain(getattr(obj, f.name)) for f in fields(obj)}
    return obj


def from_plain(obj: Any) -> Any:
    """Undo `to_plain`, also after JSON has turned tuples into lists."""
    if not isinstance(obj, dict) or TAG not in obj:
        return obj
    values = {name: _tuples(from_plain(value)) for name, value in obj.items() if name != TAG}
    return RECORDS[obj[TAG]](**values)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
