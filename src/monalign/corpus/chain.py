"""An utterance as a chain of sounds, with a gap before, between and after them.

A gap may hold a pause. Stop consonants start with a silence too, so the less the text suggests a
pause in a gap, the longer a silence there must be to count as one.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from monalign.corpus.features import FRAMES_PER_SECOND
from monalign.corpus.transcripts import Kind, Transcript

Integers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

# The model's numbers for silence, and for a sound that it has not learned.
PAUSE, UNKNOWN = 0, 1

# The shortest pause in each kind of gap, in frames.
AT_AN_END = 0.025 * FRAMES_PER_SECOND
AT_A_MARK = 0.04 * FRAMES_PER_SECOND
AT_A_SPACE = 0.1 * FRAMES_PER_SECOND
UNMARKED = 0.2 * FRAMES_PER_SECOND

_HYPHENS = ("-", "‐", "‑")


def sound_numbers(sounds: tuple[str, ...]) -> dict[str, int]:
    return {sound: number for number, sound in enumerate(sounds, UNKNOWN + 1)}


@dataclass(frozen=True)
class Chain:
    sounds: Integers
    shortest_pauses: NDArray[np.float64]  # For each gap.

    @classmethod
    def of(cls, transcript: Transcript, numbers: dict[str, int]) -> "Chain":
        sounds: list[int] = []
        shortest = [AT_AN_END]
        inside_words = {
            position for word in transcript.words for position in range(word.start, word.stop)
        }
        for position, token in enumerate(transcript.tokens):
            if token.kind is Kind.SILENT:
                is_weak = token.text.isspace() or token.text in _HYPHENS or position in inside_words
                shortest[-1] = min(shortest[-1], AT_A_SPACE if is_weak else AT_A_MARK)
            elif token.sounds:
                sounds += [numbers.get(sound, UNKNOWN) for sound in token.sounds]
                shortest += [np.inf] * (len(token.sounds) - 1) + [UNMARKED]
        shortest[-1] = AT_AN_END
        return cls(np.array(sounds, np.int64), np.array(shortest))

    @property
    def marked(self) -> Flags:
        """The gaps in which the text suggests a pause."""
        return self.shortest_pauses <= AT_A_MARK

    @property
    def open(self) -> Flags:
        """The gaps that can hold a pause."""
        return self.shortest_pauses < np.inf

    @property
    def units(self) -> Integers:
        """The unit of gap 0, sound 0, gap 1, and so on."""
        units = np.full(2 * len(self.sounds) + 1, PAUSE, np.int64)
        units[1::2] = self.sounds
        return units

    def part(self, start: int, stop: int) -> "Chain":
        return Chain(self.sounds[start:stop], self.shortest_pauses[start : stop + 1])

    def reversed(self) -> "Chain":
        return Chain(self.sounds[::-1], self.shortest_pauses[::-1])


@dataclass(frozen=True)
class Route:
    """The units that a pass goes through: the sounds, and pauses in some of the gaps.

    A unit has several states in a row, each of a frame or more. A pause that is only possible has
    just one state, and that is optional.
    """

    places: Integers  # For each unit: 2 * i for gap i, and 2 * i + 1 for sound i.
    units: Integers
    neighbours: Integers  # [units, 2]: the unit heard before, and the one after.
    kept: Flags  # [units, states]
    optional: Flags  # For each kept state.

    @classmethod
    def of(cls, chain: Chain, states: int, pauses: Flags, possible: Flags | None = None) -> "Route":
        """Go through `pauses`; or, with `possible`, expect those but leave all these gaps open."""
        everything = chain.units
        around = np.concatenate([[PAUSE, PAUSE], everything, [PAUSE, PAUSE]])
        neighbours = np.stack([around[1:-3], around[3:-1]], axis=1)
        neighbours[1::2, 0] = np.where(pauses[:-1], PAUSE, around[1:-5:2])
        neighbours[1::2, 1] = np.where(pauses[1:], PAUSE, around[5::2])
        present = np.ones(len(everything), bool)
        present[::2] = pauses if possible is None else possible
        places = np.flatnonzero(present)
        may_skip = (places % 2 == 0)[:, None] & (possible is not None)
        kept = ~may_skip | (np.arange(states) == states // 2)
        return cls(places, everything[places], neighbours[places], kept, (may_skip & kept)[kept])
