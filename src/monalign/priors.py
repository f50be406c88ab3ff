"""A prior that favours paths near the diagonal."""

import numpy as np

from monalign import _arguments
from monalign._arguments import Lengths
from monalign.kernels import backend
from monalign.kernels.arrays import Array, namespace


def beta_binomial_prior(
    *,
    frame_lengths: Lengths = None,
    token_lengths: Lengths = None,
    frames: int | None = None,
    tokens: int | None = None,
    scale: float = 1.0,
) -> Array:
    """Log probabilities of each token at each frame (arXiv 2108.10447): [batch, frames, tokens].

    For T frames and N tokens, frame t (from 1) has a beta-binomial distribution of N - 1 trials,
    with a = scale * t and b = scale * (T + 1 - t). Each frame sums to 1. Padded tokens hold -inf,
    and the rest of a padded frame 0.

    Parameters
    ----------
    frame_lengths, token_lengths : integers [batch], or ints for a single matrix
        Tensors give a tensor on their device; anything else gives a NumPy array. Both are float32.
    frames, tokens : int, optional
        The padded sizes. They default to the greatest lengths, and the lengths to them.
    scale : float
        Smaller is wider.

    Examples
    --------
    >>> import numpy as np, monalign
    >>> np.exp(monalign.beta_binomial_prior(frame_lengths=3, token_lengths=2)).round(2)
    array([[0.75, 0.25],
           [0.5 , 0.5 ],
           [0.25, 0.75]], dtype=float32)
    """
    if (frame_lengths is None and frames is None) or (token_lengths is None and tokens is None):
        raise TypeError("give frame_lengths or frames, and token_lengths or tokens.")
    given = [each for each in (frame_lengths, token_lengths) if each is not None]
    tensors = [each for each in given if hasattr(each, "is_cpu")]
    like = tensors[0] if tensors else np.asarray(given[0] if given else frames)
    batch = like.reshape(-1)
    rows, columns = _arguments.both_lengths(batch, frame_lengths, token_lengths)
    rows = namespace(batch).full_like(batch, frames) if rows is None else rows
    columns = namespace(batch).full_like(batch, tokens) if columns is None else columns
    if tensors:
        rows = rows.to(like.device)
    prior = backend(batch).log_prior(
        rows, columns, frames, tokens, _arguments.positive("scale", scale), 0
    )
    return prior if like.ndim else prior[0]
