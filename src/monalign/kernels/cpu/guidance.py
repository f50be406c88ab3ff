"""Guided attention's penalty and its gradient, with the weights made on the fly."""

import numpy as np

from monalign.kernels.cpu import pool
from monalign.kernels.cpu.compiling import inline, kernel
from monalign.kernels.cpu.floats import LN2, decode, exp2
from monalign.kernels.cpu.lanes import (
    LANES,
    ROWS_AHEAD,
    Vector,
    add_lanes,
    below,
    load,
    load_masked,
    prefetch,
    splat,
    store_first,
    where,
)
from monalign.kernels.cpu.lattice import Array, clear, padded, result_type, scratch


@inline
def _place(places: Array, tokens: int, sigma: float) -> float:
    """Fill in each token's place, in units for which a weight is 1 - 2^-(distance^2)."""
    unit: float = np.sqrt(0.5 / LN2) / sigma
    for token in range(padded(tokens)):
        places[0, token] = unit * token / max(tokens, 1)
    return unit


@inline
def _weights(places: Array, token: int, frame_place: float) -> Vector:
    token_places = load(places, (0, token))
    return 1 - exp2((token_places - frame_place) * (frame_place - token_places))


@kernel
def _penalize(
    counter: Array,
    attention: Array,
    frame_lengths: Array,
    token_lengths: Array,
    sigma: float,
    out: Array,
) -> None:
    places = scratch(1, padded(attention.shape[3]), out.dtype)
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(attention):
            return
        frames, tokens, total = frame_lengths[item], token_lengths[item], 0.0
        unit = _place(places, tokens, sigma)
        for frame in range(frames):
            sums = splat(out, 0)
            for token in range(0, tokens, LANES):
                inside, mass = below(tokens - token), splat(out, 0)
                for head in range(attention.shape[1]):
                    prefetch(attention, (item, head, frame + ROWS_AHEAD, token))
                    mass = mass + decode(
                        load_masked(attention, (item, head, frame, token), inside, 0)
                    )
                sums = sums + mass * _weights(places, token, unit * frame / frames)
            total += add_lanes(sums)
        out[item] = total


def penalties(attention: Array, frame_lengths: Array, token_lengths: Array, sigma: float) -> Array:
    """Each item's weighted sum over [heads, frames, tokens]."""
    if attention.strides[2] == attention.itemsize != attention.strides[3]:
        # The weights treat both axes alike.
        return penalties(attention.swapaxes(2, 3), token_lengths, frame_lengths, sigma)
    if attention.strides[3] != attention.itemsize:
        attention = np.ascontiguousarray(attention)
    out = np.empty(len(attention), result_type(attention))
    pool.run(
        _penalize, len(out), 2 * attention.size, attention, frame_lengths, token_lengths, sigma, out
    )
    return out


@kernel
def _weigh(
    counter: Array,
    scales: Array,
    frame_lengths: Array,
    token_lengths: Array,
    sigma: float,
    out: Array,
) -> None:
    _, heads, _, width = out.shape
    places = scratch(1, padded(width), out.dtype)
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(out):
            return
        frames, tokens = frame_lengths[item], token_lengths[item]
        unit, scale = _place(places, tokens, sigma), scales[item]
        for frame in range(frames):
            place = unit * frame / frames
            for token in range(0, width, LANES):
                weights = splat(out, 0)
                if token < tokens:
                    weights = where(
                        below(tokens - token), _weights(places, token, place) * scale, 0
                    )
                for head in range(heads):
                    store_first(out, (item, head, frame, token), weights, width - token)
        for head in range(heads):
            clear(out[item, head, frames:])


def gradient(
    scales: Array, shape: tuple[int, ...], frame_lengths: Array, token_lengths: Array, sigma: float
) -> Array:
    """The weights, times each item's scale, for every head."""
    out = np.empty(shape, scales.dtype)
    pool.run(_weigh, len(out), 2 * out.size, scales, frame_lengths, token_lengths, sigma, out)
    return out
