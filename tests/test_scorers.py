from functools import partial

import numpy as np
import pytest
import torch
from backends import get
from oracles import distances, log_densities

from monalign import distance_scores, gaussian_scores
from monalign.kernels import pairwise

SCORERS = {
    "distance": (lambda x, y, s, **k: distance_scores(x, y, **k), lambda x, y, s: -distances(x, y)),
    "squared": (
        lambda x, y, s, **k: distance_scores(x, y, squared=True, **k),
        lambda x, y, s: -(distances(x, y) ** 2),
    ),
    "unit": (
        lambda x, y, s, **k: gaussian_scores(x, y, **k),
        lambda x, y, s: log_densities(x, y),
    ),
    "gaussian": (gaussian_scores, lambda x, y, s: log_densities(x, y, np.exp(s))),
}
LENGTHS = {"frame_lengths": [70, 31, 5], "token_lengths": [6, 9, 1]}


@pytest.fixture(params=SCORERS)
def scorer(request):
    return SCORERS[request.param]


@pytest.fixture(params=[2**19, 1], ids=["whole", "in pieces"])
def inputs(request, rng, monkeypatch):
    """Frames, tokens and log_stds with NaN in their padding."""
    monkeypatch.setattr(pairwise, "_CPU_PIECE", request.param)
    arrays = [rng.normal(size=(3, size, 4)) for size in (70, 9, 9)]
    for array, name in zip(
        arrays, ["frame_lengths", "token_lengths", "token_lengths"], strict=True
    ):
        array[np.arange(array.shape[1]) >= np.array(LENGTHS[name])[:, None]] = np.nan
    return arrays


def test_values_and_padding(backend, scorer, inputs):
    scores = get(scorer[0](*(backend.put(each.astype(np.float32)) for each in inputs), **LENGTHS))
    assert scores.dtype == np.float32
    for item, (frames, tokens) in enumerate(zip(*LENGTHS.values(), strict=True)):
        expected = scorer[1](
            inputs[0][item, :frames], *(each[item, :tokens] for each in inputs[1:])
        )
        np.testing.assert_allclose(scores[item, :frames, :tokens], expected, rtol=1e-5)
        assert (scores[item, :, tokens:] == -np.inf).all()
        assert (scores[item, frames:, :tokens] == 0).all()


def test_gradients(scorer, inputs):
    tensors = [torch.from_numpy(each).requires_grad_() for each in inputs]
    score = partial(scorer[0], **LENGTHS)
    assert torch.autograd.gradcheck(
        lambda *each: score(*each).log_softmax(2).exp(), tensors, fast_mode=True
    )
    scores = score(*tensors)
    scores.backward(torch.ones_like(scores))
    for tensor in tensors[:2]:
        assert (tensor.grad[tensor.isnan()] == 0).all()


@pytest.mark.parametrize("offset", [0, 1e4])
def test_near_equal_vectors_under_autocast(scorer, rng, offset):
    tokens = rng.normal(offset, 1, (8, 256)).astype(np.float32)
    frames = np.concatenate([tokens, tokens + rng.normal(0, 1e-3, tokens.shape).astype(np.float32)])
    arrays = frames, tokens, np.full_like(tokens, -5)
    tensors = [torch.from_numpy(each).requires_grad_() for each in arrays]
    with torch.autocast("cpu", torch.bfloat16):
        scores = scorer[0](*tensors)
    expected = scorer[1](*(each.astype(np.float64) for each in arrays))
    np.testing.assert_allclose(get(scores), expected, rtol=1e-5, atol=2e-6)
    scores.sum().backward()
    assert all(each.grad.isfinite().all() for each in tensors[:2])


@pytest.mark.parametrize("precision", ["highest", "medium"])
@pytest.mark.parametrize("log_std", [0, -1, -1.6, -2, -4])
def test_frames_near_their_means_at_any_spread(rng, request, log_std, precision):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(precision)
    means = rng.normal(50, 1, (40, 192)).astype(np.float32)
    frames = (means + rng.normal(0, np.exp(log_std), means.shape)).astype(np.float32)
    arrays = frames, means, np.full_like(means, log_std)
    expected = SCORERS["gaussian"][1](*(each.astype(np.float64) for each in arrays))
    scores = gaussian_scores(*map(torch.from_numpy, arrays))
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=192 * 4e-5)


def test_half_precision_gives_float32():
    frames = torch.tensor([[300.0, 400.0]], dtype=torch.float16)
    scores = distance_scores(frames, torch.zeros(1, 2, dtype=torch.bfloat16), squared=True)
    assert (scores.item(), scores.dtype) == (-250_000, torch.float32)


def test_bad_arguments(backend):
    frames, tokens = backend.put(np.zeros((2, 4, 9))), backend.put(np.zeros((2, 4, 3)))
    with pytest.raises(ValueError, match="Channels come last"):
        distance_scores(frames, tokens)
    with pytest.raises(ValueError, match="log_stds must be"):
        gaussian_scores(tokens, tokens, frames)
    with pytest.raises(ValueError, match=r"item 1 .* does not fit"):
        distance_scores(tokens, tokens, token_lengths=[4, 5])
