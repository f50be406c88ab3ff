import librosa
import numpy as np
import pytest
import torch

from monalign.corpus import CorpusError, Framing, Kind, Span, Timing, UtteranceError


def stft(samples, padding, n_fft, hop):
    """[frequencies, frames], with a window that peaks at its centre."""
    signal = torch.from_numpy(samples)[None]
    if padding == "hifigan":
        signal = torch.nn.functional.pad(signal, [(n_fft - hop) // 2] * 2, "reflect")
    window = torch.hann_window(n_fft, dtype=signal.dtype)
    return torch.stft(
        signal, n_fft, hop, window=window, center=padding == "center", return_complex=True
    )[0].abs()


def timing_of(seconds, *tokens):
    spans = [
        Span(text, start, end, 1, Kind.SPOKEN if text.isalpha() else Kind.SILENT)
        for text, start, end in tokens
    ]
    return Timing(spans, [], 1, round(1000 * seconds), 1000)


@pytest.mark.parametrize("padding", ["center", "hifigan", "valid"])
@pytest.mark.parametrize(("n_fft", "hop"), [(1024, 256), (2048, 300), (801, 200), (512, 275)])
def test_counts_and_centres_match_the_transforms(padding, n_fft, hop):
    framing = Framing(22_050, hop, n_fft, padding)
    for size in 20 * hop - 1, 20 * hop, 20 * hop + 1, 20 * hop + n_fft % hop:
        click = np.zeros(size)
        click[10 * hop + 17] = 1
        heights = stft(click, padding, n_fft, hop)[0].numpy()
        assert framing.count(size) == len(heights)
        if padding != "hifigan":
            assert (
                len(heights)
                == librosa.stft(
                    click, n_fft=n_fft, hop_length=hop, center=padding == "center"
                ).shape[1]
            )
        # The window's height at the click gives its distance from the frame's centre.
        frame = heights.argmax()
        distance = np.arccos(2 * heights[frame] - 1) * n_fft / (2 * np.pi * hop)
        position = framing.position(np.array((10 * hop + 17) / 22_050))
        assert abs(position - frame) == pytest.approx(distance, abs=1e-6)


def test_counts_after_resampling():
    for size in range(3700, 3730):
        resampled = librosa.resample(np.zeros(size), orig_sr=16_000, target_sr=22_050)
        assert Framing(22_050, 1, 1, "valid").count(size, 16_000) == len(resampled)


def test_frames_go_to_the_token_at_their_centre():
    timing = timing_of(
        1,
        ("a", 0.105, 0.3),
        (",", 0.3, 0.451),
        (" ", 0.451, 0.451),
        ("b", 0.451, 0.6),
        ("c", 0.8, 0.9),
    )
    durations = Framing(1000, 10, 40, "center").durations(timing)
    assert durations.frames.tolist() == [30, 16, 0, 34, 21]
    assert durations.silence_frames.tolist() == [11, 0, 0, 20, 11]


@pytest.mark.parametrize("padding", ["center", "hifigan", "valid"])
def test_sounds_shorter_than_a_hop_get_a_frame(rng, padding):
    framing = Framing(1000, 25, 100, padding)
    for _ in range(100):
        texts = [*rng.choice(["a", "a", ","], rng.integers(0, 30)), "a"]
        lengths = rng.choice([0.002, 0.01, 0.2], len(texts)) * [
            text == "a" or rng.random() < 0.5 for text in texts
        ]
        ends = lengths.cumsum().round(3)
        timing = timing_of(ends[-1], *zip(texts, [0, *ends[:-1]], ends, strict=True))
        total, spoken = framing.count(timing.samples) + rng.integers(-2, 3), np.equal(texts, "a")
        if total < spoken.sum():
            with pytest.raises(UtteranceError, match="need a frame each"):
                framing.durations(timing, total)
            continue
        frames = framing.durations(timing, total).frames
        assert frames.sum() == total
        assert (frames >= spoken).all()
        assert not frames[lengths == 0].any()


@pytest.mark.parametrize(
    "arguments", [(22_050, 1024, 256, "center"), (0, 1, 1, "valid"), (1, 1, 1, "same")]
)
def test_bad_framings(arguments):
    with pytest.raises(CorpusError, match="must be"):
        Framing(*arguments)
