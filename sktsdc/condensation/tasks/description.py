"""A thin copy of the LDT's features, which describes rows for the teacher and the judge."""

import torch
from torch import Tensor

from sktsdc.nn.features import DRAW_ROWS, ConvolutionFeatures, pyramid
from sktsdc.nn.readout import sample_columns, tune_scaling
from sktsdc.training.runtime import map_chunks

KERNELS = 32  # of each scale: on thousands of rows, as good as the LDT's hundred
COLUMNS = 4096  # of their features; the products of these are most of the cost
CHUNK_ROWS = 256


class Description:
    """Turns series into vectors whose products are the kernel of the LDT's read-out.

    The features are drawn from, and their groups weighed on, the prepared series ``x``.
    """

    def __init__(self, x: Tensor, facts: Tensor, targets: Tensor, weights: Tensor):
        self.features = ConvolutionFeatures(x.shape[1], x.shape[2], KERNELS).to(x.device)
        self.features.draw(x[torch.randperm(len(x), device=x.device)[:DRAW_ROWS]])
        pooled = pyramid(self.features(x)).contiguous()
        self.scaling = tune_scaling(pooled, facts, targets, weights, self.features.bands)
        self.columns, boost = sample_columns(self.scaling.variance, COLUMNS)
        self.centre = self.scaling.centre[self.columns]
        self.scale = self.scaling.scale[self.columns] * boost

    def __call__(self, x: Tensor, facts: Tensor) -> Tensor:
        """``(cases, columns)``, with a mean square length of about 1."""

        def describe(rows: slice) -> Tensor:
            pooled = pyramid(self.features(x[rows])).permute(1, 2, 3, 0).flatten(0, 2)
            picked = torch.cat([pooled, facts[rows].T]).index_select(0, self.columns)
            return (picked.T - self.centre).mul_(self.scale)

        row_bytes = 16 * (self.features.width + KERNELS * x[0].numel())
        return torch.cat(
            map_chunks(describe, len(x), x.device, cpu_rows=CHUNK_ROWS, row_bytes=row_bytes)
        )
