"""Kernels over each token's span of frames. Durations have been checked by `longest`."""

from typing import Any

import numpy as np

from monalign.kernels.cpu import pool
from monalign.kernels.cpu.compiling import inline, kernel
from monalign.kernels.cpu.floats import BFLOAT16
from monalign.kernels.cpu.lattice import Array, clear

# What the sum over a span is divided by: 1, its frames, or its non-zero frames.
SUM, MEAN, NONZERO_MEAN = range(3)

_INTEGERS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
_BFLOAT16_ONE = 0x3F80


@kernel
def longest(durations: Array, whole: Array) -> tuple[int, int]:
    """Copy `durations` into the integers `whole`; return the longest item and its frames.

    An item with a negative or fractional duration is returned at once, with -1 frames.
    """
    longest_item = most = 0
    for item in range(durations.shape[0]):
        frames, valid = 0, True
        for token in range(durations.shape[1]):
            duration = durations[item, token]
            whole[item, token] = duration if 0 <= duration < 2**40 else -1
            valid &= (duration >= 0) & (whole[item, token] == duration)
            frames += whole[item, token]
        if not valid:
            return item, -1
        if frames > most:
            longest_item, most = item, frames
    return longest_item, most


@kernel
def mask_lengths(mask: Array, frame_lengths: Array, token_lengths: Array) -> None:
    """Count each mask's first column and row; negate the counts if its first cell is off."""
    for item in range(mask.shape[0] if mask.size else 0):
        frames = tokens = 0
        for frame in range(mask.shape[1]):
            frames += mask[item, frame, 0] != 0
        for token in range(mask.shape[2]):
            tokens += mask[item, 0, token] != 0
        sign = 1 if mask[item, 0, 0] != 0 else -1
        frame_lengths[item], token_lengths[item] = sign * frames, sign * tokens


@kernel
def _paint(
    counter: Array, durations: Array, one: Array, frame_step: int, token_step: int, memory: Array
) -> None:
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(memory):
            return
        cells = memory[item]
        clear(cells)
        frame = 0
        for token in range(durations.shape[1]):
            for _ in range(durations[item, token]):
                cells[frame * frame_step + token * token_step] = one[0]
                frame += 1


def paint(durations: Array, frames: int, dtype: Any, tokens_first: bool) -> Array:
    """The 0/1 path."""
    batch, tokens = durations.shape
    path = np.empty((batch, tokens, frames) if tokens_first else (batch, frames, tokens), dtype)
    bits = _INTEGERS[path.itemsize]  # One kernel for all the types of a size.
    one = np.array([_BFLOAT16_ONE if path.dtype == BFLOAT16 else 1], dtype).view(bits)
    steps = (1, frames) if tokens_first else (tokens, 1)
    memory = path.view(bits).reshape(batch, frames * tokens)
    pool.run(_paint, batch, path.size, durations, one, *steps, memory)
    return path


@kernel
def _repeat(counter: Array, values: Array, durations: Array, out: Array) -> None:
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(out):
            return
        frame = 0
        for token in range(durations.shape[1]):
            source = values[item, token]
            for _ in range(durations[item, token]):
                target = out[item, frame]
                for channel in range(len(source)):
                    target[channel] = source[channel]
                frame += 1
        clear(out[item, frame:])


def repeat(values: Array, durations: Array, frames: int) -> Array:
    """[batch, tokens, channels] to [batch, frames, channels], with zeros as padding."""
    out = np.empty((len(values), frames, values.shape[2]), values.dtype)
    pool.run(_repeat, len(out), out.size, np.ascontiguousarray(values), durations, out)
    return out


@inline
def _divisor(rule: int, duration: int, nonzero: int) -> int:
    return 1 if rule == SUM else max(duration if rule == MEAN else nonzero, 1)


@kernel
def _pool_spans(
    counter: Array, values: Array, durations: Array, rule: int, out: Array, divisors: Array
) -> None:
    channels = values.shape[2]
    sums, counts = np.empty(channels), np.empty(channels, np.int64)
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(out):
            return
        stop = 0
        for token in range(durations.shape[1]):
            start, stop = stop, stop + durations[item, token]
            if channels == 1:  # Pitch and energy, whose sums can stay in registers.
                total, count = 0.0, 0
                for frame in range(start, stop):
                    total += values[item, np.uint64(frame), 0]
                    count += values[item, np.uint64(frame), 0] != 0
                sums[0], counts[0] = total, count
            else:
                for channel in range(channels):
                    sums[channel] = counts[channel] = 0
                for frame in range(start, stop):
                    for channel in range(channels):
                        sums[channel] += values[item, frame, channel]
                        counts[channel] += values[item, frame, channel] != 0
            for channel in range(channels):
                divisor = _divisor(rule, stop - start, counts[channel])
                out[item, token, channel] = sums[channel] / divisor
                if channel < divisors.shape[2]:
                    divisors[item, token, channel] = divisor


def pool_spans(values: Array, durations: Array, rule: int) -> tuple[Array, Array]:
    """[batch, frames, channels] to [batch, tokens, channels], and what each sum was divided by."""
    out = np.empty((*durations.shape, values.shape[2]), values.dtype)
    divisors = np.empty(out.shape if rule == NONZERO_MEAN else (*durations.shape, 1), values.dtype)
    values = np.ascontiguousarray(values)
    pool.run(_pool_spans, len(out), values.size, values, durations, rule, out, divisors)
    return out, divisors


@kernel
def clip(
    durations: Array, frame_lengths: Array, token_lengths: Array, frames: int, whole: Array
) -> bool:
    """Truncate durations into `whole`, zeros, and cut them off at each item's lengths.

    False for lengths that do not fit.
    """
    for item in range(len(durations)):
        left = frame_lengths[item]
        if not (0 <= left <= frames and 0 <= token_lengths[item] <= durations.shape[1]):
            return False
        for token in range(token_lengths[item]):
            duration = durations[item, token]
            whole[item, token] = taken = (
                min(np.int64(duration), left) if 0 < duration < 2**40 else 0
            )
            left -= taken
    return True
