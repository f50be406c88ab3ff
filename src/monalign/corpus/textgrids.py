"""A timing as a Praat TextGrid."""

from praatio.utilities.textgrid_io import getTextgridAsStr

from monalign.corpus.timing import Timing
from monalign.corpus.transcripts import Kind


def _phones(timing: Timing) -> list[tuple[float, float, str]]:
    return [
        (token.start, token.end, token.text) for token in timing.tokens if token.kind is Kind.SPOKEN
    ]


def textgrid(timing: Timing) -> str:
    """The text of a TextGrid file, with gapless tiers `words` (if there are any) and `phones`."""
    words = [(word.start, word.end, word.text) for word in timing.words]
    extent = {"xmin": 0, "xmax": timing.seconds}
    tiers = [
        {"class": "IntervalTier", "name": name, "entries": entries, **extent}
        for name, entries in (("words", words), ("phones", _phones(timing)))
        if entries
    ]
    return str(
        getTextgridAsStr({"tiers": tiers, **extent}, "long_textgrid", includeBlankSpaces=True)
    )
