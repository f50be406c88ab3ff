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

TILE_FRAMES = 128

Tiles: TypeAlias = tuple[Array, Array, Array]


def is_direct(scores: Array) -> bool:
    """Whether a kernel can use the rows of `scores` where they lie."""
    return scores.itemsize > 2 and scores.strides[2] == scores.itemsize


@inline
def _new_tiles(scores: Array, like: Array, staged: bool) -> Tiles:
    # The odd width keeps the rows out of each other's cache sets.
    tile = scratch(TILE_FRAMES, padded(scores.shape[2]) | LANES, like.dtype)
    return tile, scratch(LANES, TILE_FRAMES, like.dtype), scratch(1, LANES, scores.dtype)


@inline
def _read(matrix: Array, row: int, column: int, count: int, spare: Array) -> Vector:
    """`count` values of a row, or the first 16; the other lanes hold anything."""
    if matrix.strides[1] != matrix.itemsize:
        for lane in range(count if count < LANES else LANES):
            spare[0, lane] = matrix[row, column + lane]
        return decode(load(spare, (0, 0)))
    return decode(load_masked(matrix, (row, column), below(count), 1))


@inline
def _copy(
    matrix: Array, start: int, stop: int, out: Array, spare: Array, logs: bool | None
) -> None:
    """The columns from `start` to `stop` as floats."""
    whole = stop & -LANES if matrix.strides[1] == matrix.itemsize else start
    for row in range(len(matrix)):
        for column in range(start, whole, LANES):
            prefetch(matrix, (row + ROWS_AHEAD, column))
            values = decode(load(matrix, (row, column)))
            store(out, (row, column), values if logs is None else log(values))
        for column in range(whole, stop, LANES):
            values = _read(matrix, row, column, stop - column, spare)
            store(out, (row, column), values if logs is None else log(values))


@inline
def _stage(matrix: Array, start: int, stop: int, tiles: Tiles, logs: bool | None) -> Array:
    tile, block, spare = tiles
    frames, tokens = matrix.shape
    start &= -LANES
    if matrix.strides[0] == matrix.itemsize and matrix.strides[1] != matrix.itemsize:
        for token in range(start, stop, LANES):
            _copy(matrix.T[token : token + LANES], 0, frames, block, spare, logs)
            for frame in range(0, frames, LANES):
                store_transposed(tile, (frame, token), block, frame)
    else:
        _copy(matrix, start, min((stop + LANES - 1) & -LANES, tokens), tile, spare, logs)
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
