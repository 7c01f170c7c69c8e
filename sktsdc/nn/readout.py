"""A closed-form ridge regression on the convolution features."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktsdc.nn.features import LEVELS, POOLINGS
from sktsdc.nn.tokens import inverse_spread

BASIS_ROWS = 2048  # the largest rows-by-rows matrix; further rows are projected on these
COLUMNS = 2048  # features that the radial kernel reads, and past BASIS_ROWS the linear one too
TUNING_ROWS = 400
TUNING_STEPS = 10
LEVEL_SHARES = (1.0, 0.4, 0.15)  # before tuning: position matters less than presence
FACT_SHARE = 0.1  # of all facts together, before tuning
PRIOR = 0.4  # holds the tuned log shares near their start when rows are few
GRAM_ROWS = 512
CHECKED_ROWS = 512  # whose leave-one-out scores calibrate a projected solution
# What the condenser that solves labels and the read-out that learns them agree on: the penalty,
# and the factor from class scores to logits.
LABEL_PENALTY, LABEL_SHARPNESS = 0.02, 10.0
JITTER = 1e-5  # above the rounding of float32 sums, so that equal rows leave a solvable system


def gram(rows: Tensor) -> Tensor:
    """``rows @ rows.T``, with only the blocks on and below the diagonal computed."""
    result = rows.new_empty(len(rows), len(rows))
    for start in range(0, len(rows), GRAM_ROWS):
        stop = start + GRAM_ROWS
        result[start:stop, :stop] = rows[start:stop] @ rows[:stop].T
        result[:start, start:stop] = result[start:stop, :start].T
    return result


def leave_one_out(
    kernel: Tensor, noise: Tensor, targets: Tensor, dtype: torch.dtype = torch.float64
) -> tuple[Tensor, Tensor]:
    """Kernel ridge with a penalty for each row: its dual weights and leave-one-out residuals."""
    # The penalty makes it invertible, and `inv` would wait for the device to confirm that.
    inverse = torch.linalg.inv_ex(kernel.to(dtype) + noise.diag_embed()).inverse
    dual = inverse @ targets.to(dtype)
    return dual.float(), (dual / inverse.diagonal(dim1=-2, dim2=-1)[..., None]).float()


def group_grams(pooled: Tensor, sizes: list[int]) -> Tensor:
    """``(levels, POOLINGS, groups, rows, rows)`` of a pyramid, in groups of ``sizes`` kernels."""
    grams = pooled.new_empty(len(LEVELS), POOLINGS, len(sizes), len(pooled), len(pooled))
    for i, level in enumerate(pooled.split(LEVELS, 1)):
        for j, band in enumerate(level.split(sizes, 3)):
            flat = band.permute(2, 0, 1, 3).flatten(2)
            grams[i, :, j] = flat @ flat.mT
    return grams


def by_feature(values: Tensor, sizes: list[int]) -> Tensor:
    """Spread ``(levels, POOLINGS, groups)`` over a pyramid whose kernels split into ``sizes``."""
    levels = [level for level, count in enumerate(LEVELS) for _ in range(count)]
    return values[levels][..., [group for group, size in enumerate(sizes) for _ in range(size)]]


class Scaling(NamedTuple):
    """How a read-out sees its features, which are a flat pyramid and then the facts.

    ``(features - centre) * scale`` has the ``variance`` given, which adds up to about 1.
    """

    centre: Tensor
    scale: Tensor
    variance: Tensor
    penalty: float


@torch.enable_grad()
def tune_scaling(
    pooled: Tensor,
    facts: Tensor,
    targets: Tensor,
    weights: Tensor,
    bands: dict[tuple[int, int], int],
) -> Scaling:
    """Weigh levels, poolings, views, bands and facts, and pick the penalty, by leave-one-out error.

    ``pooled`` is the pyramid of about `TUNING_ROWS` rows, and ``facts`` is ``(rows, n)``.
    """
    sizes, weights = list(bands.values()), weights / weights.mean()
    centre, scale = pooled.mean(0), inverse_spread(pooled)
    pooled, middle = (pooled - centre).mul_(scale), facts.mean(0)
    grams, facts = group_grams(pooled, sizes), facts - middle
    norms = grams.diagonal(dim1=-2, dim2=-1).mean(-1).clamp_min(1e-3)
    start = pooled.new_tensor(LEVEL_SHARES)[:, None, None] * pooled.new_tensor(sizes)
    views = torch.tensor([view for view, _ in bands], device=pooled.device)
    counts = [len(LEVELS), POOLINGS, 3, len(sizes), 1, 1, facts.shape[1]]
    theta = pooled.new_zeros(sum(counts), requires_grad=True)

    def settings() -> tuple[Tensor, Tensor, Tensor]:
        level, pooling, view, band, penalty, every, fact = theta.split(counts)
        shares = start * (level[:, None, None] + pooling[:, None] + view[views] + band).exp()
        own = FACT_SHARE / max(1, len(fact)) * start.sum() * (every + 2 * fact).exp()
        total = shares.sum() + own.sum()
        return shares / total / norms, own / total, 0.002 + 0.05 * (2 * penalty).exp()

    optimiser = torch.optim.Adam([theta], lr=0.35, fused=True)
    for _ in range(TUNING_STEPS):
        factors, own, penalty = settings()
        kernel = (factors.flatten() @ grams.flatten(0, 2).flatten(1)).view(len(pooled), -1)
        kernel = torch.addmm(kernel + 1, facts * own, facts.T)
        error = weights @ leave_one_out(kernel, penalty / weights, targets)[1].square().sum(1)
        optimiser.zero_grad()
        (len(pooled) / 2 * torch.log(error + 1e-9) + PRIOR * theta.square().sum()).backward()
        optimiser.step()
    factors, own, penalty = (value.detach() for value in settings())
    factors = by_feature(factors, sizes)
    return Scaling(
        torch.cat([centre.flatten(), middle]),
        torch.cat([(scale * factors.sqrt()).flatten(), own.sqrt()]),
        torch.cat([(pooled.square_().mean(0) * factors).flatten(), own * facts.square().mean(0)]),
        float(penalty),
    )


def sample_columns(variance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """``count`` features whose weighted products estimate those of all, and those weights.

    They are drawn in proportion to their variance. Heavy ones are always among them.
    """
    count, odds = min(count, len(variance)), variance + 1e-12
    priority = odds / (1 - torch.rand(len(odds)).to(odds))  # A seed means the same on any device.
    top = torch.cat([priority, priority.new_zeros(1)]).topk(count + 1)
    columns = top.indices[:count].sort().values
    return columns, (top.values[count] / odds[columns]).clamp_min(1).sqrt()


def radial(products: Tensor, squares: Tensor, other_squares: Tensor) -> Tensor:
    """The Gaussian kernel of rows whose ``products`` and squared lengths are given."""
    return (
        (products - squares[..., :, None] / 2)
        .sub_(other_squares[..., None, :] / 2)
        .clamp_max_(0)
        .exp_()
    )


def mixed_kernel(linear: Tensor, gaussian: Tensor, curvature: Tensor | float) -> Tensor:
    """The read-out's kernel. Doubled, the Gaussian one varies about as much as the linear one."""
    return (1 - curvature) * linear + 2 * curvature * gaussian + 1


def best_sharpness(
    scores: Tensor, targets: Tensor, weights: Tensor, offset: Tensor | float = 0.0
) -> Tensor:
    """The factor that turns held-out ``(..., rows, classes)`` scores into logits of least loss."""
    grid = torch.logspace(0.3, 2.0, 35, device=scores.device)
    # One row's worth of doubt, or a faultless small sample would ask for certainty.
    targets = torch.lerp(targets, torch.ones_like(targets) / targets.shape[1], 1 / len(targets))
    logits = grid[:, None, None] * scores[..., None, :, :] + offset
    losses = -(logits.log_softmax(-1) * targets).sum(-1) @ weights
    return grid.take(losses.argmin(-1))  # Indexing would wait for the device.


class RadialPart(nn.Module):
    """Gaussian bumps around some training rows, in a sample of the features."""

    columns: Tensor
    centre: Tensor
    scale: Tensor
    rows: Tensor
    weight: Tensor

    def __init__(self, n_columns: int, n_rows: int, n_outputs: int):
        super().__init__()
        self.register_buffer("columns", torch.zeros(n_columns, dtype=torch.long))
        self.register_buffer("centre", torch.zeros(n_columns, 1))
        self.register_buffer("scale", torch.zeros(n_columns, 1))
        self.register_buffer("rows", torch.zeros(n_rows, n_columns + 1))  # last: -|row|² / 2
        self.register_buffer("weight", torch.zeros(n_outputs, n_rows))

    def forward(self, features: Tensor) -> Tensor:
        """``(features, cases)`` to ``(outputs, cases)``."""
        z = (features.index_select(0, self.columns) - self.centre) * self.scale
        exponent = torch.addmm(self.rows[:, -1:], self.rows[:, :-1], z) - z.square().sum(0) / 2
        return self.weight @ exponent.clamp_max_(0).exp_()


class Readout(nn.Module):
    """Kernel ridge regression from the features to class logits or to standardised numbers.

    Its linear part is one weight for each feature. ``radial`` is the shape of a `RadialPart`.
    """

    weight: Tensor
    bias: Tensor
    sharpness: Tensor

    def __init__(self, n_features: int, n_outputs: int, radial: tuple[int, int] | None = None):
        super().__init__()
        self.register_buffer("weight", torch.zeros(n_outputs, n_features))
        self.register_buffer("bias", torch.zeros(n_outputs))
        self.register_buffer("sharpness", torch.ones(()))
        self.radial = None if radial is None else RadialPart(*radial, n_outputs)

    @property
    def config(self) -> dict[str, object]:
        """The arguments that rebuild this read-out."""
        shape = self.radial and (len(self.radial.columns), len(self.radial.rows))
        return {"n_features": self.weight.shape[1], "n_outputs": len(self.bias), "radial": shape}

    def scores(self, features: Tensor) -> Tensor:
        """``(cases, features)`` to outputs on the scale of the targets."""
        scores = self.weight @ features.T
        return (scores if self.radial is None else scores + self.radial(features.T)).T + self.bias

    def forward(self, features: Tensor) -> Tensor:
        return self.scores(features) * self.sharpness

    def widen(self, positions: Tensor, n_outputs: int) -> None:
        """Make room for ``n_outputs``, with the present ones at ``positions``."""
        for part, name in ((self, "weight"), (self, "bias"), (self.radial, "weight")):
            if part is not None:
                old = getattr(part, name)
                setattr(
                    part,
                    name,
                    old.new_zeros(n_outputs, *old.shape[1:]).index_copy(0, positions, old),
                )

    @torch.no_grad()
    def fit(
        self,
        load: Callable[[Tensor], Tensor],
        rows: Tensor,
        targets: Tensor,
        weights: Tensor,
        scaling: Scaling,
        *,
        curvature: float = 0.0,
        n_basis: int | None = None,
        sample: tuple[Tensor, Tensor] | None = None,
        chunk: int = 512,
    ) -> tuple[Tensor, Tensor]:
        """Add the ridge solution for what the present weights miss; a second call updates.

        ``load(rows)`` returns those rows' features, and ``targets`` and ``weights`` are indexed
        alike. The first ``n_basis`` rows span the solution, and should hold every class.
        ``curvature`` is the Gaussian kernel's share, and has to be 0 in an update.
        Given a ``sample`` from `sample_columns`, both kernels read those features alone.

        Returns some of the rows and their leave-one-out scores.
        """
        n_basis, weights = n_basis or BASIS_ROWS, weights / weights[rows].mean()
        first = rows[:n_basis]
        columns, boost = sample or sample_columns(scaling.variance, COLUMNS)
        centre, scale = scaling.centre[columns], scaling.scale[columns] * boost
        # Then the linear kernel reads every feature.
        whole = sample is None and len(rows) <= min(n_basis, BASIS_ROWS)

        def read(part: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            features = load(part)
            z = (features.T.index_select(0, columns).T - centre).mul_(scale)
            missed = targets[part] - self.scores(features)
            return z, missed, (features - scaling.centre).mul_(scaling.scale) if whole else z

        parts = [read(part) for part in first.split(n_basis if whole else chunk)]
        basis, missed, linear = parts[0] if whole else map(torch.cat, zip(*parts, strict=True))
        squares, products = basis.square().sum(1), gram(basis)
        gaussian = radial(products, squares, squares)
        kernel = mixed_kernel(gram(linear) if whole else products, gaussian, curvature)
        if len(rows) <= n_basis:
            dual, residuals = leave_one_out(kernel, scaling.penalty / weights[first], missed)
            checked, level = first, dual.new_zeros(())
        else:
            stride = -(-len(rows) // CHECKED_ROWS)
            solver = _ProjectedRidge(kernel, targets.shape[1], scaling.penalty, stride)
            solver.add(kernel, missed, weights[first])
            for part in rows[n_basis:].split(chunk):
                z, missed, _ = read(part)
                products = z @ basis.T
                gaussian = radial(products, z.square().sum(1), squares)
                solver.add(mixed_kernel(products, gaussian, curvature), missed, weights[part])
            (dual, level, residuals), checked = solver.solve(), rows[::stride]
        weight = (1 - curvature) * dual.T @ linear * (scaling.scale if whole else scale)
        if not whole:
            weight = torch.zeros_like(self.weight).index_copy_(1, columns, weight)
        self.weight = self.weight + weight
        self.bias = self.bias + level + dual.sum(0) - weight @ scaling.centre
        if curvature:
            self.radial = bumps = RadialPart(0, 0, 0)
            bumps.columns, bumps.centre, bumps.scale = columns, centre[:, None], scale[:, None]
            bumps.rows = torch.cat([basis, -squares[:, None] / 2], 1)
            bumps.weight = 2 * curvature * dual.T.contiguous()
        return checked, targets[checked] - residuals


class _ProjectedRidge:
    """Kernel ridge spanned by a basis of rows (Nyström's method), fed a chunk at a time."""

    def __init__(self, kernel: Tensor, n_outputs: int, penalty: float, stride: int):
        # Centred, the products keep their precision in float32. The last column is the level.
        self.middle = kernel.mean(0)
        self.normal = F.pad(penalty * kernel, (0, 1, 0, 1))
        self.moments = kernel.new_zeros(len(kernel) + 1, n_outputs)
        self.stride, self.count = stride, 0
        self.samples: list[tuple[Tensor, ...]] = []

    def add(self, similar: Tensor, targets: Tensor, weights: Tensor) -> None:
        """Take in the next rows, by their kernel with the basis."""
        design = F.pad(similar - self.middle, (0, 1), value=1.0)
        rooted = (design * weights.sqrt()[:, None]).T
        for start in range(0, len(rooted), GRAM_ROWS):  # The lower blocks only.
            stop = start + GRAM_ROWS
            self.normal[start:stop, :stop].addmm_(rooted[start:stop], rooted[:stop].T)
        self.moments.addmm_(design.T, targets * weights[:, None])
        kept = slice(-self.count % self.stride, None, self.stride)
        self.samples.append((design[kept].clone(), targets[kept], weights[kept]))
        self.count += len(design)

    def solve(self) -> tuple[Tensor, Tensor, Tensor]:
        """The basis rows' weights, the level, and every ``stride``-th leave-one-out residual."""
        normal = self.normal.double()
        normal.diagonal().mul_(1 + JITTER).add_(JITTER * normal.diagonal().mean())
        factor = torch.linalg.cholesky_ex(normal).L
        solution = torch.cholesky_solve(self.moments.double(), factor).float()
        design, targets, weights = map(torch.cat, zip(*self.samples, strict=True))
        whitened = torch.linalg.solve_triangular(factor.float(), design.T, upper=False)
        leverage = (whitened.square().sum(0) * weights).clamp_max(0.99)
        residuals = (targets - design @ solution) / (1 - leverage[:, None])
        return solution[:-1], solution[-1] - self.middle @ solution[:-1], residuals
