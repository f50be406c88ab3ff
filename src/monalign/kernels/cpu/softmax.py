"""The log-softmax that CTC losses put before the sum, applied to the sum's results instead."""

import numpy as np

from monalign.kernels.cpu import pool
from monalign.kernels.cpu.compiling import kernel
from monalign.kernels.cpu.floats import LN2, exp2
from monalign.kernels.cpu.lanes import (
    LANES,
    ROWS_AHEAD,
    add_lanes,
    below,
    greatest_lane,
    load,
    load_masked,
    maximum,
    prefetch,
    splat,
    store,
    store_masked,
    where,
)
from monalign.kernels.cpu.lattice import Array, padded, scratch


@kernel
def _normalize(
    counter: Array,
    scores: Array,
    frame_lengths: Array,
    token_lengths: Array,
    blank: float,
    totals: Array,
    gradient: Array,
) -> None:
    row = scratch(1, padded(scores.shape[2]), scores.dtype)
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(scores):
            return
        tokens = token_lengths[item]
        for frame in range(frame_lengths[item] if totals[item] > -np.inf else 0):
            peaks, sums = splat(row, blank), splat(row, 0)
            for token in range(0, tokens, LANES):
                values = load_masked(scores, (item, frame, token), below(tokens - token), -np.inf)
                prefetch(scores, (item, frame + ROWS_AHEAD, token))
                peaks = maximum(values, peaks)
                sums = where(values < np.inf, sums, np.nan)
                store(row, (0, token), values)
            peak = greatest_lane(peaks)
            for token in range(0, tokens, LANES):
                weights = exp2((load(row, (0, token)) - peak) * (1 / LN2))
                sums = sums + weights
                store(row, (0, token), weights)
            mass = add_lanes(sums) + np.exp(blank - peak)
            totals[item] -= peak + np.log(mass)
            for token in range(0, tokens if gradient.size else 0, LANES):
                cell, inside = (item, frame, token), below(tokens - token)
                softmax = load(row, (0, token)) * (1 / mass)
                store_masked(
                    gradient, cell, load_masked(gradient, cell, inside, 0) - softmax, inside
                )


def normalize(
    scores: Array,
    frame_lengths: Array,
    token_lengths: Array,
    blank: float,
    totals: Array,
    gradient: Array,
) -> None:
    """Change `totals` and `gradient` to those for a softmax over each frame's blank and tokens.

    `scores` are contiguous, of the gradient's type.
    """
    inputs = scores, frame_lengths, token_lengths, blank
    pool.run(_normalize, len(scores), 4 * scores.size, *inputs, totals, gradient)
