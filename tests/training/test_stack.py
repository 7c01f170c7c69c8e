"""Networks in a stack learn what each would learn alone."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from sktsdc.training.muon import Muon
from sktsdc.training.stack import Stack

pytestmark = pytest.mark.usefixtures("fixed_seed")


def network():
    return nn.Sequential(nn.Linear(24, 32), nn.BatchNorm1d(32), nn.Linear(32, 24))


@pytest.mark.parametrize("kept", [[0, 1, 2], [0, 2], [1]])
def test_kept_members_get_their_own_gradients_and_statistics_and_the_others_none(kept):
    members = [network() for _ in range(3)]
    alone, stack = deepcopy(members), Stack([[member] for member in members])
    x, y = torch.randn(2, len(kept), 8, 24)
    stack.keep(kept)
    F.mse_loss(stack(x.flatten(0, 1)), y.flatten(0, 1)).backward()
    for i, own_x, own_y in zip(kept, x, y, strict=True):
        F.mse_loss(alone[i](own_x), own_y).backward()
    for found, expected in zip(members, alone, strict=True):
        assert_close(found.state_dict(), expected.state_dict())
        assert_close(*([w.grad for w in each.parameters()] for each in (found, expected)))


def test_muon_moves_each_parameter_group_as_an_optimiser_of_its_own_would():
    together, settings = [network(), network()], [(0.1, 0.0), (0.01, 0.5)]
    alone = deepcopy(together)
    groups = [
        {"params": each.parameters(), "lr": rate, "weight_decay": decay}
        for each, (rate, decay) in zip(together, settings, strict=True)
    ]
    optimizers = [Muon(groups, 1.0)]
    optimizers += [Muon(each.parameters(), *own) for each, own in zip(alone, settings, strict=True)]
    pairs = [nn.ModuleList(networks) for networks in (together, alone)]
    for _ in range(3):
        for first, second in zip(*(pair.parameters() for pair in pairs), strict=True):
            first.grad = torch.randn_like(first)
            second.grad = first.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert_close(*(pair.state_dict() for pair in pairs))
