import numpy as np
import pytest
import torch
from backends import get
from oracles import one_hot

from monalign import average, durations_to_path, expand
from monalign.kernels.ops import spans


@pytest.fixture(params=["numpy", "torch", "plain torch"])
def put(request, monkeypatch):
    """Also covers the code for devices and exported graphs."""
    if request.param == "plain torch":
        monkeypatch.setattr(spans, "_needs_plain_torch", lambda _: True)
    return np.asarray if request.param == "numpy" else torch.as_tensor


def test_durations_to_path(put, rng):
    durations = rng.integers(0, 4, (5, 7))
    paths = get(durations_to_path(put(durations), frames=30))
    for path, each in zip(paths, durations, strict=True):
        assert (path == np.pad(one_hot(each), ((0, 30 - each.sum()), (0, 0)))).all()
    assert durations_to_path(put(durations)).shape == (5, durations.sum(1).max(), 7)


@pytest.mark.parametrize("channels", [(), (3,), (2, 3)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int64])
def test_expand(put, rng, channels, dtype):
    durations, values = (
        rng.integers(0, 4, (4, 6)),
        rng.normal(0, 9, (4, 6, *channels)).astype(dtype),
    )
    expanded = get(expand(put(values), put(durations)))
    assert expanded.dtype == dtype
    for frames, tokens, each in zip(expanded, values, durations, strict=True):
        assert (frames[: each.sum()] == tokens.repeat(each, axis=0)).all()
        assert not frames[each.sum() :].any()


@pytest.mark.parametrize("skip_zeros", [False, True])
def test_average_ignores_the_padding(put, rng, skip_zeros):
    durations, values = (
        rng.integers(0, 4, (4, 6)),
        rng.integers(0, 3, (4, 20, 2)).astype(np.float32),
    )
    values[np.arange(20) >= durations.sum(1, keepdims=True)] = np.nan
    means = get(average(put(values), put(durations), skip_zeros=skip_zeros))
    for item, token, channel in np.ndindex(means.shape):
        span = values[item, durations[item, :token].sum() :, channel][: durations[item, token]]
        span = span[span != 0] if skip_zeros else span
        assert means[item, token, channel] == pytest.approx(span.mean() if span.size else 0)


@pytest.mark.filterwarnings("error")
def test_an_empty_token_averages_to_0(put):
    means = get(average(put(np.float16([1, 2, 3, 4, 6])), put([3.0, 0.0, 2.0])))
    assert (means.tolist(), means.dtype) == ([2, 0, 5], np.float32)


@pytest.mark.parametrize("put", ["torch", "plain torch"], indirect=True)
def test_gradients(put):
    durations = put([[2, 0, 1], [1, 3, 2]])
    tokens, frames = (torch.randn(2, size, 2).double().requires_grad_() for size in (3, 7))
    assert torch.autograd.gradcheck(lambda each: expand(each, durations), tokens)
    assert torch.autograd.gradgradcheck(lambda each: average(each, durations) ** 2, frames)


def test_bfloat16_keeps_its_type():
    values = torch.tensor([[1.5, 2.5]], dtype=torch.bfloat16, requires_grad=True)
    expanded = expand(values, [[300, 1]])
    expanded.sum().backward()
    assert (expanded.dtype, values.grad.tolist()) == (torch.bfloat16, [[300, 1]])


@pytest.mark.parametrize(
    ("durations", "message"),
    [
        ([[1, 1], [2, -1]], "item 1 has a duration of -1 at token 1"),
        ([[1, 1], [0.5, 1]], "item 1 has a duration of 0.5 at token 0"),
        ([[1, np.nan], [1, 1]], "item 0 has a duration of nan at token 1"),
        ([[1, 1], [3, 2]], "item 1 sum to 5, but there are only 4 frames"),
        ([[1, 1]], "must share a batch"),
    ],
)
def test_bad_durations(durations, message):
    with pytest.raises(ValueError, match=message):
        expand(np.ones((2, 2)), durations, frames=4)
    with pytest.raises(ValueError, match=message):
        average(torch.ones(2, 4), durations)


def test_an_exported_expansion_has_a_dynamic_length():
    class Regulator(torch.nn.Module):
        def forward(self, values, durations):
            return expand(values, durations)

    tokens = {1: torch.export.Dim("tokens")}
    example = torch.ones(1, 2, 4), torch.tensor([[2, 3]])
    program = torch.export.export(Regulator(), example, dynamic_shapes=(tokens, tokens))
    assert not any("monalign" in str(node.target) for node in program.graph.nodes)
    expanded = program.module()(torch.arange(12.0).view(1, 3, 4), torch.tensor([[4, 1, 6]]))
    assert expanded[0, :, 0].tolist() == [0] * 4 + [4] + [8] * 6
