"""Phonemes from eSpeak NG, an optional extra."""

import threading
from functools import cache, lru_cache
from typing import Any

import regex

from monalign.corpus.errors import CorpusError

STRESSES = ("ˈ", "ˌ")

_ONE_AT_A_TIME = threading.Lock()  # The library has global state.


@cache
def _backend(language: str) -> Any:
    try:
        import espeakng_loader
        from phonemizer.backend import EspeakBackend
        from phonemizer.backend.espeak.wrapper import EspeakWrapper
    except ImportError as error:
        raise CorpusError(
            '--tokens espeak needs the espeak extra: pip install ".[espeak]".'
        ) from error
    EspeakWrapper.set_library(espeakng_loader.get_library_path())
    EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
    known = EspeakBackend.supported_languages()
    if language not in known:
        close = [each for each in known if each.startswith(language[:2].lower())] or known
        raise CorpusError(f"eSpeak NG has no language {language!r}. It has: {', '.join(close)}.")
    return EspeakBackend(language, with_stress=True, language_switch="remove-flags")


@lru_cache(maxsize=2**17)
def phonemes(word: str, language: str) -> tuple[str, ...]:
    """The phonemes of one word, with each stress mark as a token of its own."""
    with _ONE_AT_A_TIME:
        backend = _backend(language)
        from phonemizer.separator import Separator

        spoken = " ".join(backend.phonemize([word], Separator(phone=" ", word="\t"), strip=True))
    return tuple(regex.findall(r"[ˈˌ]|[^ˈˌ\s]+", spoken))
