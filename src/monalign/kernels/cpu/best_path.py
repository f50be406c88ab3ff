"""The best path: one rolling row and one bit a cell, then a walk back."""

import numpy as np

from monalign.kernels.cpu import pool
from monalign.kernels.cpu.compiling import inline, kernel
from monalign.kernels.cpu.lanes import LANES, Vector, bits, load, maximum, splat, store
from monalign.kernels.cpu.lattice import (
    Array,
    Lattice,
    band,
    lay_out,
    padded,
    padded_flags,
    result_type,
    scratch,
)
from monalign.kernels.cpu.reading import TILE_FRAMES, is_direct, new_tiles, rows_of
from monalign.kernels.cpu.sweep import make_sweep
from monalign.kernels.status import FORBIDDEN, NOT_FINITE, OK


@inline
def _constant(state: Array, score: float) -> Vector:
    return splat(state, score)


@inline
def _fetch(state: Array, token: int) -> Vector:
    return load(state, (0, token))


@inline
def _merge(staying: Vector, entering: Vector, advance: bool) -> tuple[Vector, Vector]:
    return maximum(entering, staying), entering >= staying if advance else entering > staying


@inline
def _finish(
    state: Array,
    moves: Array,
    frame: int,
    token: int,
    best: Vector,
    moved: Vector,
    scores: Vector,
    advance: bool,
) -> None:
    moves[np.uint64(frame), np.uint64(token) >> np.uint64(4)] = bits(moved)
    store(state, (0, token), best + scores)


_sweep = make_sweep(_constant, _fetch, _merge, _finish)


@inline
def _walk_back(
    moves: Array, lattice: Lattice, optional: Array | None, item: int, out: Array
) -> None:
    frame, token, moved, duration = lattice.frames, lattice.tokens, 1, 0
    while frame > 0:
        word = (token - moved) >> 4
        # With the word's column fixed, its loads need not wait for each step's result.
        while frame > 0 and (token - moved) >> 4 == word:
            token -= moved
            if optional is not None:
                while moved & optional[item, token] & moves[frame, token >> 4] >> (token & 15):
                    token -= 1
                    word = token >> 4
            frame -= 1
            duration = (duration & (moved - 1)) + 1
            out[item, np.uint64(token)] = duration
            moved = moves[np.uint64(frame), word] >> (token & 15) & 1


@kernel
def _search(
    counter: Array,
    scores: Array,
    frame_lengths: Array,
    token_lengths: Array,
    optional: Array | None,
    advance: bool,
    staged: bool | None,
    logs: bool | None,
    durations: Array,
    totals: Array,
    status: Array,
) -> None:
    batch, most_frames, most_tokens = scores.shape
    width = padded(most_tokens)
    state = scratch(1, width, totals.dtype)
    moves = np.empty((most_frames + 1, width // LANES), np.uint16)
    required = np.empty(width, np.int64)
    tiles = new_tiles(scores, totals, staged)

    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= batch:
            return
        frames, tokens = frame_lengths[item], token_lengths[item]
        totals[item] = -np.inf
        lattice, status[item] = lay_out(scores, optional, item, frames, tokens, required, False)
        if status[item] != OK:
            continue
        for token in range(width):
            state[0, token] = -np.inf
        finite = True
        for first in range(0, frames + 1, TILE_FRAMES):
            stop = min(first + TILE_FRAMES, frames + 1)
            low, high = band(lattice, required, first)[0], band(lattice, required, stop)[1]
            rows = rows_of(scores[item, first : min(stop, frames)], low, high, tiles, logs)
            finite &= _sweep(
                rows, first, stop, lattice, required, optional, item, state, moves, advance
            )
        total = state[0, tokens]
        if not (finite and total < np.inf):
            status[item] = NOT_FINITE
        elif total == -np.inf:
            status[item] = FORBIDDEN
        else:
            totals[item] = total
            _walk_back(moves, lattice, optional, item, durations)


def best_path(
    scores: Array,
    frame_lengths: Array,
    token_lengths: Array,
    optional: Array | None,
    advance: bool,
    probabilities: bool,
) -> tuple[Array, Array, Array]:
    """Each item's durations, total and status."""
    batch, _, tokens = scores.shape
    durations = np.zeros((batch, tokens), np.int64)
    totals = np.empty(batch, result_type(scores))
    status = np.empty(batch, np.int8)
    flags = None if optional is None else padded_flags(optional)
    # A flag that is off is None, so that numba leaves its code out.
    staged, logs = probabilities or not is_direct(scores) or None, probabilities or None
    inputs = scores, frame_lengths, token_lengths, flags, advance, staged, logs
    pool.run(_search, batch, scores.size, *inputs, durations, totals, status)
    return durations, totals, status
