"""The best path through a matrix of scores."""

from dataclasses import dataclass
from typing import Any, Literal

from monalign import _arguments
from monalign._arguments import Invalid, Lengths
from monalign.durations import durations_to_path, frame_tokens
from monalign.kernels import backend
from monalign.kernels.arrays import Array

_ADVANCES = {"stay": False, "advance": True}


@dataclass(eq=False)
class Alignment:
    """The result of `search`. For a single matrix of scores, nothing has a batch axis.

    Attributes
    ----------
    durations : int64 [batch, tokens]
        Each row sums to its item's frames; to 0 for a skipped item.
    score : [batch]
        The total along the path, without a gradient; -inf for a skipped item.
    frames : int
        The size of the scores' frame axis.
    """

    durations: Array
    score: Array
    frames: int

    @property
    def valid(self) -> Array:
        """bool [batch]: whether each item has a path."""
        return self.score > -float("inf")

    def path(self, dtype: Any = None) -> Array:
        """0/1 [batch, frames, tokens], in float32 unless `dtype` is given."""
        return durations_to_path(self.durations, frames=self.frames, dtype=dtype)

    def frame_tokens(self) -> Array:
        """int64 [batch, frames]: each frame's token, and -1 in the padding."""
        return frame_tokens(self.durations, self.frames)


def search(
    scores: Array,
    *,
    frame_lengths: Lengths = None,
    token_lengths: Lengths = None,
    optional: Array = None,
    invalid: Invalid = "raise",
    ties: Literal["stay", "advance"] = "stay",
) -> Alignment:
    """Find the monotonic path with the highest total score (Glow-TTS, arXiv 2005.11129).

    A path starts at the first token, ends at the last, and at each frame stays or moves on:

        best[t, n] = scores[t, n] + max(best[t - 1, n], best[t - 1, n - 1])

    Parameters
    ----------
    scores : [batch, frames, tokens] or [frames, tokens]
        Additive (log domain), higher is better; -inf forbids a cell. Any strides work.
    frame_lengths, token_lengths : integers [batch], optional
        Each item's size. What the padding holds changes nothing.
    optional : bool [batch, tokens], optional
        The tokens that may take no frames.
    invalid : "raise" or "skip"
        What to do with an item that has no path, or has NaN or +inf within a path's reach.
    ties : "stay" or "advance"
        Among best paths, the greatest or the least durations, read from the last token.

    Raises
    ------
    AlignmentError
        For an item with no path, unless `invalid` is "skip".

    Examples
    --------
    >>> import numpy as np, monalign
    >>> scores = np.log([[0.9, 0.1], [0.7, 0.3], [0.2, 0.8]])
    >>> monalign.search(scores).durations
    array([2, 1])
    >>> monalign.search(np.zeros((6, 3)), ties="advance").durations
    array([4, 1, 1])
    """
    lattice = _arguments.lattice(scores, frame_lengths, token_lengths, optional)
    rules = _arguments.choice("ties", ties, _ADVANCES), _arguments.tolerated(invalid)
    durations, totals, _ = backend(scores).best_path(*lattice, *rules)
    if scores.ndim == 2:
        durations, totals = durations[0], totals[0]
    return Alignment(durations, totals, scores.shape[-2])
