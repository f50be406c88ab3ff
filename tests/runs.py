"""Looking at what a run wrote."""

import json


def entries(out):
    with (out / "alignments.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def by_id(out):
    return {entry["id"]: entry for entry in entries(out)}


def contents(out):
    """Every file but the ledger."""
    files = (path for path in out.rglob("*") if path.is_file() and ".monalign" not in path.parts)
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in files}
