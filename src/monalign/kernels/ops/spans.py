"""The ops on durations. Repeating and pooling are each other's gradient."""

from typing import Any

import torch
from torch import Tensor

from monalign.kernels import host
from monalign.kernels.cpu.spans import NONZERO_MEAN, SUM
from monalign.kernels.ops import device
from monalign.kernels.ops.bridge import on_host
from monalign.kernels.ops.registry import (
    define,
    detached,
    differentiate,
    result_type,
    size_or_symbol,
)


def _needs_plain_torch(tensor: Tensor) -> bool:
    """An exported model must run without this package."""
    return not tensor.is_cpu or torch.compiler.is_exporting() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


def _for_kernel(durations: Tensor) -> Tensor:
    return detached(durations).double() if durations.is_floating_point() else durations


def _fake_path(
    durations: Tensor, frames: int | None, dtype: torch.dtype, tokens_first: bool
) -> Tensor:
    sizes = size_or_symbol(frames), durations.shape[1]
    return durations.new_empty(
        durations.shape[0], *sizes[:: -1 if tokens_first else 1], dtype=dtype
    )


@define(_fake_path)
def _durations_to_path(
    durations: Tensor, frames: int | None, dtype: torch.dtype, tokens_first: bool
) -> Tensor:
    return on_host(host.durations_to_path, durations, frames, dtype, tokens_first)  # type: ignore[no-any-return]


def durations_to_path(durations: Tensor, *arguments: Any) -> Any:
    if _needs_plain_torch(durations):
        return device.durations_to_path(durations, *arguments)
    return _durations_to_path(_for_kernel(durations), *arguments)


@define(
    lambda values, _, frames: values.new_empty(
        values.shape[0], size_or_symbol(frames), values.shape[2]
    )
)
def _repeat(values: Tensor, durations: Tensor, frames: int | None) -> Tensor:
    return on_host(host.repeat, values, durations, frames)  # type: ignore[no-any-return]


def repeat(values: Tensor, durations: Tensor, frames: int | None) -> Any:
    if _needs_plain_torch(values):
        return device.repeat(values, durations.to(values.device), frames)
    return _repeat(values, _for_kernel(durations), frames)


def _fake_pooled(values: Tensor, durations: Tensor, rule: int) -> tuple[Tensor, Tensor]:
    channels = values.shape[2]
    divisors = values.new_empty(*durations.shape, channels if rule == NONZERO_MEAN else 1)
    return values.new_empty(*durations.shape, channels), divisors


@define(_fake_pooled)
def _pool_spans(values: Tensor, durations: Tensor, rule: int) -> tuple[Tensor, Tensor]:
    return on_host(host.pool_spans, values, durations, rule)  # type: ignore[no-any-return]


def pool_spans(values: Tensor, durations: Tensor, rule: int) -> Any:
    if _needs_plain_torch(values):
        return device.pool_spans(values, durations.to(values.device), rule)
    return _pool_spans(values, _for_kernel(durations), rule)


@define(lambda durations, *_: durations.new_empty(durations.shape))
def _clipped_means(
    durations: Tensor, values: Tensor, frame_lengths: Tensor, token_lengths: Tensor
) -> Tensor:
    return on_host(host.clipped_means, durations, values, frame_lengths, token_lengths)  # type: ignore[no-any-return]


def clipped_means(
    durations: Tensor, values: Tensor, frame_lengths: Tensor, token_lengths: Tensor
) -> Any:
    if durations.element_size() == 2 and durations.is_floating_point():
        wide = clipped_means(durations.float(), values, frame_lengths, token_lengths)
        return wide.to(durations.dtype)
    values = values if values.dtype is torch.float64 else values.float()
    means = _clipped_means if values.is_cpu else device.clipped_means
    return means(detached(durations), detached(values), frame_lengths, token_lengths)


@differentiate(_repeat, lambda ctx, inputs, output: ctx.save_for_backward(inputs[1]))
def _repeat_backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
    return _pool_spans(upstream.to(result_type(upstream)), ctx.saved_tensors[0], SUM)[0], None, None


def _save_divisors(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(inputs[1], output[1])
    ctx.frames = inputs[0].shape[1]


@differentiate(_pool_spans, _save_divisors)
def _pool_spans_backward(ctx: Any, upstream: Tensor, _: Any) -> tuple[Tensor, None, None]:
    durations, divisors = ctx.saved_tensors
    return _repeat(upstream / divisors, durations, ctx.frames), None, None
