import pytest
import torch
from parallel import EveryLoss, distributed_step
from torch import multiprocessing

import monalign
from monalign import AlignmentError, nn

LENGTHS = {"frame_lengths": torch.tensor([40, 23, 7]), "token_lengths": torch.tensor([9, 4, 7])}


def trained_aligner(device="cpu"):
    aligner = nn.Aligner(6, 20)
    for parameter in aligner.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return aligner.to(device)


def inputs(device="cpu"):
    return torch.randn(3, 9, 6, device=device), torch.randn(3, 40, 20, device=device)


def test_learns_known_durations_from_a_flat_start(rng):
    sounds, embedding, aligner = torch.randn(12, 20), torch.nn.Embedding(12, 32), nn.Aligner(32, 20)
    optimizer = torch.optim.Adam([*embedding.parameters(), *aligner.parameters()], 3e-3)
    for _ in range(200):
        text, durations = torch.randint(1, 12, (8, 10)).cumsum(1) % 12, torch.randint(2, 9, (8, 10))
        mels = monalign.expand(sounds[text], durations)
        aligned = aligner(
            embedding(text), mels + 0.3 * torch.randn_like(mels), frame_lengths=durations.sum(1)
        )
        optimizer.zero_grad()
        aligned.loss.backward()
        optimizer.step()
    errors = (aligned.durations.cumsum(1) - durations.cumsum(1)).abs()
    assert errors.max() <= 1
    assert errors.float().mean() < 0.4


def test_an_item_depends_on_neither_its_batch_nor_its_padding(torch_backend, rng):
    aligner, (tokens, mels) = trained_aligner(torch_backend.device), inputs(torch_backend.device)
    tokens[1, 4:], mels[1, 23:] = torch.nan, torch.inf
    optional = torch.tensor([0, 1, 1, 0, 0, 0, 1, 0, 1], dtype=torch.bool).expand(3, -1)
    together = aligner(tokens.requires_grad_(), mels, **LENGTHS, optional=optional)
    alone = aligner(tokens[1:2, :4], mels[1:2, :23], optional=optional[:1, :4])
    assert together.durations[1].tolist() == [*alone.durations[0].tolist(), 0, 0, 0, 0, 0]
    assert together.durations.sum(1).tolist() == [40, 23, 7]
    assert (together.durations[0].cpu() >= ~optional[0]).all()
    torch.testing.assert_close(
        together.posteriors[1, :23, :4], alone.posteriors[0], atol=1e-4, rtol=0
    )
    leaves = [tokens, *aligner.parameters()]
    gradients = (torch.autograd.grad(each, leaves) for each in (together.losses[1], alone.loss))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_gradient(rng):
    aligner, tokens, mels = trained_aligner().double(), *(each.double() for each in inputs())
    assert torch.autograd.gradcheck(
        lambda each: aligner(each, mels, **LENGTHS).loss, tokens.requires_grad_()
    )


@pytest.mark.parametrize("poisoned", [0, 1])
def test_nan_reaches_the_loss_and_its_gradient(rng, poisoned):
    aligner, both = trained_aligner(), inputs()
    both[poisoned][1, 2] = torch.nan
    aligned = aligner(*both, **LENGTHS)
    aligned.loss.backward()
    assert aligned.losses.isnan().tolist() == [False, True, False]
    assert aligned.durations.sum(1).tolist() == [40, 0, 7]
    assert aligner.weight.grad.isnan().any()


def test_an_item_without_a_path(rng):
    aligner, both = trained_aligner(), inputs()
    lengths = LENGTHS | {"frame_lengths": torch.tensor([40, 3, 7])}
    with pytest.raises(AlignmentError, match=r"item 1 \(3 frames, 4 tokens\)"):
        aligner(*both, **lengths)
    aligned = aligner(*both, **lengths, invalid="skip")
    assert aligned.durations.sum(1).tolist() == [40, 0, 7]
    torch.testing.assert_close(aligned.loss, (40 * aligned.losses[0] + 7 * aligned.losses[2]) / 47)
    nothing = aligner(*both, frame_lengths=[0, 0, 0], invalid="skip").loss
    nothing.backward()
    assert nothing == 0
    assert not aligner.weight.grad.any()


def test_channels_come_last(rng):
    tokens, mels = inputs()
    with pytest.raises(ValueError, match=r"\[batch, frames, 20\]"):
        trained_aligner()(tokens, mels.mT)


def test_autocast_and_compile_change_nothing(rng):
    aligner, both = trained_aligner(), inputs()
    expected = aligner(*both, **LENGTHS)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(aligner(*both, **LENGTHS), expected)
    compiled = torch.compile(aligner, fullgraph=True, backend="aot_eager")(*both, **LENGTHS)
    torch.testing.assert_close(compiled, expected)
    gradients = (torch.autograd.grad(each.loss, aligner.weight) for each in (compiled, expected))
    torch.testing.assert_close(*gradients)


def test_two_processes_average_their_gradients(rng, tmp_path):
    # The second process skips all its items.
    batches = [
        (*inputs(), *LENGTHS.values()),
        (*inputs(), torch.tensor([2, 2, 2]), LENGTHS["token_lengths"]),
    ]
    model = EveryLoss(trained_aligner())
    multiprocessing.spawn(distributed_step, (model, batches, tmp_path), nprocs=2)
    expected = torch.autograd.grad(
        sum(model(*batch) for batch in batches) / 2, [*model.parameters()]
    )
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)
