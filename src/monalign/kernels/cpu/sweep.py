"""The recurrence, written once for the best path and for the sum over paths.

With (+) to merge two sets of paths and (x) to extend them by a frame:

    merged[n]  = state[n] (+) leaving[n - 1]
    leaving[n] = merged[n] if token n is optional, else state[n]
    state[n]   = merged[n] (x) score[frame, n]

Staying in a token and leaving it after no frames are settled by the same merge, so one record a
cell retraces both.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from monalign.kernels.cpu.compiling import inline
from monalign.kernels.cpu.lanes import (
    LANES,
    ROWS_AHEAD,
    Vector,
    between,
    every,
    load,
    load_masked,
    prefetch,
    previous_lanes,
    splat,
    where,
)
from monalign.kernels.cpu.lattice import Array, Lattice, band, vectors


def make_sweep(
    constant: Callable[..., Any],
    fetch: Callable[..., Any],
    merge: Callable[..., Any],
    finish: Callable[..., None],
) -> Callable[..., bool]:
    """Build the recurrence from its arithmetic.

    `constant(state, score)` is a score of 0 or -inf as a value, `fetch(state, token)` reads
    values, `merge(staying, entering, rule)` gives (merged, choice), and `finish(state, records,
    frame, token, merged, choice, scores, rule)` records the choice and stores the extended values.
    """

    @inline
    def skip(skippable: Vector, staying: Any, before: Any, leaving: Any, rule: Any) -> Any:
        """Let the paths in `leaving` pass one more optional token."""
        return where(skippable, merge(staying, previous_lanes(before, leaving), rule)[0], staying)

    @inline
    def sweep(
        rows: Array,
        first: int,
        stop: int,
        lattice: Lattice,
        required: Array,
        optional: Array | None,
        item: int,
        state: Array,
        records: Array,
        rule: Any,
    ) -> bool:
        """Step through the frames from `first` to `stop`. False if NaN or +inf is in reach."""
        alarm = splat(state, 0)
        for frame in range(first, stop):
            low, high = band(lattice, required, frame)
            token, end = vectors(lattice, required, frame)
            outside = 0.0 if frame == lattice.frames else -np.inf
            before = constant(state, 0.0 if frame == 0 else -np.inf)
            staying_before = once_before = before
            while token < end:
                prefetch(rows, (frame - first + ROWS_AHEAD, token))
                if low <= token and token + LANES <= high:
                    scores = load(rows, (frame - first, token))
                else:
                    reached = between(low - token, high - token)
                    scores = load_masked(rows, (frame - first, token), reached, outside)
                alarm = where(scores < np.inf, alarm, scores)
                leaving = staying = fetch(state, token)
                if optional is not None:
                    skippable = load(optional, (item, token)) > 0
                    if lattice.depth > 2:
                        for _ in range(lattice.depth):
                            leaving = skip(skippable, staying, before, leaving, rule)
                    else:
                        # Short runs need not wait for the vector before to be finished.
                        leaving = once = skip(skippable, staying, staying_before, staying, rule)
                        if lattice.depth == 2:
                            leaving = skip(skippable, staying, once_before, once, rule)
                        staying_before, once_before = staying, once
                merged, choice = merge(staying, previous_lanes(before, leaving), rule)
                finish(state, records, frame, token, merged, choice, scores, rule)
                before = leaving
                token += LANES
        return every(alarm == 0)

    return sweep
