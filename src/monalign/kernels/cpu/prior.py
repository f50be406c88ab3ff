"""The beta-binomial prior, from one table that the whole batch shares.

With a = scale * (t + 1), let table[t, k] = log(a (a + 1) ... (a + k - 1) / k!). For T frames and
n trials, the log probability of token k at frame t is

    table[t, k] + table[T - 1 - t, n - k] - table[T, n]
"""

import numpy as np

from monalign.kernels.cpu import pool
from monalign.kernels.cpu.compiling import kernel
from monalign.kernels.cpu.floats import log
from monalign.kernels.cpu.lanes import LANES, lane_numbers, splat, store, store_transposed
from monalign.kernels.cpu.lattice import Array, padded, scratch


@kernel
def _tabulate(counter: Array, scale: float, table: Array) -> None:
    block = scratch(LANES, LANES, table.dtype)
    strip = -1
    while True:
        strip = pool.next_item(counter, strip)
        if strip * LANES >= len(table):
            return
        sums = splat(table, 0)
        starts = (lane_numbers(sums) + (strip * LANES + 1)) * scale
        for first in range(0, table.shape[1], LANES):
            for token in range(first, first + LANES):
                store(block, (token - first, 0), sums)
                sums = sums + log((starts + token) * (1 / (token + 1)))
            store_transposed(table, (strip * LANES, first), block, 0)


@kernel
def _look_up(
    counter: Array, table: Array, frame_lengths: Array, token_lengths: Array, spare: int, out: Array
) -> None:
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(out):
            return
        frames, tokens = frame_lengths[item], token_lengths[item]
        trials = tokens - 1 + spare
        for frame in range(out.shape[1]):
            row = out[item, frame]
            row[tokens:] = -np.inf
            if frame < frames:
                rising, falling, total = (
                    table[frame],
                    table[frames - 1 - frame],
                    table[frames, trials],
                )
                for token in range(tokens):
                    row[token] = rising[token] + falling[np.uint64(trials - token)] - total


def log_prior(
    frame_lengths: Array, token_lengths: Array, frames: int, tokens: int, scale: float, spare: int
) -> Array:
    """The prior as float32, with `spare` more trials than it takes to reach the last token."""
    table = np.empty((padded(frames), padded(tokens)))
    pool.run(_tabulate, len(table) // LANES, 16 * table.size, scale, table)
    out = np.zeros((len(frame_lengths), frames, tokens), np.float32)
    pool.run(_look_up, len(out), 4 * out.size, table, frame_lengths, token_lengths, spare, out)
    return out
