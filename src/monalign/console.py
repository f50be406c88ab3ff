"""What the command shows: progress, and the closing summary."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import click
import rich.console
import rich.progress

from monalign.corpus import Kind, Summary, Timing, Tokenizer, Utterance, UtteranceError
from monalign.corpus.learning import Progress, candidates
from monalign.corpus.outputs import ALIGNMENTS, REPORT

_SECONDS_BETWEEN_LINES = 10
_MOST_TOKENS_LISTED, _MOST_SKIPS_LISTED, _UTTERANCES_CLASSIFIED = 80, 5, 300


def printable(text: str) -> str:
    """Users' text must not drive the terminal, or fail on one that lacks its script."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(line: str = "") -> None:
    click.echo(printable(line))


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Bars on a terminal, and a line now and then in a log."""
    if sys.stderr.isatty():
        with rich.progress.Progress(console=rich.console.Console(stderr=True)) as bars:
            tasks: dict[str, rich.progress.TaskID] = {}

            def draw(stage: str, done: int, total: int) -> None:
                if stage not in tasks:
                    tasks[stage] = bars.add_task(stage, total=total)
                bars.update(tasks[stage], completed=done)

            yield draw
        return
    printed: dict[str, float] = {}

    def log(stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage not in printed or done == total or now > printed[stage] + _SECONDS_BETWEEN_LINES:
            printed[stage] = now
            click.echo(f"{stage}: {done} of {total}", err=True)

    yield log


def show_corpus(utterances: Sequence[Utterance], tokenizer: Tokenizer) -> None:
    """The size of the corpus, and how its tokens are classified."""
    speakers = len({each.speaker for each in utterances if not each.problem})
    by = f" by {speakers} speakers" if speakers > 1 else ""
    say(f"{len(utterances)} utterances{by}, read with {tokenizer}")
    found: dict[Kind, set[str]] = {kind: set() for kind in Kind}
    for utterance in candidates(utterances)[:_UTTERANCES_CLASSIFIED]:
        with suppress(UtteranceError):
            for token in tokenizer(utterance.text).tokens:
                found[token.kind].add("space" if token.text.isspace() else token.text)
    for kind, tokens in found.items():
        unlisted = len(tokens) - _MOST_TOKENS_LISTED
        more = f" and {unlisted} more" if unlisted > 0 else ""
        if tokens:
            say(f"  {kind.value + ':':8}{' '.join(sorted(tokens)[:_MOST_TOKENS_LISTED])}{more}")


def show_summary(summary: Summary, seconds: float, has_durations: bool) -> None:
    counts, out = summary.counts, summary.out
    say(
        f"{counts['aligned']} aligned, {counts['suspect']} suspect, {counts['skipped']} skipped: "
        f"{summary.seconds / 60:.1f} minutes of speech in {seconds:.1f} s."
    )
    for finding in summary.skipped[:_MOST_SKIPS_LISTED]:
        say(f"  skipped {finding.utterance.id[:100]}: {finding.reason}")
    if counts["skipped"] > _MOST_SKIPS_LISTED:
        say(f"  and {counts['skipped'] - _MOST_SKIPS_LISTED} more, in {out / ALIGNMENTS}")
    if not summary.model.converged:
        say("The model did not converge: the transcripts fit hardly better than wrong ones.")
        say("Check that they belong together, or add speech.")
    if summary.seconds:
        say(
            f"TextGrids are in {out / 'textgrids'}"
            + f", durations in {out / 'durations'}" * has_durations
        )
    if summary.seconds and not has_durations:
        say("For durations, add your spectrograms' framing; it will not learn again. For example:")
        say("  --sample-rate 22050 --hop-length 256 --n-fft 1024 --framing center|hifigan|valid")
    say(f"Open {out / REPORT} to see and hear what to check.")


def show_words(name: str, timing: Timing) -> None:
    """Each word as a bar in time."""
    say(f"{name}:")
    scale = 50 / timing.seconds
    for word in timing.words:
        start, end = round(word.start * scale), round(word.end * scale)
        bar = " " * start + "#" * max(end - start, 1)
        say(f"  {word.start:5.2f} {word.end:5.2f} s  {word.text:10}{bar}")
