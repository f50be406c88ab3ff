"""From times to whole frames, in the framing of the user's own spectrograms."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monalign.corpus.errors import CorpusError, UtteranceError
from monalign.corpus.timing import Timing
from monalign.corpus.transcripts import Kind

PADDINGS = ("center", "hifigan", "valid")


class Durations(NamedTuple):
    """Each token's frames, and how many of those are a pause that had no token of its own."""

    frames: NDArray[np.int64]
    silence_frames: NDArray[np.int64]


@dataclass(frozen=True)
class Framing:
    """How a short-time Fourier transform cuts audio into frames.

    Attributes
    ----------
    sample_rate, hop_length, n_fft : int
    padding : "center", "hifigan" or "valid"
        Each end is padded by n_fft // 2 (librosa's and `torch.stft`'s default), by
        (n_fft - hop_length) // 2 (HiFi-GAN, VITS, Matcha), or not at all.

    Examples
    --------
    >>> [Framing(22050, 256, 1024, padding).count(2560) for padding in PADDINGS]
    [11, 10, 7]
    """

    sample_rate: int
    hop_length: int
    n_fft: int
    padding: Literal["center", "hifigan", "valid"]

    def __post_init__(self) -> None:
        if self.padding not in PADDINGS:
            raise CorpusError(
                f"the framing must be center, hifigan or valid, not {self.padding!r}."
            )
        if not (self.sample_rate > 0 and 0 < self.hop_length <= self.n_fft):
            raise CorpusError(
                "the sample rate must be positive, and the hop length from 1 to n_fft; they are "
                f"{self.sample_rate}, {self.hop_length} and {self.n_fft}."
            )

    @property
    def _padded(self) -> int:
        both_ends = {"center": self.n_fft, "hifigan": self.n_fft - self.hop_length, "valid": 0}
        return both_ends[self.padding] // 2

    def count(self, samples: int, rate: int | None = None) -> int:
        """The frames in so many samples; after resampling, if they are at another `rate`."""
        resampled = samples if rate is None else -(-samples * self.sample_rate // rate)
        return max(1 + (resampled + 2 * self._padded - self.n_fft) // self.hop_length, 0)

    def position(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """Times on the scale on which the centre of frame k lies at k."""
        return (seconds * self.sample_rate + self._padded - self.n_fft / 2) / self.hop_length

    def durations(self, timing: Timing, frames: int | None = None) -> Durations:
        """Give each frame to the token at its centre, and each spoken token at least one.

        They sum to `frames`, by default this framing's count.
        """
        total = self.count(timing.samples, timing.rate) if frames is None else frames
        owners, starts, is_pause = _cover(timing)
        needed = (
            np.array([timing.tokens[owner].kind is Kind.SPOKEN for owner in owners]) & ~is_pause
        )
        reserved = needed.cumsum()
        if reserved[-1] > total:
            raise UtteranceError(
                f"{reserved[-1]} spoken tokens need a frame each, but the framing gives {total}"
            )
        # With the reserved frames taken out, the boundaries need only be in order.
        free = self.position(starts[1:]) - reserved[:-1]
        ordered = (np.maximum.accumulate(free) + np.minimum.accumulate(free[::-1])[::-1]) / 2
        edges = np.ceil(ordered - 1e-9).clip(0, total - reserved[-1]) + reserved[:-1]
        lengths = np.diff(edges, prepend=0, append=total)
        sums = (
            np.bincount(owners, each, len(timing.tokens)) for each in (lengths, lengths * is_pause)
        )
        return Durations(*(each.astype(np.int64) for each in sums))


def _cover(timing: Timing) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.bool_]]:
    """The audio as pieces: each one's token, its start, and whether it is a tokenless pause."""
    lasting = [
        (number, token) for number, token in enumerate(timing.tokens) if token.end > token.start
    ]
    following = [token.start for _, token in lasting[1:]] + [timing.seconds]
    pieces = [(lasting[0][0], 0.0, True)] if lasting[0][1].start > 0 else []
    for (number, token), next_start in zip(lasting, following, strict=True):
        pieces.append((number, token.start, False))
        if next_start > token.end:
            pieces.append((number, token.end, True))
    owners, starts, is_pause = map(np.array, zip(*pieces, strict=True))
    return owners, starts, is_pause
