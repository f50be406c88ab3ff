"""Which column of a table is which."""

from collections import Counter
from difflib import SequenceMatcher
from statistics import fmean
from typing import NamedTuple

import regex

from monalign.corpus.tables import Row

_ROWS_TO_LOOK_AT = 200
# Each role's headings, the most telling first, in lower case and with letters alone.
_HEADINGS = {
    "audio": """audiofilepath audiopath audiofile wavfilename wavpath wavfile filepath filename path
        file audio wav id uttid utteranceid fileid key name utt clip utterance""",
    "texts": """normalizedtext normalisedtext normalizedtranscription normalisedtranscription
        normalizedtranscript textnormalized normalized normalised text transcript transcription
        sentence phonemes phones tokens""",
    "speaker": "speaker speakername speakerid spk spkid clientid voice",
}


class Columns(NamedTuple):
    audio: int
    texts: list[int]  # The first that is not empty counts.
    speaker: int | None
    width: int


def headed(row: Row) -> Columns | None:
    """The columns that this row names, if it is a heading."""
    names = [
        regex.sub(r"\PL", "", cell.lower()) if not regex.search(r"\d", cell) else "?"
        for cell in row
    ]
    audio, texts, speaker = (
        [names.index(heading) for heading in headings.split() if heading in names]
        for headings in _HEADINGS.values()
    )
    if not audio or not (texts or speaker):
        return None
    return Columns(audio[0], texts, speaker[0] if speaker else None, len(row))


def _are_alike(first: list[str], second: list[str]) -> bool:
    pairs = zip(first, second, strict=True)
    return (
        fmean(
            SequenceMatcher(None, a[:200].lower(), b[:200].lower()).ratio() > 0.6 for a, b in pairs
        )
        > 0.5
    )


def guessed(rows: list[Row]) -> Columns:
    """The columns of a table without a heading: the audio first, then as their content shows."""
    spread = rows[:: len(rows) // _ROWS_TO_LOOK_AT + 1]
    width = max(Counter(map(len, spread)).most_common(1)[0][0], 2)
    full = [row for row in spread if len(row) == width]
    if width == 2:
        # A second text may be given only where it differs.
        longer = [row for row in rows if len(row) == 3][:_ROWS_TO_LOOK_AT]
        if longer and _are_alike([row[1] for row in longer], [row[2] for row in longer]):
            return Columns(0, [2, 1], None, 3)
        return Columns(0, [1], None, 2)
    second, before_last, last = ([row[column] for row in full] for column in (1, -2, -1))
    if _are_alike(before_last, last):
        return Columns(0, [width - 1, width - 2], 1 if width > 3 else None, width)
    # Speakers and remarks come after a text too, and are both shorter and less varied than it.
    is_shorter = fmean(map(len, last)) < fmean(map(len, before_last))
    if is_shorter and len(set(last)) < len(set(before_last)):
        return Columns(0, [width - 2], 2 if width == 3 else 1, width)
    is_speaker = len(set(second)) < len(second) or not any(" " in cell for cell in second)
    return Columns(0, [width - 1], 1 if is_speaker else None, width)
