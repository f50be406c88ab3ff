"""The ops on durations. Repeating and adding up are each other's gradient."""

from typing import Any

import torch
from torch import Tensor

from monalign.kernels import host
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


def _fake_path(durations: Tensor, frames: int | None, dtype: torch.dtype) -> Tensor:
    return durations.new_empty(
        durations.shape[0], size_or_symbol(frames), durations.shape[1], dtype=dtype
    )


@define(_fake_path)
def _durations_to_path(durations: Tensor, frames: int | None, dtype: torch.dtype) -> Tensor:
    return on_host(host.durations_to_path, durations, frames, dtype)  # type: ignore[no-any-return]


def durations_to_path(durations: Tensor, frames: int | None, dtype: torch.dtype) -> Any:
    if _needs_plain_torch(durations):
        return device.durations_to_path(durations, frames, dtype)
    return _durations_to_path(_for_kernel(durations), frames, dtype)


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


@define(lambda values, durations: values.new_empty(*durations.shape, values.shape[2]))
def _add_up(values: Tensor, durations: Tensor) -> Tensor:
    return on_host(host.add_up, values, durations)  # type: ignore[no-any-return]


def add_up(values: Tensor, durations: Tensor) -> Any:
    if _needs_plain_torch(values):
        return device.add_up(values, durations.to(values.device))
    return _add_up(values, _for_kernel(durations))


@define(lambda durations, *_: durations.new_empty(durations.shape))
def _clipped_means(
    durations: Tensor, values: Tensor, frame_lengths: Tensor, token_lengths: Tensor
) -> Tensor:
    return on_host(host.clipped_means, durations, values, frame_lengths, token_lengths)  # type: ignore[no-any-return]


def clipped_means(
    durations: Tensor, values: Tensor, frame_lengths: Tensor, token_lengths: Tensor
) -> Any:
    if durations.element_size() == 2 and durations.is_floating_point():
        return clipped_means(durations.float(), values, frame_lengths, token_lengths).to(
            durations.dtype
        )
    values = values.float() if values.element_size() == 2 else values
    means = _clipped_means if values.is_cpu else device.clipped_means
    return means(detached(durations), detached(values), frame_lengths, token_lengths)


def _save_durations(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.length = inputs[0].shape[1]


@differentiate(_repeat, _save_durations)
def _repeat_backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
    return _add_up(upstream.to(result_type(upstream)), ctx.saved_tensors[0]), None, None


@differentiate(_add_up, _save_durations)
def _add_up_backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
    return _repeat(upstream, ctx.saved_tensors[0], ctx.length), None
