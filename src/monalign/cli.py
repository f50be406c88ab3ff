"""The `monalign` command."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import monalign
from monalign import console, corpus
from monalign.corpus.cluster import dask_executor
from monalign.corpus.framing import PADDINGS

_FRAMING_FLAGS = "--sample-rate", "--hop-length", "--n-fft", "--framing"
_PATH = click.Path(path_type=Path)
_COUNT = click.IntRange(min=1)


@contextmanager
def _short_errors() -> Iterator[None]:
    try:
        yield
    except corpus.CorpusError as error:
        raise click.ClickException(console.printable(str(error))) from error
    except KeyboardInterrupt:
        click.echo("Stopped. The same command carries on from here.", err=True)
        raise SystemExit(130) from None


def _framing(*values: Any) -> corpus.Framing | None:
    missing = [flag for flag, value in zip(_FRAMING_FLAGS, values, strict=True) if value is None]
    if 0 < len(missing) < len(values):
        raise corpus.CorpusError(f"durations need the whole framing. Add {' and '.join(missing)}.")
    return None if missing else corpus.Framing(*values)


def _tokenizer(model: corpus.Model | None, **options: Any) -> corpus.Tokenizer:
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: tuple(given[name].split()) for name in ("silent", "zero") if name in given}
    return replace(model.tokenizer if model else corpus.Tokenizer(), **given)


def _run(
    utterances: list[corpus.Utterance], out: Path, tokenizer: corpus.Tokenizer, **options: Any
) -> corpus.Summary:
    started = time.monotonic()
    console.show_corpus(utterances, tokenizer)
    with console.progress_display() as progress:
        summary = corpus.align_corpus(
            utterances, out, tokenizer=tokenizer, progress=progress, **options
        )
    console.show_summary(summary, time.monotonic() - started, options["framing"] is not None)
    if not (summary.seconds and summary.model.converged):
        raise corpus.CorpusError("nothing was aligned.")
    return summary


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(monalign.__version__)
def main() -> None:
    """Align text with speech, and write TextGrids and durations."""


@main.command()
@click.argument("source", metavar="CORPUS", type=_PATH)
@click.argument("out", type=_PATH)
@click.option("--transcripts", type=_PATH, help="The manifest, if CORPUS has none or several.")
@click.option("--speakers", type=_PATH, help="A file of id|speaker lines.")
@click.option("--encoding", default="utf-8", metavar="NAME", help="Of the text files. [utf-8]")
@click.option(
    "--tokens",
    type=click.Choice(["letters", "given", "espeak"]),
    help="Characters, tokens between spaces, or eSpeak NG's phonemes. [letters]",
)
@click.option("--language", metavar="L", help="For espeak, such as en-us.")
@click.option("--silent-tokens", metavar='"A B"', help="Tokens for pauses that may be absent.")
@click.option("--zero-tokens", metavar='"A B"', help="Tokens that never take frames.")
@click.option("--insert-pause", metavar="TOKEN", help="A token for the pauses that have none.")
@click.option("--sample-rate", type=_COUNT, metavar="N", help="Of your spectrograms.")
@click.option("--hop-length", type=_COUNT, metavar="N", help="Of your spectrograms.")
@click.option("--n-fft", type=_COUNT, metavar="N", help="Of your spectrograms.")
@click.option("--framing", type=click.Choice(PADDINGS), help="How your spectrograms are padded.")
@click.option("--mels", type=_PATH, help="A folder of <id>.npy mels to take frame counts from.")
@click.option("--model", type=_PATH, help="A saved model to align with, instead of learning.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to send the work to.")
def align(source: Path, out: Path, **options: Any) -> None:
    """Learn from CORPUS, a folder or a manifest, and write the alignments to OUT.

    Durations are written when all of --sample-rate, --hop-length, --n-fft and --framing are given.
    After a stop, the same command carries on.
    """
    with _short_errors():
        framing = _framing(
            *(options[name] for name in ("sample_rate", "hop_length", "n_fft", "framing"))
        )
        model = options["model"] and corpus.Model.load(options["model"])
        tokenizer = _tokenizer(
            model,
            mode=options["tokens"],
            language=options["language"],
            silent=options["silent_tokens"],
            zero=options["zero_tokens"],
        )
        utterances = corpus.read_corpus(
            source, **{name: options[name] for name in ("transcripts", "speakers", "encoding")}
        )
        with (
            dask_executor(options["scheduler"])
            if options["scheduler"]
            else nullcontext() as executor
        ):
            _run(
                utterances,
                out,
                tokenizer,
                model=model,
                framing=framing,
                mels=options["mels"],
                insert_pause=options["insert_pause"],
                executor=executor,
            )


@main.command()
@click.argument("out", type=_PATH, default="monalign-demo")
def demo(out: Path) -> None:
    """Align five minutes of synthetic speech that come with the package, into OUT."""
    with _short_errors():
        console.say("The demo corpus is synthetic speech. The first run also compiles the kernels.")
        utterances = corpus.read_corpus(corpus.DEMO)
        model = _run(
            utterances, out, corpus.Tokenizer(), framing=corpus.Framing(16_000, 160, 512, "center")
        ).model
        first = utterances[0]
        recording = first.read()
        console.say()
        console.show_words(first.id, model.align(recording.samples, recording.rate, first.text))
