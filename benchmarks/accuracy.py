"""Align a corpus from scratch, and score the boundaries against reference labels.

LABELS holds an <id>.lab for some utterances, with `start end label` lines in seconds. They are
phones for `--tokens given`, and words otherwise. Silences are left out, and the start and the end
of every other interval each count once.
"""

import argparse
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from monalign import corpus

SILENCES = {"", "pau", "h#", "sil", "sp"}


def reference_spans(path):
    rows = map(str.split, path.read_text(encoding="utf-8").splitlines())
    return [(float(start), float(end)) for start, end, label in rows if label not in SILENCES]


def errors_ms(spans, path):
    """Empty if there are no labels, or they have another number of intervals."""
    if not path.exists() or len(expected := reference_spans(path)) != len(spans):
        return []
    return 1000 * np.abs(np.subtract([(span.start, span.end) for span in spans], expected)).ravel()


def damaged(utterances, share, units_a_word, rng):
    """Transcripts for a share of the ids: in turn swapped, cut short, and padded with words."""
    texts = {}
    for number, victim in enumerate(rng.sample(utterances, round(share * len(utterances)))):
        own = victim.text.split()
        other = rng.choice([each.text for each in utterances if each.text != victim.text]).split()
        cut = max(2 * units_a_word, round(len(own) * rng.uniform(0.15, 0.45)))
        extra = other[1 : 1 + rng.randint(2, 4) * units_a_word]
        place = rng.choice([0, len(own) // 2, len(own)])
        versions = other, own[: max(len(own) - cut, 2)], own[:place] + extra + own[place:]
        texts[victim.id] = " ".join(versions[number % 3])
    return texts


def timings(utterances, tokenizer):
    """Each utterance's timing by id; None where it is skipped."""
    model = corpus.learn(utterances, tokenizer)

    def align(utterance):
        try:
            audio = utterance.read()
            return model.align(audio.samples, audio.rate, utterance.text, speaker=utterance.speaker)
        except corpus.UtteranceError:
            return None

    with ThreadPoolExecutor(2) as threads:
        return dict(
            zip((each.id for each in utterances), threads.map(align, utterances), strict=True)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--transcripts")
    parser.add_argument("--speakers")
    parser.add_argument("--tokens", default="letters")
    parser.add_argument("--language")
    parser.add_argument("--damage", type=float, default=0, help="the share of transcripts to spoil")
    parser.add_argument("--runs", type=int, default=1, help="each spoils other transcripts")
    options = parser.parse_args()

    clean = corpus.read_corpus(
        options.corpus, transcripts=options.transcripts, speakers=options.speakers
    )
    given = options.tokens == "given"
    errors, flagged = [], {True: [], False: []}
    for seed in range(options.runs):
        texts = damaged(clean, options.damage, 4 if given else 1, random.Random(seed))
        utterances = [each._replace(text=texts.get(each.id, each.text)) for each in clean]
        for name, timing in timings(
            utterances, corpus.Tokenizer(options.tokens, options.language)
        ).items():
            flagged[name in texts].append(timing is None or timing.suspect)
            if timing and name not in texts:
                spoken = [token for token in timing.tokens if token.kind is corpus.Kind.SPOKEN]
                errors.extend(
                    errors_ms(spoken if given else timing.words, options.labels / f"{name}.lab")
                )
    print(
        f"{len(errors) // options.runs} boundaries: mean error {np.mean(errors):.2f} ms, "
        f"{np.mean(np.less_equal(errors, 20 + 1e-6)):.1%} within 20 ms;",
        *(
            f"{np.mean(flags):.1%} of {len(flags)} {'spoiled' if is_spoiled else 'good'} flagged;"
            for is_spoiled, flags in flagged.items()
            if flags
        ),
    )


if __name__ == "__main__":
    main()
