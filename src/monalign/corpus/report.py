"""One offline page of what to check, worst first. Its size does not grow with the corpus."""

import base64
import io
from collections.abc import Iterator
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import soundfile
from PIL import Image

from monalign.corpus import features
from monalign.corpus.audio import Recording
from monalign.corpus.confidence import SUSPECT_BELOW
from monalign.corpus.errors import UtteranceError
from monalign.corpus.framing import Framing
from monalign.corpus.summary import Finding, Summary
from monalign.corpus.timing import Span, Timing
from monalign.corpus.transcripts import Kind

MOST_SHOWN, MOST_SECONDS_SHOWN = 16, 12
_DECIBELS_SHOWN = 60


def _data_url(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _spectrogram(excerpt: Recording) -> str:
    decibels = 10 * np.log10(features.power_spectra(excerpt) + 1e-12)
    darkness = np.clip(1 + (decibels - np.quantile(decibels, 0.999)) / _DECIBELS_SHOWN, 0, 1)
    pixels = (255 - 255 * darkness.T[::-1] ** 1.5).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=70)
    return _data_url("image/jpeg", file)


def _sound(excerpt: Recording) -> str:
    """FLAC, as lossy formats shift the start."""
    samples = 0.7 * excerpt.samples / max(np.abs(excerpt.samples).max(), 1e-9)
    soundfile.write(file := io.BytesIO(), samples, excerpt.rate, format="FLAC")
    return _data_url("audio/flac", file)


def _card(finding: Finding, recording: Recording, timing: Timing) -> dict[str, Any]:
    """The part of an utterance around its weakest token."""
    weakest = timing.weakest
    latest = max(timing.seconds - MOST_SECONDS_SHOWN, 0)
    start = float(np.clip(weakest.start - MOST_SECONDS_SHOWN / 2, 0, latest))
    part = recording.samples[round(start * recording.rate) :][: MOST_SECONDS_SHOWN * recording.rate]
    excerpt = Recording(features.resampled(Recording(part, recording.rate)), features.RATE)

    def shown(spans: list[Span]) -> list[Span]:
        moved = (
            each._replace(
                start=max(each.start - start, 0), end=min(each.end - start, excerpt.seconds)
            )
            for each in spans
        )
        return [each for each in moved if each.kind is Kind.SPOKEN and each.end > each.start]

    return {
        "finding": finding,
        "start": start,
        "seconds": excerpt.seconds,
        "whole_seconds": timing.seconds,
        "spectrogram": _spectrogram(excerpt),
        "sound": _sound(excerpt),
        "tiers": {"word": shown(timing.words), "token": shown(timing.tokens)},
    }


def _cards(summary: Summary) -> Iterator[dict[str, Any]]:
    for finding in summary.least_confident[:MOST_SHOWN]:
        utterance = finding.utterance
        try:
            recording = utterance.read()
            timing = summary.model.align(
                recording.samples, recording.rate, utterance.text, speaker=utterance.speaker
            )
        except UtteranceError:  # The file has gone since it was aligned.
            continue
        yield _card(finding, recording, timing)


def report(summary: Summary, framing: Framing | None) -> str:
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    others = [each for each in summary.least_confident[MOST_SHOWN:] if each.reason]
    return str(
        template.render(
            summary=summary,
            framing=framing,
            cards=list(_cards(summary)),
            others=others,
            suspect_below=SUSPECT_BELOW,
        )
    )
