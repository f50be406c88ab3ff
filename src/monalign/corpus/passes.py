"""Learning the acoustics from a flat start, by forward-backward passes.

At first a unit's states share one mean and the scores weigh little, so every alignment near the
diagonal counts. The weight then rises, the states part, and pauses are settled.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from monalign.corpus.acoustics import WEIGHT, Acoustics
from monalign.corpus.chain import PAUSE, UNKNOWN, Chain, Flags, Route
from monalign.corpus.features import CHANNELS, Floats

PASSES, _TIED_PASSES = 26, 6
_FIRST_WEIGHT, _RISING_PASSES = 0.04, 18
_PASSES_BETWEEN_PAUSE_SEARCHES = 4
# How many frames' worth of belief pulls a centre to that of all speech, and a state to its centre.
_CENTRE_PULL, _STATE_PULL = 5, 50
_SPEECH_COMPONENTS = 128
_QUIET_SHARE = 0.05


@dataclass
class Example:
    features: Floats
    chain: Chain
    pauses: Flags
    route: Route


class _Counts(NamedTuple):
    """For each unit of each route: the frames in its states, and the sums of their features."""

    units: np.ndarray
    neighbours: np.ndarray
    frames: np.ndarray
    sums: np.ndarray


def _count(acoustics: Acoustics, example: Example, weight: float) -> _Counts:
    route = example.route
    frames, sums = acoustics.sums(example.features, route, example.features, weight)
    return _Counts(route.units, route.neighbours, frames, sums)


def _by_unit(units: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    members = sparse.csr_array(
        (np.ones(len(units)), (units, np.arange(len(units)))), (count, len(units))
    )
    return np.asarray(members @ values.reshape(len(units), -1)).reshape(count, *values.shape[1:])


def _leans(acoustics: Acoustics, counts: _Counts) -> np.ndarray:
    """Weighted least squares for the first states, and for the last."""
    steps, leans = acoustics.toward(counts.units, counts.neighbours).astype(float), []
    for side in (0, -1):
        frames = counts.frames[:, side, None]
        residuals = counts.sums[:, side] - frames * acoustics.centres[counts.units]
        normal = steps[:, side].T @ (frames * steps[:, side]) + 10 * np.eye(CHANNELS + 1)
        leans.append(np.linalg.solve(normal, steps[:, side].T @ residuals))
    return np.array(leans, np.float32)


def _estimate(before: Acoustics, counts: _Counts, scatter: np.ndarray, tied: bool) -> Acoustics:
    """The acoustics that fit these counts. `scatter` is the sum of all frames' outer products."""
    size = len(before.centres)
    frames, sums = (_by_unit(counts.units, each, size) for each in (counts.frames, counts.sums))
    usual = np.zeros((size, CHANNELS))
    usual[PAUSE] = before.centres[PAUSE]
    inner = slice(None) if tied else slice(1, -1)
    centres = sums[:, inner].sum(1) + _CENTRE_PULL * usual
    centres /= frames[:, inner].sum(1)[:, None] + _CENTRE_PULL
    centres[UNKNOWN] = 0
    after = replace(before, centres=centres.astype(np.float32))
    offsets = np.zeros_like(sums)
    if not tied:
        after = replace(after, offsets=np.zeros_like(after.offsets), leans=_leans(after, counts))
        residuals = counts.sums - counts.frames[:, :, None] * after.means(
            counts.units, counts.neighbours
        )
        offsets = _by_unit(counts.units, residuals, size) / (frames[:, :, None] + _STATE_PULL)
        visits = np.bincount(counts.units, minlength=size)[:, None]
        typical = frames[UNKNOWN + 1 :].sum(0) / visits[UNKNOWN + 1 :].sum()
        lengths = np.maximum((frames + typical) / (visits + 1), 1.05)
        stays = np.log1p(-1 / lengths).astype(np.float32)
        after = replace(after, offsets=offsets.astype(np.float32), stays=stays)

    means = after.means(counts.units, counts.neighbours).reshape(-1, CHANNELS).astype(float)
    explained = means.T @ (
        counts.sums.reshape(-1, CHANNELS) - 0.5 * counts.frames.reshape(-1, 1) * means
    )
    covariance = (scatter - explained - explained.T) / frames.sum() + 1e-4 * np.eye(CHANNELS)

    spoken = frames[UNKNOWN + 1 :].ravel()
    common = np.argsort(-spoken, kind="stable")[:_SPEECH_COMPONENTS]
    components = (centres[:, None] + offsets)[UNKNOWN + 1 :].reshape(-1, CHANNELS)[common]
    return replace(
        after,
        precision=np.linalg.inv(covariance).astype(np.float32),
        speech_means=components.astype(np.float32),
        speech_log_weights=np.log(spoken[common] / spoken[common].sum() + 1e-9).astype(np.float32),
    )


def _flat_start(examples: Sequence[Example], units: int, states: int) -> Acoustics:
    """Every sound is the mean of all speech, and a pause is the mean of the quietest frames."""

    def zeros(*shape: int) -> Floats:
        return np.zeros(shape, np.float32)

    centres = zeros(units, CHANNELS)
    quiet = [
        each.features[each.features[:, 0] <= np.quantile(each.features[:, 0], _QUIET_SHARE)]
        for each in examples
    ]
    centres[PAUSE] = np.concatenate(quiet).mean(0)
    return Acoustics(
        centres=centres,
        offsets=zeros(units, states, CHANNELS),
        leans=zeros(2, CHANNELS + 1, CHANNELS),
        precision=np.eye(CHANNELS, dtype=np.float32),
        stays=zeros(units, states),
        speech_means=zeros(1, CHANNELS),
        speech_log_weights=zeros(1),
    )


class Learner:
    """Holds the acoustics and the examples' pauses from one pass to the next."""

    def __init__(
        self,
        heard: Sequence[Floats],
        chains: Sequence[Chain],
        units: int,
        states: int,
        threads: Executor,
    ) -> None:
        self.examples = [
            Example(
                features, chain, chain.marked, Route.of(chain, states, chain.marked, chain.marked)
            )
            for features, chain in zip(heard, chains, strict=True)
        ]
        self.acoustics = _flat_start(self.examples, units, states)
        self._threads = threads
        self._passes = 0
        self.keep([True] * len(self.examples))

    def keep(self, wanted: Sequence[bool]) -> None:
        """Learn only from these examples from now on."""
        self._kept = [
            each for each, is_wanted in zip(self.examples, wanted, strict=True) if is_wanted
        ]
        self._scatter = np.sum([each.features.T @ each.features for each in self._kept], 0, float)

    def step(self) -> None:
        free_passes = self._passes - _TIED_PASSES
        weight = _FIRST_WEIGHT * (WEIGHT / _FIRST_WEIGHT) ** min(self._passes / _RISING_PASSES, 1)
        acoustics = self.acoustics

        def count(example: Example) -> _Counts:
            if free_passes >= 0 and free_passes % _PASSES_BETWEEN_PAUSE_SEARCHES == 0:
                example.pauses = acoustics.find_pauses(
                    example.features, example.chain, example.pauses, weight
                )
                example.route = Route.of(example.chain, acoustics.states, example.pauses)
            return _count(acoustics, example, weight)

        counts = _Counts(
            *map(np.concatenate, zip(*self._threads.map(count, self._kept), strict=True))
        )
        self.acoustics = _estimate(acoustics, counts, self._scatter, tied=free_passes < 0)
        self._passes += 1
