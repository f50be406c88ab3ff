"""The work on each utterance, which may run in another process or on another machine."""

import hashlib
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import monalign
from monalign.corpus.errors import UtteranceError
from monalign.corpus.framing import Framing
from monalign.corpus.mels import Mels
from monalign.corpus.model import Model
from monalign.corpus.outputs import Result, durations_path, textgrid_path
from monalign.corpus.textgrids import textgrid
from monalign.corpus.timing import Timing
from monalign.corpus.utterances import Utterance

NOT_CONVERGED = "the model did not converge"


def fingerprint(*values: object) -> str:
    return hashlib.sha256(ascii((monalign.__version__, values)).encode()).hexdigest()[:24]


def stamp(path: str | Path) -> tuple[int, ...]:
    """What changes whenever a file does."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _line(entry: dict[str, Any]) -> bytes:
    return (json.dumps(entry, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def skipped_line(utterance: Utterance, reason: str) -> bytes:
    nothing: dict[str, Any] = {"confidence": None, "tokens": [], "starts": [], "ends": []}
    return _line({"id": utterance.id, "status": "skipped", "reason": reason, **nothing})


@dataclass(frozen=True)
class Task:
    utterance: Utterance
    name: str
    key: str

    def skipped(self, reason: str) -> Result:
        return Result(self.name, "", skipped_line(self.utterance, reason), {})


@dataclass(frozen=True)
class Job:
    model: Model
    framing: Framing | None
    mels: Mels | None
    insert_pause: str | None

    def _doubt(self, timing: Timing) -> str | None:
        if not self.model.converged:
            return NOT_CONVERGED
        if not timing.suspect:
            return None
        return f"the audio and the transcript disagree near {timing.weakest.start:.1f} s"

    def _align(self, task: Task) -> Result:
        utterance = task.utterance
        recording = utterance.read()
        timing = self.model.align(
            recording.samples,
            recording.rate,
            utterance.text,
            speaker=utterance.speaker,
            insert_pause=self.insert_pause,
        )
        texts, starts, ends, confidences, _ = zip(*timing.tokens, strict=True)
        entry = {
            "id": utterance.id,
            "status": "suspect" if timing.suspect else "aligned",
            "reason": self._doubt(timing),
            "confidence": float(f"{timing.confidence:.4g}"),
            "file": task.name,
            "seconds": timing.seconds,
            "tokens": texts,
            "starts": starts,
            "ends": ends,
            "token_confidences": confidences,
        }
        files = {textgrid_path(task.name): textgrid(timing).encode()}
        if self.framing:
            frames = self.framing.count(timing.samples, timing.rate)
            if self.mels:
                frames = self.mels.frames(task.name, frames)
            durations = self.framing.durations(timing, frames)
            entry |= {
                "durations": durations.frames.tolist(),
                "silence_frames": durations.silence_frames.tolist(),
            }
            np.save(saved := io.BytesIO(), durations.frames)
            files[durations_path(task.name)] = saved.getvalue()
        return Result(task.name, task.key, _line(entry), files)

    def _attempt(self, task: Task) -> Result:
        try:
            return self._align(task)
        except UtteranceError as error:
            return task.skipped(str(error))
        except (MemoryError, UnicodeError, monalign.AlignmentError) as error:
            return task.skipped(f"{type(error).__name__}: {error}")

    def run(self, tasks: list[Task]) -> list[Result]:
        return [self._attempt(task) for task in tasks]
