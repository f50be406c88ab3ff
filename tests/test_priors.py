import numpy as np
import pytest
import torch
from backends import get
from oracles import beta_binomial

from monalign import beta_binomial_prior
from monalign.kernels.ops import device


@pytest.mark.parametrize("scale", [1.0, 0.05, 7.5])
def test_matches_the_definition(backend, scale):
    lengths = np.array([[20, 333, 1, 7, 16], [5, 97, 3, 1, 16]])
    prior = beta_binomial_prior(
        frame_lengths=backend.put(lengths[0]), token_lengths=backend.put(lengths[1]), scale=scale
    )
    assert isinstance(prior, type(backend.put(lengths)))
    for matrix, (frames, tokens) in zip(get(prior), lengths.T, strict=True):
        times = np.arange(1, frames + 1)[:, None]
        expected = beta_binomial(
            np.arange(tokens), tokens - 1, scale * times, scale * (frames + 1 - times)
        )
        np.testing.assert_allclose(matrix[:frames, :tokens], expected, rtol=1e-6, atol=1e-9)
        assert (matrix[:, tokens:] == -np.inf).all()
        assert (matrix[frames:, :tokens] == 0).all()


@pytest.mark.parametrize("tokens", [5, 1])
def test_sums_to_1_and_is_symmetric(tokens):
    prior = beta_binomial_prior(frame_lengths=20, token_lengths=tokens)
    np.testing.assert_allclose(np.exp(prior).sum(1), np.ones(20), rtol=1e-6)
    assert (prior == prior[::-1, ::-1]).all()


def test_the_code_for_devices_agrees():
    frames, tokens = torch.tensor([20, 9, 0, 4]), torch.tensor([5, 7, 2, 0])
    expected = beta_binomial_prior(
        frame_lengths=frames, token_lengths=tokens, frames=22, tokens=8, scale=0.3
    )
    torch.testing.assert_close(device.log_prior(frames, tokens, 22, 8, 0.3, 0), expected)


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"item 1 .* does not fit"):
        beta_binomial_prior(frame_lengths=[3, 9], token_lengths=[2, 2], frames=4)
    with pytest.raises(ValueError, match="scale must be a positive"):
        beta_binomial_prior(frames=3, tokens=2, scale=0)
    with pytest.raises(TypeError, match="token_lengths or tokens"):
        beta_binomial_prior(frame_lengths=[3])
