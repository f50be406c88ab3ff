"""What a run came to."""

import bisect
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from monalign.corpus.model import Model
from monalign.corpus.utterances import Utterance

MOST_LISTED = 200


class Finding(NamedTuple):
    utterance: Utterance
    reason: str | None
    confidence: float | None


@dataclass
class Summary:
    """What `align_corpus` did.

    Attributes
    ----------
    out : Path
    model : Model
    counts : Counter
        How many inputs are "aligned", "suspect" and "skipped".
    seconds : float
        The length of the audio that was not skipped.
    skipped, least_confident : lists of (utterance, reason, confidence)
        Up to 200 of each; `alignments.jsonl` has them all.
    """

    out: Path
    model: Model
    counts: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    skipped: list[Finding] = field(default_factory=list)
    least_confident: list[Finding] = field(default_factory=list)

    def add(self, utterance: Utterance, line: bytes) -> None:
        # The lists, from the tokens on, are slow to parse.
        entry = json.loads(line.partition(b', "tokens": ')[0] + b"}")
        finding = Finding(utterance, entry["reason"], entry["confidence"])
        self.counts[entry["status"]] += 1
        if entry["status"] != "skipped":
            self.seconds += entry["seconds"]
            bisect.insort(self.least_confident, finding, key=lambda each: each.confidence or 0)
            del self.least_confident[MOST_LISTED:]
        elif len(self.skipped) < MOST_LISTED:
            self.skipped.append(finding)
