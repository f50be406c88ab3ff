"""The cells of one item that a path can reach, and the working memory for them.

One more frame and one more token close the lattice: every path ends in that corner cell, which
scores 0. So optional tokens at the end need no rule of their own.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from monalign.kernels.cpu.compiling import inline
from monalign.kernels.cpu.lanes import LANES
from monalign.kernels.status import BAD_LENGTH, NO_TOKENS, OK, TOO_FEW_FRAMES

Array: TypeAlias = NDArray[Any]


class Lattice(NamedTuple):
    frames: int
    tokens: int
    needed: int  # How many tokens need a frame.
    depth: int  # The longest run of optional tokens within a vector.
    closing_from: int  # The first frame that touches the closing token.


@register_jitable  # type: ignore[untyped-decorator]
def padded(tokens: int) -> int:
    """The whole vectors that hold `tokens` and the closing token."""
    return (tokens + LANES) & -LANES


@inline
def scratch(rows: int, width: int, dtype: Any) -> Array:
    """Uninitialised rows, the first on a cache line's edge."""
    memory = np.empty(rows * width + 64, dtype)
    start = (-np.int64(memory.ctypes.data) & 63) // memory.itemsize
    return memory[start : start + rows * width].reshape(rows, width)


@inline
def clear(cells: Array) -> None:
    """Zero a contiguous array. In a kernel, the threads share this work."""
    flat = cells.reshape(cells.size)
    for cell in range(len(flat)):
        flat[cell] = 0


def result_type(scores: Array) -> type[np.floating[Any]]:
    return np.float64 if scores.itemsize == 8 else np.float32


def padded_flags(optional: Array) -> Array:
    """`optional` with room to load a whole vector at the closing token."""
    flags = np.zeros((optional.shape[0], optional.shape[1] + LANES), np.int32)
    flags[:, :-LANES] = optional
    return flags


@inline
def lay_out(
    scores: Array,
    optional: Array | None,
    item: int,
    frames: int,
    tokens: int,
    required: Array,
    has_blanks: bool,
) -> tuple[Lattice, int]:
    """List the tokens that need a frame in `required`; return the lattice and its status."""
    if frames < 0 or frames > scores.shape[1] or tokens < 0 or tokens > scores.shape[2]:
        return Lattice(0, 0, 0, 0, 0), BAD_LENGTH
    needed = depth = run = 0
    for token in range(tokens):
        skippable = False
        if optional is not None:
            skippable = optional[item, token]
        required[needed] = token
        needed += 1 - skippable
        run = (run + 1) * skippable
        depth = run if depth < run <= LANES else depth
    required[needed] = tokens
    lattice = Lattice(frames, tokens, needed, depth, needed if has_blanks else frames)
    return lattice, NO_TOKENS if tokens == 0 else TOO_FEW_FRAMES if needed > frames else OK


@inline
def band(lattice: Lattice, required: Array, frame: int) -> tuple[int, int]:
    """The range of real tokens that a path can be in at `frame`."""
    overdue = lattice.needed - (lattice.frames - frame)
    start = required[np.uint64(overdue)] if overdue >= 0 else 0
    return start, required[np.uint64(frame)] + 1 if frame < lattice.needed else lattice.tokens


@inline
def vectors(lattice: Lattice, required: Array, frame: int) -> tuple[int, int]:
    """The range of tokens, from a vector's edge, that the step into `frame` touches."""
    start = band(lattice, required, frame - 1)[0] & -LANES
    return start, band(lattice, required, frame)[1] + (frame >= lattice.closing_from)
