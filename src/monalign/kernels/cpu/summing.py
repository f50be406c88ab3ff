"""The arithmetic that makes the recurrence a sum over paths, with or without a CTC blank.

A sum is held as a mantissa and a whole exponent of 2, each a float. That has the range of the log
domain, but keeps its relative precision at any magnitude and needs one exp a cell and no log.

A blank is an optional state before each token, the closing one included. It lies in the lane of
that token, so entering a token takes two merges: into the blank, and out of it.
"""

from typing import TypeAlias

import numpy as np

from monalign.kernels.cpu.compiling import inline
from monalign.kernels.cpu.floats import power_of_two, split, split_exp
from monalign.kernels.cpu.lanes import (
    LANES,
    Vector,
    greatest_lane,
    load,
    maximum,
    splat,
    store,
)
from monalign.kernels.cpu.lattice import Array
from monalign.kernels.cpu.sweep import make_sweep

Sum: TypeAlias = tuple[Vector, Vector]
Sums: TypeAlias = tuple[Vector, Vector, Vector, Vector]  # The tokens', then their blanks'.

# The rows of the state. The blanks have two more.
MANTISSAS, EXPONENTS, _BLANKS = 0, 1, 2


@inline
def _constant(state: Array, score: float) -> Sum:
    return splat(state, 1), splat(state, score)


@inline
def _fetch(state: Array, token: int) -> Sum:
    return load(state, (MANTISSAS, token)), load(state, (EXPONENTS, token))


@inline
def _merge(staying: Sum, entering: Sum, rule: None) -> tuple[Sum, Vector]:
    """The merged sum, and the share of it that entered."""
    exponents = maximum(staying[1], entering[1])
    entered = entering[0] * power_of_two(entering[1] - exponents)
    mantissas = staying[0] * power_of_two(staying[1] - exponents) + entered
    return (mantissas, exponents), entered / maximum(mantissas, 0.5)  # Below it, nothing came.


@inline
def _extend(state: Array, row: int, token: int, merged: Sum, factor: Sum) -> None:
    mantissas, carried = split(merged[0] * factor[0])
    store(state, (row + MANTISSAS, token), mantissas)
    store(state, (row + EXPONENTS, token), merged[1] + (factor[1] + carried))


@inline
def _finish(
    state: Array,
    shares: Array,
    frame: int,
    token: int,
    merged: Sum,
    share: Vector,
    scores: Vector,
    rule: None,
) -> None:
    store(shares, (frame, token), share)
    _extend(state, 0, token, merged, split_exp(scores))


@inline
def _constant_with_blanks(state: Array, score: float) -> Sums:
    return _constant(state, score) + _constant(state, score)


@inline
def _fetch_with_blanks(state: Array, token: int) -> Sums:
    blanks = load(state, (_BLANKS + MANTISSAS, token)), load(state, (_BLANKS + EXPONENTS, token))
    return _fetch(state, token) + blanks


@inline
def _merge_with_blanks(staying: Sums, entering: Sums, blank: Sum) -> tuple[Sums, Sum]:
    blanks, blank_share = _merge(staying[2:], entering[:2], None)
    merged, share = _merge(staying[:2], blanks, None)
    return merged + blanks, (share, blank_share)


@inline
def _finish_with_blanks(
    state: Array,
    shares: Array,
    frame: int,
    token: int,
    merged: Sums,
    share: Sum,
    scores: Vector,
    blank: Sum,
) -> None:
    store(shares, (frame, 2 * token), share[0])
    store(shares, (frame, 2 * token + LANES), share[1])
    _extend(state, 0, token, merged[:2], split_exp(scores))
    _extend(state, _BLANKS, token, merged[2:], blank)


sweep = make_sweep(_constant, _fetch, _merge, _finish)
sweep_with_blanks = make_sweep(
    _constant_with_blanks, _fetch_with_blanks, _merge_with_blanks, _finish_with_blanks
)


@inline
def empty(state: Array) -> None:
    for row in range(0, len(state), 2):
        for token in range(state.shape[1]):
            state[row + MANTISSAS, token], state[row + EXPONENTS, token] = 1, -np.inf


@inline
def lower_exponents(state: Array, start: int, stop: int) -> float:
    """Take the greatest exponent out of the state and return it, so that the rest stay exact."""
    peaks = splat(state, -np.inf)
    for row in range(EXPONENTS, len(state), 2):
        for token in range(start, stop, LANES):
            peaks = maximum(load(state, (row, token)), peaks)
    peak: float = greatest_lane(peaks)
    if peak == -np.inf:
        return 0.0
    for row in range(EXPONENTS, len(state), 2):
        for token in range(start, stop, LANES):
            store(state, (row, token), load(state, (row, token)) - peak)
    return peak
