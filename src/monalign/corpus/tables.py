"""Text files, and rows of cells in them, as people and spreadsheets save them."""

import csv
from collections import Counter
from pathlib import Path
from typing import TypeAlias

from monalign.corpus.errors import CorpusError

Row: TypeAlias = list[str]

_SEPARATORS = "|\t;,"
_LINES_TO_LOOK_AT = 200


def read_lines(path: Path, encoding: str) -> list[str]:
    advice = "Name its encoding with --encoding, such as cp1252, gb18030 or utf-16."
    try:
        text = path.read_text(encoding)
    except UnicodeError as error:
        raise CorpusError(f"{path} is not {encoding} text ({error}). {advice}") from error
    except LookupError as error:
        raise CorpusError(f"there is no encoding called {encoding!r}.") from error
    except OSError as error:
        raise CorpusError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise CorpusError(f"{path} is not {encoding} text (it holds NUL bytes). {advice}")
    # Not splitlines(), which also splits at characters that transcripts may hold.
    return text.removeprefix("\ufeff").split("\n")


def _separator(lines: list[str]) -> str | None:
    """A bar or a tab if most lines have one; else the separator that most often comes first."""
    sample = [line for line in lines[:_LINES_TO_LOOK_AT] if line.strip(_SEPARATORS + ' "')]
    for separator in _SEPARATORS[:2]:
        if 2 * sum(separator in line.strip() for line in sample) >= len(sample):
            return separator
    firsts = (next((each for each in line if each in _SEPARATORS), None) for line in sample)
    return Counter(firsts).most_common(1)[0][0]


def _unquoted(lines: list[str], separator: str, *, trim: bool) -> list[Row] | None:
    """The rows by a spreadsheet's rules for quotes, or None if the file does not keep to those."""
    try:
        rows = list(
            csv.reader(
                (line + "\n" for line in lines),
                delimiter=separator,
                skipinitialspace=trim,
                strict=True,
            )
        )
    except csv.Error:
        return None
    if len(rows) == len(lines):
        return rows
    swallowed = (line for row in rows for cell in row for line in cell.split("\n")[1:])
    if any(separator in line.split(" ")[0] for line in swallowed):
        return None
    return [[cell.replace("\n", " ") for cell in row] for row in rows]


def _without_spreadsheet_cells(lines: list[str]) -> list[str]:
    """Undo a spreadsheet that took a file with bars for one with commas, and padded its rows."""
    sample = [line for line in lines[:_LINES_TO_LOOK_AT] if line]
    for separator in ",;":
        if any(line.endswith(separator * 2) for line in sample) or any(
            line[0] == '"' for line in sample
        ):
            rows = _unquoted(lines, separator, trim=False) or []
            if len({len(row) for row in rows if row}) == 1:
                return [separator.join(row).rstrip(separator) for row in rows]
    return lines


def _has_quoting(lines: list[str], separator: str) -> bool:
    sample = lines[:_LINES_TO_LOOK_AT]
    if separator == "|":  # Quotes are plain text here, unless even the ids are quoted.
        return any(line.startswith('"') for line in sample)
    # A spreadsheet quotes every cell that holds a quote.
    cells = (cell for line in sample for cell in line.split("\t"))
    return separator != "\t" or not any(cell.find('"') > 0 for cell in cells)


def read_rows(path: Path, lines: list[str]) -> list[Row]:
    """The rows that hold anything, with their cells stripped, and no empty cells at the end."""
    separator = _separator(lines)
    if separator is None:
        raise CorpusError(f"{path} has no columns. Each line must be like id|text.")
    if separator == "|":
        lines = _without_spreadsheet_cells(lines)
    unquoted = _has_quoting(lines, separator) and _unquoted(lines, separator, trim=True)
    rows = []
    for cells in unquoted or (line.split(separator) for line in lines):
        row = [cell.strip() for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(row)
    return rows
