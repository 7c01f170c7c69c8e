"""Students that are solved in closed form, so that gradients reach their training rows."""

import torch
from torch import Tensor

from sktsdc.nn.readout import leave_one_out

# A vote falls to 1/e for a series that is this much further away than the nearest.
NEIGHBOUR_REACH = 0.1
# A local kernel falls to 1/e at REACH times the distance within which NEAR of the series lie.
REACH, NEAR = 0.7, 0.01
LOCAL_PENALTY = 0.1


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Between the rows of ``(..., rows, values)`` tensors."""
    lengths = a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :]
    return (lengths - 2 * a @ b.mT).clamp_min(0)


def kernel_ridge(own: Tensor, across: Tensor, y: Tensor, penalty: float | Tensor) -> Tensor:
    """Predict from the kernel among the training rows and that from the scored rows to them."""
    system = own + penalty * torch.eye(own.shape[-1], dtype=own.dtype, device=own.device)
    return across @ torch.linalg.solve_ex(system, y.expand(*own.shape[:-1], -1)).result


def ridge_students(
    features: Tensor, y: Tensor, real: Tensor, floors: Tensor, penalty: Tensor
) -> tuple[Tensor, Tensor]:
    """Several ridges in one solve: their scores for real rows, and their leave-one-out residuals.

    ``features`` and ``real`` are ``(students, features, cases)``. They are standardised on the set,
    by their deviation plus ``floors`` times the mean one.
    """
    spread, centre = torch.std_mean(features, 2, correction=0, keepdim=True)
    factors = spread.addcmul(floors, spread.mean(1, keepdim=True)).add(1e-3).reciprocal()
    factors = factors / (spread * factors).norm(dim=1, keepdim=True).clamp_min(1e-3)
    z = (features - centre) * factors
    dual, residuals = leave_one_out(z.mT @ z + 1, penalty.expand(len(y)), y, z.dtype)
    weight = z @ dual * factors
    level = torch.baddbmm(dual.sum(1, keepdim=True), centre.mT, weight, alpha=-1)
    return torch.baddbmm(level, real.mT, weight), residuals


def neighbour_student(x: Tensor, y: Tensor, real: Tensor) -> Tensor:
    """The votes of a soft nearest neighbour, on flat series. Near is relative to each real row."""
    centre = real.mean(0)
    x, real = x - centre, real - centre
    closeness = torch.addmm(torch.linalg.vecdot(x, x), real, x.T, beta=-1, alpha=2)
    with torch.no_grad():
        nearest = (torch.linalg.vecdot(real, real) - closeness.amax(1)).clamp_min(1e-9)
        widths = NEIGHBOUR_REACH * nearest.add(nearest.mean(), alpha=0.05)
    return closeness.div_(widths[:, None]).softmax(1) @ y


def standardised(table: Tensor, like: Tensor) -> Tensor:
    """The columns of ``(..., rows, columns)``, by their mean and deviation in the rows ``like``."""
    spread, centre = torch.std_mean(like, -2, correction=0, keepdim=True)
    return (table - centre) / (spread.add(spread.mean(-1, keepdim=True), alpha=0.01) + 1e-6)


def local_kernel(distances: Tensor, usual: Tensor) -> Tensor:
    """Laplace's kernel, as wide as the ``usual`` distances ``(..., rows, series)`` call for.

    Under it a series speaks for its neighbours alone, much as it does in a forest of random trees.
    """
    count = min(usual.shape[-1], max(2, round(NEAR * usual.shape[-1])))
    near = usual.detach().topk(count, largest=False).values[..., -1:].mean(-2, keepdim=True)
    return (distances / (-REACH * near - 1e-6)).exp_()


def forest_students(table: Tensor, y: Tensor, real: Tensor) -> Tensor:
    """Stand-ins for random trees: local ridges on ``(students, rows, columns)``, a few columns."""
    rows, size = standardised(torch.cat([table, real], 1), real), len(y)
    distances = (squared_distances(rows, rows[:, :size]) + 1e-3).sqrt()
    own, across = local_kernel(distances, distances[:, size:]).tensor_split([size], 1)
    level = y.mean(0)
    return kernel_ridge(own, across, y - level, LOCAL_PENALTY) + level
