"""Backtests and scorers."""

from sktsdc.evaluation.backtesting import backtest
from sktsdc.evaluation.scorers import forecast_scorer

__all__ = ["backtest", "forecast_scorer"]
