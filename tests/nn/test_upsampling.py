import math

import torch

from monalign import expand, nn


def test_a_sharp_gaussian_gives_the_hard_expansion(rng):
    values, durations = torch.randn(2, 4, 3), torch.tensor([[3, 3, 0, 3], [2, 2, 0, 0]])
    torch.testing.assert_close(
        nn.gaussian_upsample(values, durations, delta=50), expand(values, durations)
    )


def test_padding_changes_nothing(rng):
    values, durations = torch.randn(2, 4, 3), 1 + torch.rand(2, 4)
    alone = nn.gaussian_upsample(values[0, :2], durations[0, :2], frames=9)
    values[0, 2:], durations[0, 2:] = math.nan, math.nan
    batched = nn.gaussian_upsample(values, durations, token_lengths=[2, 0], frames=9)
    torch.testing.assert_close(batched, torch.stack([alone, torch.zeros(9, 3)]))


def test_gradients_reach_the_durations(rng):
    values, durations = torch.randn(1, 3, 2).double(), torch.tensor([[1.2, 2.5, 1.4]]).double()
    assert torch.autograd.gradcheck(
        nn.gaussian_upsample, (values.requires_grad_(), durations.requires_grad_())
    )


def test_nan_that_comes_back_in_the_padding_changes_no_gradient():
    values, durations = torch.ones(1, 2, 1, requires_grad=True), torch.tensor([[2, 2]])
    upstream = torch.tensor([1, 1, 1, 1, torch.nan])[None, :, None]
    nn.gaussian_upsample(values, durations, frames=5).backward(upstream)
    torch.testing.assert_close(values.grad, torch.full((1, 2, 1), 2.0))
