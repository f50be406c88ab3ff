import numpy as np
import pytest
import torch
from backends import get
from oracles import naive_search, one_hot

from monalign import AlignmentError
from monalign.dropin import delightful, glow, jets, nemo, super_mas, vits
from monalign.durations import durations_to_path

FRAMES, TOKENS = torch.tensor([40, 23, 9]), torch.tensor([19, 4, 9])


def mask_for(scores, frames, tokens):
    return glow.mask_from_lens(scores.mT, tokens.to(scores.device), frames.to(scores.device))


def tokens_first(function):
    return lambda scores, *lengths, **extra: (
        function(scores.mT.contiguous(), mask_for(scores, *lengths), **extra).mT
    )


def on_numpy(function, transform):
    def call(scores, frames, tokens, **extra):
        paths = function(get(transform(scores)[:, None]), get(tokens), get(frames), **extra)
        return torch.from_numpy(paths[:, 0])

    return call


# Each as a function of [batch, frames, tokens] scores and their lengths, with its tie rule.
SEARCHES = {
    "glow": (tokens_first(glow.maximum_path), "stay"),
    "super": (tokens_first(super_mas.maximum_path), "stay"),
    "super1": (tokens_first(super_mas.maximum_path1), "advance"),
    "super2": (tokens_first(super_mas.maximum_path2), "stay"),
    "vits": (
        lambda x, *lengths, **extra: vits.maximum_path(x, mask_for(x, *lengths).mT, **extra),
        "stay",
    ),
    "delightful": (on_numpy(delightful.b_mas, torch.exp), "advance"),
    "nemo": (on_numpy(nemo.b_mas, torch.clone), "advance"),
    "binarize": (
        lambda x, frames, tokens, **extra: nemo.binarize_attention_parallel(
            x.exp()[:, None], tokens, frames, **extra
        )[:, 0],
        "advance",
    ),
}


@pytest.fixture(params=SEARCHES)
def search(request):
    return SEARCHES[request.param]


@pytest.fixture
def scores(torch_backend, rng):
    """The first item is random and the second all ties; the padding is NaN."""
    scores = torch_backend.put(rng.normal(size=(3, 40, 19)).astype(np.float32))
    scores[1] = 0
    return scores.where(mask_for(scores, FRAMES, TOKENS).mT != 0, np.nan)


def expected_paths(scores, ties):
    paths = np.zeros(scores.shape, np.float32)
    for path, matrix, frames, tokens in zip(paths, get(scores), FRAMES, TOKENS, strict=True):
        path[:frames, :tokens] = one_hot(
            naive_search(matrix[:frames, :tokens], [False] * tokens, ties)[0]
        )
    return paths


def test_paths_and_tie_rules(search, scores):
    np.testing.assert_array_equal(
        get(search[0](scores, FRAMES, TOKENS)), expected_paths(scores, search[1]), strict=True
    )


def test_too_few_frames_raise_or_skip_and_nan_stays_nan(search, scores):
    short = torch.tensor([40, 3, 9])
    with pytest.raises(AlignmentError, match=r"item 1 \(3 frames, 4 tokens\)"):
        search[0](scores, short, TOKENS)
    scores[0, 20, 9] = np.nan
    assert search[0](scores, FRAMES, TOKENS)[0].isnan().all()
    np.testing.assert_array_equal(
        get(search[0](scores, short, TOKENS, invalid="skip").sum((1, 2))), [np.nan, 0, 9]
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_masks_give_exact_lengths(dtype):
    scores = torch.zeros(1, 2, 2060, dtype=dtype)
    path = glow.maximum_path(
        scores, glow.mask_from_lens(scores, torch.tensor([2]), torch.tensor([2051]))
    )
    assert path.dtype == dtype
    assert path.is_contiguous()
    assert path.long().sum(2).tolist() == [[1, 2050]]


def test_result_types():
    scores, mask = torch.zeros(1, 2, 3).half().requires_grad_(), torch.ones(1, 2, 3)
    assert glow.maximum_path(scores, mask).dtype == torch.float32
    assert glow.maximum_path(scores, mask.bool(), implementation="numpy").dtype == torch.float16
    assert vits.maximum_path(scores.mT, mask.mT).dtype == torch.float16
    assert super_mas.maximum_path(scores, mask, torch.int32).tolist() == [[[1, 0, 0], [0, 1, 1]]]


def test_a_mask_of_the_wrong_polarity(scores):
    padding = mask_for(scores, FRAMES, TOKENS).mT == 0
    with pytest.raises(ValueError, match="mask of item 1 starts with padding"):
        vits.maximum_path(get(scores), get(padding), invalid="skip")
    with pytest.raises(ValueError, match="mask of item 1 starts with padding"):
        vits.maximum_path(scores, padding)
    with pytest.raises(AlignmentError, match="its mask is empty"):
        vits.maximum_path(scores[:1], padding[:1])


def test_single_matrices():
    attention = np.array([[0.9, 0.1], [0.6, 0.4], [0.0, 1.0]])
    expected = [[1, 0], [1, 0], [0, 1]]
    assert delightful.mas_width1(attention).tolist() == expected
    assert nemo.mas_width1(np.log(attention + 1e-9)).tolist() == expected
    with pytest.raises(ValueError, match="width must be 1"):
        delightful.b_mas(attention[None, None], [2], [3], width=2)


def test_generate_path_takes_fractions_and_stops_at_the_mask():
    durations, mask = torch.tensor([[1.5, 0.0, 1.5, 9.0]]), torch.ones(1, 4, 6)
    mask[:, :, 5] = 0
    expected = durations_to_path(torch.tensor([[2, 0, 1, 2]]), frames=6)
    assert torch.equal(glow.generate_path(durations, mask), expected.mT)
    assert torch.equal(vits.generate_path(durations[:, None], mask.mT[:, None]), expected[:, None])


def test_viterbi_decode(scores):
    paths = torch.from_numpy(expected_paths(scores, "advance")).to(scores.device)
    durations, loss = jets.viterbi_decode(scores.requires_grad_(), TOKENS, FRAMES)
    loss.backward()
    weights = -paths / (3 * FRAMES[:, None, None].to(paths))
    torch.testing.assert_close(durations, paths.sum(1))
    torch.testing.assert_close(loss, (weights * scores).nansum())
    torch.testing.assert_close(scores.grad, weights)


def test_a_jets_step_lives_through_nan_scores(scores):
    scores[0, 20, 9] = np.nan
    durations, loss = jets.viterbi_decode(scores.requires_grad_(), TOKENS, FRAMES)
    loss.backward()
    means = jets.average_by_duration(durations, torch.ones_like(scores[:, :, 0]), TOKENS, FRAMES)
    for each in (durations, means, scores.grad.flatten(1)):
        assert each.isnan().any(1).tolist() == [True, False, False]
    assert loss.isnan()
