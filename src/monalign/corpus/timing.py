"""An aligned utterance: its tokens' and words' times."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monalign.corpus.confidence import SUSPECT_BELOW, Doubles
from monalign.corpus.espeak import STRESSES
from monalign.corpus.transcripts import Kind, Token, Transcript


class Span(NamedTuple):
    """A token or a word, with its times in seconds and a confidence from 0 to 1."""

    text: str
    start: float
    end: float
    confidence: float
    kind: Kind = Kind.SPOKEN


@dataclass(frozen=True)
class Timing:
    """What `Model.align` finds.

    Attributes
    ----------
    tokens : list of Span
        Every token, in order. A pause that has no silent token lies between two spans.
    words : list of Span
        Empty for given tokens.
    confidence : float
        From 0 to 1. It ranks utterances, and is not a probability.
    samples, rate : int
        The audio's length and sample rate.
    """

    tokens: list[Span]
    words: list[Span]
    confidence: float
    samples: int
    rate: int

    @property
    def seconds(self) -> float:
        return self.samples / self.rate

    @property
    def suspect(self) -> bool:
        return self.confidence < SUSPECT_BELOW

    @property
    def weakest(self) -> Span:
        return min(self.tokens, key=lambda token: token.confidence)


def _pause_owner(tokens: list[Token]) -> int | None:
    """Of the tokens in a gap, the first silent one; a mark rather than a space."""
    silent = [number for number, token in enumerate(tokens) if token.kind is Kind.SILENT]
    return min(silent, key=lambda number: tokens[number].text.isspace(), default=None)


def _gap(tokens: list[Token], pause: Span, inserted: str | None) -> list[Span]:
    """Spans for the tokens between two spoken ones, and for an inserted one after those."""
    owner = _pause_owner(tokens)
    turn = len(tokens) if owner is None else owner
    while owner is None and turn and tokens[turn - 1].text in STRESSES:
        turn -= 1
    spans = [
        Span(
            token.text,
            pause.start if number < turn or number == owner else pause.end,
            pause.start if number < turn else pause.end,
            pause.confidence,
            token.kind,
        )
        for number, token in enumerate(tokens)
    ]
    if owner is None and inserted is not None and pause.end > pause.start:
        spans.insert(turn, pause._replace(text=inserted))
    return spans


def spans(
    transcript: Transcript, edges: Doubles, confidences: Doubles, inserted: str | None
) -> tuple[list[Span], list[Span]]:
    """The tokens and words, from the edges and confidences of gap 0, sound 0, gap 1 and so on."""
    times, trust = edges.tolist(), np.round(confidences, 3).tolist()
    tokens: list[Span] = []
    spoken: dict[int, Span] = {}
    place = waiting = 0
    for position, token in enumerate([*transcript.tokens, None]):
        if token is not None and not token.sounds:
            continue
        pause = Span("", times[place], times[place + 1], trust[place], Kind.SILENT)
        tokens += _gap(transcript.tokens[waiting:position], pause, inserted)
        if token is not None:
            first, place, waiting = place + 1, place + 2 * len(token.sounds), position + 1
            spoken[position] = Span(token.text, times[first], times[place], min(trust[first:place]))
            tokens.append(spoken[position])
    words = []
    for word in transcript.words:
        if parts := [spoken[each] for each in range(word.start, word.stop) if each in spoken]:
            least = min(part.confidence for part in parts)
            words.append(Span(word.text, parts[0].start, parts[-1].end, least))
    return tokens, words
