"""Scores of any type and strides, presented a few frames at a time as rows of floats."""

from typing import Any, TypeAlias

from numba.core import types
from numba.extending import overload

from monalign.kernels.cpu.compiling import inline
from monalign.kernels.cpu.floats import decode, log
from monalign.kernels.cpu.lanes import (
    LANES,
    ROWS_AHEAD,
    Vector,
    below,
    load,
    load_masked,
    prefetch,
    store,
    store_transposed,
)
from monalign.kernels.cpu.lattice import Array, padded, scratch

TILE_FRAMES = 64

Tiles: TypeAlias = tuple[Array, Array, Array]


def is_direct(scores: Array) -> bool:
    """Whether a kernel can use the rows of `scores` where they lie."""
    return scores.itemsize > 2 and scores.strides[2] == scores.itemsize


@inline
def new_tile(tokens: int, like: Array) -> Array:
    """Room for TILE_FRAMES rows. The odd width keeps them out of each other's cache sets."""
    return scratch(TILE_FRAMES, padded(tokens) | LANES, like.dtype)


@inline
def _new_tiles(scores: Array, like: Array, staged: bool) -> Tiles:
    block, spare = scratch(LANES, LANES, like.dtype), scratch(1, LANES, scores.dtype)
    return new_tile(scores.shape[2], like), block, spare


@inline
def _read(matrix: Array, row: int, column: int, count: int, spare: Array) -> Vector:
    """`count` values of a row, or the first 16; the other lanes hold anything."""
    if matrix.strides[1] != matrix.itemsize:
        for lane in range(count if count < LANES else LANES):
            spare[0, lane] = matrix[row, column + lane]
        return decode(load(spare, (0, 0)))
    if count >= LANES:
        return decode(load(matrix, (row, column)))
    return decode(load_masked(matrix, (row, column), below(count), 0))


@inline
def _stage(matrix: Array, start: int, stop: int, tiles: Tiles, logs: bool | None) -> Array:
    tile, block, spare = tiles
    frames, tokens = matrix.shape
    start &= -LANES
    if matrix.strides[0] == matrix.itemsize and matrix.strides[1] != matrix.itemsize:
        by_token = matrix.T
        for token in range(start, stop, LANES):
            for frame in range(0, frames, LANES):
                if token + LANES <= tokens and frame + LANES <= frames and logs is None:
                    for lane in range(LANES):  # Unrolled, so the block stays in registers.
                        prefetch(by_token, (token + lane + 2 * LANES, frame))
                        store(block, (lane, 0), decode(load(by_token, (token + lane, frame))))
                    store_transposed(tile, (frame, token), block)
                    continue
                for lane in range(min(tokens - token, LANES)):
                    values = _read(by_token, token + lane, frame, frames - frame, spare)
                    store(block, (lane, 0), values if logs is None else log(values))
                store_transposed(tile, (frame, token), block)
    else:
        for frame in range(frames):
            for token in range(start, stop, LANES):
                prefetch(matrix, (frame + ROWS_AHEAD, token))
                values = _read(matrix, frame, token, stop - token, spare)
                store(tile, (frame, token), values if logs is None else log(values))
    return tile


def new_tiles(scores: Array, like: Array, staged: bool | None) -> Tiles | None:
    """In a kernel: the memory that `rows_of` needs for rows of `like`'s type."""


def rows_of(matrix: Array, start: int, stop: int, tiles: Tiles | None, logs: bool | None) -> Any:
    """In a kernel: a few frames, or their logs, as float rows valid from `start` to `stop`."""


@overload(new_tiles)
def _choose_tiles(scores, like, staged):  # type: ignore[no-untyped-def]
    if staged is types.none:
        return lambda scores, like, staged: None
    return lambda scores, like, staged: _new_tiles(scores, like, staged)


@overload(rows_of)
def _choose_rows(matrix, start, stop, tiles, logs):  # type: ignore[no-untyped-def]
    if tiles is types.none:
        return lambda matrix, start, stop, tiles, logs: matrix
    return lambda matrix, start, stop, tiles, logs: _stage(matrix, start, stop, tiles, logs)
