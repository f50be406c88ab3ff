"""The arithmetic of the recurrence, on a row of tokens.

A value is a log score, held as a float and a remainder. The search uses only the float. The sum
keeps what rounding drops in the remainder, so it stays exact on sharp scores and long items
without float64, which most cards run slowly.
"""

import triton
import triton.language as tl
from triton.language import tensor

NEVER = tl.constexpr(float("-inf"))


@triton.jit
def merge(
    staying: tensor,
    staying_rest: tensor,
    entering: tensor,
    entering_rest: tensor,
    advance: tensor,
    SUM: tl.constexpr,
) -> tuple[tensor, tensor, tensor]:
    """The merged value, and the choice: whether the best path entered, or the share that did."""
    if SUM:
        lead = (entering - staying) + (entering_rest - staying_rest)
        lead = tl.where(entering == NEVER, NEVER, lead)
        enters = lead > 0
        ratio = tl.exp(-tl.abs(lead))
        rest = tl.where(enters, entering_rest, staying_rest) + tl.log(1 + ratio)
        choice = tl.where(enters, 1, ratio) / (1 + ratio)
    else:
        enters = (entering > staying) | (advance & (entering == staying))
        rest, choice = staying_rest, enters.to(tl.int32)
    return tl.where(enters, entering, staying), rest, choice


@triton.jit
def extend(value: tensor, rest: tensor, scores: tensor, SUM: tl.constexpr) -> tuple[tensor, tensor]:
    """The value after one more frame; for the sum, by Knuth's two-sum."""
    total = value + scores
    if SUM:
        added = total - value
        rest += (value - (total - added)) + (scores - added)
        rest = tl.where(total > NEVER, rest, 0)
        rounded = total + rest
        rest = tl.where(total > NEVER, rest - (rounded - total), 0)
        total = rounded
    return total, rest


@triton.jit
def neighbours(row: tensor, STEP: tl.constexpr, outside: tensor) -> tensor:
    """The row as seen from STEP tokens away, with `outside` beyond its ends.

    This is the only exchange between threads; Triton puts its own barriers around it.
    """
    sources = tl.arange(0, row.shape[0]) + STEP
    moved = tl.gather(row, sources & (row.shape[0] - 1), 0)
    return tl.where((sources >= 0) & (sources < row.shape[0]), moved, outside)


@triton.jit
def previous(
    value: tensor, rest: tensor, outside: tensor, SUM: tl.constexpr
) -> tuple[tensor, tensor]:
    """Each token's predecessor's value."""
    if SUM and value.dtype == tl.float32:  # Both halves in one exchange.
        high = value.to(tl.uint32, bitcast=True).to(tl.uint64) << 32
        first = outside.to(tl.uint32, bitcast=True).to(tl.uint64) << 32
        both = neighbours(high | rest.to(tl.uint32, bitcast=True).to(tl.uint64), -1, first)
        value = (both >> 32).to(tl.uint32).to(tl.float32, bitcast=True)
        rest = both.to(tl.uint32).to(tl.float32, bitcast=True)
    else:
        value = neighbours(value, -1, outside)
        if SUM:
            rest = neighbours(rest, -1, 0)
    return value, rest
