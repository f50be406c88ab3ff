"""From a transcript to tokens, and from tokens to the sounds that are aligned."""

import shlex
import unicodedata
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Literal, NamedTuple

import regex

from monalign.corpus import espeak
from monalign.corpus.errors import CorpusError, UtteranceError

# Stands for whatever a digit or a symbol is read as.
UNSPELLED = ""
GIVEN_SILENT_TOKENS = ("sil", "sp", "pau", "h#", "<sil>", ",", ".", ";", "!", "…")

_SAID_NOT_SPELLED = regex.compile(r"[\p{N}\p{Sc}\p{Sm}\p{So}%&@#§‰]")
_SPOKEN = regex.compile(r"[[\p{L}\p{InSC=Vowel_Dependent}]--[ʰ-˿ـ]]", regex.V1)
_SILENT = regex.compile(r"[\s\p{P}\p{Z}`´]")
_WORD_BY_ITSELF = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_JOINS_A_WORD = frozenset("'’‘`´.,:/·")


class Kind(Enum):
    SPOKEN = "spoken"  # A frame or more.
    SILENT = "silent"  # A pause that may be absent.
    ZERO = "zero"  # Never any frames.


class Token(NamedTuple):
    text: str
    kind: Kind
    sounds: tuple[str, ...] = ()


class Word(NamedTuple):
    text: str
    start: int
    stop: int


@dataclass(frozen=True)
class Transcript:
    tokens: list[Token]
    words: list[Word] = field(default_factory=list)


@lru_cache(maxsize=2**16)
def _character_kind(character: str) -> Kind:
    if _SPOKEN.match(character) or _SAID_NOT_SPELLED.match(character):
        return Kind.SPOKEN
    return Kind.SILENT if _SILENT.match(character) else Kind.ZERO


@lru_cache(maxsize=2**16)
def _letter_sounds(letter: str) -> tuple[str, ...]:
    """The sounds of a character with its marks. Case and Unicode's normal forms do not matter."""
    if _SAID_NOT_SPELLED.match(letter):
        return (UNSPELLED,)
    parts = regex.findall(r"\P{M}\p{M}*|\p{M}+", unicodedata.normalize("NFKD", letter.lower()))
    return tuple(parts)  # More than one for a Hangul syllable or a ligature.


def _words(text: str, kinds: list[Kind]) -> list[Word]:
    """The words of `text`, whose characters have these kinds, less the punctuation around them."""
    spans: list[list[int]] = []
    for position, kind in enumerate(kinds):
        if kind is Kind.ZERO and spans and spans[-1][1] == position:
            spans[-1][1] += 1
        elif kind is Kind.SPOKEN:
            start, stop = spans[-1] if spans else (0, -2)
            joined = stop == position or (stop == position - 1 and text[stop] in _JOINS_A_WORD)
            if joined and not (
                _WORD_BY_ITSELF.match(text[start]) or _WORD_BY_ITSELF.match(text[position])
            ):
                spans[-1][1] = position + 1
            else:
                spans.append([position, position + 1])
    return [Word(text[start:stop], start, stop) for start, stop in spans]


@dataclass(frozen=True)
class Tokenizer:
    """How transcripts become tokens. A model keeps the one that it learned with.

    Attributes
    ----------
    mode : "letters", "given" or "espeak"
        Each character of plain text; tokens between spaces, untouched; or eSpeak NG's phonemes.
    language : str
        eSpeak NG's name for the language, such as "en-us".
    silent, zero : tuples of tokens
        Pauses that may be absent, and tokens that never take frames. For "given", `silent`
        replaces the usual names; for plain text it adds to the spaces and punctuation.
    """

    mode: Literal["letters", "given", "espeak"] = "letters"
    language: str | None = None
    silent: tuple[str, ...] | None = None
    zero: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.mode not in ("letters", "given", "espeak"):
            raise CorpusError(f"tokens must be letters, given or espeak, not {self.mode!r}.")
        if self.mode == "espeak" and not self.language:
            raise CorpusError("--tokens espeak needs a --language, such as en-us.")
        if both := set(self.silent or ()) & set(self.zero):
            raise CorpusError(f"{min(both)!r} cannot be both a silent token and a zero token.")

    def __str__(self) -> str:
        """As the command line's options."""
        options = {
            "tokens": self.mode,
            "language": self.language,
            "zero-tokens": " ".join(self.zero) or None,
        }
        options["silent-tokens"] = None if self.silent is None else " ".join(self.silent)
        return " ".join(
            f"--{name} {shlex.quote(value)}" for name, value in options.items() if value is not None
        )

    def __call__(self, text: str) -> Transcript:
        readers = {"letters": self._letters, "given": self._given, "espeak": self._phonemes}
        transcript = readers[self.mode](text)
        if not any(token.sounds for token in transcript.tokens):
            raise UtteranceError("the transcript has nothing to say")
        return transcript

    def _kind(self, token: str, otherwise: Kind) -> Kind:
        if token in self.zero:
            return Kind.ZERO
        return Kind.SILENT if token in (self.silent or ()) else otherwise

    def _whole(self, token: str, otherwise: Kind) -> Token:
        kind = self._kind(token, otherwise)
        return Token(token, kind, (token,) if kind is Kind.SPOKEN else ())

    def _given(self, text: str) -> Transcript:
        usual = GIVEN_SILENT_TOKENS if self.silent is None else ()
        return Transcript(
            [
                self._whole(each, Kind.SILENT if each in usual else Kind.SPOKEN)
                for each in text.split()
            ]
        )

    def _character_kinds(self, text: str) -> list[Kind]:
        return [self._kind(character, _character_kind(character)) for character in text]

    def _letters(self, text: str) -> Transcript:
        kinds, tokens = self._character_kinds(text), []
        for start, kind in enumerate(kinds):
            stop = start + 1
            while (
                stop < len(text) and kinds[stop] is Kind.ZERO and unicodedata.combining(text[stop])
            ):
                stop += 1
            tokens.append(
                Token(
                    text[start],
                    kind,
                    _letter_sounds(text[start:stop]) if kind is Kind.SPOKEN else (),
                )
            )
        return Transcript(tokens, _words(text, kinds))

    def _phonemes(self, text: str) -> Transcript:
        """Word by word, since in a sentence eSpeak NG runs words together."""
        kinds = self._character_kinds(text)
        words = {word.start: word for word in _words(text, kinds)}
        transcript, position = Transcript([]), 0
        while position < len(text):
            if (word := words.get(position)) is None:
                transcript.tokens.append(Token(text[position], kinds[position]))
                position += 1
                continue
            phonemes = espeak.phonemes(word.text, str(self.language))
            start, position = len(transcript.tokens), word.stop
            transcript.tokens.extend(
                self._whole(each, Kind.ZERO if each in espeak.STRESSES else Kind.SPOKEN)
                for each in phonemes
            )
            if not phonemes:
                transcript.tokens.append(Token(word.text, Kind.SPOKEN, (UNSPELLED,)))
            transcript.words.append(Word(word.text, start, len(transcript.tokens)))
        return transcript
