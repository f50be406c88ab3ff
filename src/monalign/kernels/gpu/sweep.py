"""The recurrence of `cpu.sweep` on a GPU: one block of threads for each item.

The running row stays in registers. Scores come in tiles of a few frames, loaded along whichever
axis is contiguous, one tile ahead of their use. With a CTC blank, each token carries the optional
blank after it in a second row, and the blank before the first token enters from outside.

No thread reads global memory that this kernel writes: `retracing` does, in a later launch.
"""

import triton
import triton.language as tl
from triton.language import tensor

from monalign.kernels import status
from monalign.kernels.gpu.lattice import column, kernel, length_of, optional_tokens
from monalign.kernels.gpu.values import NEVER, extend, merge, previous

_OK, _NOT_FINITE, _FORBIDDEN, _TOO_FEW_FRAMES, _NO_TOKENS, _BAD_LENGTH = map(
    tl.constexpr,
    (
        status.OK,
        status.NOT_FINITE,
        status.FORBIDDEN,
        status.TOO_FEW_FRAMES,
        status.NO_TOKENS,
        status.BAD_LENGTH,
    ),
)


@triton.jit
def _load(
    scores: tensor,
    stride: tensor,
    first: tensor,
    frames: tensor,
    tokens: tensor,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
    BY_FRAME: tl.constexpr,
) -> tensor:
    token, frame = tl.arange(0, BLOCK)[:, None], tl.arange(0, TILE)[None, :]
    # A stride that seems to vary keeps the compiler from holding every cell's offset in registers.
    stride *= first < frames
    if BY_FRAME:
        cells = scores + first * stride.to(tl.int64) + (frame * stride + token)
    else:
        cells = scores + first + (token * stride + frame)
    return tl.load(cells, mask=(token < tokens) & (frame < frames - first))


@triton.jit
def _decode(tile: tensor, is_bfloat16: tensor, logs: tensor) -> tensor:
    if tile.dtype == tl.int16:
        wide = (tile.to(tl.int32) << 16).to(tl.float32, bitcast=True)
        tile = tl.where(is_bfloat16 != 0, wide, tile.to(tl.float16, bitcast=True).to(tl.float32))
    if logs:
        tile = tl.log(tile)
    return tile


@kernel
def sweep(
    scores: tensor,
    item_stride: tl.int64,
    stride: tensor,  # Along the axis that is not contiguous.
    most_frames: tensor,
    most_tokens: tensor,
    frame_lengths: tensor,
    has_frame_lengths: tensor,
    token_lengths: tensor,
    has_token_lengths: tensor,
    optional: tensor,
    has_optional: tensor,
    is_bfloat16: tensor,
    logs: tensor,  # Only for a PLAIN search.
    advance: tensor,
    blank_bits: tl.int64,  # Of a float64.
    records: tensor,
    has_records: tensor,
    totals: tensor,
    statuses: tensor,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
    BY_FRAME: tl.constexpr,
    SUM: tl.constexpr,
    BLANK: tl.constexpr,
    PLAIN: tl.constexpr,  # A search without optional tokens, whose short steps are unrolled.
) -> None:
    """The records are [batch, tiles, tokens] words of TILE bits for the search, and
    [batch, frames + 1, 1 or 2, tokens] shares for the sum."""
    item, token = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    dtype: tl.constexpr = totals.dtype.element_ty
    frames = length_of(frame_lengths, has_frame_lengths, item, most_frames)
    tokens = length_of(token_lengths, has_token_lengths, item, most_tokens)
    fits = (frames >= 0) & (frames <= most_frames) & (tokens >= 0) & (tokens <= most_tokens)
    frames, tokens = tl.where(fits, frames, 0), tl.where(fits, tokens, 0)
    real = token < tokens
    skippable, depth = optional_tokens(optional + item * most_tokens, has_optional, tokens, BLOCK)
    if PLAIN:
        skippable, depth = token < 0, 0
    required = (real & ~skippable).to(tl.int32)
    needed, up_to = tl.sum(required), tl.cumsum(required, 0)
    # Each token can be reached in so many frames, from its earliest.
    earliest, reach = up_to - required, tl.maximum(tl.where(real, frames - needed + required, 0), 0)

    scores += item * item_stride
    rows: tl.constexpr = 2 if BLANK else 1
    records += item * most_tokens * ((most_frames + 1) * rows if SUM else most_frames // TILE + 1)
    blank = blank_bits.to(tl.int64).to(tl.float64, bitcast=True).to(dtype)
    zeros = tl.zeros([BLOCK], dtype)
    state, state_rest, blanks, blanks_rest = zeros + NEVER, zeros, zeros + NEVER, zeros
    final, final_rest, peak = zeros + NEVER, zeros, zeros
    upcoming = _load(scores, stride, 0, frames, tokens, BLOCK, TILE, BY_FRAME)
    # One more frame closes the lattice: the total is what leaves the last token then.
    for first in range(0, frames + 1, TILE):
        tile = _decode(upcoming, is_bfloat16, logs != 0 if PLAIN else False)
        upcoming = _load(scores, stride, first + TILE, frames, tokens, BLOCK, TILE, BY_FRAME)
        word = tl.zeros([BLOCK], tl.int32)
        steps = TILE if PLAIN else tl.minimum(TILE, frames + 1 - first)
        for step in tl.range(0, steps, loop_unroll_factor=TILE if PLAIN else 1):
            frame = first + step
            outside = tl.where(frame == 0, 0, frame * blank if BLANK else NEVER).to(dtype)
            passing, passing_rest, leaving, leaving_rest = state, state_rest, state, state_rest
            merged, merged_rest, blank_share = state, state_rest, zeros
            choice = zeros if SUM else word
            for _ in range(depth + 1):
                leaving, leaving_rest = passing, passing_rest
                if BLANK:
                    leaving, leaving_rest, blank_share = merge(
                        blanks, blanks_rest, passing, passing_rest, False, SUM
                    )
                entering, entering_rest = previous(leaving, leaving_rest, outside, SUM)
                merged, merged_rest, choice = merge(
                    state, state_rest, entering, entering_rest, advance != 0, SUM
                )
                passing = tl.where(skippable, merged, state)
                passing_rest = tl.where(skippable, merged_rest, state_rest)
            if not BLANK:
                leaving, leaving_rest = passing, passing_rest
            final, final_rest = leaving, leaving_rest

            reached = (frame - earliest).to(tl.uint32) < reach.to(tl.uint32)
            row = tl.where(reached, column(tile, step), NEVER)
            peak = tl.maximum(peak, row, tl.PropagateNan.ALL)
            state, state_rest = extend(merged, merged_rest, row, SUM)
            if PLAIN:  # Its last tile runs past the closing frame.
                state = tl.where(frame < frames, state, final)
            if BLANK:
                blanks, blanks_rest = extend(leaving, leaving_rest, blank, SUM)
            if SUM:
                wanted = real & (has_records != 0)
                tl.store(records + token, choice, mask=wanted)
                if BLANK:
                    tl.store(records + most_tokens + token, blank_share, mask=wanted)
                records += most_tokens * rows
            else:
                word |= choice << step
        if not SUM:
            tl.store(records + token, word.to(tl.int16), mask=real)
            records += most_tokens

    total = tl.sum(tl.where(token == tokens - 1, final + final_rest, 0))
    is_finite = (tl.min((peak < -NEVER).to(tl.int32)) == 1) & (total < -NEVER)
    found = tl.where(is_finite, tl.where(total == NEVER, _FORBIDDEN, _OK), _NOT_FINITE)
    found = tl.where(needed > frames, _TOO_FEW_FRAMES, found)
    found = tl.where(fits, tl.where(tokens == 0, _NO_TOKENS, found), _BAD_LENGTH)
    failed = tl.where(SUM & (found == _NOT_FINITE), float("nan"), NEVER)
    tl.store(totals + item, tl.where(found == _OK, total, failed))
    tl.store(statuses + item, found.to(tl.int8))
