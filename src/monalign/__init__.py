"""Align text with speech: monotonic alignment search and its relatives, for NumPy and torch."""

from monalign.alignment import Alignment, search
from monalign.durations import average, durations_to_path, expand
from monalign.kernels.status import AlignmentError
from monalign.priors import beta_binomial_prior
from monalign.scorers import distance_scores, gaussian_scores
from monalign.sums import forward_sum, posteriors

__version__ = "0.1.0"

__all__ = [
    "Alignment",
    "AlignmentError",
    "average",
    "beta_binomial_prior",
    "distance_scores",
    "durations_to_path",
    "expand",
    "forward_sum",
    "gaussian_scores",
    "posteriors",
    "search",
]
