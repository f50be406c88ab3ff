"""What the aligner hears: cepstra and their slopes, every 5 ms.

Frame t stands for the time from t to t + 1 hops, so a boundary after t frames lies at t hops.
"""

from functools import cache
from typing import TypeAlias

import numpy as np
import scipy.fft
import soxr
from numpy.typing import NDArray

from monalign.corpus.audio import Recording
from monalign.corpus.errors import UtteranceError

Floats: TypeAlias = NDArray[np.float32]

RATE = 16_000
HOP = 80
FRAMES_PER_SECOND = RATE // HOP
WINDOW = 192
FFT_SIZE = 256
BANDS = 32
CEPSTRA = 12
CHANNELS = 2 * CEPSTRA

_PRE_EMPHASIS = 0.97
# A root in place of the log keeps faint noise, and digital silence, from looking like events.
_ROOT = 0.1
_FLOOR = 1e-5
_CHUNK = 1024


@cache
def _mel_filters() -> Floats:
    edges = 700 * np.expm1(np.linspace(np.log1p(50 / 700), np.log1p(7800 / 700), BANDS + 2))
    bins = scipy.fft.rfftfreq(FFT_SIZE, 1 / RATE)
    filters = [np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)]
    return np.array(filters, np.float32).T


@cache
def _cosines() -> Floats:
    return np.asarray(scipy.fft.dct(np.eye(BANDS), norm="ortho")[:, :CEPSTRA], np.float32)


def resampled(recording: Recording) -> Floats:
    if recording.rate == RATE:
        return recording.samples
    return np.asarray(soxr.resample(recording.samples, recording.rate, RATE))


def _windows(samples: Floats) -> Floats:
    """A view of each frame's samples, with the high frequencies raised."""
    emphasised = samples[1:] - _PRE_EMPHASIS * samples[:-1]
    padded = np.pad(emphasised, ((WINDOW - HOP) // 2 + 1, WINDOW), "reflect")
    return np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][: len(samples) // HOP]


def _powers(windows: Floats, level: float) -> Floats:
    taper = (np.hanning(WINDOW + 2)[1:-1] / level).astype(np.float32)
    spectra = scipy.fft.rfft(windows * taper, FFT_SIZE)
    return np.asarray(spectra.real**2 + spectra.imag**2)


def power_spectra(recording: Recording) -> Floats:
    """[frames, frequencies]"""
    return _powers(_windows(resampled(recording)), 1)


def mel_energies(recording: Recording) -> Floats:
    """[frames, BANDS], with a mean of 1, so the level of a recording does not matter."""
    if not np.isfinite(recording.samples).all():
        raise UtteranceError("the audio holds NaN or infinite samples")
    if recording.seconds < 2 * WINDOW / RATE:
        raise UtteranceError(f"the audio lasts only {1000 * recording.seconds:.0f} ms")
    if np.ptp(recording.samples) == 0:
        raise UtteranceError("the audio is silent")
    samples = resampled(recording)
    windows, level = _windows(samples), float(np.abs(samples).max())
    chunks = (windows[first : first + _CHUNK] for first in range(0, len(windows), _CHUNK))
    energies = np.concatenate([_powers(chunk, level) @ _mel_filters() for chunk in chunks])
    return np.asarray(energies / max(energies.mean(), np.float32(1e-30)))


def extract(recording: Recording) -> Floats:
    """[frames, CHANNELS]. The first channel follows the loudness."""
    cepstra = (mel_energies(recording) + _FLOOR) ** _ROOT @ _cosines()
    around = np.pad(cepstra, ((2, 2), (0, 0)), "edge")
    slopes = around[3:-1] - around[1:-3] + 2 * (around[4:] - around[:-4])
    return np.hstack([cepstra, slopes])
