"""Every table, by its name on the command line."""

from examples.benchmarks import classification, forecasting
from examples.benchmarks.harness import Table

TABLES: dict[str, Table] = classification.TABLES | forecasting.TABLES
