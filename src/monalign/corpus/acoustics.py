"""The acoustic model: Gaussian states with one covariance, and their fit to an utterance.

A unit's inner states have means of their own. Its first and last states lean from the unit's
centre toward the neighbouring unit's, by one linear rule that all units share. That models each
transition without letting boundaries drift, as a free mean for each pair of units would.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import monalign
from monalign.corpus.chain import PAUSE, UNKNOWN, Chain, Flags, Route
from monalign.corpus.features import Floats

# Overlapping frames are far from independent, so their log likelihoods count only this much.
WEIGHT = 0.12


def _best(mixture: tuple[Floats, Floats], features: Floats) -> Floats:
    """Each frame's log likelihood under the best of these slopes and intercepts."""
    components = mixture[0] @ features.T
    components += mixture[1][:, None]
    return np.asarray(components.max(0))


@dataclass(frozen=True)
class Acoustics:
    centres: Floats  # [units, channels]
    offsets: Floats  # [units, states, channels]: each inner state's mean, from its unit's centre.
    leans: Floats  # [2, channels + 1, channels]: from (neighbour - centre, 1) to an outer offset.
    precision: Floats  # [channels, channels]
    stays: Floats  # [units, states]: the log probability of staying in a state.
    speech_means: Floats  # [components, channels]: a mixture for any speech.
    speech_log_weights: Floats

    @property
    def states(self) -> int:
        return int(self.stays.shape[1])

    def toward(self, units: np.ndarray, neighbours: np.ndarray) -> Floats:
        """What the outer states' offsets are linear in: [units, 2, channels + 1]."""
        steps = np.ones((len(units), 2, self.centres.shape[1] + 1), np.float32)
        steps[:, :, :-1] = self.centres[neighbours] - self.centres[units, None]
        return steps

    def means(self, units: np.ndarray, neighbours: np.ndarray) -> Floats:
        """[units, states, channels]"""
        offsets, steps = self.offsets[units], self.toward(units, neighbours)
        offsets[:, 0] += steps[:, 0] @ self.leans[0]
        offsets[:, -1] += steps[:, 1] @ self.leans[1]
        return np.asarray(offsets + self.centres[units, None])

    def _linear(self, means: Floats) -> tuple[Floats, Floats]:
        """Log likelihoods as slopes and intercepts, less the term that all states share."""
        slopes = means @ self.precision
        return slopes, -0.5 * np.einsum("...c,...c->...", slopes, means)

    @cached_property
    def _speech(self) -> tuple[Floats, Floats]:
        slopes, intercepts = self._linear(self.speech_means)
        return slopes, intercepts + self.speech_log_weights

    @cached_property
    def _silence(self) -> tuple[Floats, Floats]:
        return self._linear(self.centres[PAUSE] + self.offsets[PAUSE, 1:-1])

    def scores(self, features: Floats, route: Route, weight: float = WEIGHT) -> Floats:
        """[frames, the route's states]"""
        slopes, intercepts = self._linear(self.means(route.units, route.neighbours)[route.kept])
        stays = self.stays[route.units][route.kept]
        scores = features @ (weight * slopes).T
        scores += weight * intercepts + stays
        unknown = (route.units == UNKNOWN)[:, None] & route.kept
        if unknown.any():
            columns = unknown[route.kept]
            scores[:, columns] = weight * _best(self._speech, features)[:, None] + stays[columns]
        if route.optional.any():
            # A possible pause has one state, which must fit breath as well as silence.
            silence = weight * _best(self._silence, features) + self.stays[PAUSE, 1:-1].max()
            scores[:, route.optional] = silence[:, None]
        return scores

    def posteriors(self, features: Floats, route: Route, weight: float = WEIGHT) -> Floats:
        scores = self.scores(features, route, weight)
        optional = route.optional if route.optional.any() else None
        return np.asarray(monalign.posteriors(scores, optional=optional))

    def sums(
        self, features: Floats, route: Route, values: Floats, weight: float = WEIGHT
    ) -> tuple[Floats, Floats]:
        """Each state's expected frames, [units, states], and its sum of the frames' `values`."""
        posteriors = self.posteriors(features, route, weight)
        frames = np.zeros(route.kept.shape, np.float32)
        sums = np.zeros((*route.kept.shape, values.shape[1]), np.float32)
        frames[route.kept] = np.ones(len(posteriors), np.float32) @ posteriors
        sums[route.kept] = posteriors.T @ values
        return frames, sums

    def fit(self, features: Floats, route: Route) -> tuple[Floats, Floats]:
        """Each state's expected frames, and how much likelier they are in it than in any sound."""
        rivals = np.maximum(_best(self._speech, features), _best(self._silence, features))
        frames, sums = self.sums(features, route, np.column_stack([features, rivals]))
        slopes, intercepts = self._linear(self.means(route.units, route.neighbours))
        fits = (
            np.einsum("usc,usc->us", slopes, sums[:, :, :-1]) + frames * intercepts - sums[:, :, -1]
        )
        fits[route.units == UNKNOWN] = 0
        return frames, fits

    def find_pauses(
        self, features: Floats, chain: Chain, expected: Flags, weight: float = WEIGHT
    ) -> Flags:
        """The gaps whose silence is long enough to be a pause, and for which there is room."""
        if not len(chain.sounds):
            return np.ones(1, bool)
        route = Route.of(chain, self.states, expected, chain.open)
        lengths = np.zeros(len(expected))
        lengths[chain.open] = self.posteriors(features, route, weight).sum(0)[route.optional]
        return lengths >= np.maximum(chain.shortest_pauses, self.states + 0.01)
