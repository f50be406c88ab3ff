import librosa
import numpy as np
import pytest
import soundfile
import soxr
from tones import RATE, speak

from monalign.corpus import UtteranceError, audio, features


def test_mel_energies_match_librosa(rng):
    samples = speak("kato mesa", rng).samples
    # Our frame t is centred half a hop after t hops.
    emphasised = librosa.effects.preemphasis(samples)[features.HOP // 2 :]
    window = np.hanning(features.WINDOW + 2)[1:-1]
    expected = librosa.feature.melspectrogram(
        y=emphasised,
        sr=RATE,
        n_fft=256,
        hop_length=80,
        win_length=192,
        window=window,
        n_mels=32,
        fmin=50,
        fmax=7800,
        htk=True,
        norm=None,
    ).T
    found = features.mel_energies(audio.Recording(samples, RATE))[3:-3]
    expected = expected[3 : 3 + len(found)]
    np.testing.assert_allclose(
        found / found.mean(), expected / expected.mean(), rtol=1e-2, atol=1e-6
    )


@pytest.mark.parametrize(
    ("suffix", "subtype", "rate", "channels"),
    [
        ("wav", "FLOAT", 48_000, 2),
        ("wav", "PCM_24", 22_050, 1),
        ("wav", "ULAW", 8_000, 1),
        ("flac", "PCM_16", 44_100, 6),
        ("ogg", "VORBIS", 16_000, 1),
        ("mp3", "MPEG_LAYER_III", 32_000, 2),
    ],
)
def test_audio_formats(tmp_path, model, rng, suffix, subtype, rate, channels):
    spoken, path = speak("kato, mesa tiku", rng), tmp_path / f"ü.{suffix}"
    samples = soxr.resample(spoken.samples, RATE, rate)
    soundfile.write(path, np.tile(samples[:, None], channels), rate, subtype)
    recording = audio.read_audio(str(path))
    assert (len(recording.samples), recording.rate) == (len(samples), rate)
    assert np.corrcoef(recording.samples, samples)[0, 1] > 0.9
    assert len(model.align(recording.samples, rate, spoken.text).words) == 3


def test_segments(tmp_path):
    path = str(tmp_path / "ramp.wav")
    soundfile.write(path, np.arange(100) / 128, 10)
    assert (audio.read_audio(path, 2.0, 2.3).samples * 128).tolist() == [20, 21, 22]
    assert len(audio.read_audio(path, 9.0, 10.2).samples) == 10
    with pytest.raises(UtteranceError, match="ends at 12 s, but the audio at 10 s"):
        audio.read_audio(path, 9.0, 12.0)
    with pytest.raises(UtteranceError, match="no samples from 11 s on"):
        audio.read_audio(path, 11.0)
