import numpy as np
import pytest
import torch
from backends import LAYOUTS, fill_padding, get, items, ragged
from oracles import all_durations, enumerated_search, naive_search, one_hot

import monalign
from monalign import AlignmentError, search

TIES = ["stay", "advance"]


def assert_matches_naive(found, scores, lattice, ties="stay"):
    for item, (matrix, flags) in enumerate(items(scores, lattice)):
        durations, total = naive_search(matrix, flags, ties)
        padding = [0] * (scores.shape[2] - len(flags))
        assert get(found.durations)[item].tolist() == [*durations, *padding]
        assert get(found.score)[item] == total


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("optional_share", [0, 0.5])
def test_matches_enumeration_with_ties_and_forbidden_cells(backend, rng, ties, optional_share):
    batch = 25 if backend.is_slow else 150
    scores = rng.choice(np.float32([0, 0, 1, 1, -1, -np.inf]), (batch, 6, 4))
    lattice = ragged(rng, batch, 6, 4, optional_share)
    lattice["frame_lengths"] = rng.integers(0, 7, batch)
    found = backend.call(search, scores, **lattice, ties=ties, invalid="skip")
    assert 0 < get(found.valid).sum() < batch
    for item, (matrix, flags) in enumerate(items(scores, lattice)):
        durations, total = enumerated_search(matrix, flags, ties) or ([0] * len(flags), -np.inf)
        assert get(found.durations)[item, : len(flags)].tolist() == list(durations)
        assert get(found.score)[item] == total


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize(
    ("frames", "tokens", "optional_share"),
    [
        (63, 15, 0),
        (64, 16, 0.1),
        (65, 33, 0),
        (130, 70, 0.3),
        (70, 70, 0),
        (80, 67, 0.95),
        (9, 1, 0),
    ],
)
def test_matches_a_full_table_bit_for_bit(backend, rng, frames, tokens, optional_share, ties):
    scores = rng.normal(size=(2 if backend.is_slow else 6, frames, tokens)).astype(np.float32)
    scores[1] = scores[1].round()
    lattice = ragged(rng, *scores.shape, optional_share)
    found = backend.call(search, fill_padding(scores, lattice, np.nan), **lattice, ties=ties)
    assert_matches_naive(found, scores, lattice, ties)


@pytest.mark.parametrize("run", [1, 2, 3, 15, 16, 17, 40])
def test_skips_a_whole_run_of_optional_tokens(backend, run):
    optional = np.ones(3 * run + 2, bool)
    optional[[run, 2 * run + 1]] = False
    scores = np.tile(np.where(optional, -1, 0).astype(np.float32), (5, 1))
    durations = get(backend.call(search, scores, optional=optional).durations)
    assert durations[~optional].tolist() == [1, 4]
    assert not durations[optional].any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(backend, rng, layout):
    scores = rng.normal(size=(2, 51 if backend.is_slow else 147, 37)).astype(np.float32)
    lattice = ragged(rng, *scores.shape)
    assert_matches_naive(backend.call(search, LAYOUTS[layout](scores), **lattice), scores, lattice)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_float_types(backend, rng, dtype):
    scores = (rng.normal(size=(2, 50, 21)) * [[[1e-6]], [[100]]]).astype(dtype)
    lattice = ragged(rng, *scores.shape)
    found = backend.call(search, scores, **lattice)
    wide = scores.astype(np.promote_types(dtype, np.float32))
    assert get(found.score).dtype == wide.dtype
    assert_matches_naive(found, wide, lattice)


def test_bfloat16_is_summed_in_float32(torch_backend, rng):
    scores = torch_backend.put(rng.normal(-270, 9, (2, 21, 50))).bfloat16().mT
    lattice = ragged(rng, *scores.shape)
    with torch.autocast(torch_backend.device, torch.bfloat16):
        found = search(scores, **lattice)
    assert_matches_naive(found, get(scores.float()), lattice)


@pytest.mark.parametrize(("ties", "durations"), [("stay", [1, 1, 4]), ("advance", [4, 1, 1])])
def test_tie_rules_on_a_single_matrix(backend, ties, durations):
    found = backend.call(search, np.zeros((6, 3), np.float32), ties=ties)
    assert get(found.durations).tolist() == durations
    assert get(found.valid).shape == get(found.score).shape == ()


def test_result_has_paths_and_frame_tokens(backend):
    scores = np.zeros((2, 4, 3), np.float32)
    found = backend.call(search, scores, frame_lengths=[4, 3], token_lengths=[3, 2])
    assert isinstance(found.durations, type(backend.put(scores)))
    assert get(found.durations).dtype == np.int64
    assert get(found.frame_tokens()).tolist() == [[0, 1, 2, 2], [0, 1, 1, -1]]
    assert get(found.path()).dtype == np.float32
    assert get(found.path())[1].tolist() == [[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert get(found.path(found.valid.dtype)).dtype == bool


@pytest.mark.parametrize("scale", [1e10, 1e30])
def test_scores_of_huge_magnitude(backend, rng, scale):
    scores = (-scale * rng.uniform(1, 2, (2, 30, 7))).astype(np.float32)
    lattice = ragged(rng, *scores.shape)
    assert_matches_naive(backend.call(search, scores, **lattice), scores, lattice)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("optional", [[0, 0, 0], [1, 0, 1], [0, 1, 0]])
def test_nan_counts_exactly_where_a_path_can_reach(backend, poison, optional):
    reachable = np.any([one_hot(each) for each in all_durations(4, optional)], axis=0)
    scores = np.where(np.eye(12), poison, 0).astype(np.float32).reshape(12, 4, 3)
    flags = np.tile(np.array(optional, bool), (12, 1))
    found = backend.call(search, scores, optional=flags, invalid="skip")
    assert get(found.valid).tolist() == (~reachable).ravel().tolist()
    assert not get(found.durations)[reachable.ravel()].any()


@pytest.mark.parametrize(
    ("frames", "tokens", "score", "message"),
    [
        (2, 3, 0, "2 frames, 3 tokens.*need a frame each.*axes swapped"),
        (4, 0, 0, "no tokens"),
        (4, 3, -np.inf, "every path has a score of -inf"),
        (4, 3, np.nan, "NaN"),
        (4, 3, 3e38, "overflows"),
    ],
)
@pytest.mark.parametrize("item", [0, 2])
def test_an_item_without_a_path(backend, item, frames, tokens, score, message):
    scores, lengths = np.zeros((3, 4, 3), np.float32), np.array([[4] * 3, [3] * 3])
    scores[item], lengths[:, item] = score, (frames, tokens)
    lattice = {"frame_lengths": lengths[0], "token_lengths": lengths[1]}
    with pytest.raises(AlignmentError, match=f"item {item} .*{message}.*skip"):
        backend.call(search, scores, **lattice)
    found = backend.call(search, scores, **lattice, invalid="skip")
    assert get(found.durations).sum(1).tolist() == [4 * (each != item) for each in range(3)]
    assert get(found.score)[item] == -np.inf


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3), (2, 4, 0)])
def test_empty_axes(backend, shape):
    found = backend.call(search, np.zeros(shape, np.float32), invalid="skip")
    assert get(found.path()).shape == shape
    assert not get(found.valid).any()


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"frame_lengths": [3, 3], "token_lengths": [5, 5]}, ValueError, "item 0.*axes swapped"),
        ({"frame_lengths": [5, 9]}, ValueError, r"item 1 \(9 frames.*does not fit"),
        ({"token_lengths": [3, -1]}, ValueError, "item 1.*negative"),
        ({"frame_lengths": [5]}, ValueError, r"frame_lengths must be \[batch\]"),
        ({"token_lengths": [1.5, 2]}, TypeError, "token_lengths must be integers"),
        ({"optional": np.zeros((2, 5), bool)}, ValueError, "optional must be"),
        ({"optional": np.zeros((2, 3))}, TypeError, "optional must be boolean"),
        ({"ties": "left"}, ValueError, "ties must be 'stay' or 'advance'"),
        ({"invalid": "ignore"}, ValueError, "invalid must be"),
    ],
)
def test_bad_arguments(backend, keywords, error, message):
    with pytest.raises(error, match=message):
        backend.call(search, np.zeros((2, 5, 3), np.float32), **keywords)


@pytest.mark.parametrize(
    "scores", [[[0.0]], np.zeros((3, 2), int), np.zeros(3), torch.zeros(3, 2).long()]
)
def test_bad_scores(scores):
    with pytest.raises((TypeError, ValueError), match="scores must be"):
        search(scores)


def test_input_is_left_alone(backend, rng):
    scores = rng.normal(size=(2, 20, 5)).astype(np.float32)
    given = backend.put(scores.copy())
    search(given)
    monalign.posteriors(given)
    assert (get(given) == scores).all()


def test_more_than_2_to_the_31_cells():
    frames, tokens = 47_000, 46_000
    # Every frame is a window on one row, whose peak is 500 tokens behind the frame.
    row = -np.abs(np.arange(-frames + 501, tokens + 500, dtype=np.float32))
    scores = np.lib.stride_tricks.sliding_window_view(row, tokens)[::-1]
    assert scores.size > 2**31
    assert search(scores).durations.tolist() == [501, *[1] * (tokens - 2), 501]
