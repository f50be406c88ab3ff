"""Reading a recording, or a segment of one, as a single channel."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import ArrayLike, NDArray

from monalign.corpus.errors import UtteranceError

LONGEST_SECONDS = 30 * 60
_BLOCK = 2**20
# Manifests round their times, so a segment may end this far past its file.
_OVERSHOOT_SECONDS = 0.5


def _check_length(seconds: float, longest: float) -> None:
    if seconds > longest:
        raise UtteranceError(
            f"the audio lasts {seconds / 60:.1f} min, past the limit of {longest / 60:g} min"
        )


def _mono(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean of [samples, channels]; the first channel if the others cancel it."""
    if samples.shape[1] == 1:
        return samples[:, 0]
    mean = np.einsum("sc->s", samples) / np.float32(samples.shape[1])
    cancels = np.square(mean).sum() * samples.shape[1] ** 2 < 0.01 * np.square(samples[:, 0]).sum()
    return samples[:, 0] if cancels else np.asarray(mean)


@dataclass(frozen=True)
class Recording:
    samples: NDArray[np.float32]
    rate: int

    @classmethod
    def of(cls, samples: ArrayLike, rate: int) -> "Recording":
        floats = np.asarray(samples, np.float32)
        if floats.ndim not in (1, 2) or floats.shape[1:] > floats.shape[:1]:
            raise UtteranceError(
                f"samples must be [samples] or [samples, channels], not {list(floats.shape)}"
            )
        if not rate >= 1:
            raise UtteranceError(f"the sample rate must be positive, not {rate}")
        _check_length(len(floats) / rate, LONGEST_SECONDS)
        return cls(floats if floats.ndim == 1 else _mono(floats), int(rate))

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


def read_audio(
    path: str, start: float = 0.0, end: float | None = None, longest: float = LONGEST_SECONDS
) -> Recording:
    """Read from `start` to `end`, in seconds."""
    try:
        if not Path(path).is_file():
            raise UtteranceError(f"the audio file is missing: {path}")
        with Path(path).open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            rate, seconds = file.samplerate, file.frames / file.samplerate
            if end is not None and end > seconds + _OVERSHOOT_SECONDS:
                raise UtteranceError(
                    f"the segment ends at {end:g} s, but the audio at {seconds:g} s: {path}"
                )
            first = round(min(start, seconds) * rate)
            last = file.frames if end is None else min(round(end * rate), file.frames)
            if last <= first:
                raise UtteranceError(
                    f"the audio has no samples{f' from {start:g} s on' * bool(start)}: {path}"
                )
            _check_length((last - first) / rate, longest)
            if first:
                file.seek(first)
            blocks = [
                _mono(file.read(min(_BLOCK, last - position), "float32", always_2d=True))
                for position in range(first, last, _BLOCK)
            ]
            return Recording(np.concatenate(blocks), rate)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.strip(" .")
        raise UtteranceError(f"the audio cannot be read ({cause}): {path}") from error
    except OSError as error:
        raise UtteranceError(f"the audio cannot be read ({error.strerror}): {path}") from error
