"""A made-up language of hums and hisses, whose true boundaries are known."""

from dataclasses import dataclass

import numpy as np
import soundfile
from scipy import signal

RATE = 16_000
LETTERS = "aeioukstmn"
# Each letter is noise through two resonances of its own.
_PEAKS = dict(
    zip(
        LETTERS + "x",
        np.random.default_rng(1).permutation(
            [(300 + 160 * (k % 4), 1300 + 520 * k) for k in range(11)]
        ),
        strict=True,
    )
)


@dataclass
class Spoken:
    text: str
    samples: np.ndarray
    letters: np.ndarray  # Each letter's start and end, in seconds.

    def errors(self, timing):
        found = [(each.start, each.end) for each in timing.tokens if each.text.isalpha()]
        return np.abs(np.array(found) - self.letters)


def sentence(rng, words=6):
    """No letter follows itself, as nothing would mark that boundary."""
    lengths = rng.integers(2, 5, words)
    letters = np.array(list(LETTERS))[rng.integers(1, 10, lengths.sum()).cumsum() % 10]
    return " ".join(map("".join, np.split(letters, lengths.cumsum()[:-1])))


def speak(text, rng):
    """A comma is a pause; so is an underscore, which the transcript then leaves out."""
    pieces, letters = [np.zeros(int(RATE * rng.uniform(0.1, 0.3)))], []
    for character in text:
        start = sum(map(len, pieces))
        if character in ",_":
            pieces.append(np.zeros(int(RATE * rng.uniform(0.3, 0.4))))
        elif character in _PEAKS:
            noise = rng.normal(size=int(RATE * rng.uniform(0.06, 0.13)))
            sound = sum(
                signal.lfilter(*signal.iirpeak(peak, peak / 200, RATE), noise)
                for peak in _PEAKS[character]
            )
            pieces.append(0.1 * sound / sound.std())
            letters.append((start, start + len(noise)))
    samples = np.concatenate([*pieces, np.zeros(int(RATE * rng.uniform(0.1, 0.3)))])
    samples += rng.normal(0, 1e-4, len(samples))
    return Spoken(text.replace("_", ""), samples.astype(np.float32), np.array(letters) / RATE)


def write_corpus(folder, count, rng):
    """An LJSpeech-style folder, and the truth by id."""
    (folder / "wavs").mkdir(parents=True)
    truth = {
        f"u{n:02}": speak(f"{sentence(rng, 3)}, {sentence(rng, 4)}.", rng) for n in range(count)
    }
    for name, spoken in truth.items():
        soundfile.write(folder / "wavs" / f"{name}.wav", spoken.samples, RATE)
    write_metadata(folder, {name: spoken.text for name, spoken in truth.items()})
    return truth


def write_metadata(folder, texts):
    lines = "".join(f"{name}|{text}\n" for name, text in texts.items())
    (folder / "metadata.csv").write_text(lines, encoding="utf-8")
