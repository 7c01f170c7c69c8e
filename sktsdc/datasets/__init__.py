"""Generated example data."""

from sktsdc.datasets.classification import make_classification_series
from sktsdc.datasets.forecasting import make_forecasting_frame

__all__ = ["make_classification_series", "make_forecasting_frame"]
