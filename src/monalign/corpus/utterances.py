"""One input of a run."""

from typing import NamedTuple

from monalign.corpus.audio import LONGEST_SECONDS, Recording, read_audio
from monalign.corpus.errors import UtteranceError


class Utterance(NamedTuple):
    """A recording, or a segment of one, with its transcript.

    Attributes
    ----------
    id : str
        Names the output files.
    audio : str
        The path of the audio file.
    text, speaker : str
    start, end : float
        The segment, in seconds; by default the whole file. Results count from `start`.
    problem : str
        Why it cannot be aligned, if that is already known.
    """

    id: str
    audio: str
    text: str
    speaker: str = ""
    start: float = 0.0
    end: float | None = None
    problem: str = ""

    def read(self, longest: float = LONGEST_SECONDS) -> Recording:
        if self.problem:
            raise UtteranceError(self.problem)
        return read_audio(self.audio, self.start, self.end, longest)
