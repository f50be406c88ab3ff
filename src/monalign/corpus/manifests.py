"""Telling a corpus's layout, and reading it."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from monalign.corpus import layouts
from monalign.corpus.errors import CorpusError
from monalign.corpus.locating import split_suffix
from monalign.corpus.tables import read_lines, read_rows
from monalign.corpus.utterances import Utterance

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")
_NOT_MANIFESTS = ("readme", "licen", "copying", "alignments.jsonl", "speakers.", ".")


@contextmanager
def _without_collections() -> Iterator[None]:
    """The garbage collector would scan a million new rows again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _named_file(name: str | PathLike[str], root: Path) -> Path:
    """A file as named from the current folder, or else from the corpus."""
    for path in Path(name), root / name:
        if path.exists():
            return Path(os.path.abspath(path))
    raise CorpusError(f"there is no file {name}, here or in {root}.")


def _from_manifest(manifest: Path, root: Path, encoding: str) -> list[Utterance]:
    if manifest.name in ("wav.scp", "text") and (manifest.parent / "wav.scp").exists():
        return layouts.from_kaldi(manifest.parent, manifest.parent / "text", encoding)
    lines = read_lines(manifest, encoding)
    first = next((line.strip() for line in lines if line.strip()), "")
    if first.startswith("[") and manifest.suffix.lower() == ".json":
        raise CorpusError(
            f"{manifest} is a JSON list. A manifest has one JSON object on each line."
        )
    if first.startswith("{") or manifest.suffix.lower() == ".jsonl":
        return layouts.from_json_lines(lines, root, manifest)
    if (root / "wav.scp").exists() and "|" not in first:
        return layouts.from_kaldi(root, manifest, encoding)
    return layouts.from_table(read_rows(manifest, lines), root, manifest)


def _from_folder(root: Path, encoding: str) -> list[Utterance]:
    files = sorted(name for name in os.listdir(root) if name.lower().endswith(_MANIFEST_SUFFIXES))
    usual = [name for name in files if name.lower().rpartition(".")[0] in ("metadata", "manifest")]
    if not usual and (root / "wav.scp").exists():
        return layouts.from_kaldi(root, root / "text", encoding)
    if not usual and (utterances := layouts.from_folders(root, encoding)):
        return utterances
    choices = usual or [name for name in files if not name.lower().startswith(_NOT_MANIFESTS)]
    choices = [name for name in choices if name.lower() == "metadata.csv"] or choices
    if len(choices) > 1:
        raise CorpusError(
            f"{root} has several manifests ({', '.join(choices[:5])}). "
            "Choose one with --transcripts."
        )
    if not choices:
        raise CorpusError(
            f"{root} has no metadata.csv, manifest or wav.scp, and no audio with a .lab or .txt "
            "file beside it. Name a file of id|text lines with --transcripts."
        )
    return _from_manifest(root / choices[0], root, encoding)


def _with_speakers(utterances: list[Utterance], path: Path, encoding: str) -> list[Utterance]:
    lines = read_lines(path, encoding)
    if any(separator in line for line in lines[:200] for separator in "|,;\t"):
        rows, named = layouts.body_of(read_rows(path, lines))
        key, value = (named.audio, named.speaker) if named and named.speaker is not None else (0, 1)
        pairs = [(row[key], row[value]) for row in rows if len(row) > max(key, value)]
    else:
        pairs = layouts.keyed_lines(lines)
    names = [(split_suffix(name)[0], speaker) for name, speaker in pairs]
    speakers = {
        name.replace("\\", "/").rpartition("/")[2]: speaker for name, speaker in names
    } | dict(names)
    if not any(each.id in speakers for each in utterances):
        raise CorpusError(
            f"{path} names none of the corpus's ids. "
            f"Each line must be like {utterances[0].id}|speaker."
        )
    return [each._replace(speaker=speakers.get(each.id, each.speaker)) for each in utterances]


def read_corpus(
    corpus: str | PathLike[str],
    *,
    transcripts: str | PathLike[str] | None = None,
    speakers: str | PathLike[str] | None = None,
    encoding: str = "utf-8",
) -> list[Utterance]:
    """List a corpus's utterances, without opening any audio.

    An input that cannot be used is listed too, with its `problem`.

    Parameters
    ----------
    corpus : path
        A folder, or a manifest.
    transcripts : path, optional
        The manifest for the folder, where it has none or several.
    speakers : path, optional
        A file of `id|speaker` lines.
    encoding : str
        That of the text files.

    Raises
    ------
    CorpusError
        If the layout is unknown or ambiguous, or a manifest cannot be read.
    """
    path = Path(os.path.abspath(corpus))
    if not path.exists():
        raise CorpusError(f"there is no file or folder {corpus}.")
    root = path if path.is_dir() else path.parent
    manifest = path if transcripts is None else _named_file(transcripts, root)
    with _without_collections():
        utterances = (
            _from_folder(root, encoding)
            if manifest == root
            else _from_manifest(manifest, root, encoding)
        )
        if not utterances:
            raise CorpusError(f"{manifest} lists no utterances.")
        if speakers is not None:
            return _with_speakers(utterances, _named_file(speakers, root), encoding)
    return utterances
