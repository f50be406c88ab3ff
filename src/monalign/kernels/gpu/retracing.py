"""From the sweep's records back to a path, or to posteriors; and a mask's lengths.

Each kernel only reads what an earlier launch wrote, and writes what it never reads.
"""

import triton
import triton.language as tl
from triton.language import tensor

from monalign.kernels import status
from monalign.kernels.gpu.lattice import column, kernel, length_of, optional_tokens
from monalign.kernels.gpu.values import neighbours

_OK, _NOT_FINITE = tl.constexpr(status.OK), tl.constexpr(status.NOT_FINITE)
_WARP = tl.constexpr(32)


@triton.jit
def _highest_bit(word: tensor) -> tensor:
    """-127 for 0."""
    return (word.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127


@kernel
def walk_back(
    moves: tensor,
    statuses: tensor,
    most_frames: tensor,
    most_tokens: tensor,
    frame_lengths: tensor,
    has_frame_lengths: tensor,
    token_lengths: tensor,
    has_token_lengths: tensor,
    optional: tensor,
    has_optional: tensor,
    tile_bits: tensor,
    out: tensor,
    frame_stride: tl.int64,
    token_stride: tl.int64,
    one: tl.int64,
    not_a_number: tl.int64,
    DENSE: tl.constexpr,
) -> None:
    """Write durations, or a path's ones, into zeros. One warp for each item.

    A token starts at its last recorded move before the next one starts. The warp holds the words
    of 32 tokens for one tile of frames, so it waits for memory once a tile, and steps by tokens.
    """
    item, lane = tl.program_id(0).to(tl.int64), tl.arange(0, _WARP)
    found = tl.load(statuses + item)
    moves += item * most_tokens * ((most_frames >> tile_bits) + 1)
    optional += item * most_tokens
    cells = most_tokens.to(tl.int64) * (most_frames if DENSE else 1)
    out += item * cells
    if DENSE and found == _NOT_FINITE:
        for first in range(0, cells, _WARP):
            tl.store(out + first + lane, not_a_number, mask=first + lane < cells)

    # `end` is where the next token starts, and `frame` the last one not yet searched for a move.
    end = length_of(frame_lengths, has_frame_lengths, item, most_frames)
    count = length_of(token_lengths, has_token_lengths, item, most_tokens)
    token = tl.where(found == _OK, count, 0) - 1
    frame = end
    while (token >= 0) & (frame >= 0):
        tile, top = frame >> tile_bits, token
        tokens = top - lane
        words = tl.load(moves + tile.to(tl.int64) * most_tokens + tokens, mask=tokens >= 0)
        skippable = tl.load(optional + tokens, mask=(tokens >= 0) & (has_optional != 0), other=0)
        words = (words.to(tl.int32) & 0xFFFF) | ((skippable != 0).to(tl.int32) << 16)
        first = tile << tile_bits
        while (token >= 0) & (token > top - _WARP) & (frame >= first):
            word = tl.sum(tl.where(tokens == token, words, 0))
            last = tl.minimum(frame, end - 1 + (word >> 16))
            bit = _highest_bit(word & ((1 << (last + 1 - first)) - 1))
            start = first + tl.maximum(bit, 0)
            if DENSE:
                painted = start + lane
                tl.store(
                    out + token * token_stride + painted * frame_stride, one, mask=painted <= last
                )
            else:
                tl.store(out + token, end - start, mask=bit >= 0)
            frame = tl.where(bit >= 0, start, first - 1)
            end = tl.where(bit >= 0, start, end)
            token -= (bit >= 0).to(tl.int32)


@triton.jit
def _load_shares(
    shares: tensor,
    row_stride: tensor,
    last: tensor,
    tokens: tensor,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
) -> tensor:
    """The frames from `last` down."""
    token, frame = tl.arange(0, BLOCK)[:, None], last - tl.arange(0, TILE)[None, :]
    return tl.load(
        shares + frame * row_stride + token, mask=(token < tokens) & (frame > 0), other=0
    )


@kernel
def flow_back(
    shares: tensor,
    statuses: tensor,
    most_frames: tensor,
    most_tokens: tensor,
    frame_lengths: tensor,
    has_frame_lengths: tensor,
    token_lengths: tensor,
    has_token_lengths: tensor,
    optional: tensor,
    has_optional: tensor,
    posteriors: tensor,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
    BLANK: tl.constexpr,
) -> None:
    """Flow a mass of 1 back along the shares, and write it into zeros. One block for each item."""
    item, token = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    found = tl.load(statuses + item)
    frames = tl.where(
        found <= _NOT_FINITE, length_of(frame_lengths, has_frame_lengths, item, most_frames), 0
    )
    tokens = tl.where(
        found <= _NOT_FINITE, length_of(token_lengths, has_token_lengths, item, most_tokens), 0
    )
    skippable, depth = optional_tokens(optional + item * most_tokens, has_optional, tokens, BLOCK)
    row_stride = most_tokens.to(tl.int64) * (2 if BLANK else 1)
    shares += item * (most_frames + 1) * row_stride
    posteriors += item * most_frames * most_tokens

    zeros = tl.zeros([BLOCK], posteriors.dtype.element_ty)
    mass, blank_mass = zeros, tl.where(token == tokens - 1, 1, zeros)
    upcoming = _load_shares(shares, row_stride, frames, tokens, BLOCK, TILE)
    upcoming_blanks = _load_shares(
        shares + most_tokens, row_stride, frames, tokens * BLANK, BLOCK, TILE
    )
    for last in range(frames, 0, -TILE):
        tile, blank_tile = upcoming, upcoming_blanks
        upcoming = _load_shares(shares, row_stride, last - TILE, tokens, BLOCK, TILE)
        if BLANK:
            upcoming_blanks = _load_shares(
                shares + most_tokens, row_stride, last - TILE, tokens, BLOCK, TILE
            )
        for step in tl.range(TILE):
            share = column(tile, step)
            blank_share = column(blank_tile, step) if BLANK else zeros + 1
            merged = mass + tl.where(skippable, blank_mass * blank_share, 0)
            leaving, passing = zeros, zeros
            for _ in range(depth + 1):
                leaving = blank_mass + neighbours(merged * share, 1, 0)
                passing = leaving * blank_share
                merged = mass + tl.where(skippable, passing, 0)
            mass = merged - merged * share + tl.where(skippable, 0, passing)
            blank_mass = leaving - passing
            frame = last - step - 1
            tl.store(
                posteriors + frame.to(tl.int64) * most_tokens + token,
                tl.where(found == _OK, mass, float("nan")),
                mask=(token < tokens) & (frame >= 0),
            )


@triton.jit
def _count(
    cells: tensor, stride: tensor, size: tensor, magnitude: tensor, BLOCK: tl.constexpr
) -> tensor:
    counts = tl.zeros([BLOCK], tl.int32)
    for first in range(0, size, BLOCK):
        index = first + tl.arange(0, BLOCK)
        values = tl.load(cells + index * stride, mask=index < size, other=0)
        counts += (values.to(tl.int64) & magnitude != 0).to(tl.int32)
    return tl.sum(counts)


@kernel
def mask_lengths(
    mask: tensor,
    item_stride: tl.int64,
    frame_stride: tl.int64,
    token_stride: tl.int64,
    most_frames: tensor,
    most_tokens: tensor,
    magnitude: tl.int64,  # The bits that tell a value from 0.
    frame_lengths: tensor,
    token_lengths: tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Count each mask's first column and row; negate the counts if its first cell is off."""
    item = tl.program_id(0).to(tl.int64)
    mask += item * item_stride
    corner = tl.load(mask, mask=(most_frames > 0) & (most_tokens > 0), other=0)
    sign = tl.where(corner.to(tl.int64) & magnitude != 0, 1, -1)
    frames, tokens = most_frames * (most_tokens > 0), most_tokens * (most_frames > 0)
    tl.store(frame_lengths + item, sign * _count(mask, frame_stride, frames, magnitude, BLOCK))
    tl.store(token_lengths + item, sign * _count(mask, token_stride, tokens, magnitude, BLOCK))
