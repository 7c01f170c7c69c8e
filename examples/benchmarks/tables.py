"""Every table, by its name on the command line."""

from examples.benchmarks import (
    breadth,
    classification,
    condensation,
    devices,
    forecast_condensation,
    forecasting,
    model_selection,
    pipeline,
    scale,
    streams,
    timedc_ablation,
)
from examples.benchmarks.harness import Table

TABLES: dict[str, Table] = classification.TABLES | forecasting.TABLES
TABLES |= condensation.TABLES | forecast_condensation.TABLES | pipeline.TABLES
TABLES |= timedc_ablation.TABLES | model_selection.TABLES
TABLES |= streams.TABLES | scale.TABLES | breadth.TABLES | devices.TABLES
