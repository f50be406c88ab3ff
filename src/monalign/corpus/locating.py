"""Finding the audio file that a manifest means.

Paths are strings here: with a million lines, `pathlib` would take most of the time.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

# The earlier wins where a name has several.
_RANKED = """wav flac wave aiff aif aifc w64 rf64 caf au snd sph nist voc
    ogg oga opus mp3 m4a aac wma"""
AUDIO_SUFFIXES = {suffix: rank for rank, suffix in enumerate(_RANKED.split())}
_USUAL_FOLDERS = ("wavs", "wav", "audio", "clips", "")


def split_suffix(name: str) -> tuple[str, str]:
    """A name without its audio suffix, and that suffix in lower case; empty if it has none."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, suffix) if dot and (suffix := suffix.lower()) in AUDIO_SUFFIXES else (name, "")


def walk(root: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder below `root` once, with its files: in order, through links, none hidden."""
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield folder, sorted(name for name in files if not name.startswith("."))


def audio_by_stem(names: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        stem, suffix = split_suffix(name)
        if suffix and (
            stem not in found
            or AUDIO_SUFFIXES[suffix] < AUDIO_SUFFIXES[split_suffix(found[stem])[1]]
        ):
            found[stem] = name
    return found


class _Folder:
    def __init__(self, path: str) -> None:
        self.prefix = os.path.join(os.path.normpath(path), "")
        try:
            self.names = set(os.listdir(path))
        except OSError:
            self.names = set()

    @cached_property
    def stems(self) -> dict[str, str]:
        return audio_by_stem(sorted(self.names))


class Locator:
    """Looks in the usual places, listing each folder once rather than asking for each file."""

    def __init__(self, root: str, manifest_folder: str, names: list[str]) -> None:
        self._root, self._names = root, names
        inside = [os.path.join(root, each) for each in _USUAL_FOLDERS]
        self._bases = [*inside, manifest_folder, os.path.dirname(manifest_folder), os.getcwd()]
        self._folders: dict[str, list[_Folder]] = {}

    def _places(self, written: str) -> list[_Folder]:
        if written not in self._folders:
            # A bare name is looked for in the corpus alone.
            bases = (
                self._bases[len(_USUAL_FOLDERS) - 1 :] + self._bases
                if written
                else self._bases[:-2]
            )
            paths = dict.fromkeys(os.path.normpath(os.path.join(base, written)) for base in bases)
            self._folders[written] = [folder for folder in map(_Folder, paths) if folder.names]
        return self._folders[written]

    @cached_property
    def _anywhere(self) -> dict[str, str]:
        """The files whose stem is unique, both below the root and among the manifest's names."""
        found = [
            (stem, os.path.join(folder, name))
            for folder, names in walk(self._root)
            for stem, name in audio_by_stem(names).items()
        ]
        on_disk = Counter(stem for stem, _ in found)
        asked = Counter(
            split_suffix(name.replace("\\", "/").rpartition("/")[2])[0] for name in set(self._names)
        )
        return {stem: path for stem, path in found if on_disk[stem] == asked[stem] == 1}

    def find(self, name: str) -> str | None:
        written, slash, file = name.replace("\\", "/").rpartition("/")
        if "\0" in written:
            return None
        places = self._places(written + slash)
        stem, suffix = split_suffix(file)
        for folder in places:
            if suffix and file in folder.names:
                return folder.prefix + file
        for folder in places:
            if stem in folder.stems:
                return folder.prefix + folder.stems[stem]
        for folder in places:
            if file in folder.names and os.path.isfile(folder.prefix + file):
                return folder.prefix + file
        return self._anywhere.get(stem)
