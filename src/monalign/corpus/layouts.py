"""A reader for each way in which people list their recordings and transcripts."""

import json
import math
import os
from collections import Counter
from pathlib import Path

from monalign.corpus import columns
from monalign.corpus.errors import CorpusError
from monalign.corpus.locating import Locator, audio_by_stem, split_suffix, walk
from monalign.corpus.tables import Row, read_lines
from monalign.corpus.utterances import Utterance

_TRANSCRIPT_SUFFIXES = (".lab", ".normalized.txt", ".txt")
_NOT_TRANSCRIPTS = ("readme", "license", "licence", "copying")
_MOST_TITLE_ROWS = 20


def _unusable(name: str, problem: str) -> Utterance:
    return Utterance(name, "", "", problem=problem)


def _shared_folder(paths: list[str], slash: str) -> str:
    """With its last slash. `commonpath` would refuse a mix of absolute and relative paths."""
    return "".join(os.path.commonprefix(paths).rpartition(slash)[:2])  # noqa: RUF071


def _ids(names: list[str]) -> list[str]:
    """Each file's name without its suffix; with as much of its path as tells the files apart."""
    paths = [split_suffix(name.replace("\\", "/"))[0] for name in names]
    stems = [path.rpartition("/")[2] for path in paths]
    if len(set(stems)) == len(set(paths)):
        return stems
    shared = _shared_folder([path for path in paths if "/" in path], "/")
    return [path.removeprefix(shared) for path in paths]


def _located(listed: list[Utterance], root: Path, manifest: Path) -> list[Utterance]:
    """With the audio as an absolute path, in place of the name that the manifest gives."""
    find = Locator(str(root), str(manifest.parent), [each.audio for each in listed]).find
    return [
        each
        if each.problem
        else Utterance(each.id, path, *each[2:])
        if (path := find(each.audio))
        else each._replace(
            problem=f"the audio file is missing: no {each.audio!r} for {manifest.name} in {root}"
        )
        for each in listed
    ]


def _seconds(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def _segment(utterance: Utterance, start: float, end: float, written: str) -> Utterance:
    """A negative `end` is the end of the file."""
    if not (0 <= start < math.inf and (end < 0 or start < end < math.inf)):
        return utterance._replace(problem=f"its segment is not a span of seconds: {written}")
    return utterance._replace(start=start, end=None if end < 0 else end)


def body_of(rows: list[Row]) -> tuple[list[Row], columns.Columns | None]:
    """The rows below any titles and heading, and what the heading says."""
    for number, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if named := columns.headed(row):
            return [each for each in rows[number + 1 :] if each != row], named
    return rows, None


def from_table(rows: list[Row], root: Path, manifest: Path) -> list[Utterance]:
    """LJSpeech's and Piper's metadata, VITS's file lists, and spreadsheets."""
    rows, named = body_of(rows)
    if not rows:
        return []
    audio, texts, speaker, width = named or columns.guessed(rows)
    if not texts:
        raise CorpusError(f'{manifest} has no column of transcripts. Head that column "text".')
    for row in rows:
        row += [""] * (width - len(row))
    listed = []
    for name, row in zip(_ids([row[audio] for row in rows]), rows, strict=True):
        text = row[texts[0]] or next((row[column] for column in texts if row[column]), "")
        problem = ""
        if len(row) > width:
            problem = (
                f"its row has {len(row)} columns, not {width}; the separator may be in its text"
            )
        listed.append(
            Utterance(
                name, row[audio], text, "" if speaker is None else row[speaker], 0.0, None, problem
            )
        )
    utterances = _located(listed, root, manifest)
    titles = next(
        (number for number, each in enumerate(utterances) if each.text or not each.problem), 0
    )
    return utterances[0 if named else titles :]


def _from_json(line: str, where: str) -> Utterance:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError) as error:
        return _unusable(where, f"the line is not JSON: {error}")
    if not (isinstance(entry, dict) and isinstance(entry.get("audio_filepath"), str)):
        return _unusable(where, 'the line has no "audio_filepath"')
    text, speaker = entry.get("normalized_text") or entry.get("text"), entry.get("speaker")
    utterance = Utterance(
        "",
        entry["audio_filepath"],
        "" if text is None else str(text).strip(),
        "" if speaker is None else str(speaker),
    )
    # A duration without an offset is the file's own, often rounded.
    if (offset := entry.get("offset")) is None:
        return utterance
    start, duration = _seconds(offset), entry.get("duration")
    end = start + _seconds(duration) if duration else -1
    return _segment(utterance, start, end, f"offset {offset}, duration {duration}")


def from_json_lines(lines: list[str], root: Path, manifest: Path) -> list[Utterance]:
    """NeMo's manifests. Segments of one file get their start in their id."""
    listed = [
        _from_json(line, f"line {number}") for number, line in enumerate(lines, 1) if line.strip()
    ]
    names = [each.audio for each in listed]
    shared = Counter(names)
    segmented = {each.audio for each in listed if each.start and shared[each.audio] > 1}
    named = [
        Utterance(
            each.id or (f"{name}_{round(1000 * each.start)}" if each.audio in segmented else name),
            *each[1:],
        )
        for each, name in zip(listed, _ids(names), strict=True)
    ]
    return _located(named, root, manifest)


def keyed_lines(lines: list[str]) -> list[tuple[str, str]]:
    """Kaldi's lines: a key, white space, and the rest."""
    parts = (line.split(None, 1) for line in lines)
    return [(each[0], each[1].strip() if each[1:] else "") for each in parts if each]


def from_kaldi(folder: Path, text: Path, encoding: str) -> list[Utterance]:
    def read(path: Path) -> list[tuple[str, str]]:
        return keyed_lines(read_lines(path, encoding))

    def table(name: str) -> dict[str, str]:
        lines = read(folder / name) if (folder / name).exists() else []
        if len(found := dict(lines)) < len(set(lines)):
            twice = next(key for key, value in lines if found[key] != value)
            raise CorpusError(f"{folder / name} has two different lines for {twice}.")
        return found

    recordings, segments, speakers = map(table, ("wav.scp", "segments", "utt2spk"))

    def utterance(name: str, words: str) -> Utterance:
        if segments and not segments.get(name):
            return _unusable(name, "it has no line in segments")
        recording, *times = segments[name].split() if segments else [name]
        if recording not in recordings:
            return _unusable(name, f"{recording} has no line in wav.scp")
        if recordings[recording].endswith("|"):
            return _unusable(
                name, "wav.scp gives a command, which is never run; save its output as a file"
            )
        whole = Utterance(name, recordings[recording], words, speakers.get(name, ""))
        start, end = map(_seconds, [*times, "", ""][:2])
        return _segment(whole, start, end, " to ".join(times)) if segments else whole

    texts = read(text)
    spoken = dict(texts)
    listed = [utterance(*line) for line in texts]
    listed += [
        _unusable(name, f"it has no line in {text.name}")
        for name in segments or recordings
        if name not in spoken
    ]
    return _located(listed, folder, folder / "wav.scp")


def _transcripts_by_stem(files: list[str]) -> dict[str, str]:
    return {
        name[: -len(suffix)]: name
        for suffix in reversed(_TRANSCRIPT_SUFFIXES)
        for name in files
        if name.lower().endswith(suffix)
    }


def from_folders(root: Path, encoding: str) -> list[Utterance]:
    """Audio with transcripts beside it, a speaker to a subfolder; empty if there is none."""
    listed, pairs = [], 0
    for folder, files in walk(str(root)):
        recordings, transcripts = audio_by_stem(files), _transcripts_by_stem(files)
        for stem, name in recordings.items():
            path, text, problem = os.path.join(folder, name), "", ""
            if stem not in transcripts:
                problem = "there is no .lab or .txt file beside the audio"
            else:
                pairs += 1
                try:
                    lines = read_lines(Path(folder, transcripts[stem]), encoding)
                    text = " ".join(line.strip() for line in lines if line.strip())
                except CorpusError as error:
                    problem = str(error).rstrip(".")
            listed.append(Utterance("", path, text, problem=problem))
        listed += [
            Utterance(
                "",
                os.path.join(folder, stem),
                "",
                problem=f"the audio file is missing beside {name}",
            )
            for stem, name in transcripts.items()
            if recordings
            and "." not in stem
            and stem not in recordings
            and stem.lower() not in _NOT_TRANSCRIPTS
        ]
    if not pairs:
        return []
    paths = [each.audio for each in listed]
    shared = _shared_folder([each.audio for each in listed if not each.problem], os.sep)
    return [
        each._replace(
            id=name,
            speaker=each.audio.removeprefix(shared).rpartition(os.sep)[0].partition(os.sep)[0],
        )
        for each, name in zip(listed, _ids(paths), strict=True)
    ]
