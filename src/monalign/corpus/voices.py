"""Taking the speaker and the microphone out of the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monalign.corpus.features import Floats

# A speaker's mean counts as this many frames beside an utterance's own.
_SPEAKER_FRAMES = 300


def speech_frames(features: Floats) -> Floats:
    """The frames that are loud enough to tell of the voice, however long the pauses are."""
    loudness = features[:, 0]
    quiet, loud = np.percentile(loudness, [2, 98])
    return np.asarray(features[loudness >= quiet + 0.25 * (loud - quiet)])


@dataclass(frozen=True)
class Voices:
    speakers: tuple[str, ...]
    means: Floats  # [speakers + 1, channels]; the last is for anyone else.
    scales: Floats  # [channels]

    @classmethod
    def of(cls, speakers: Sequence[str], utterances: Sequence[Floats]) -> "Voices":
        names, numbers = np.unique(np.array(speakers, object), return_inverse=True)
        sums = np.zeros((len(names) + 1, utterances[0].shape[1]))
        counts = np.zeros((len(names) + 1, 1))
        for number, speech in zip(numbers, map(speech_frames, utterances), strict=True):
            sums[[number, -1]] += speech.sum(0)
            counts[[number, -1]] += len(speech)
        means = (sums / counts).astype(np.float32)
        squares = sum(
            np.square(each - means[number]).sum(0)
            for number, each in zip(numbers, utterances, strict=True)
        )
        deviations = np.sqrt(squares / sum(map(len, utterances)))
        return cls(tuple(names), means, (1 / np.maximum(deviations, 1e-6)).astype(np.float32))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {speaker: number for number, speaker in enumerate(self.speakers)}

    def normalise(self, features: Floats, speaker: str) -> None:
        speech, usual = speech_frames(features), self.means[self._numbers.get(speaker, -1)]
        features -= (speech.sum(0) + _SPEAKER_FRAMES * usual) / (len(speech) + _SPEAKER_FRAMES)
        features *= self.scales
