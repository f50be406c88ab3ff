"""The ops with a recurrence: Triton's kernels where they run, and the CPU's everywhere else."""

from typing import Any

import torch
from torch import Tensor

from monalign.kernels import gpu, host
from monalign.kernels.ops.bridge import new_empty, on_host
from monalign.kernels.ops.registry import (
    define,
    detached,
    differentiate,
    refuse_second_derivative,
    result_type,
)


def _run(name: str, scores: Tensor, tokens: int, *arguments: Any) -> Any:
    if (result := gpu.attempt(name, scores, tokens, *arguments)) is not None:
        return result
    return on_host(getattr(host, name), scores, *arguments)


def _fake_best_path(scores: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    batch, _frames, tokens = scores.shape
    return (
        scores.new_empty(batch, tokens, dtype=torch.int64),
        scores.new_empty(batch, dtype=result_type(scores)),
        scores.new_empty(batch, dtype=torch.int8),
    )


@define(_fake_best_path)
def _best_path(
    scores: Tensor,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    optional: Tensor | None,
    advance: bool,
    tolerated: int,
) -> tuple[Tensor, Tensor, Tensor]:
    arguments = frame_lengths, token_lengths, optional, advance, tolerated
    return _run("best_path", scores, scores.shape[2], *arguments)  # type: ignore[no-any-return]


def best_path(scores: Tensor, *arguments: Any) -> Any:
    return _best_path(detached(scores), *arguments)


@define(lambda scores, *arguments: scores.new_empty(scores.shape, dtype=arguments[-1]))
def _dense_path(
    scores: Tensor,
    mask: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    advance: bool,
    tolerated: int,
    probabilities: bool,
    tokens_first: bool,
    dtype: torch.dtype,
) -> Tensor:
    lengths = mask, frame_lengths, token_lengths
    rules = advance, tolerated, probabilities, tokens_first, dtype
    return _run("dense_path", scores, scores.shape[2 - tokens_first], *lengths, *rules)  # type: ignore[no-any-return]


def dense_path(scores: Tensor, mask: Tensor | None, *arguments: Any) -> Any:
    return _dense_path(detached(scores), None if mask is None else detached(mask), *arguments)


def _fake_path_sum(scores: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    shape = scores.shape if arguments[-2] else (scores.shape[0], 0, 0)
    totals = scores.new_empty(scores.shape[0], dtype=result_type(scores))
    return totals, totals.new_empty(shape)


@define(_fake_path_sum)
def _path_sum(
    scores: Tensor,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    optional: Tensor | None,
    blank: float | None,
    tolerated: int,
    with_posteriors: bool,
    normalize: bool,
) -> tuple[Tensor, Tensor]:
    arguments = frame_lengths, token_lengths, optional, blank, tolerated, with_posteriors, normalize
    return _run("path_sum", scores, scores.shape[2], *arguments)  # type: ignore[no-any-return]


def path_sum(
    scores: Tensor,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    optional: Tensor | None,
    blank: float | None,
    tolerated: int,
    with_posteriors: bool,
    normalize: bool = False,
) -> Any:
    with_posteriors |= scores.requires_grad and torch.is_grad_enabled()
    lattice = frame_lengths, token_lengths, optional, blank
    return _path_sum(scores, *lattice, tolerated, with_posteriors, normalize)


@define(lambda items, _scales: items.new_empty(items.shape))
def _scale_items(items: Tensor, scales: Tensor) -> Tensor:
    out = new_empty(items, items.shape, items.dtype)
    return torch.mul(items, scales[:, None, None], out=out)


def _save_posteriors(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(output[1])


@differentiate(_path_sum, _save_posteriors)
def _path_sum_backward(ctx: Any, upstream: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("the forward sum")
    gradient = None if upstream is None else _scale_items(ctx.saved_tensors[0], upstream)
    return gradient, *[None] * 7
