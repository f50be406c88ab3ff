"""The drop-ins without a search, against their published formulas in plain torch."""

import math

import numpy as np
import pytest
import torch
from oracles import beta_binomial
from torch.nn.functional import ctc_loss, pad

from monalign import durations_to_path, forward_sum, nn
from monalign.dropin import espnet, jets, nemo, speechain
from monalign.kernels.ops import device

FRAMES, TOKENS = torch.tensor([30, 12, 3]), torch.tensor([18, 5, 4])


def espnet_prior(frames, tokens):
    times = np.arange(1, frames + 1)[:, None]
    return torch.from_numpy(beta_binomial(np.arange(tokens), tokens, times, frames + 1 - times))


@pytest.mark.parametrize(
    "loss",
    [
        espnet.ForwardSumLoss(),
        lambda scores, *lengths: nemo.ForwardSumLoss(loss_scale=2)(scores[:, None], *lengths) / 2,
    ],
)
def test_ctc_losses_count_a_short_item_as_0(torch_backend, rng, loss):
    scores = torch_backend.put(rng.normal(0, 3, (3, 30, 18)).astype(np.float32))
    scores[1, 12:] = scores[1, :, 5:] = math.nan
    scores.requires_grad_()
    expected = 0
    for matrix, frames, tokens in zip(scores.cpu().double(), FRAMES, TOKENS, strict=True):
        log_probs = pad(matrix[:frames, :tokens], (1, 0), value=-1).log_softmax(1)
        expected += (
            ctc_loss(log_probs, torch.arange(1, tokens + 1), frames, tokens, zero_infinity=True) / 3
        )
    losses = loss(scores, TOKENS, FRAMES), expected.to(scores)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(each, scores) for each in losses))


def test_jets_loss_adds_the_prior_and_has_the_true_gradient(rng):
    scores = torch.randn(1, 12, 5).double().requires_grad_()
    loss = jets.ForwardSumLoss()
    expected = -forward_sum(scores[0] + espnet_prior(12, 5), blank=math.log(0.2)) / 5
    torch.testing.assert_close(loss(scores, TOKENS[1:2], FRAMES[1:2], 0.2), expected)
    assert torch.autograd.gradcheck(lambda each: loss(each, TOKENS[1:2], FRAMES[1:2]), scores)


def test_alignment_modules(rng):
    old, new = jets.AlignmentModule(6, 4), espnet.AlignmentModule(6, 4)
    shapes = {
        "t_conv1": (6, 6, 3),
        "t_conv2": (6, 6, 1),
        "f_conv1": (6, 4, 3),
        "f_conv2": (6, 6, 3),
        "f_conv3": (6, 6, 1),
    }
    checkpoint = {f"{name}.weight": torch.randn(shape) for name, shape in shapes.items()}
    checkpoint |= {f"{name}.bias": torch.randn(6) for name in shapes}
    old.load_state_dict(checkpoint)
    new.load_state_dict(checkpoint)
    text, feats = torch.randn(3, 18, 6), torch.randn(3, 30, 4)
    padding = torch.arange(18) >= TOKENS[:, None]
    keys = old.t_conv2(old.t_conv1(text.mT).relu()).mT
    queries = old.f_conv3(old.f_conv2(old.f_conv1(feats.mT).relu()).relu()).mT
    expected = (
        (-(queries[:, :, None] - keys[:, None]).norm(dim=3))
        .masked_fill(padding[:, None], -math.inf)
        .log_softmax(2)
    )
    torch.testing.assert_close(old(text, feats, padding), expected, atol=1e-4, rtol=1e-5)
    prior = pad(espnet_prior(12, 5).float(), (0, 13, 0, 18), value=-math.inf)
    torch.testing.assert_close(
        new(text, feats, TOKENS, FRAMES, padding)[1], expected[1] + prior, atol=1e-4, rtol=1e-5
    )
    with pytest.raises(ValueError, match="x_masks marks the start of item 0"):
        old(text, feats, ~padding)


@pytest.mark.parametrize(
    "average", [jets.average_by_duration, lambda ds, xs, n, t: device.clipped_means(ds, xs, t, n)]
)
def test_average_by_duration_truncates_and_clips(average):
    values = torch.tensor([[1, 0, 4, 6, 9, 9], [math.inf, 1, 2, 3, 4, math.nan]])
    lengths = torch.tensor([4, 3]), torch.tensor([4, 5])
    durations = torch.tensor([[2.9, 0, 5, 1], [1, 2, 1, 1]])
    assert average(durations, values, *lengths).tolist() == [[0.5, 0, 5, 0], [math.inf, 1.5, 3, 0]]
    assert average(durations.long()[:1], values[:1], lengths[0][:1], lengths[1][:1]).tolist() == [
        [0, 0, 5, 0]
    ]


def test_gaussian_upsampling(rng):
    values, durations = torch.randn(2, 3, 4), torch.tensor([[2.0, 0, 3], [1, 2, 0]])
    real_frames, real_tokens = (
        torch.arange(5) < torch.tensor([[5], [3]]),
        torch.arange(3) < torch.tensor([[3], [2]]),
    )
    upsampled = espnet.GaussianUpsampling(0.5)(values, durations, real_frames, real_tokens)
    weights = (
        -0.5 * (torch.tensor([0, 1, 2, 0, 0])[:, None] - torch.tensor([0.5, 2])) ** 2
    ).softmax(1)
    torch.testing.assert_close(upsampled[1], weights @ values[1, :2])
    assert espnet.GaussianUpsampling()(values, durations).shape == (2, 8, 4)
    assert espnet.GaussianUpsampling()(values, 0 * durations).shape == (2, 6, 4)


def test_guided_attention_losses(rng):
    attention = torch.rand(3, 2, 30, 18)
    expected = nn.guided_attention_loss(
        attention, frame_lengths=FRAMES, token_lengths=TOKENS, sigma=0.4
    )
    torch.testing.assert_close(
        espnet.GuidedMultiHeadAttentionLoss(alpha=3)(attention, TOKENS, FRAMES), 3 * expected
    )
    guidance = speechain.AttentionGuidance()
    guidance.criterion_init(sigma=0.4)
    torch.testing.assert_close(guidance(attention, FRAMES + 2, TOKENS), expected)
    weights = guidance.get_weight_matrix(30, 18)
    assert weights[15, 0].item() == pytest.approx(1 - math.exp(-0.25 / 0.32))
    loss = espnet.GuidedAttentionLoss()(attention[:1, 0], TOKENS[:1], FRAMES[:1])
    torch.testing.assert_close(loss, (weights * attention[0, 0]).mean())


def test_bin_loss():
    hard = durations_to_path(torch.tensor([[1, 2], [1, 0]]))[:, None]
    soft = torch.full((2, 1, 3, 2), 0.5).half()
    soft[0, 0, 0, 0] = 0
    assert nemo.BinLoss(2)(hard, soft).item() == pytest.approx(-2 * math.log(1e-12 * 0.5**3) / 4)
    assert nemo.BinLoss()(hard * math.nan, soft).isnan()


def test_nemo_prior():
    expected = np.exp(
        beta_binomial(
            np.arange(4), 3, np.arange(1, 7)[:, None] / 2, np.arange(6, 0, -1)[:, None] / 2
        )
    )
    np.testing.assert_allclose(
        nemo.beta_binomial_prior_distribution(4, 6, 0.5), expected, rtol=1e-5
    )


def test_nemo_duration_tools():
    pitch, durations = torch.tensor([[[1.0, 0, 3, 0, 0, 7]]]), torch.tensor([[3.0, 2, 0, 1]])
    assert nemo.average_features(pitch, durations).tolist() == [[[2, 0, 0, 7]]]
    values = torch.arange(1.0, 5)[None, :, None]
    for keywords, expected in [
        ({"pace": 2}, [1, 1, 2, 4]),
        ({"mel_max_len": 4}, [1, 1, 1, 2]),
        ({"pace": 1.4, "group_size": 5, "dur_lens": torch.tensor([4])}, [1, 1, 2, 4, 4]),
    ]:
        frames, lengths = nemo.regulate_len(durations, values, **keywords)
        assert (frames.flatten().tolist(), lengths.tolist()) == (expected, [len(expected)])
