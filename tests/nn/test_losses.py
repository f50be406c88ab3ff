import math

import numpy as np
import pytest
import torch
from backends import LAYOUTS
from torch.nn.functional import ctc_loss, pad

from monalign import durations_to_path, forward_sum, nn
from monalign.kernels.ops import device

LENGTHS = {"frame_lengths": torch.tensor([40, 17, 9]), "token_lengths": torch.tensor([19, 5, 9])}


def test_forward_sum_loss_with_a_blank_is_ctc(torch_backend, rng):
    scores = torch_backend.put(rng.normal(size=(3, 40, 19))).requires_grad_()
    log_probs = pad(scores, (1, 0), value=-1.0).log_softmax(2)
    targets = torch.arange(1, 20).expand(3, -1)
    expected = ctc_loss(
        log_probs.transpose(0, 1).cpu(), targets, *LENGTHS.values(), reduction="none"
    )
    real = (torch.arange(40) < LENGTHS["frame_lengths"][:, None]).to(scores.device)
    normalisers = (-1 - log_probs[:, :, 0]) * real
    losses = nn.forward_sum_loss(scores, **LENGTHS, blank=-1.0, reduction="none") + normalisers.sum(
        1
    )
    torch.testing.assert_close(losses.cpu(), expected)
    gradients = [
        torch.autograd.grad(each.sum(), scores, retain_graph=True) for each in (losses, expected)
    ]
    torch.testing.assert_close(*gradients)


def test_a_skipped_item_has_no_share(rng):
    scores = torch.randn(2, 6, 4, requires_grad=True)
    loss = nn.forward_sum_loss(scores, frame_lengths=[6, 3], invalid="skip")
    loss.backward()
    torch.testing.assert_close(loss, -forward_sum(scores[0]) / 6)
    assert not scores.grad[1].any()


def test_a_batch_of_skipped_items_has_a_loss_of_0_on_the_graph():
    scores = torch.full((2, 2, 4), math.nan, requires_grad=True)
    loss = nn.forward_sum_loss(scores, invalid="skip") + nn.binarization_loss(
        scores, torch.zeros(2, 4)
    )
    loss.backward()
    assert loss == 0
    assert (scores.grad == 0).all()


@pytest.mark.parametrize("poison", [math.nan, math.inf])
@pytest.mark.parametrize("loss", [nn.forward_sum_loss, lambda x: nn.binarization_loss(x, [[2, 2]])])
def test_a_gradient_scaler_skips_a_step_with_nan_scores(loss, poison):
    scores = torch.nn.Parameter(torch.zeros(1, 4, 2))
    optimizer, scaler = torch.optim.SGD([scores], lr=1), torch.amp.GradScaler("cpu")
    value = loss(scores + torch.tensor([[0, 0], [poison, 0], [0, 0], [0, 0]]))
    scaler.scale(value).backward()
    scaler.step(optimizer)
    assert value.isnan()
    assert (scores == 0).all()


def test_binarization_loss(rng):
    log_probs, durations = torch.randn(2, 7, 3).double(), torch.tensor([[2, 0, 5], [1, 3, 0]])
    expected = -(log_probs * durations_to_path(durations)).sum((1, 2))
    log_probs[1, 4:] = math.nan
    torch.testing.assert_close(
        nn.binarization_loss(log_probs, durations, reduction="none"), expected
    )
    torch.testing.assert_close(nn.binarization_loss(log_probs, durations), expected.sum() / 11)


def test_an_exact_0_on_the_path_in_float16():
    attention = torch.zeros(1, 5000, 1, dtype=torch.float16)
    loss = nn.binarization_loss(attention.log(), [[5000]], reduction="sum")
    assert loss.item() == pytest.approx(-5000 * math.log(1e-12))


def naive_guidance(attention, sigma):
    penalties = []
    for heads, frames, tokens in zip(attention.double(), *LENGTHS.values(), strict=True):
        offsets = (
            torch.arange(frames).double()[:, None] / frames - torch.arange(tokens).double() / tokens
        )
        penalties.append(
            (heads[:, :frames, :tokens] * (1 - (-(offsets**2) / (2 * sigma**2)).exp())).flatten()
        )
    return torch.cat(penalties).mean()


@pytest.mark.parametrize("heads", [1, 3])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("sigma", [0.2, 0.01])
def test_guided_attention(rng, heads, dtype, sigma):
    attention = torch.rand(3, heads, 40, 19).to(dtype)
    attention[1, :, 17:] = attention[1, :, :, 5:] = math.nan
    attention.requires_grad_()
    loss, expected = (
        nn.guided_attention_loss(attention, **LENGTHS, sigma=sigma),
        naive_guidance(attention, sigma),
    )
    assert loss.dtype == torch.promote_types(dtype, torch.float32)
    torch.testing.assert_close(loss, expected.to(loss.dtype))
    torch.testing.assert_close(
        *(torch.autograd.grad(1000 * each, attention) for each in (loss, expected))
    )


@pytest.mark.parametrize("layout", ["transposed", "sliced", "stepped"])
def test_guided_attention_with_any_strides(rng, layout):
    attention = torch.from_numpy(LAYOUTS[layout](rng.random((3, 40, 19), np.float32)))
    expected = naive_guidance(attention[:, None], 0.2).float()
    torch.testing.assert_close(nn.guided_attention_loss(attention, **LENGTHS), expected)


def test_guided_attention_for_devices_agrees(rng):
    attention = torch.rand(3, 2, 40, 19)
    attention[1, :, 17:] = math.nan
    losses = nn.guided_attention_loss(attention.requires_grad_(), **LENGTHS, reduction="none")
    scales = torch.rand(3)
    losses.backward(scales)
    arguments = *LENGTHS.values(), 0.2
    torch.testing.assert_close(device.guidance_penalties(attention.detach(), *arguments), losses)
    torch.testing.assert_close(
        device.guidance_gradient(scales, [3, 2, 40, 19], *arguments), attention.grad
    )


def test_guided_attention_names_the_reduction_factor():
    with pytest.raises(ValueError, match=r"item 0 \(40 frames.*reduction factor"):
        nn.guided_attention_loss(torch.rand(3, 20, 19), **LENGTHS)
