"""Scores for every frame against every token, without a [frames, tokens, channels] array.

Padded tokens score -inf, so a softmax over tokens leaves them out; the rest of a padded frame
scores 0, so that softmax stays finite.
"""

import numpy as np

from monalign import _arguments
from monalign._arguments import Lengths
from monalign.kernels import backend, pairwise
from monalign.kernels.arrays import Array


def _score(
    frames: Array,
    tokens: Array,
    log_stds: Array,
    frame_lengths: Lengths,
    token_lengths: Lengths,
    kind: int,
) -> Array:
    points = _arguments.batched_floats("frames", frames, "frames, channels")
    means = _arguments.batched_floats("the tokens", tokens, "tokens, channels")
    if isinstance(frames, np.ndarray) != isinstance(tokens, np.ndarray):
        raise TypeError("frames and tokens must both be NumPy arrays, or both torch tensors.")
    if (points.shape[0], points.shape[2]) != (means.shape[0], means.shape[2]):
        raise ValueError(
            f"frames {list(frames.shape)} and tokens {list(tokens.shape)} must agree in batch and "
            "channels. Channels come last: for [batch, channels, length], pass .mT."
        )
    if log_stds is not None:
        log_stds = _arguments.batched_floats("log_stds", log_stds, "tokens, channels")
        if log_stds.shape != means.shape:
            raise ValueError(
                f"log_stds must be {list(means.shape)}, like means, not {list(log_stds.shape)}."
            )
    lengths = _arguments.both_lengths(points, frame_lengths, token_lengths)
    scores = backend(frames).pair_scores(points, means, log_stds, *lengths, kind)
    return scores if frames.ndim == 3 else scores[0]


def gaussian_scores(
    frames: Array,
    means: Array,
    log_stds: Array = None,
    *,
    frame_lengths: Lengths = None,
    token_lengths: Lengths = None,
) -> Array:
    """Each frame's log density under each token's diagonal Gaussian (Glow-TTS, VITS, Matcha).

    Parameters
    ----------
    frames : [batch, frames, channels]
    means, log_stds : [batch, tokens, channels]
        Without `log_stds`, every standard deviation is 1.

    Returns
    -------
    [batch, frames, tokens], differentiable. Padded tokens hold -inf.

    Examples
    --------
    >>> import numpy as np, monalign
    >>> monalign.gaussian_scores(np.array([[0.0], [2.0]]), np.array([[0.0]])).round(3)
    array([[-0.919],
           [-2.919]])
    """
    return _score(frames, means, log_stds, frame_lengths, token_lengths, pairwise.GAUSSIAN)


def distance_scores(
    frames: Array,
    tokens: Array,
    *,
    frame_lengths: Lengths = None,
    token_lengths: Lengths = None,
    squared: bool = False,
) -> Array:
    """Minus the Euclidean distance (JETS), or minus its square (FastPitch, RAD-TTS).

    Parameters
    ----------
    frames : [batch, frames, channels]
    tokens : [batch, tokens, channels]

    Returns
    -------
    [batch, frames, tokens], differentiable, also at a distance of 0. Padded tokens hold -inf.

    Examples
    --------
    >>> import numpy as np, monalign
    >>> monalign.distance_scores(np.array([[3.0, 4.0]]), np.array([[0.0, 0.0], [3.0, 2.0]]))
    array([[-5., -2.]])
    """
    kind = pairwise.SQUARED_DISTANCE if squared else pairwise.DISTANCE
    return _score(frames, tokens, None, frame_lengths, token_lengths, kind)
