"""Where each sound and pause of a chain lies in a recording.

A boundary is its mean over all paths, so it is finer than a frame. A long recording is first cut
into pieces where the best path through a window of it is sure.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import monalign
from monalign.corpus.acoustics import Acoustics
from monalign.corpus.chain import Chain, Route
from monalign.corpus.errors import UtteranceError
from monalign.corpus.features import FRAMES_PER_SECOND, Floats

WINDOW = 20 * FRAMES_PER_SECOND
# A window's own end is a guess, so its last part is left to the next window.
_CUTS_BETWEEN = 0.3 * WINDOW, 0.75 * WINDOW
_FASTEST_SOUNDS_PER_SECOND = 32


class Placement(NamedTuple):
    """Each has a value for gap 0, sound 0, gap 1, and so on."""

    frames: NDArray[np.float64]
    fits: NDArray[np.float64]  # The log likelihood, less that of the frames' best-fitting states.


def check_room(frames: int, sounds: int, states: int) -> None:
    if frames < states * sounds:
        raise UtteranceError(
            f"the transcript is too long for the audio: {sounds} sounds in "
            f"{frames / FRAMES_PER_SECOND:.2f} s"
        )


def _place_piece(acoustics: Acoustics, features: Floats, chain: Chain) -> Placement:
    route = Route.of(chain, acoustics.states, acoustics.find_pauses(features, chain, chain.marked))
    frames, fits = acoustics.fit(features, route)
    placement = Placement(*np.zeros((2, 2 * len(chain.sounds) + 1)))
    placement.frames[route.places] = frames.sum(1)
    placement.fits[route.places] = fits.sum(1)
    # A pause's outer states hold the end of one sound and the start of the next.
    for side, step in (0, -1), (-1, 1):
        gives = (route.places % 2 == 0) & (route.places != (0, len(placement.frames) - 1)[side])
        placement.frames[route.places[gives]] -= frames[gives, side]
        placement.frames[route.places[gives] + step] += frames[gives, side]
    return placement


def _first_cut(acoustics: Acoustics, features: Floats, chain: Chain) -> tuple[int, int]:
    """How many frames and sounds to cut from the start of more than a window of features."""
    states = acoustics.states
    ahead = chain.part(0, _FASTEST_SOUNDS_PER_SECOND * WINDOW // FRAMES_PER_SECOND)
    route = Route.of(ahead, states, ahead.marked, ahead.open)
    # Frames that fit anything take up the sounds that the window does not reach.
    scores = np.zeros((WINDOW + len(route.optional), len(route.optional)), np.float32)
    scores[:WINDOW] = acoustics.scores(features[:WINDOW], route)
    durations = np.zeros(route.kept.shape, np.int64)
    durations[route.kept] = monalign.search(scores, optional=route.optional).durations
    lengths = np.zeros(2 * len(ahead.sounds) + 1, np.int64)
    lengths[route.places] = durations.sum(1)
    ends = lengths.cumsum()[::2]
    starts = ends - lengths[::2]
    usable = np.minimum(ends, _CUTS_BETWEEN[1]) - np.maximum(starts, _CUTS_BETWEEN[0])
    gap = int(usable.argmax())
    frame = int(np.clip((starts[gap] + ends[gap]) / 2, *_CUTS_BETWEEN))
    # Whatever the transcript, both sides of the cut have room for their sounds.
    fewest = len(chain.sounds) - (len(features) - frame) // states
    sounds = max(min(gap, frame // states), fewest)
    return max(frame, states * sounds), sounds


def _pieces(acoustics: Acoustics, features: Floats, chain: Chain) -> Iterator[tuple[Floats, Chain]]:
    while len(features) > WINDOW:
        frames, sounds = _first_cut(acoustics, features, chain)
        yield features[:frames], chain.part(0, sounds)
        features, chain = features[frames:], chain.part(sounds, len(chain.sounds))
    yield features, chain


def place(acoustics: Acoustics, features: Floats, chain: Chain) -> Placement:
    check_room(len(features), len(chain.sounds), acoustics.states)
    whole, first = Placement(*np.zeros((2, 2 * len(chain.sounds) + 1))), 0
    for piece in _pieces(acoustics, features, chain):
        for totals, values in zip(whole, _place_piece(acoustics, *piece), strict=True):
            totals[first : first + len(values)] += values
        first += 2 * len(piece[1].sounds)
    return whole
