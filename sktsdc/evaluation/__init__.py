"""Comparisons of condensers, backtests and scorers."""

from sktsdc.evaluation.backtesting import backtest
from sktsdc.evaluation.comparison import compare_condensers
from sktsdc.evaluation.scorers import forecast_scorer

__all__ = ["backtest", "compare_condensers", "forecast_scorer"]
