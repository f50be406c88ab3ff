"""Kernels over each token's span of frames. Durations have been checked by `longest`."""

import numpy as np

from monalign.kernels.cpu import pool
from monalign.kernels.cpu.compiling import kernel
from monalign.kernels.cpu.lattice import Array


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
def _paint(counter: Array, durations: Array, one: Array, path: Array) -> None:
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(path):
            return
        frame = 0
        for token in range(durations.shape[1]):
            for _ in range(durations[item, token]):
                path[item, frame, token] = one[0]
                frame += 1


def paint(durations: Array, one: Array, path: Array) -> None:
    """Write `one` along each path, into zeros. Threads share the cost of fresh pages."""
    pool.run(_paint, len(path), path.size // 2, durations, one, path)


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


def repeat(values: Array, durations: Array, frames: int) -> Array:
    """[batch, tokens, channels] to [batch, frames, channels], with zeros as padding."""
    out = np.zeros((len(values), frames, values.shape[2]), values.dtype)
    pool.run(_repeat, len(out), out.size, np.ascontiguousarray(values), durations, out)
    return out


@kernel
def _add_up(counter: Array, values: Array, durations: Array, out: Array) -> None:
    sums = np.empty(values.shape[2], np.float64)
    item = -1
    while True:
        item = pool.next_item(counter, item)
        if item >= len(out):
            return
        frame = 0
        for token in range(durations.shape[1]):
            sums[:] = 0
            for _ in range(durations[item, token]):
                source = values[item, frame]
                for channel in range(len(sums)):
                    sums[channel] += source[channel]
                frame += 1
            target = out[item, token]
            for channel in range(len(sums)):
                target[channel] = sums[channel]


def add_up(values: Array, durations: Array) -> Array:
    """[batch, frames, channels] to each token's sum, [batch, tokens, channels]."""
    out = np.empty((*durations.shape, values.shape[2]), values.dtype)
    pool.run(_add_up, len(out), values.size, np.ascontiguousarray(values), durations, out)
    return out


@kernel
def clipped_means(
    durations: Array, values: Array, frame_lengths: Array, token_lengths: Array, out: Array
) -> bool:
    """Each token's mean, with durations truncated and cut off at the item's lengths.

    False, at once, for lengths that do not fit. A NaN duration gives a NaN mean.
    """
    # Differences of running sums have no branch that depends on a duration.
    sums = np.zeros(values.shape[1] + 1)
    for item in range(len(out)):
        frames, tokens = frame_lengths[item], token_lengths[item]
        if not (0 <= frames <= values.shape[1] and 0 <= tokens <= durations.shape[1]):
            return False
        total, start = 0.0, 0
        for frame in range(frames):
            total += values[item, frame]
            sums[frame + 1] = total
        for token in range(tokens):
            duration = durations[item, token]
            stop = min(start + np.int64(duration), frames) if duration > 0 else start
            mass = sums[np.uint64(stop)] - sums[np.uint64(start)]
            if not abs(total) < np.inf:  # Keep a bad frame to its own token.
                mass = 0.0
                for frame in range(start, stop):
                    mass += values[item, frame]
            out[item, token] = mass / max(stop - start, 1) if duration == duration else duration
            start = stop
    return True
