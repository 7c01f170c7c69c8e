"""Condense, classify and forecast time series with scikit-learn estimators."""

from sktsdc.classification.auto import AutoLDTClassifier
from sktsdc.classification.ldt import LDTClassifier
from sktsdc.classification.tsfe import TSFEClassifier
from sktsdc.data import CondensedSet, make_windows
from sktsdc.forecasting.tsfe import TSFEForecaster
