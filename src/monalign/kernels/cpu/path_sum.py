"""The sum over paths, and the posterior of each cell.

Each merge records the share that entered from the token before. Flowing a mass of 1 back along
those shares gives the posteriors, without a second look at the scores.
"""

import numpy as np

from monalign.kernels.cpu import pool, summing
from monalign.kernels.cpu.compiling import inline, kernel
from monalign.kernels.cpu.floats import LN2, NEGLIGIBLE_EXPONENT, split_exp
from monalign.kernels.cpu.lanes import (
    LANES,
    Vector,
    below,
    load,
    next_lanes,
    splat,
    store,
    store_first,
    where,
)
from monalign.kernels.cpu.lattice import (
    Array,
    Lattice,
    band,
    clear,
    lay_out,
    padded,
    padded_flags,
    result_type,
    scratch,
    vectors,
)
from monalign.kernels.cpu.reading import TILE_FRAMES, is_direct, new_tiles, rows_of
from monalign.kernels.status import FORBIDDEN, NOT_FINITE, OK

_NEGLIGIBLE = 2.0**NEGLIGIBLE_EXPONENT
_TOKENS, _BLANKS = 0, 1  # The rows of the mass.


@inline
def _flushed(mass: Vector) -> Vector:
    return where(mass > _NEGLIGIBLE, mass, 0)  # Subnormals are slow.


@inline
def _step_back(
    mass: Array,
    shares: Array,
    frame: int,
    start: int,
    stop: int,
    optional: Array | None,
    item: int,
    depth: int,
    blank: float | None,
) -> None:
    """Turn the posteriors of `frame` into those of the frame before."""
    moved_after = splat(mass, 0)
    token = (stop - 1) & -LANES
    while token >= start:
        share = load(shares, (frame, token if blank is None else 2 * token))
        if blank is not None:
            blank_share = load(shares, (frame, 2 * token + LANES))
            in_blank = load(mass, (_BLANKS, token))
        passing = present = load(mass, (_TOKENS, token))
        if optional is not None:
            skippable = load(optional, (item, token)) > 0
            for _ in range(depth):
                moved = passing * share
                if blank is not None:
                    moved = (moved + in_blank) * blank_share
                passing = present + where(skippable, next_lanes(moved, moved_after), 0)
        moved = entered = passing * share
        if blank is not None:
            moved = (entered + in_blank) * blank_share
            store(mass, (_BLANKS, token), _flushed(entered + in_blank - moved))
        arrived = next_lanes(moved, moved_after)
        if optional is not None:
            arrived = where(skippable, 0, arrived)
        store(mass, (_TOKENS, token), _flushed(passing - entered + arrived))
        moved_after = moved
        token -= LANES


@inline
def _flow_back(
    shares: Array,
    lattice: Lattice,
    required: Array,
    optional: Array | None,
    item: int,
    blank: float | None,
    mass: Array,
    out: Array,
) -> None:
    clear(out[item, lattice.frames :])
    clear(mass)
    mass[_TOKENS, lattice.tokens] = 1
    tokens = out.shape[2]
    for frame in range(lattice.frames, 0, -1):
        start, stop = vectors(lattice, required, frame)
        _step_back(mass, shares, frame, start, stop, optional, item, lattice.depth, blank)
        reached = band(lattice, required, frame - 1)[1]
        for token in range(0, tokens, LANES):
            row = load(mass, (_TOKENS, token))
            if token + LANES > reached:
                row = where(below(reached - token), row, 0)
            store_first(out, (item, frame - 1, token), row, tokens - token)


@kernel
def _sum(
    counter: Array,
    scores: Array,
    frame_lengths: Array,
    token_lengths: Array,
    optional: Array | None,
    blank: float | None,
    staged: bool | None,
    posteriors: Array,
    totals: Array,
    status: Array,
) -> None:
    batch, most_frames, most_tokens = scores.shape
    kinds, width = 1 if blank is None else 2, padded(most_tokens)
    state = scratch(2 * kinds, width, posteriors.dtype)
    # Without posteriors the shares are never read, so all frames write to one row.
    shares = scratch(most_frames + 1 if posteriors.size else 1, kinds * width, posteriors.dtype)
    strides = (shares.strides[0] if posteriors.size else 0, shares.strides[1])
    shares = np.lib.stride_tricks.as_strided(shares, shares.shape, strides)
    required = np.empty(width, np.int64)
    tiles = new_tiles(scores, posteriors, staged)

    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= batch:
            return
        frames, tokens = frame_lengths[item], token_lengths[item]
        totals[item] = -np.inf
        lattice, status[item] = lay_out(scores, optional, item, frames, tokens, required, kinds > 1)
        if status[item] != OK:
            continue
        summing.empty(state)
        finite, exponent = True, 0.0
        for first in range(0, frames + 1, TILE_FRAMES):
            stop = min(first + TILE_FRAMES, frames + 1)
            low, high = band(lattice, required, first)[0], band(lattice, required, stop)[1]
            rows = rows_of(scores[item, first : min(stop, frames)], low, high, tiles, None)
            steps = rows, first, stop, lattice, required, optional, item, state, shares
            if blank is None:
                finite &= summing.sweep(*steps, None)
            else:
                finite &= summing.sweep_with_blanks(*steps, split_exp(splat(state, blank)))
            exponent += summing.lower_exponents(state, low & -LANES, high + 1)
        exponent += state[summing.EXPONENTS, tokens]
        if not (finite and exponent < np.inf):
            totals[item], status[item] = np.nan, NOT_FINITE
        elif exponent == -np.inf:
            status[item] = FORBIDDEN
        else:
            totals[item] = exponent * LN2 + np.log(np.float64(state[summing.MANTISSAS, tokens]))
            if posteriors.size:
                _flow_back(shares, lattice, required, optional, item, blank, state, posteriors)


def path_sum(
    scores: Array,
    frame_lengths: Array,
    token_lengths: Array,
    optional: Array | None,
    blank: float | None,
    with_posteriors: bool,
) -> tuple[Array, Array, Array]:
    """Each item's float64 total, posteriors (empty unless asked for) and status."""
    batch = len(scores)
    posteriors = np.empty(scores.shape if with_posteriors else (batch, 0, 0), result_type(scores))
    totals, status = np.empty(batch), np.empty(batch, np.int8)
    flags = None if optional is None else padded_flags(optional)
    inputs = scores, frame_lengths, token_lengths, flags, blank, not is_direct(scores) or None
    pool.run(_sum, batch, 8 * scores.size, *inputs, posteriors, totals, status)
    for item in status.nonzero()[0]:
        posteriors[item] = 0
        if status[item] == NOT_FINITE:
            posteriors[item, : frame_lengths[item], : token_lengths[item]] = np.nan
    return totals, posteriors, status
