"""Draw the manual's pictures of a result and of paths, from the demo corpus.

docs/forming.png comes from examples/train_aligner.py, and docs/speed.png from benchmarks/table.py.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import monalign
from monalign import corpus
from monalign.corpus.features import power_spectra

DOCS = Path(__file__).parents[1] / "docs"


def result():
    utterances = corpus.read_corpus(corpus.DEMO)
    recording = utterances[0].read()
    timing = corpus.learn(utterances).align(recording.samples, recording.rate, utterances[0].text)
    figure = Figure(figsize=(11, 3), layout="constrained")
    spectrogram, *tiers = figure.subplots(3, sharex=True, height_ratios=[6, 1, 1])
    levels = np.log10(power_spectra(recording).T + 1e-9)
    look = {"origin": "lower", "aspect": "auto", "cmap": "Greys", "vmin": levels.max() - 6}
    spectrogram.imshow(levels, extent=(0, timing.seconds, 0, 8), **look)
    spectrogram.set_ylabel("kHz")
    letters = [token for token in timing.tokens if token.kind is corpus.Kind.SPOKEN]
    for axes, spans in zip(tiers, (letters, timing.words), strict=True):
        axes.set(yticks=[], ylim=(0, 1))
        for span in spans:
            axes.axvspan(span.start, span.end, facecolor="#dbe9f6", edgecolor="#2171b5")
            axes.text((span.start + span.end) / 2, 0.5, span.text, ha="center", va="center", size=9)
    edges = [edge for word in timing.words for edge in (word.start, word.end)]
    spectrogram.vlines(edges, 0, 8, color="#2171b5", linewidth=1)
    tiers[1].set_xlabel("seconds")
    figure.savefig(DOCS / "result.png", dpi=90)


def paths():
    truth = monalign.durations_to_path(np.array([4, 7, 2, 5, 8, 3, 5, 6]))
    scores = 1.3 * truth + np.random.default_rng(1).normal(0, 0.7, truth.shape)
    panels = {
        "scores": scores,
        "search(scores).path()": monalign.search(scores).path(),
        "posteriors(scores)": monalign.posteriors(scores),
    }
    figure = Figure(figsize=(11, 2.4), layout="constrained")
    for axes, (title, matrix) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(matrix.T, origin="lower", aspect="auto", cmap="Blues")
        axes.set(title=title, xlabel="frame", ylabel="token")
    figure.savefig(DOCS / "paths.png", dpi=90)


if __name__ == "__main__":
    result()
    paths()
