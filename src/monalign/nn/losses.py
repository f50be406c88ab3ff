"""Losses for learning an alignment."""

import math
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from monalign import _arguments
from monalign._arguments import Invalid, Lengths
from monalign.durations import frame_tokens
from monalign.kernels import ops
from monalign.sums import forward_sum

Reduction: TypeAlias = Literal["mean", "sum", "none"]

# Stands in for the log of a probability that underflowed to 0.
_LOG_FLOOR = math.log(1e-12)


def _reduce(losses: Tensor, counts: Tensor, reduction: Reduction) -> Tensor:
    _arguments.choice("reduction", reduction, {"mean": None, "sum": None, "none": None})
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / counts.sum().clamp_min(1)


def _check_tensor(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a torch tensor, not {type(tensor).__name__}.")
    _arguments.check_floats(name, tensor)


def lengths_on_device(name: str, lengths: Lengths, like: Tensor, size: int) -> Tensor:
    """int64 [batch] on the device of `like`; `size` for each item by default."""
    if lengths is None:
        return torch.full(like.shape[:1], size, device=like.device)
    checked: Tensor = _arguments.lengths(name, lengths, like)
    return checked.to(like.device, torch.int64, non_blocking=like.is_cuda)


def forward_sum_loss(
    scores: Tensor,
    *,
    frame_lengths: Lengths = None,
    token_lengths: Lengths = None,
    optional: Tensor | None = None,
    blank: float | None = None,
    invalid: Invalid = "raise",
    reduction: Reduction = "mean",
) -> Tensor:
    """Minus `monalign.forward_sum`, whose arguments these are (arXiv 2108.10447).

    The scores are used as they are: normalise them first if the model calls for it. "mean"
    divides by the frames in the batch. A skipped item has a loss of 0 and its frames do not count.

    Examples
    --------
    >>> import torch
    >>> from monalign import nn
    >>> nn.forward_sum_loss(torch.full((1, 3, 2), 0.5).log(), reduction="sum").neg().exp()
    tensor(0.2500)
    """
    _check_tensor("scores", scores)
    totals = forward_sum(
        scores,
        frame_lengths=frame_lengths,
        token_lengths=token_lengths,
        optional=optional,
        blank=blank,
        invalid=invalid,
    )
    frames = lengths_on_device("frame_lengths", frame_lengths, totals.reshape(-1), scores.shape[-2])
    if invalid == "skip":
        counted = totals != -math.inf
        totals, frames = totals.where(counted, 0), frames * counted
    return _reduce(0 - totals, frames, reduction)


def binarization_loss(
    log_probs: Tensor, durations: Tensor, *, reduction: Reduction = "mean"
) -> Tensor:
    """Minus the log probability along the path that `durations` describe (arXiv 2108.10447).

    Parameters
    ----------
    log_probs : [batch, frames, tokens]
        -inf on the path, the log of a probability that underflowed, counts as log(1e-12).
    durations : [batch, tokens]
    reduction : "mean" (per frame, over the batch), "sum" or "none"

    Examples
    --------
    >>> import torch
    >>> from monalign import nn
    >>> nn.binarization_loss(-torch.tensor([[[1.0, 9.0], [9.0, 3.0]]]), torch.tensor([[1, 1]]))
    tensor(2.)
    """
    _check_tensor("log_probs", log_probs)
    durations = ops.convert(durations).to(log_probs.device)
    expected = log_probs.shape[:-2] + log_probs.shape[-1:]
    if log_probs.ndim not in (2, 3) or durations.shape != expected:
        raise ValueError(
            f"log_probs {list(log_probs.shape)} and durations {list(durations.shape)} must be "
            "[batch, frames, tokens] and [batch, tokens]."
        )
    tokens = frame_tokens(durations, log_probs.shape[-2])
    on_path = log_probs.gather(-1, tokens.clamp_min(0)[..., None])[..., 0]
    on_path = on_path.to(torch.promote_types(on_path.dtype, torch.float32)).where(tokens >= 0, 0)
    on_path = on_path.where(on_path != -math.inf, _LOG_FLOOR)
    # As a factor, NaN reaches the gradient too, which is what a gradient scaler looks at.
    signs = torch.where(on_path < math.inf, -1.0, math.nan)
    return _reduce((on_path * signs).sum(-1), tokens >= 0, reduction)


def guided_attention_loss(
    attention: Tensor,
    *,
    frame_lengths: Lengths = None,
    token_lengths: Lengths = None,
    sigma: float = 0.2,
    reduction: Reduction = "mean",
) -> Tensor:
    """Attention away from the diagonal (arXiv 1710.08969).

    In an item of T frames and N tokens, cell (t, n) weighs 1 - exp(-(n/N - t/T)^2 / (2 sigma^2)).

    Parameters
    ----------
    attention : [batch, frames, tokens] or [batch, heads, frames, tokens]
        Probabilities.
    reduction : "mean" (over the real cells of all heads and items), "sum" or "none"

    Examples
    --------
    >>> import torch
    >>> from monalign import nn
    >>> nn.guided_attention_loss(torch.eye(4)[None])
    tensor(0.)
    """
    _check_tensor("attention", attention)
    if attention.ndim not in (2, 3, 4):
        raise ValueError(
            f"attention must be [batch, (heads,) frames, tokens], not {list(attention.shape)}."
        )
    heads = attention[None] if attention.ndim == 2 else attention
    heads = heads[:, None] if heads.ndim == 3 else heads
    frames = lengths_on_device("frame_lengths", frame_lengths, heads, heads.shape[2])
    tokens = lengths_on_device("token_lengths", token_lengths, heads, heads.shape[3])
    losses = ops.guidance_penalties(heads, frames, tokens, _arguments.positive("sigma", sigma))
    return _reduce(
        losses[0] if attention.ndim == 2 else losses, frames * tokens * heads.shape[1], reduction
    )
