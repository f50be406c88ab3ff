"""The operations without a recurrence in plain torch, for devices and for exported graphs.

None waits for the device, unless a size that depends on the data is left out.
"""

from typing import Any

import torch
from torch import Tensor

from monalign.kernels.arrays import inside, mark_padding
from monalign.kernels.cpu.spans import MEAN, NONZERO_MEAN


def _frame_tokens(durations: Tensor, frames: int | None) -> Tensor:
    """Each frame's token; in the padding, one past the last."""
    ends = durations.long().cumsum(1)
    size: Any = frames
    if frames is None:
        size = ends[:, -1].max().item()
        torch._check(size >= 0)
    # Not searchsorted, which ONNX lacks. Padding shows torch 2.7's export that `size` is a size.
    steps = torch.nn.functional.pad(ends.new_zeros(ends.shape[0], size), (0, 1))
    return steps.scatter_add(1, ends.clamp(0, size), torch.ones_like(ends)).cumsum(1)[:, :-1]


def durations_to_path(
    durations: Tensor, frames: int | None, dtype: torch.dtype, tokens_first: bool
) -> Tensor:
    owners = _frame_tokens(durations, frames)
    tokens = torch.arange(durations.shape[1], device=durations.device)
    path = owners[:, None] == tokens[:, None] if tokens_first else owners[:, :, None] == tokens
    return path.to(dtype)


def repeat(values: Tensor, durations: Tensor, frames: int | None) -> Tensor:
    index = _frame_tokens(durations, frames)[:, :, None].expand(-1, -1, values.shape[2])
    return torch.nn.functional.pad(values, (0, 0, 0, 1)).gather(1, index)


def pool_spans(values: Tensor, durations: Tensor, rule: int) -> tuple[Tensor, Tensor]:
    index = _frame_tokens(durations, values.shape[1])[:, :, None].expand_as(values)
    zeros = values.new_zeros(values.shape[0], durations.shape[1] + 1, values.shape[2])
    if rule == NONZERO_MEAN:
        counts = zeros.scatter_add(1, index, (values != 0).to(values.dtype))[:, :-1]
    else:
        counts = durations.detach()[:, :, None]
    divisors = counts.clamp_min(1).to(values.dtype)
    return zeros.scatter_add(1, index, values)[:, :-1] / divisors, divisors


def clipped_means(
    durations: Tensor, values: Tensor, frame_lengths: Tensor, token_lengths: Tensor
) -> Tensor:
    real = inside(token_lengths.to(values.device), durations.shape[1])
    ends = durations.where(real & (durations > 0), 0).long().cumsum(1)
    ends = ends.minimum(frame_lengths.to(ends)[:, None])
    spans = ends.diff(dim=1, prepend=torch.zeros_like(ends[:, :1]))
    means = pool_spans(values[:, :, None], spans, MEAN)[0][:, :, 0]
    return durations.where(real & durations.isnan(), means.to(durations.dtype))


def log_prior(
    frame_lengths: Tensor,
    token_lengths: Tensor,
    frames: int,
    tokens: int,
    scale: float,
    spare_trials: int,
) -> Tensor:
    """By the table that `cpu.prior` describes."""
    rows = torch.arange(frames + 1, device=frame_lengths.device)
    columns = torch.arange(tokens + 1, device=frame_lengths.device)
    starts, counts = (rows[:, None].double() + 1) * scale, columns.double()
    table = (starts + counts).lgamma() - starts.lgamma() - (counts + 1).lgamma()
    last = frame_lengths.long().clamp(0, frames)[:, None, None]
    trials = (token_lengths.long() - 1 + spare_trials).clamp(0, tokens)[:, None, None]
    falling = table[(last - 1 - rows[:-1, None]).clamp_min(0), (trials - columns[:-1]).clamp_min(0)]
    prior = falling.add_(table[:-1, :-1]).sub_(table[last, trials]).float()
    mark_padding(prior, inside(frame_lengths, frames), inside(token_lengths, tokens))
    return prior


def _guidance_weights(
    shape: list[int], frame_lengths: Tensor, token_lengths: Tensor, sigma: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The weights and the mask of real cells, each [batch, frames, tokens]."""
    rows, columns = (
        torch.arange(size, device=lengths.device, dtype=dtype) / lengths[:, None]
        for size, lengths in ((shape[2], frame_lengths), (shape[3], token_lengths))
    )
    offsets = rows[:, :, None] - columns[:, None, :]
    weights = offsets.square_().mul_(-0.5 / sigma**2).expm1_().neg_()
    return weights, (rows < 1)[:, :, None] & (columns < 1)[:, None, :]


def guidance_penalties(
    attention: Tensor, frame_lengths: Tensor, token_lengths: Tensor, sigma: float
) -> Tensor:
    mass = attention.sum(1, dtype=torch.promote_types(attention.dtype, torch.float32))
    weights, real = _guidance_weights(
        list(attention.shape), frame_lengths, token_lengths, sigma, mass.dtype
    )
    return weights.mul_(mass).where(real, 0).sum((1, 2))


def guidance_gradient(
    scales: Tensor, shape: list[int], frame_lengths: Tensor, token_lengths: Tensor, sigma: float
) -> Tensor:
    weights, real = _guidance_weights(shape, frame_lengths, token_lengths, sigma, scales.dtype)
    return weights.mul_(scales[:, None, None]).where(real, 0)[:, None].expand(shape).contiguous()
