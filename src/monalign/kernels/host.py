"""Each operation on NumPy arrays: the checks on values, then a CPU kernel.

`ops` has the same functions for tensors. Lengths are None for the full size.
"""

from typing import Any

import numpy as np

from monalign.kernels import pairwise, status
from monalign.kernels.cpu import guidance, prior, softmax, spans
from monalign.kernels.cpu.best_path import best_path as _best_path
from monalign.kernels.cpu.floats import BFLOAT16, FLOAT16
from monalign.kernels.cpu.lattice import Array, result_type
from monalign.kernels.cpu.path_sum import path_sum as _path_sum

_BFLOAT16_NAN = 0x7FC0


def convert(values: Any) -> Array:
    """Lengths or flags in any form as an array."""
    return np.asarray(values.cpu() if hasattr(values, "cpu") else values)


def _coded(floats: Array) -> Array:
    return floats.view(FLOAT16) if floats.dtype == np.float16 else floats


def _filled(lengths: Array | None, batch: int, size: int) -> Array:
    if lengths is not None:
        return np.ascontiguousarray(lengths, np.int64)
    full = np.empty(batch, np.int64)
    full.fill(size)
    return full


def _lengths(
    shape: tuple[int, ...], frame_lengths: Array | None, token_lengths: Array | None
) -> tuple[Array, Array]:
    return _filled(frame_lengths, shape[0], shape[-2]), _filled(token_lengths, shape[0], shape[-1])


def check_lengths(
    frames: int, tokens: int, frame_lengths: Array | None, token_lengths: Array | None
) -> None:
    if (given := token_lengths if frame_lengths is None else frame_lengths) is not None:
        lengths = _lengths((len(given), frames, tokens), frame_lengths, token_lengths)
        status.check_lengths(frames, tokens, *lengths)


def best_path(
    scores: Array,
    frame_lengths: Array | None,
    token_lengths: Array | None,
    optional: Array | None,
    advance: bool,
    tolerated: int,
    probabilities: bool = False,
) -> tuple[Array, Array, Array]:
    """Durations, totals and statuses."""
    lengths = _lengths(scores.shape, frame_lengths, token_lengths)
    found = _best_path(_coded(scores), *lengths, optional, advance, probabilities)
    if np.count_nonzero(found[2]):
        status.check(found[2], tolerated, scores.shape, *lengths, optional)
    return found


def dense_path(
    scores: Array,
    mask: Array | None,
    frame_lengths: Array | None,
    token_lengths: Array | None,
    advance: bool,
    tolerated: int,
    probabilities: bool,
    tokens_first: bool,
    dtype: Any,
) -> Array:
    """The best path as 0/1 in the layout of `scores`; NaN for an item with NaN scores."""
    scores = scores.swapaxes(1, 2) if tokens_first else scores
    if mask is None:
        lengths = _lengths(scores.shape, frame_lengths, token_lengths)
    else:
        lengths = np.zeros(len(mask), np.int64), np.zeros(len(mask), np.int64)
        spans.mask_lengths(_coded(mask.swapaxes(1, 2) if tokens_first else mask), *lengths)
    durations, _, statuses = _best_path(_coded(scores), *lengths, None, advance, probabilities)
    out = spans.paint(durations, scores.shape[1], dtype, tokens_first)
    if np.count_nonzero(statuses):
        has_nan = out.dtype.kind == "f" or out.dtype == BFLOAT16
        tolerated = max(tolerated, status.NOT_FINITE) if has_nan else tolerated
        status.check(statuses, tolerated, scores.shape, *lengths, None, from_mask=mask is not None)
        if has_nan:
            out[statuses == status.NOT_FINITE] = _BFLOAT16_NAN if out.dtype == BFLOAT16 else np.nan
    return out


def path_sum(
    scores: Array,
    frame_lengths: Array | None,
    token_lengths: Array | None,
    optional: Array | None,
    blank: float | None,
    tolerated: int,
    with_posteriors: bool,
    normalize: bool = False,
) -> tuple[Array, Array]:
    """Totals and their gradient. `normalize` puts a softmax over the blank and tokens first."""
    lengths = _lengths(scores.shape, frame_lengths, token_lengths)
    totals, gradient, statuses = _path_sum(
        _coded(scores), *lengths, optional, blank, with_posteriors
    )
    if np.count_nonzero(statuses):
        status.check(statuses, max(tolerated, status.NOT_FINITE), scores.shape, *lengths, optional)
    if normalize and blank is not None:
        rows = np.ascontiguousarray(scores, gradient.dtype)
        softmax.normalize(rows, *lengths, blank, totals, gradient)
    return totals.astype(gradient.dtype), gradient


def checked_durations(durations: Array, frames: int | None) -> tuple[Array, int]:
    """Durations as int64, and the size of the frame axis."""
    whole = np.empty(durations.shape, np.int64)
    if durations.dtype == np.float16:
        durations = durations.astype(np.float32)
    item, longest = spans.longest(durations, whole)
    if longest < 0:
        token = np.flatnonzero((whole[item] != durations[item]) | (whole[item] < 0))[0]
        raise ValueError(
            f"item {item} has a duration of {durations[item, token]} at token {token}; "
            "durations are whole numbers from 0 up."
        )
    if frames is not None and longest > frames:
        raise ValueError(
            f"the durations of item {item} sum to {longest}, but there are only {frames} frames."
        )
    return whole, longest if frames is None else frames


def durations_to_path(
    durations: Array, frames: int | None, dtype: Any, tokens_first: bool
) -> Array:
    return spans.paint(*checked_durations(durations, frames), dtype, tokens_first)


def repeat(values: Array, durations: Array, frames: int | None) -> Array:
    """Each token's row of `values`, once for each of its frames."""
    repeated = spans.repeat(_coded(values), *checked_durations(durations, frames))
    return repeated.view(values.dtype)


def pool_spans(values: Array, durations: Array, rule: int) -> tuple[Array, Array]:
    """The sum or mean of each token's rows of float32 or float64 `values`, and its divisor."""
    return spans.pool_spans(values, checked_durations(durations, values.shape[1])[0], rule)


def clipped_means(
    durations: Array, values: Array, frame_lengths: Array, token_lengths: Array
) -> Array:
    """ESPnet's average, in the type of the durations; NaN for a NaN duration."""
    whole = np.zeros(durations.shape, np.int64)
    if not spans.clip(durations, frame_lengths, token_lengths, values.shape[1], whole):
        status.check_lengths(values.shape[1], durations.shape[1], frame_lengths, token_lengths)
    means = spans.pool_spans(values[:, :, None], whole, spans.MEAN)[0][:, :, 0]
    means[durations != durations] = np.nan
    return means.astype(durations.dtype, copy=False)


def log_prior(
    frame_lengths: Array,
    token_lengths: Array,
    frames: int | None,
    tokens: int | None,
    scale: float,
    spare_trials: int,
) -> Array:
    frames = int(frame_lengths.max(initial=0)) if frames is None else frames
    tokens = int(token_lengths.max(initial=0)) if tokens is None else tokens
    lengths = _lengths((len(frame_lengths), frames, tokens), frame_lengths, token_lengths)
    status.check_lengths(frames, tokens, *lengths)
    return prior.log_prior(*lengths, frames, tokens, scale, spare_trials)


def pair_scores(
    frames: Array,
    tokens: Array,
    log_stds: Array | None,
    frame_lengths: Array | None,
    token_lengths: Array | None,
    kind: int,
) -> Array:
    shape = len(frames), frames.shape[1], tokens.shape[1]
    check_lengths(*shape[1:], frame_lengths, token_lengths)
    out = np.empty(shape, np.promote_types(result_type(frames), result_type(tokens)))
    inputs = frames, tokens, log_stds, frame_lengths, token_lengths, kind
    pairwise.score(pairwise.Pairs(*inputs, may_narrow=out.dtype == np.float32), out)
    return out


def guidance_penalties(
    attention: Array, frame_lengths: Array, token_lengths: Array, sigma: float
) -> Array:
    """For lengths that have been checked."""
    lengths = _lengths(attention.shape, frame_lengths, token_lengths)
    return guidance.penalties(_coded(attention), *lengths, sigma)


def guidance_gradient(
    scales: Array, shape: tuple[int, ...], frame_lengths: Array, token_lengths: Array, sigma: float
) -> Array:
    lengths = _lengths(shape, frame_lengths, token_lengths)
    return guidance.gradient(np.ascontiguousarray(scales), shape, *lengths, sigma)
