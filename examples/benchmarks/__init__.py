"""The benchmarks behind the figures in the docs. Run ``python -m examples.benchmarks --help``."""
