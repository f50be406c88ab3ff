"""From a corpus to a model: the sample to learn on, the passes, and the check that they worked."""

import heapq
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from monalign.corpus import features
from monalign.corpus.acoustics import Acoustics
from monalign.corpus.chain import UNKNOWN, Chain, sound_numbers
from monalign.corpus.confidence import SUSPECT_BELOW, Norms
from monalign.corpus.errors import CorpusError, UtteranceError
from monalign.corpus.features import FRAMES_PER_SECOND, Floats
from monalign.corpus.model import Model
from monalign.corpus.passes import PASSES, Learner
from monalign.corpus.placing import Placement, check_room, place
from monalign.corpus.threads import in_order, local_executor, serial_blas
from monalign.corpus.transcripts import UNSPELLED, Tokenizer, Transcript
from monalign.corpus.utterances import Utterance
from monalign.corpus.voices import Voices, speech_frames

# Called with a stage's name, how much of it is done, and its size.
Progress: TypeAlias = Callable[[str, int, int], None]

LEAST_SECONDS = 45
LONGEST_LESSON_SECONDS = 60
_MOST_UTTERANCES = 4000
# Accuracy gains nothing beyond this sample. Long utterances cost more cells, so they get less.
_MOST_SECONDS, _ENOUGH_SECONDS, _MOST_CELLS = 25 * 60, 8 * 60, 150_000_000
_PASS_THAT_DROPS_SUSPECTS = 18
_CONTROLS = 40


class _Lesson(NamedTuple):
    features: Floats
    transcript: Transcript
    sounds: int
    speaker: str


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The default `Progress`."""


def candidates(utterances: Iterable[Utterance]) -> list[Utterance]:
    """The utterances that learning may read: spread over the corpus, whatever its order."""
    usable = (each for each in utterances if not each.problem)
    return heapq.nsmallest(
        _MOST_UTTERANCES,
        usable,
        lambda each: (zlib.crc32(each.id.encode(errors="replace")), each.id),
    )


def _states(tokenizer: Tokenizer) -> int:
    """A word has more letters than phones, and some are mute, so a letter may be shorter."""
    return 4 if tokenizer.mode == "letters" else 5


def _lesson(tokenizer: Tokenizer, utterance: Utterance) -> _Lesson | str:
    """What there is to learn from an utterance, or why there is nothing."""
    try:
        transcript = tokenizer(utterance.text)
        with serial_blas():
            heard = features.extract(utterance.read(LONGEST_LESSON_SECONDS))
        sounds = sum(len(token.sounds) for token in transcript.tokens)
        check_room(len(heard), sounds, _states(tokenizer))
    except UtteranceError as error:
        return f"{utterance.id}: {error}"
    return _Lesson(heard, transcript, sounds, utterance.speaker)


def _sample(
    utterances: Sequence[Utterance], tokenizer: Tokenizer, executor: Executor, progress: Progress
) -> list[_Lesson]:
    chosen = candidates(utterances)
    reasons = [f"{each.id}: {each.problem}" for each in utterances if each.problem]
    lessons, seconds, cells = [], 0.0, 0
    with closing(in_order(executor, partial(_lesson, tokenizer), chosen, ahead=32)) as results:
        for done, lesson in enumerate(results):
            progress("Reading", done, len(chosen))
            if isinstance(lesson, str):
                reasons.append(lesson)
                continue
            lessons.append(lesson)
            seconds += len(lesson.features) / FRAMES_PER_SECOND
            cells += len(lesson.features) * lesson.sounds * _states(tokenizer)
            if seconds > (_ENOUGH_SECONDS if cells > _MOST_CELLS else _MOST_SECONDS):
                break
    progress("Reading", len(chosen), len(chosen))
    if seconds < LEAST_SECONDS:
        lost = f" {len(reasons)} could not be used, such as {reasons[0]}." if reasons else ""
        raise CorpusError(
            f"the corpus is too small to learn from: {seconds:.0f} s in {len(lessons)} utterances, "
            f"where it takes {LEAST_SECONDS} s or more in utterances of up to "
            f"{LONGEST_LESSON_SECONDS} s.{lost} Add speech, or pass a --model learned from more."
        )
    return lessons


def _plausible(lessons: list[_Lesson]) -> list[_Lesson]:
    """Without those whose speaking rate shows that the transcript is not theirs."""
    rates = np.array([lesson.sounds / len(speech_frames(lesson.features)) for lesson in lessons])
    ratios = rates / np.quantile(rates, 0.5, method="nearest")
    return [lesson for lesson, ratio in zip(lessons, ratios, strict=True) if 0.4 < ratio < 2.5]


def _converged(
    acoustics: Acoustics, heard: list[Floats], chains: list[Chain], placements: list[Placement]
) -> bool:
    """Whether transcripts fit better than their own reversals, by more than rote learning gives."""
    gains = [
        (placement.fits.sum() - place(acoustics, frames, chain.reversed()).fits.sum()) / len(frames)
        for frames, chain, placement in zip(heard[:_CONTROLS], chains, placements, strict=False)
    ]
    units_a_second = len(acoustics.centres) * FRAMES_PER_SECOND / sum(map(len, heard))
    return bool(np.median(gains) > 0.4 + 3 * units_a_second)


def _fit(
    lessons: list[_Lesson], tokenizer: Tokenizer, threads: Executor, progress: Progress
) -> Model:
    heard = [lesson.features for lesson in lessons]
    voices = Voices.of([lesson.speaker for lesson in lessons], heard)
    for lesson in lessons:
        voices.normalise(lesson.features, lesson.speaker)
    met = {
        sound for lesson in lessons for token in lesson.transcript.tokens for sound in token.sounds
    }
    if not (sounds := tuple(sorted(met - {UNSPELLED}))):
        raise CorpusError(
            "the transcripts hold only digits and symbols. Spell them out, or pass --tokens espeak."
        )
    numbers, units = sound_numbers(sounds), UNKNOWN + 1 + len(sounds)
    chains = [Chain.of(lesson.transcript, numbers) for lesson in lessons]
    learner = Learner(heard, chains, units, _states(tokenizer), threads)

    def judge() -> tuple[list[Placement], Norms]:
        placements = list(threads.map(partial(place, learner.acoustics), heard, chains))
        return placements, Norms.of(chains, placements, units)

    for number in range(PASSES):
        progress("Learning", number, PASSES)
        if number == _PASS_THAT_DROPS_SUSPECTS:
            placements, norms = judge()
            learner.keep(
                [each >= SUSPECT_BELOW for each, _ in map(norms.confidences, chains, placements)]
            )
        learner.step()
    placements, norms = judge()
    converged = _converged(learner.acoustics, heard, chains, placements)
    progress("Learning", PASSES, PASSES)
    return Model(tokenizer, sounds, converged, voices, learner.acoustics, norms)


def learn(
    utterances: Sequence[Utterance],
    tokenizer: Tokenizer | None = None,
    *,
    executor: Executor | None = None,
    progress: Progress = ignore_progress,
) -> Model:
    """Learn from a corpus, or a sample of a large one. The same input gives the same model.

    Parameters
    ----------
    utterances : sequence of Utterance
        As from `read_corpus`.
    tokenizer : Tokenizer, optional
        Letters by default.
    executor : concurrent.futures.Executor, optional
        Where the audio is read. The passes run on this machine's threads.
    progress : callable, optional
        Called with a stage's name, how much of it is done, and its size.

    Raises
    ------
    CorpusError
        If there is too little to learn from.
    """
    tokenizer = tokenizer or Tokenizer()
    with serial_blas(), local_executor() as threads:
        lessons = _sample(utterances, tokenizer, executor or threads, progress)
        return _fit(_plausible(lessons), tokenizer, threads, progress)
