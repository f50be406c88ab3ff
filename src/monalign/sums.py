"""The sum over all paths through a matrix of scores."""

import math

from monalign import _arguments
from monalign._arguments import Invalid, Lengths
from monalign.kernels import backend
from monalign.kernels.arrays import Array


def _sum(
    scores: Array,
    lattice: tuple[Array, ...],
    blank: float | None,
    invalid: Invalid,
    with_posteriors: bool,
) -> Array:
    if blank is not None and not blank < math.inf:
        raise ValueError(f"blank must be a log score below infinity, not {blank}.")
    rules = None if blank is None else float(blank), _arguments.tolerated(invalid)
    totals, posteriors = backend(scores).path_sum(*lattice, *rules, with_posteriors)
    result = posteriors if with_posteriors else totals
    return result if scores.ndim == 3 else result[0]


def forward_sum(
    scores: Array,
    *,
    frame_lengths: Lengths = None,
    token_lengths: Lengths = None,
    optional: Array = None,
    blank: float | None = None,
    invalid: Invalid = "raise",
) -> Array:
    """The log of the sum over all paths of exp(the path's total): [batch].

        total[t, n] = scores[t, n] + logaddexp(total[t - 1, n], total[t - 1, n - 1])

    Its gradient is `posteriors`, whether or not the scores are normalised. An item with NaN or
    +inf within a path's reach gets NaN, as does its gradient; a skipped item gets -inf and zeros.

    Parameters
    ----------
    scores, frame_lengths, token_lengths, optional, invalid
        As for `search`.
    blank : float, optional
        The log score of a CTC blank: an optional state before, between and after the tokens.

    Examples
    --------
    >>> import numpy as np, monalign
    >>> round(float(np.exp(monalign.forward_sum(np.zeros((6, 3))))))  # The number of paths.
    10
    """
    lattice = _arguments.lattice(scores, frame_lengths, token_lengths, optional)
    return _sum(scores, lattice, blank, invalid, with_posteriors=False)


def posteriors(
    scores: Array,
    *,
    frame_lengths: Lengths = None,
    token_lengths: Lengths = None,
    optional: Array = None,
    blank: float | None = None,
    invalid: Invalid = "raise",
) -> Array:
    """The probability that the path goes through each cell: [batch, frames, tokens].

    The arguments are those of `forward_sum`. Each frame sums to 1, less the blank's share, and
    the padding holds 0. The result has no gradient.

    Examples
    --------
    >>> import numpy as np, monalign
    >>> monalign.posteriors(np.zeros((3, 2)))
    array([[1. , 0. ],
           [0.5, 0.5],
           [0. , 1. ]])
    """
    lattice = _arguments.lattice(scores, frame_lengths, token_lengths, optional)
    return _sum(scores, lattice, blank, invalid, with_posteriors=True)
