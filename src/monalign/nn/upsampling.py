"""Soft expansion from tokens to frames."""

import torch
from torch import Tensor

from monalign import _arguments
from monalign.kernels.arrays import inside
from monalign.nn.losses import lengths_on_device


def blend(
    token_values: Tensor, durations: Tensor, times: Tensor, real: Tensor | None, delta: float
) -> Tensor:
    """At each of `times`, the `real` tokens' values, weighted by Gaussians at their centres."""
    durations = durations.to(torch.promote_types(token_values.dtype, torch.float32))
    centres = durations.cumsum(1) - durations / 2
    if real is not None:
        # So far away that its weight is 0, yet finite, so an item without tokens has no NaN.
        centres = centres.where(real, -1e12)
        token_values = token_values.where(real[:, :, None], 0)
    with torch.autocast(token_values.device.type, enabled=False):
        weights = (times[..., None] - centres[:, None, :]).square_().mul_(-delta).softmax(2)
    return weights.to(token_values.dtype) @ token_values


def gaussian_upsample(
    token_values: Tensor,
    durations: Tensor,
    *,
    token_lengths: _arguments.Lengths = None,
    frames: int | None = None,
    delta: float = 0.1,
) -> Tensor:
    """A soft `monalign.expand`, differentiable in the durations too (arXiv 2006.03575).

    Each frame mixes the tokens by a softmax of -delta * (its centre - the token's centre)^2.
    Tokens without duration take no part, and frames past an item's end hold 0.

    Parameters
    ----------
    token_values : [batch, tokens, channels]
    durations : [batch, tokens]
        They may be fractional. An item's frames are their sum, rounded.
    token_lengths : integers [batch], optional
        Needed only if the padding of `durations` is not 0.
    frames : int, optional
        The padded size; the longest item's by default.

    Examples
    --------
    >>> import torch
    >>> from monalign import nn
    >>> nn.gaussian_upsample(torch.tensor([[[0.0], [1.0]]]), torch.tensor([[2, 2]]), delta=1.0)[0].T
    tensor([[0.0025, 0.1192, 0.8808, 0.9975]])
    """
    values = _arguments.batched_floats("token_values", token_values, "tokens, channels")
    if durations.shape != token_values.shape[:-1]:
        raise ValueError(
            f"durations must be {list(token_values.shape[:-1])}, one a token, "
            f"not {list(durations.shape)}."
        )
    durations = durations.reshape(values.shape[:2]).to(values.device)
    if token_lengths is not None:
        tokens = values.shape[1]
        lengths = lengths_on_device("token_lengths", token_lengths, values, tokens)
        durations = durations.where(inside(lengths, tokens), 0)
    totals = durations.detach().sum(1, dtype=torch.float32)
    if frames is None:
        frames = totals.nan_to_num(0).max().round().long().item()  # type: ignore[assignment]
    times = torch.arange(frames, device=values.device) + 0.5  # type: ignore[arg-type]
    blended = blend(values, durations, times, durations != 0, _arguments.positive("delta", delta))
    blended.masked_fill_((times > totals.round()[:, None])[:, :, None], 0)
    return blended if token_values.ndim == 3 else blended[0]
