"""Scores of every frame against every token by matrix product, and their gradients.

|x - y|^2 = |x|^2 + |y|^2 - 2 x.y cancels for close vectors, so the product runs in float64 around
the first token. Pieces of the batch go through it in turn, which keeps those temporaries small.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from monalign.kernels.arrays import Array, device_of, inside, mark_padding, namespace

DISTANCE, SQUARED_DISTANCE, GAUSSIAN = range(3)

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_CPU_PIECE, _DEVICE_PIECE = 2**19, 2**25


class Pairs(NamedTuple):
    frames: Array
    tokens: Array
    log_stds: Array | None
    frame_lengths: Array | None
    token_lengths: Array | None
    kind: int


class _Piece(NamedTuple):
    """Some frames of some items, with the tokens of those items; widened, centred, zero-padded."""

    items: slice
    rows: slice
    frames: Array
    tokens: Array
    log_stds: Array | None
    real_frames: Array | None
    real_tokens: Array | None


def _unpadded(xp: Any, values: Array, real: Array | None) -> Array:
    return values if real is None else xp.where(real[:, :, None], values, 0)


def _widened(xp: Any, values: Array, real: Array | None) -> Array:
    has_float64 = getattr(device_of(values), "type", "cpu") != "mps"
    return xp.astype(_unpadded(xp, values, real), xp.float64 if has_float64 else xp.float32)


def _real(lengths: Array | None, items: slice, size: int) -> Array | None:
    return None if lengths is None else inside(lengths[items], size)


def _pieces(xp: Any, pairs: Pairs) -> Iterator[_Piece]:
    batch, frames, channels = pairs.frames.shape
    tokens = pairs.tokens.shape[1]
    budget = _CPU_PIECE if str(device_of(pairs.frames)) == "cpu" else _DEVICE_PIECE
    most_rows = max(budget // max(tokens, channels, 1), 64)
    most_items = max(most_rows // max(frames, tokens, 1), 1)
    for first_item in range(0, batch if tokens else 0, most_items):
        items = slice(first_item, first_item + most_items)
        real_frames = _real(pairs.frame_lengths, items, frames)
        real_tokens = _real(pairs.token_lengths, items, tokens)
        means = _widened(xp, pairs.tokens[items], real_tokens)
        centre = xp.asarray(means[:, :1], copy=True)
        means -= centre
        log_stds = (
            None if pairs.log_stds is None else _widened(xp, pairs.log_stds[items], real_tokens)
        )
        for first_row in range(0, frames, most_rows):
            rows = slice(first_row, first_row + most_rows)
            real_rows = None if real_frames is None else real_frames[:, rows]
            points = _widened(xp, pairs.frames[items, rows], real_rows)
            points -= centre
            yield _Piece(items, rows, points, means, log_stds, real_rows, real_tokens)


def _squares(xp: Any, vectors: Array) -> Array:
    return xp.sum(vectors * vectors, axis=2)


def _gaussian(xp: Any, piece: _Piece, log_stds: Array) -> Array:
    precisions = xp.exp(-2 * log_stds)
    weighted = precisions * piece.tokens
    scores = piece.frames @ xp.matrix_transpose(weighted)
    scores += (piece.frames * piece.frames) @ xp.matrix_transpose(-0.5 * precisions)
    constants = 0.5 * weighted * piece.tokens + piece.log_stds + _HALF_LOG_TWO_PI
    scores -= xp.sum(constants, axis=2)[:, None, :]
    return scores


def score(pairs: Pairs, out: Array) -> None:
    """Fill `out`, [batch, frames, tokens]."""
    xp = namespace(out)
    for piece in _pieces(xp, pairs):
        target = out[piece.items, piece.rows]
        if piece.log_stds is not None:
            target[...] = _gaussian(xp, piece, piece.log_stds)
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
        if piece.log_stds is None:
            of_frames = pull @ tokens
            of_frames -= frames * xp.sum(pull, axis=2, keepdims=True)
            of_tokens = centroids - pulled * tokens
        else:
            precisions = xp.exp(-2 * piece.log_stds)
            of_frames = pull @ (precisions * tokens) - frames * (pull @ precisions)
            of_tokens = precisions * (centroids - pulled * tokens)
            spread = xp.matrix_transpose(pull) @ (frames * frames)
            spread += tokens * (pulled * tokens - 2 * centroids)
            gradients[2][piece.items] += _unpadded(
                xp, precisions * spread - pulled, piece.real_tokens
            )
        gradients[0][piece.items, piece.rows] = _unpadded(xp, of_frames, piece.real_frames)
        gradients[1][piece.items] += _unpadded(xp, of_tokens, piece.real_tokens)
