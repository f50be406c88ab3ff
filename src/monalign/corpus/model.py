"""A learned model: aligning with it, and its file."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike

from monalign.corpus import features
from monalign.corpus.acoustics import Acoustics
from monalign.corpus.audio import Recording
from monalign.corpus.chain import Chain, sound_numbers
from monalign.corpus.confidence import Norms
from monalign.corpus.errors import CorpusError
from monalign.corpus.placing import place
from monalign.corpus.threads import serial_blas
from monalign.corpus.timing import Timing, spans
from monalign.corpus.transcripts import Tokenizer
from monalign.corpus.voices import Voices

FORMAT_VERSION = 1

_PARTS = {"tokenizer": Tokenizer, "voices": Voices, "acoustics": Acoustics, "norms": Norms}


def _tuples(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(each) if isinstance(each, list) else each for name, each in settings.items()
    }


@dataclass(frozen=True, eq=False)
class Model:
    """What `learn` makes of a corpus. Any number of threads may share one.

    Attributes
    ----------
    tokenizer : Tokenizer
    sounds : tuple of str
        The sounds that it has learned. Any other counts as speech of an unknown kind.
    converged : bool
        False if the corpus fitted its transcripts hardly better than wrong ones. Every
        confidence is then 0.
    """

    tokenizer: Tokenizer
    sounds: tuple[str, ...]
    converged: bool
    voices: Voices
    acoustics: Acoustics
    norms: Norms

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return sound_numbers(self.sounds)

    def align(
        self,
        samples: ArrayLike,
        rate: int,
        text: str,
        *,
        speaker: str = "",
        insert_pause: str | None = None,
    ) -> Timing:
        """Align one utterance.

        Parameters
        ----------
        samples : [samples] or [samples, channels]
            At any level, and any sample `rate`.
        text : str
            A transcript of the kind that the model learned from.
        speaker : str, optional
            Helps a little if the model knows the name.
        insert_pause : str, optional
            A token to insert for each pause that has no silent token.

        Raises
        ------
        UtteranceError
            If the audio or the transcript cannot be aligned, with the reason.
        """
        recording, transcript = Recording.of(samples, rate), self.tokenizer(text)
        chain = Chain.of(transcript, self._numbers)
        with serial_blas():
            heard = features.extract(recording)
            self.voices.normalise(heard, speaker)
            placement = place(self.acoustics, heard, chain)
        ends = placement.frames.cumsum()
        edges = np.append(0, ends / features.FRAMES_PER_SECOND).round(4)
        edges[1:][ends == ends[-1]] = recording.seconds
        confidence, confidences = self.norms.confidences(chain, placement)
        tokens, words = spans(transcript, edges, confidences * self.converged, insert_pause)
        return Timing(
            tokens, words, confidence * self.converged, len(recording.samples), recording.rate
        )

    def to_bytes(self) -> bytes:
        """The content of a model file."""
        header = {"version": FORMAT_VERSION, "sounds": self.sounds, "converged": self.converged}
        arrays = {}
        for part in _PARTS:
            settings = asdict(getattr(self, part))
            for name in [name for name, each in settings.items() if isinstance(each, np.ndarray)]:
                arrays[f"{part}.{name}"] = np.ascontiguousarray(settings.pop(name))
            header[part] = settings
        return safetensors.numpy.save(arrays, {"monalign": json.dumps(header)})

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        try:
            with safetensors.safe_open(str(path), "numpy") as file:
                header = json.loads((file.metadata() or {})["monalign"])
                if header["version"] > FORMAT_VERSION:
                    raise CorpusError(
                        f"{path} has format version {header['version']}, but this monalign reads "
                        f"up to {FORMAT_VERSION}. Upgrade monalign."
                    )
                for key in file.keys():  # noqa: SIM118
                    part, _, name = key.partition(".")
                    header[part][name] = file.get_tensor(key)
            parts = {part: kind(**_tuples(header[part])) for part, kind in _PARTS.items()}
            return cls(sounds=tuple(header["sounds"]), converged=header["converged"], **parts)
        except OSError as error:
            raise CorpusError(f"the model {path} cannot be opened: {error}.") from error
        except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise CorpusError(
                f"{path} is not a monalign model, or is damaged ({error})."
            ) from error
