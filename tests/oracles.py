"""Slow, plain references that share no code or method with the kernels."""

import itertools
import math

import numpy as np


def all_durations(frames, optional):
    """Every way to share the frames among the tokens."""
    choices = [range(0 if may_skip else 1, frames + 1) for may_skip in optional]
    return [each for each in itertools.product(*choices) if sum(each) == frames]


def one_hot(durations):
    return np.repeat(np.eye(len(durations), dtype=bool), durations, axis=0)


def enumerated_search(scores, optional, ties):
    """The best durations and their total, or None. For whole scores, whose sums are exact."""
    totals = {each: scores[one_hot(each)].sum() for each in all_durations(len(scores), optional)}
    best = max(totals.values(), default=-math.inf)
    if best == -math.inf:
        return None
    winners = [each for each, total in totals.items() if total == best]
    return (max if ties == "stay" else min)(winners, key=lambda each: each[::-1]), best


def enumerated_sum(scores, optional):
    """The log of the sum over paths, and the posteriors."""
    paths = [one_hot(each) for each in all_durations(len(scores), optional)]
    totals = np.array([scores[path].sum() for path in paths] + [-math.inf])
    total = np.logaddexp.reduce(totals)
    posteriors = np.zeros(scores.shape)
    if total > -math.inf:
        for path, path_total in zip(paths, totals[:-1], strict=True):
            posteriors += path * math.exp(path_total - total)
    return total, posteriors


def _sources(token, optional):
    """The tokens from which one step reaches `token`, nearest first; -1 is the start."""
    sources = [token, token - 1]
    while sources[-1] >= 0 and optional[sources[-1]]:
        sources.append(sources[-1] - 1)
    return sources


def _source_table(optional):
    """`_sources` for each token and one past the last, plus 1, padded with an impossible token."""
    lists = [_sources(token, optional) for token in range(len(optional) + 1)]
    table = np.full((len(lists), max(map(len, lists))), len(optional) + 1)
    for row, sources in zip(table, lists, strict=True):
        row[: len(sources)] = np.add(sources, 1)
    return table


def _forward(scores, optional, combine):
    """Row t + 1 holds the start, the tokens after frame t, and the impossible token."""
    table = _source_table(optional)
    rows = np.full((len(scores) + 1, len(optional) + 2), -np.inf, scores.dtype)
    rows[0, 0] = 0
    for frame, row in enumerate(scores):
        rows[frame + 1, 1:-1] = combine.reduce(rows[frame, table[:-1]], axis=1) + row
    return rows, table


def naive_search(scores, optional, ties):
    """Durations and total by a full table, in the type of `scores`."""
    rows, table = _forward(scores, optional, np.maximum)
    durations, token = np.zeros(len(optional), int), len(optional)
    total = rows[-1, table[-1]].max()
    for row in rows[:0:-1]:
        values = row[table[token]]
        winners = table[token][values == values.max()]
        token = winners[0 if ties == "stay" else -1] - 1
        durations[token] += 1
    return durations, total


def naive_sum(scores, optional):
    """The total and the posteriors by forward and backward tables in float64."""
    scores = scores.astype(np.float64)
    forward, table = _forward(scores, optional, np.logaddexp)
    backward = _forward(scores[::-1, ::-1], optional[::-1], np.logaddexp)[0]
    total = np.logaddexp.reduce(forward[-1, table[-1]])
    twice = forward[1:, 1:-1] + backward[1:, 1:-1][::-1, ::-1]
    return total, np.exp(twice - np.where(scores > -np.inf, scores, 0) - total)


def with_blanks(scores, optional, blank):
    """The same lattice with an optional blank around each token, spelled out."""
    wide = np.full((len(scores), 2 * len(optional) + 1), blank, np.float64)
    flags = np.ones(wide.shape[1], bool)
    wide[:, 1::2], flags[1::2] = scores, optional
    return wide, flags


def beta_binomial(successes, trials, a, b):
    """Log probabilities, by the definition."""
    log_gamma = np.vectorize(math.lgamma)

    def log_beta(x, y):
        return log_gamma(x) + log_gamma(y) - log_gamma(x + y)

    ways = np.log([float(math.comb(int(trials), int(each))) for each in successes])
    return ways + log_beta(successes + a, trials - successes + b) - log_beta(a, b)


def distances(frames, tokens):
    return np.linalg.norm(np.subtract(frames[:, None], tokens, dtype=float), axis=2)


def log_densities(frames, means, stds=1.0):
    offsets = np.subtract(frames[:, None], means, dtype=float) / stds
    return (-0.5 * offsets**2 - np.log(stds * math.sqrt(2 * math.pi))).sum(2)
