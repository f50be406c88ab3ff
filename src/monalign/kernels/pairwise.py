"""Scores of every frame against every token by matrix product, and their gradients.

|x - y|^2 = |x|^2 + |y|^2 - 2 x.y cancels for close vectors, so the product runs around the first
token, and in float64 unless float32 is known to be enough. Pieces of the batch go through it in
turn, which keeps those temporaries small.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from monalign.kernels.arrays import Array, device_of, inside, mark_padding, namespace

DISTANCE, SQUARED_DISTANCE, GAUSSIAN = range(3)

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_CPU_PIECE, _DEVICE_PIECE = 2**19, 2**25
# Within this mean square of standard deviations from the centre, float32 keeps a log density to
# about 1e-5 a channel. A distance has no such floor under it.
_NARROW_SPREAD = 64


class Pairs(NamedTuple):
    frames: Array
    tokens: Array
    log_stds: Array | None
    frame_lengths: Array | None
    token_lengths: Array | None
    kind: int
    may_narrow: bool  # Whether float32 products are true ones, and values are free to look at.


class _Piece(NamedTuple):
    """Some frames of some items, with the tokens of those items; widened, centred, zero-padded."""

    items: slice
    rows: slice
    frames: Array
    tokens: Array
    log_stds: Array | None
    precisions: Array | None
    real_frames: Array | None
    real_tokens: Array | None


def _unpadded(xp: Any, values: Array, real: Array | None) -> Array:
    return values if real is None else xp.where(real[:, :, None], values, 0)


def _centred(xp: Any, values: Array, real: Array | None, centre: Array) -> Array:
    """In the type of the centre."""
    return _unpadded(xp, xp.astype(values, centre.dtype, copy=False) - centre, real)


def _squares(xp: Any, vectors: Array) -> Array:
    return xp.sum(vectors * vectors, axis=2)


def _tokens(xp: Any, pairs: Pairs, items: slice, real: Array | None, dtype: Any) -> Any:
    """The centre, the means around it, the log_stds and the precisions."""
    first = None if real is None else real[:, :1]
    centre = xp.astype(_unpadded(xp, pairs.tokens[items, :1], first), dtype, copy=False)
    means = _centred(xp, pairs.tokens[items], real, centre)
    if pairs.log_stds is None:
        return centre, means, None, None
    log_stds = xp.astype(_unpadded(xp, pairs.log_stds[items], real), dtype, copy=False)
    return centre, means, log_stds, xp.exp(-2 * log_stds)


def _precise_tokens(xp: Any, pairs: Pairs, items: slice, real: Array | None) -> Any:
    if pairs.may_narrow and pairs.kind == GAUSSIAN:
        with np.errstate(all="ignore"):
            _, means, _, precisions = narrow = _tokens(xp, pairs, items, real, xp.float32)
            squares = means * means if precisions is None else means * means * precisions
        if xp.max(xp.sum(squares, axis=2)) <= _NARROW_SPREAD * means.shape[2]:
            return narrow
    has_float64 = getattr(device_of(pairs.tokens), "type", "cpu") != "mps"
    return _tokens(xp, pairs, items, real, xp.float64 if has_float64 else xp.float32)


def _real(lengths: Array | None, items: slice, size: int) -> Array | None:
    return None if lengths is None else inside(lengths[items], size)


def _pieces(xp: Any, pairs: Pairs) -> Iterator[_Piece]:
    batch, frames, channels = pairs.frames.shape
    tokens = pairs.tokens.shape[1]
    budget = _CPU_PIECE if str(device_of(pairs.frames)) == "cpu" else _DEVICE_PIECE
    most_rows = max(budget // max(tokens, channels, 1), 64)
    # A power of two, so that the threads of a batched product get equal shares.
    most_items = 1 << (most_rows // max(frames, tokens, 1) // 2).bit_length()
    for first_item in range(0, batch if tokens else 0, most_items):
        items = slice(first_item, first_item + most_items)
        real_frames = _real(pairs.frame_lengths, items, frames)
        real_tokens = _real(pairs.token_lengths, items, tokens)
        centre, *of_tokens = _precise_tokens(xp, pairs, items, real_tokens)
        for first_row in range(0, frames, most_rows):
            rows = slice(first_row, first_row + most_rows)
            real_rows = None if real_frames is None else real_frames[:, rows]
            points = _centred(xp, pairs.frames[items, rows], real_rows, centre)
            yield _Piece._make([items, rows, points, *of_tokens, real_rows, real_tokens])


def _gaussian(xp: Any, piece: _Piece, precisions: Array, out: Array) -> None:
    weighted = precisions * piece.tokens
    scores = piece.frames @ xp.matrix_transpose(weighted)
    scores += (piece.frames * piece.frames) @ xp.matrix_transpose(-0.5 * precisions)
    constants = xp.sum(0.5 * weighted * piece.tokens + piece.log_stds, axis=2)
    xp.subtract(scores, constants[:, None, :] + precisions.shape[2] * _HALF_LOG_TWO_PI, out=out)


def score(pairs: Pairs, out: Array) -> None:
    """Fill `out`, [batch, frames, tokens]."""
    xp = namespace(out)
    for piece in _pieces(xp, pairs):
        target = out[piece.items, piece.rows]
        if piece.precisions is not None:
            _gaussian(xp, piece, piece.precisions, target)
        else:
            squares = piece.frames @ xp.matrix_transpose(-2 * piece.tokens)
            squares += _squares(xp, piece.frames)[:, :, None]
            squares += _squares(xp, piece.tokens)[:, None, :]
            target[...] = squares
            xp.abs(target, out=target)  # Rounding can leave a tiny negative square.
            if pairs.kind == DISTANCE:
                xp.sqrt(target, out=target)
            target *= -0.5 if pairs.kind == GAUSSIAN else -1
            if pairs.kind == GAUSSIAN:
                target -= pairs.frames.shape[2] * _HALF_LOG_TWO_PI
        mark_padding(target, piece.real_frames, piece.real_tokens)


def differentiate(pairs: Pairs, scores: Array, upstream: Array, gradients: list[Array]) -> None:
    """Add to the gradients of the frames, the tokens and, if there are any, the log_stds."""
    xp = namespace(scores)
    for piece in _pieces(xp, pairs):
        frames, tokens = piece.frames, piece.tokens
        # Each cell pulls its frame and its token toward each other by this weight.
        pull = upstream[piece.items, piece.rows]
        if pairs.kind == DISTANCE:
            negated = scores[piece.items, piece.rows]
            pull = xp.where(negated == 0, 0, pull / -negated)
        pull = xp.astype(pull, frames.dtype)
        if pairs.kind == SQUARED_DISTANCE:
            pull *= 2
        mark_padding(pull, piece.real_frames, piece.real_tokens, padded_token=0)
        pulled = xp.sum(pull, axis=1)[:, :, None]
        centroids = xp.matrix_transpose(pull) @ frames
        if (precisions := piece.precisions) is None:
            of_frames = pull @ tokens
            of_frames -= frames * xp.sum(pull, axis=2, keepdims=True)
            of_tokens = centroids - pulled * tokens
        else:
            of_frames = pull @ (precisions * tokens) - frames * (pull @ precisions)
            of_tokens = precisions * (centroids - pulled * tokens)
            spread = xp.matrix_transpose(pull) @ (frames * frames)
            spread += tokens * (pulled * tokens - 2 * centroids)
            gradients[2][piece.items] += _unpadded(
                xp, precisions * spread - pulled, piece.real_tokens
            )
        gradients[0][piece.items, piece.rows] = _unpadded(xp, of_frames, piece.real_frames)
        gradients[1][piece.items] += _unpadded(xp, of_tokens, piece.real_tokens)
