"""How far an alignment is from what is usual in the corpus that the model learned from.

A sound is surprising if its frames fit it badly, or if it is far longer or shorter than usual. A
wrong transcript makes a stretch of surprises, so an utterance is judged by its worst stretch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monalign.corpus.chain import PAUSE, UNKNOWN, Chain
from monalign.corpus.placing import Placement

Doubles = NDArray[np.float64]

SUSPECT_BELOW = 0.5

# The misfit that each frame is forgiven, and what a short and a long duration weigh beside it.
_MARGIN, _SHORT_WEIGHT, _LONG_WEIGHT = 1.0, 20, 30
_USUAL_SURPRISE = 100
# One odd sound is normal speech, so its surprise beyond this counts only in part.
_ONE_SOUND, _BEYOND_ONE_SOUND = 80, 0.3
# The confidence is one half at this many standard deviations of the log surprise.
_DEVIATIONS = 2.2
# The bounds hold for a corpus that is all alike, and for one that is wrong in large part.
_LEAST_DEVIATION, _MOST_DEVIATION = 0.25, 0.7


def _stretches_up_to(surprises: Doubles) -> Doubles:
    """The greatest sum of a stretch that ends at each place."""
    totals = np.concatenate([[0], surprises.cumsum()])
    return np.asarray(totals[1:] - np.minimum.accumulate(totals[:-1]))


def _log(surprises: Doubles) -> Doubles:
    return np.asarray(np.log(np.maximum(surprises, 0) + _USUAL_SURPRISE))


def _unit_means(
    units: NDArray[np.int64], values: Doubles, weights: Doubles, size: int, pull: float
) -> Doubles:
    """Each unit's sum of values over its sum of weights, pulled toward that of all sounds."""
    usual = values[units > UNKNOWN].sum() / weights[units > UNKNOWN].sum()
    sums, totals = np.bincount(units, values, size), np.bincount(units, weights, size)
    return np.asarray((sums + pull * usual) / (totals + pull))


@dataclass(frozen=True)
class Norms:
    fits: Doubles  # For each unit, per frame.
    log_frames: Doubles  # For each unit.
    log_frames_deviation: float
    worst: float = 0.0  # The median over utterances, of the log surprise.
    worst_deviation: float = 1.0
    places: float = 1.0  # In the median utterance.

    @classmethod
    def of(cls, chains: Sequence[Chain], placements: Sequence[Placement], size: int) -> "Norms":
        units = np.concatenate([chain.units for chain in chains])
        frames, fits = map(np.concatenate, zip(*placements, strict=True))
        logs = np.log(np.maximum(frames, 1))
        usual_logs = _unit_means(units, logs, np.ones(len(logs)), size, pull=3)
        deviation = max(float((logs - usual_logs[units])[units > UNKNOWN].std()), _LEAST_DEVIATION)
        of_units = _unit_means(units, fits, frames, size, pull=100), usual_logs, deviation
        surprises = map(cls(*of_units)._surprises, chains, placements)
        worst = _log(np.array([_stretches_up_to(each).max() for each in surprises]))
        median, high = map(float, np.quantile(worst, [0.5, 0.85]))
        spread = float(np.clip((high - median) / 1.04, _LEAST_DEVIATION, _MOST_DEVIATION))
        places = float(np.median([len(each.frames) for each in placements]))
        return cls(*of_units, median, spread, places)

    def _surprises(self, chain: Chain, placement: Placement) -> Doubles:
        units, (frames, fits) = chain.units, placement
        misfits = (self.fits[units] - _MARGIN) * frames - fits
        offsets = (
            np.log(np.maximum(frames, 1)) - self.log_frames[units]
        ) / self.log_frames_deviation
        weights = np.where(offsets < 0, _SHORT_WEIGHT, _LONG_WEIGHT)
        of_sounds = misfits + (weights * offsets**2 - _LONG_WEIGHT) / 2
        of_sounds -= (1 - _BEYOND_ONE_SOUND) * np.maximum(of_sounds - _ONE_SOUND, 0)
        return np.select([units == PAUSE, units == UNKNOWN], [misfits, 0], of_sounds)

    def confidences(self, chain: Chain, placement: Placement) -> tuple[float, Doubles]:
        """From 0 to 1: the utterance's, and each gap's and sound's."""
        surprises = self._surprises(chain, placement)
        up_to, from_here = _stretches_up_to(surprises), _stretches_up_to(surprises[::-1])[::-1]
        # Only a place with surprises on both sides is inside a bad stretch.
        around = np.append(2 * np.minimum(up_to, from_here) - surprises, up_to.max())
        deviations = (_log(around) - self.worst) / self.worst_deviation
        # A long recording has more chances of a bad stretch.
        limit = _DEVIATIONS + 0.75 * np.log(max(len(surprises) / (2 * self.places), 1))
        confidences = 1 / (1 + np.exp(np.minimum(deviations - limit, 50)))
        return float(confidences[-1]), confidences[:-1]
