import pytest
import torch

import monalign
from monalign import nn
from monalign.dropin import espnet, glow, nemo, speechain, vits
from monalign.kernels import ops  # noqa: F401 (registers the ops)

FRAMES, TOKENS = torch.tensor([7, 5]), torch.tensor([3, 2])
DURATIONS = torch.tensor([[2, 0, 5], [1, 3, 0]])


def floats(*shape, grad=False):
    return torch.rand(shape, requires_grad=grad)


OPS = {
    "best_path": lambda: (floats(2, 7, 3), FRAMES, TOKENS, DURATIONS == 0, True, 0),
    "dense_path": lambda: (
        floats(2, 3, 7),
        torch.ones(2, 3, 7),
        None,
        None,
        False,
        0,
        False,
        True,
        torch.half,
    ),
    "path_sum": lambda: (floats(2, 7, 3, grad=True), FRAMES, TOKENS, None, -1.0, 0, True, True),
    "durations_to_path": lambda: (DURATIONS, None, torch.float32, True),
    "repeat": lambda: (floats(2, 3, 4, grad=True), DURATIONS, 9),
    "pool_spans": lambda: (floats(2, 7, 4, grad=True), DURATIONS, 2),
    "clipped_means": lambda: (DURATIONS.float(), floats(2, 7), FRAMES, TOKENS),
    "log_prior": lambda: (FRAMES, TOKENS, 7, 3, 1.0, 0),
    "pair_scores": lambda: (
        *(floats(2, size, 4, grad=True) for size in (7, 3, 3)),
        FRAMES,
        None,
        2,
    ),
    "guidance_penalties": lambda: (floats(2, 2, 7, 3, grad=True), FRAMES, TOKENS, 0.2),
    "checked_padding": lambda: (DURATIONS == 0, "mask"),
}


@pytest.mark.parametrize("name", OPS)
def test_opcheck(name):
    results = torch.library.opcheck(getattr(torch.ops.monalign, name), OPS[name]())
    assert set(results.values()) == {"SUCCESS"}


def native_step(frames, tokens, frame_lengths, token_lengths):
    lengths = {"frame_lengths": frame_lengths, "token_lengths": token_lengths}
    size = {"frames": frames.shape[1]}
    scores = monalign.distance_scores(frames, tokens, **lengths).log_softmax(2)
    scores = scores + monalign.beta_binomial_prior(**lengths, **size, tokens=tokens.shape[1])
    found = monalign.search(monalign.gaussian_scores(frames, tokens, tokens), **lengths)
    return (
        nn.forward_sum_loss(scores, **lengths, blank=-1.0)
        + nn.binarization_loss(scores, found.durations)
        + nn.guided_attention_loss(scores.exp(), **lengths)
        + (found.path() * monalign.posteriors(scores, **lengths)).sum()
        + monalign.expand(tokens, found.durations, **size).square().sum()
        + monalign.average(frames, found.durations, skip_zeros=True).square().sum()
        + nn.gaussian_upsample(tokens, found.durations, **size).square().sum()
    )


MODULE = espnet.AlignmentModule(4, 4)
LOSSES = espnet.ForwardSumLoss(), nemo.BinLoss(), speechain.AttentionGuidance()


def dropin_step(frames, tokens, frame_lengths, token_lengths):
    padding = torch.arange(tokens.shape[1]) >= token_lengths[:, None]
    scores = MODULE(tokens, frames, token_lengths, frame_lengths, padding)
    durations, loss = espnet.viterbi_decode(scores, token_lengths, frame_lengths)
    mask = glow.mask_from_lens(scores.mT, token_lengths, frame_lengths)
    soft = scores.exp()[:, None]
    paths = (
        glow.maximum_path(scores.mT, mask).mT
        + vits.generate_path(durations[:, None], mask.mT[:, None])[:, 0]
    )
    return (
        loss
        + LOSSES[0](scores, token_lengths, frame_lengths)
        + LOSSES[1](nemo.binarize_attention_parallel(soft, token_lengths, frame_lengths), soft)
        + LOSSES[2](soft, frame_lengths, token_lengths)
        + (paths * soft[:, 0]).sum()
        + espnet.average_by_duration(durations, frames[:, :, 0], token_lengths, frame_lengths).sum()
        + nemo.average_features(frames.mT, durations).sum()
    )


@pytest.mark.parametrize(
    ("step", "compiler"), [(native_step, "inductor"), (dropin_step, "aot_eager")]
)
def test_a_compiled_step_agrees_and_still_raises(rng, step, compiler):
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend=compiler)
    for size in (7, 12):
        inputs = floats(2, size, 4, grad=True), floats(2, 3, 4, grad=True)
        losses = [each(*inputs, FRAMES, TOKENS) for each in (step, compiled)]
        torch.testing.assert_close(*losses)
        torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in losses))
    with pytest.raises(monalign.AlignmentError, match="item 1"):
        compiled(*inputs, torch.tensor([7, 1]), TOKENS)


def test_autocast_changes_nothing(rng):
    inputs = floats(2, 7, 4), floats(2, 3, 4), FRAMES, TOKENS
    with torch.autocast("cpu", torch.bfloat16):
        loss = native_step(*inputs)
    torch.testing.assert_close(loss, native_step(*inputs), rtol=2e-3, atol=0)
