"""Frame counts from the user's saved spectrograms."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from monalign.corpus.errors import CorpusError, UtteranceError

MOST_FRAMES_OFF = 2
_FILES_TO_LOOK_AT = 50


def _shape(path: Path) -> tuple[int, ...]:
    """The two axes of a saved spectrogram, less any batch axis."""
    try:
        shape: tuple[int, ...] = np.lib.format.open_memmap(path, "r").shape
    except FileNotFoundError as error:
        raise UtteranceError(f"its mel file is missing: {path}") from error
    except (OSError, ValueError, EOFError) as error:
        raise UtteranceError(f"its mel file cannot be read ({error}): {path}") from error
    if len(shape) < 2 or np.prod(shape[:-2]) != 1:
        raise UtteranceError(f"its mel file has the shape {list(shape)}, not two axes: {path}")
    return shape[-2:]


@dataclass(frozen=True)
class Mels:
    folder: Path
    time_axes: tuple[int, ...]  # Both, if the files do not show which.

    @classmethod
    def of(cls, folder: Path) -> "Mels":
        """Time is the axis that differs between files; 80 bands could pass for 81 frames."""
        shapes = []
        for path in islice(folder.rglob("*.npy"), _FILES_TO_LOOK_AT):
            try:
                shapes.append(_shape(path))
            except UtteranceError:
                continue
        if not shapes:
            raise CorpusError(f"{folder} holds no spectrograms saved as <id>.npy.")
        varying = tuple(axis for axis in (0, 1) if len({shape[axis] for shape in shapes}) > 1)
        return cls(folder.absolute(), varying or (0, 1))

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.npy"

    def frames(self, name: str, predicted: int) -> int:
        shape = _shape(self.path(name))
        frames = min(
            (shape[axis] for axis in self.time_axes), key=lambda size: abs(size - predicted)
        )
        if abs(frames - predicted) > MOST_FRAMES_OFF:
            raise UtteranceError(
                f"its mel has {frames} frames, but the framing predicts {predicted}; check the "
                "framing, and whether the audio was trimmed"
            )
        return frames
