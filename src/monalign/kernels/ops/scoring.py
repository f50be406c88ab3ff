"""The ops that make or weigh a score for every cell: pairs, the prior, guided attention."""

from typing import Any

import torch
from torch import Tensor

from monalign.kernels import host, pairwise, status
from monalign.kernels.ops import device
from monalign.kernels.ops.bridge import new_empty, on_host, to_numpy
from monalign.kernels.ops.registry import (
    define,
    differentiate,
    refuse_second_derivative,
    result_type,
    size_or_symbol,
)


def _may_read(tensor: Tensor) -> bool:
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


@define(lambda padding, _: torch.empty_like(padding))
def checked_padding(padding: Tensor, name: str) -> Tensor:
    """A [batch, length] mask that is True on the padding, if that is its polarity."""
    if _may_read(padding) and padding[:, :1].any():
        raise ValueError(
            f"{name} marks the start of item {int(padding[:, 0].nonzero()[0])} as padding. "
            "This mask is True on the padding, and False on real tokens."
        )
    return padding.clone()


def _check_lengths(
    frames: int, tokens: int, frame_lengths: Tensor | None, token_lengths: Tensor | None
) -> None:
    """Lengths on a device go unchecked, as reading them would wait for it."""
    on_cpu = (
        each if each is not None and each.is_cpu else None
        for each in (frame_lengths, token_lengths)
    )
    host.check_lengths(frames, tokens, *map(to_numpy, on_cpu))


def _true_float32() -> bool:
    """False if the user lets float32 products on the CPU run in fewer bits."""
    if settings := getattr(torch.backends.mkldnn, "matmul", None):  # From torch 2.9.
        return settings.fp32_precision in ("none", "ieee")
    return torch.get_float32_matmul_precision() == "highest"


def _pairs(
    frames: Tensor,
    tokens: Tensor,
    log_stds: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    kind: int,
) -> pairwise.Pairs:
    rows, columns = (
        each if each is None else each.to(frames.device) for each in (frame_lengths, token_lengths)
    )
    may_narrow = frames.is_cpu and result_type(frames, tokens) is torch.float32 and _true_float32()
    return pairwise.Pairs(frames, tokens, log_stds, rows, columns, kind, may_narrow)


def _fake_pair_scores(frames: Tensor, tokens: Tensor, *_: Any) -> Tensor:
    return frames.new_empty(*frames.shape[:2], tokens.shape[1], dtype=result_type(frames, tokens))


@define(_fake_pair_scores)
def pair_scores(
    frames: Tensor,
    tokens: Tensor,
    log_stds: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    kind: int,
) -> Tensor:
    shape = *frames.shape[:2], tokens.shape[1]
    _check_lengths(shape[1], shape[2], frame_lengths, token_lengths)
    out = new_empty(frames, shape, result_type(frames, tokens))
    with torch.autocast(frames.device.type, enabled=False):
        pairwise.score(_pairs(frames, tokens, log_stds, frame_lengths, token_lengths, kind), out)
    return out


def _fake_pair_gradients(scores: Tensor, _upstream: Tensor, *inputs: Any) -> list[Tensor]:
    return [scores.new_empty(each.shape) for each in inputs[:3] if each is not None]


@define(_fake_pair_gradients)
def _pair_gradients(
    scores: Tensor,
    upstream: Tensor,
    frames: Tensor,
    tokens: Tensor,
    log_stds: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    kind: int,
) -> list[Tensor]:
    inputs = [each for each in (frames, tokens, log_stds) if each is not None]
    gradients = [new_empty(scores, each.shape, scores.dtype).zero_() for each in inputs]
    pairs = _pairs(frames, tokens, log_stds, frame_lengths, token_lengths, kind)
    with torch.autocast(frames.device.type, enabled=False):
        pairwise.differentiate(pairs, scores, upstream, gradients)
    return gradients


def _save_pairs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.kind = inputs[-1]
    # Only the distance needs its result; the others may be changed in place.
    ctx.save_for_backward(output if ctx.kind == pairwise.DISTANCE else None, *inputs[:-1])


@differentiate(pair_scores, _save_pairs)
def _pair_scores_backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("a scorer")
    scores, *inputs = ctx.saved_tensors
    gradients = _pair_gradients(upstream if scores is None else scores, upstream, *inputs, ctx.kind)
    return *gradients, *[None] * (6 - len(gradients))


def _fake_prior(
    frame_lengths: Tensor, _: Tensor, frames: int | None, tokens: int | None, *_rest: Any
) -> Tensor:
    shape = frame_lengths.shape[0], size_or_symbol(frames), size_or_symbol(tokens)
    return frame_lengths.new_empty(shape, dtype=torch.float32)


@define(_fake_prior)
def log_prior(
    frame_lengths: Tensor,
    token_lengths: Tensor,
    frames: int | None,
    tokens: int | None,
    scale: float,
    spare_trials: int,
) -> Tensor:
    if not frame_lengths.is_cuda:
        arguments = frame_lengths, token_lengths, frames, tokens, scale, spare_trials
        return on_host(host.log_prior, *arguments)  # type: ignore[no-any-return]
    frames = int(frame_lengths.max()) if frames is None else frames
    tokens = int(token_lengths.max()) if tokens is None else tokens
    token_lengths = token_lengths.to(frame_lengths.device)
    return device.log_prior(frame_lengths, token_lengths, frames, tokens, scale, spare_trials)


@define(lambda attention, *_: attention.new_empty(attention.shape[0], dtype=result_type(attention)))
def guidance_penalties(
    attention: Tensor, frame_lengths: Tensor, token_lengths: Tensor, sigma: float
) -> Tensor:
    # No search follows to catch wrong lengths, so this is worth a wait for the device.
    if _may_read(attention):
        status.check_lengths(
            attention.shape[2], attention.shape[3], to_numpy(frame_lengths), to_numpy(token_lengths)
        )
    if attention.is_cpu:
        return on_host(host.guidance_penalties, attention, frame_lengths, token_lengths, sigma)  # type: ignore[no-any-return]
    return device.guidance_penalties(attention, frame_lengths, token_lengths, sigma)


@define(lambda scales, shape, *_: scales.new_empty(shape))
def guidance_gradient(
    scales: Tensor, shape: list[int], frame_lengths: Tensor, token_lengths: Tensor, sigma: float
) -> Tensor:
    if scales.is_cpu:
        return on_host(host.guidance_gradient, scales, shape, frame_lengths, token_lengths, sigma)  # type: ignore[no-any-return]
    return device.guidance_gradient(scales, shape, frame_lengths, token_lengths, sigma)


def _save_guidance(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shape, ctx.sigma = inputs[0].shape, inputs[3]
    ctx.save_for_backward(*inputs[1:3])


@differentiate(guidance_penalties, _save_guidance)
def _guidance_backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
    if upstream.requires_grad:
        refuse_second_derivative("guided attention")
    return guidance_gradient(upstream, ctx.shape, *ctx.saved_tensors, ctx.sigma), None, None, None
