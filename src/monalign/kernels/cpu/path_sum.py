"""The sum over paths, and the posterior of each cell.

A sum is held as a mantissa and a whole exponent of 2, each a float. That has the range of the log
domain, but keeps its relative precision at any magnitude and needs one exp a cell and no log.

Each merge records the share that entered from the token before. Flowing a mass of 1 back along
those shares gives the posteriors, without a second look at the scores.
"""

from typing import TypeAlias

import numpy as np

from monalign.kernels.cpu import pool
from monalign.kernels.cpu.compiling import inline, kernel
from monalign.kernels.cpu.floats import LN2, NEGLIGIBLE_EXPONENT, power_of_two, split, split_exp
from monalign.kernels.cpu.lanes import (
    LANES,
    ROWS_AHEAD,
    Vector,
    below,
    greatest_lane,
    load,
    load_masked,
    maximum,
    next_lanes,
    odd_lanes,
    prefetch,
    splat,
    store,
    store_masked,
    where,
    zip_first_halves,
    zip_second_halves,
)
from monalign.kernels.cpu.lattice import (
    Array,
    Lattice,
    band,
    lay_out,
    length_status,
    padded,
    padded_flags,
    result_type,
    scratch,
    vectors,
)
from monalign.kernels.cpu.reading import TILE_FRAMES, is_direct, new_tile, new_tiles, rows_of
from monalign.kernels.cpu.sweep import make_sweep
from monalign.kernels.status import FORBIDDEN, NOT_FINITE, OK

Sum: TypeAlias = tuple[Vector, Vector]

_MANTISSAS, _EXPONENTS = 0, 1
_NEGLIGIBLE = 2.0**NEGLIGIBLE_EXPONENT


@inline
def _constant(state: Array, score: float) -> Sum:
    return splat(state, 1), splat(state, score)


@inline
def _fetch(state: Array, token: int) -> Sum:
    return load(state, (_MANTISSAS, token)), load(state, (_EXPONENTS, token))


@inline
def _merge(staying: Sum, entering: Sum, rule: None) -> tuple[Sum, Vector]:
    exponents = maximum(staying[1], entering[1])
    entered = entering[0] * power_of_two(entering[1] - exponents)
    mantissas = staying[0] * power_of_two(staying[1] - exponents) + entered
    return (mantissas, exponents), entered / maximum(mantissas, 1)  # Below 1, nothing came.


@inline
def _finish(
    state: Array, shares: Array, frame: int, token: int, merged: Sum, share: Vector, scores: Vector
) -> None:
    store(shares, (frame, token), share)
    factors, exponents = split_exp(scores)
    mantissas, carried = split(merged[0] * factors)
    store(state, (_MANTISSAS, token), mantissas)
    store(state, (_EXPONENTS, token), merged[1] + (exponents + carried))


_sweep = make_sweep(_constant, _fetch, _merge, _finish)


@inline
def _lower_exponents(state: Array, start: int, stop: int) -> float:
    """Take the greatest exponent out of a row and return it, so that the rest stay exact."""
    peaks = splat(state, -np.inf)
    for token in range(start, stop, LANES):
        peaks = maximum(load(state, (_EXPONENTS, token)), peaks)
    peak: float = greatest_lane(peaks)
    if peak == -np.inf:
        return 0.0
    for token in range(start, stop, LANES):
        store(state, (_EXPONENTS, token), load(state, (_EXPONENTS, token)) - peak)
    return peak


@inline
def _add_blanks(rows: Array, frames: int, start: int, stop: int, blank: float, tile: Array) -> None:
    """Fill `tile` from state `start` to `stop`: blanks at even states, tokens at odd ones."""
    blanks = splat(tile, blank)
    for frame in range(frames):
        for token in range(start >> 1 & -LANES, (stop + 1) >> 1, LANES):
            prefetch(rows, (frame + ROWS_AHEAD, token))
            scores = load_masked(rows, (frame, token), below((stop >> 1) - token), 0)
            store(tile, (frame, 2 * token), zip_first_halves(blanks, scores))
            store(tile, (frame, 2 * token + LANES), zip_second_halves(blanks, scores))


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
) -> None:
    """Turn the posteriors of `frame` into those of the frame before."""
    moved_after = splat(mass, 0)
    token = (stop - 1) & -LANES
    while token >= start:
        share = load(shares, (frame, token))
        passing = present = load(mass, (0, token))
        if optional is not None:
            skippable = load(optional, (item, token)) > 0
            for _ in range(depth):
                passing = present + where(skippable, next_lanes(passing * share, moved_after), 0)
        moved = passing * share
        arrived = next_lanes(moved, moved_after)
        if optional is not None:
            arrived = where(skippable, 0, arrived)
        earlier = passing - moved + arrived
        store(mass, (0, token), where(earlier > _NEGLIGIBLE, earlier, 0))  # Subnormals are slow.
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
    for token in range(mass.shape[1]):
        mass[0, token] = token == lattice.tokens
    for frame in range(lattice.frames, 0, -1):
        start, stop = vectors(lattice, required, frame)
        _step_back(mass, shares, frame, start, stop, optional, item, lattice.depth)
        stop = band(lattice, required, frame - 1)[1]
        if blank is not None:
            start, stop = start >> 1 & -LANES, stop >> 1
        for token in range(start, stop, LANES):
            if blank is None:
                row = load(mass, (0, token))
            else:
                row = odd_lanes(load(mass, (0, 2 * token)), load(mass, (0, 2 * token + LANES)))
            if token + LANES <= stop:
                store(out, (item, frame - 1, token), row)
            else:
                store_masked(out, (item, frame - 1, token), row, below(stop - token))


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
    spacing = 0 if blank is None else 1
    width = padded((most_tokens << spacing) + spacing) + LANES
    state = scratch(2, width, posteriors.dtype)
    # Without posteriors the shares are never read, so all frames write to one row.
    shares = scratch(most_frames + 1 if posteriors.size else 1, width, posteriors.dtype)
    strides = (shares.strides[0] if posteriors.size else 0, shares.strides[1])
    shares = np.lib.stride_tricks.as_strided(shares, shares.shape, strides)
    required = np.empty(width, np.int64)
    tiles = new_tiles(scores, posteriors, staged)
    if blank is not None:
        with_blanks = new_tile(width, posteriors)

    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= batch:
            return
        frames, tokens = frame_lengths[item], token_lengths[item]
        totals[item] = -np.inf
        status[item] = length_status(scores, frames, tokens)
        if status[item] != OK:
            continue
        states = (tokens << spacing) + spacing
        lattice, status[item] = lay_out(optional, item, frames, states, required)
        if status[item] != OK:
            continue
        for token in range(width):
            state[_MANTISSAS, token], state[_EXPONENTS, token] = 1, -np.inf
        finite, exponent = True, 0.0
        for first in range(0, frames + 1, TILE_FRAMES):
            stop = min(first + TILE_FRAMES, frames + 1)
            low, high = band(lattice, required, first)[0], band(lattice, required, stop)[1]
            matrix = scores[item, first : min(stop, frames)]
            rows = rows_of(matrix, low >> spacing, high >> spacing, tiles, None)
            if blank is not None:
                _add_blanks(rows, len(matrix), low, high, blank, with_blanks)
                rows = with_blanks
            finite &= _sweep(
                rows, first, stop, lattice, required, optional, item, state, shares, None
            )
            exponent += _lower_exponents(state, low & -LANES, high + 1)
        exponent += state[_EXPONENTS, states]
        if not (finite and exponent < np.inf):
            totals[item], status[item] = np.nan, NOT_FINITE
        elif exponent == -np.inf:
            status[item] = FORBIDDEN
        else:
            totals[item] = exponent * LN2 + np.log(np.float64(state[_MANTISSAS, states]))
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
    batch, _, tokens = scores.shape
    posteriors = np.zeros(scores.shape if with_posteriors else (batch, 0, 0), result_type(scores))
    totals, status = np.empty(batch), np.empty(batch, np.int8)
    if blank is not None:
        around = np.ones((batch, 2 * tokens + 1), bool)
        around[:, 1::2] = False if optional is None else optional
        optional = around
    flags = None if optional is None else padded_flags(optional)
    inputs = scores, frame_lengths, token_lengths, flags, blank, not is_direct(scores) or None
    pool.run(_sum, batch, 8 * scores.size, *inputs, posteriors, totals, status)
    if with_posteriors:
        for item in np.flatnonzero(status == NOT_FINITE):
            posteriors[item, : frame_lengths[item], : token_lengths[item]] = np.nan
    return totals, posteriors, status
