"""The output folder, and a ledger of what this program wrote there.

A file is ours if the ledger has a digest of its content. That digest is entered before the file
appears, so a run that stops at any point leaves nothing that the next takes for someone else's.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from monalign.corpus.errors import CorpusError

MODEL, ALIGNMENTS, REPORT = "model.safetensors", "alignments.jsonl", "report.html"
_LEDGER = Path(".monalign", "ledger.sqlite")
_PARTIAL = ".monalign-partial"
_MODEL_ROW = "/"  # No utterance has this name.
_TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA synchronous = OFF;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS files (path, digest, PRIMARY KEY (path, digest)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS results (name PRIMARY KEY, key, line);
    COMMIT;
"""


class Result(NamedTuple):
    name: str
    key: str  # Stands for everything that the result depends on; empty if it is to be tried again.
    line: bytes
    files: dict[str, bytes]


def textgrid_path(name: str) -> str:
    return f"textgrids/{name}.TextGrid"


def durations_path(name: str) -> str:
    return f"durations/{name}.npy"


def _digest(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()[:16]


class Outputs:
    def __init__(self, folder: Path, ledger: sqlite3.Connection) -> None:
        self.folder, self._ledger = folder, ledger
        self.folds_case = (folder / _LEDGER.with_name(_LEDGER.name.upper())).exists()

    def is_foreign(self, path: str) -> bool:
        """Whether something is there that we did not write, or that was changed since."""
        target = self.folder / path
        if target.is_symlink() or target.is_dir():
            return True
        try:
            with target.open("rb") as file:
                digest = _digest(iter(lambda: file.read(2**20), b""))
        except FileNotFoundError:
            return False
        except NotADirectoryError:
            return True
        known = self._ledger.execute(
            "SELECT 1 FROM files WHERE path = ? AND digest = ?", (path, digest)
        )
        return known.fetchone() is None

    def check_free(self, *paths: str) -> None:
        for path in filter(self.is_foreign, paths):
            raise CorpusError(f"{in_the_way(self.folder / path)}, or choose another output folder.")

    def holds(self, path: str, content: bytes) -> bool:
        return (self.folder / path).is_file() and (self.folder / path).read_bytes() == content

    def _claim(self, digests: Iterable[tuple[str, bytes]]) -> None:
        with self._ledger:
            self._ledger.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", digests)

    def _put(self, path: str, chunks: Iterable[bytes]) -> None:
        target = self.folder / path
        partial = target.with_name(_PARTIAL)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.writelines(chunks)
            partial.replace(target)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise

    def write(self, path: str, chunks: Callable[[], Iterable[bytes]]) -> None:
        self.check_free(path)
        self._claim([(path, _digest(chunks()))])
        self._put(path, chunks())

    def remove(self, path: str) -> None:
        if not self.is_foreign(path):
            (self.folder / path).unlink(missing_ok=True)
        self._ledger.execute("DELETE FROM files WHERE path = ?", (path,))

    def add(self, results: list[Result]) -> None:
        """Write these results' files, none of which may be foreign."""
        files = [file for result in results for file in result.files.items()]
        self._claim((path, _digest([content])) for path, content in files)
        for path, content in files:
            self._put(path, [content])
        with self._ledger:
            rows = (result[:3] for result in results)
            self._ledger.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", rows)

    def keep_only(self, keys: dict[str, str], with_durations: bool) -> set[str]:
        """Remove each result that is not whole and under its key; return the names left."""

        def paths(name: str) -> list[str]:
            return [textgrid_path(name), durations_path(name)][: 1 + with_durations]

        kept = {
            name
            for name, key in self._ledger.execute("SELECT name, key FROM results")
            if keys.get(name) == key and all((self.folder / path).is_file() for path in paths(name))
        }
        wanted = {MODEL} | {path for name in kept for path in paths(name)}
        written = {path for (path,) in self._ledger.execute("SELECT path FROM files")}
        with self._ledger:
            names = self._ledger.execute("SELECT name FROM results").fetchall()
            stale = (row for row in names if row[0] not in kept and row[0] != _MODEL_ROW)
            self._ledger.executemany("DELETE FROM results WHERE name = ?", stale)
        with self._ledger:
            # The summaries go first: they are what marks a run as finished.
            for path in sorted(written - wanted, key=lambda path: "/" in path):
                self.remove(path)
        with suppress(OSError):
            (self.folder / "durations").rmdir()
        return kept

    def line(self, name: str) -> bytes:
        return bytes(
            self._ledger.execute("SELECT line FROM results WHERE name = ?", (name,)).fetchone()[0]
        )

    def has_model(self, key: str) -> bool:
        row = self._ledger.execute("SELECT key, line FROM results WHERE name = ?", (_MODEL_ROW,))
        path = self.folder / MODEL
        return path.is_file() and bool(row.fetchone() == (key, _digest([path.read_bytes()])))

    def write_model(self, key: str, content: bytes) -> None:
        if not self.holds(MODEL, content):
            self.write(MODEL, lambda: [content])
        if key:
            self.add([Result(_MODEL_ROW, key, _digest([content]), {})])


def in_the_way(path: Path) -> str:
    return f"{path} was edited, or not written by monalign. Move it away"


@contextmanager
def opened(folder: Path) -> Iterator[Outputs]:
    """The folder, locked against other runs; a failure to write becomes a `CorpusError`."""
    try:
        (folder / _LEDGER).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / _LEDGER, timeout=0.2)) as ledger:
            ledger.executescript(_TABLES)
            yield Outputs(folder, ledger)
    except (OSError, sqlite3.DatabaseError) as error:
        if "locked" in str(error):
            raise CorpusError(f"another run is writing to {folder}.") from error
        raise CorpusError(
            f"cannot write to {folder}: {error}. Once that is mended, the same command carries on."
        ) from error
