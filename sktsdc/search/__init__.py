"""The structure search: its space, CMA-ES, and both kinds of pruning."""
