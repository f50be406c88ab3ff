import numpy as np
import pytest
import torch
from backends import LAYOUTS, Backend, fill_padding, get, items, ragged
from oracles import all_durations, enumerated_sum, naive_sum, one_hot, with_blanks

from monalign import AlignmentError, forward_sum, posteriors


def assert_matches(oracle, backend, scores, lattice, given=None, blank=None, tolerance=1e-5):
    given = scores if given is None else given
    keywords = {**lattice, "blank": blank, "invalid": "skip"}
    totals, shares = (
        get(backend.call(each, given, **keywords)) for each in (forward_sum, posteriors)
    )
    for item, (matrix, flags) in enumerate(items(scores.astype(np.float64), lattice)):
        if blank is None:
            total, expected = oracle(matrix, flags)
        else:
            total, expected = oracle(*with_blanks(matrix, flags, blank))
            expected = expected[:, 1::2]
        padding = [
            (0, size - length) for size, length in zip(scores.shape[1:], matrix.shape, strict=True)
        ]
        np.testing.assert_allclose(totals[item], total, rtol=tolerance / 10, atol=tolerance)
        np.testing.assert_allclose(shares[item], np.pad(expected, padding), rtol=0, atol=tolerance)
    return shares


@pytest.mark.parametrize(("tokens", "blank"), [(4, None), (2, -0.7)])
@pytest.mark.parametrize("optional_share", [0, 0.5])
def test_matches_enumeration(backend, rng, tokens, blank, optional_share):
    scores = rng.normal(size=(8 if backend.is_slow else 40, 5, tokens)).astype(np.float32)
    scores[rng.random(scores.shape) < 0.15] = -np.inf
    lattice = ragged(rng, *scores.shape, optional_share)
    lattice["frame_lengths"] = rng.integers(0, 6, len(scores))
    shares = assert_matches(enumerated_sum, backend, scores, lattice, blank=blank)
    assert not shares[scores == -np.inf].any()


@pytest.mark.parametrize("blank", [None, -1.0])
@pytest.mark.parametrize(
    ("frames", "tokens", "optional_share"),
    [(63, 15, 0), (64, 16, 0.1), (130, 33, 0), (70, 70, 0), (44, 34, 0.9), (9, 1, 0)],
)
def test_matches_full_tables(backend, rng, frames, tokens, optional_share, blank):
    scores = rng.normal(0, 3, (2 if backend.is_slow else 5, frames, tokens)).astype(np.float32)
    lattice = ragged(rng, *scores.shape, optional_share)
    assert_matches(
        naive_sum, backend, scores, lattice, fill_padding(scores, lattice, np.nan), blank
    )


@pytest.mark.parametrize("blank", [None, -1.0])
def test_optional_runs_longer_than_a_vector(rng, blank):
    scores = rng.normal(0, 3, (5, 66, 50)).astype(np.float32)
    lattice = ragged(rng, *scores.shape, 0.95)
    given = fill_padding(scores, lattice, np.nan)
    assert_matches(naive_sum, Backend("numpy", None), scores, lattice, given, blank)


@pytest.mark.parametrize("layout", ["transposed", "stepped"])
@pytest.mark.parametrize("blank", [None, -1.0])
def test_any_strides(backend, rng, layout, blank):
    scores = rng.normal(size=(2, 45 if backend.is_slow else 150, 37)).astype(np.float32)
    assert_matches(
        naive_sum, backend, scores, ragged(rng, *scores.shape), LAYOUTS[layout](scores), blank
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-5), (np.float64, 1e-11)])
def test_float_types(backend, rng, dtype, tolerance):
    scores = rng.normal(-5, 3, (2, 40, 18)).astype(dtype)
    shares = assert_matches(
        naive_sum, backend, scores, ragged(rng, *scores.shape), tolerance=tolerance
    )
    assert shares.dtype == np.promote_types(dtype, np.float32)


@pytest.mark.parametrize("blank", [None, -np.inf, -1.0, 4.0])
def test_blanks_on_random_lattices(rng, blank):
    for tokens in 1, 15, 16, 17, 32, 49:
        frames = tokens + rng.choice([0, 1, 20, 128 - tokens, 260])
        scores = rng.normal(0, 3, (3, frames, tokens)).astype(np.float32)
        lattice = ragged(rng, *scores.shape, rng.choice([0, 0.3, 0.95]))
        np.full_like(scores, np.nan)  # The result is likely to get this memory.
        assert_matches(naive_sum, Backend("numpy", None), scores, lattice, blank=blank)


def test_close_calls_between_sharp_scores(backend, rng):
    scores = 3000 * rng.integers(-1, 1, (2, 150, 30)) + rng.normal(-270, 1, (2, 150, 30))
    scores = scores.astype(np.float32)
    shares = assert_matches(naive_sum, backend, scores, ragged(rng, *scores.shape))
    assert ((shares > 0.1) & (shares < 0.9)).any()


def test_50_000_frames(backend, rng):
    if backend.is_slow:
        pytest.skip("too long to interpret")
    scores = rng.normal(-270, 2, (1, 50_000, 20)).astype(np.float32)
    assert_matches(naive_sum, backend, scores, ragged(rng, *scores.shape), tolerance=1e-4)


def test_scores_of_huge_magnitude(backend, rng):
    scores = (-1e30 * rng.uniform(1, 2, (1, 12, 4))).astype(np.float32)
    total = naive_sum(scores[0] / 1e25, np.zeros(4, bool))[0] * 1e25
    np.testing.assert_allclose(get(backend.call(forward_sum, scores)), total, rtol=1e-5)
    np.testing.assert_allclose(get(backend.call(posteriors, scores)).sum(2), 1, rtol=1e-5)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_in_reach_gives_nan(backend, poison):
    reachable = np.any([one_hot(each) for each in all_durations(4, [0] * 3)], axis=0).ravel()
    scores = np.where(np.eye(12), poison, 0).astype(np.float32).reshape(12, 4, 3)
    scores = np.pad(scores, ((0, 0), (0, 1), (0, 1)))
    lattice = {"frame_lengths": [4] * 12, "token_lengths": [3] * 12}
    assert (
        np.isnan(get(backend.call(forward_sum, scores, **lattice))).tolist() == reachable.tolist()
    )
    shares = get(backend.call(posteriors, scores, **lattice))
    assert np.isnan(shares[reachable, :4, :3]).all()
    assert np.isfinite(shares[~reachable]).all()
    assert not shares[:, 4].any()
    assert not shares[:, :, 3].any()


@pytest.mark.parametrize("blank", [None, -1.0])
def test_an_item_without_a_path_raises(backend, blank):
    with pytest.raises(AlignmentError, match=r"item 1 \(2 frames, 3 tokens\)"):
        backend.call(
            forward_sum, np.zeros((2, 4, 3), np.float32), frame_lengths=[4, 2], blank=blank
        )


@pytest.mark.parametrize("blank", [None, -1.0])
def test_gradient_for_unnormalised_scores(torch_backend, rng, blank):
    scores = torch_backend.put(rng.normal(3, 2, (2, 5, 3))).requires_grad_()
    lattice = ragged(rng, *scores.shape, 0.4)
    assert torch.autograd.gradcheck(
        lambda each: forward_sum(each, **lattice, blank=blank),
        scores,
        fast_mode=torch_backend.is_slow,
    )


def test_a_second_derivative_is_refused():
    scores = torch.randn(4, 2, requires_grad=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.grad(forward_sum(scores), scores, create_graph=True)
