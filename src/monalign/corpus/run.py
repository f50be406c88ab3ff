"""A whole run: from a list of utterances to a folder of results."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from os import PathLike
from pathlib import Path

from monalign.corpus import outputs
from monalign.corpus.errors import CorpusError
from monalign.corpus.filenames import file_names
from monalign.corpus.framing import Framing
from monalign.corpus.job import Job, Task, fingerprint, skipped_line, stamp
from monalign.corpus.learning import Progress, candidates, ignore_progress, learn
from monalign.corpus.mels import Mels
from monalign.corpus.model import Model
from monalign.corpus.outputs import ALIGNMENTS, MODEL, REPORT, Outputs, Result
from monalign.corpus.report import report
from monalign.corpus.summary import Summary
from monalign.corpus.threads import batches, in_order, local_executor, serial_blas
from monalign.corpus.transcripts import Tokenizer
from monalign.corpus.utterances import Utterance

_UTTERANCES_A_TASK = 16


def _with_duplicates_marked(utterances: Sequence[Utterance]) -> list[Utterance]:
    first: dict[str, int] = {}
    return [
        each
        if each.problem or first.setdefault(each.id, number) == number
        else each._replace(
            problem=f"duplicate id: input {first[each.id] + 1} has it too, and is the one used"
        )
        for number, each in enumerate(utterances)
    ]


def _learned(
    folder: Outputs,
    utterances: list[Utterance],
    tokenizer: Tokenizer,
    executor: Executor,
    progress: Progress,
) -> tuple[Model, str]:
    """The model and what it depends on; from the folder, if none of that has changed."""
    key = fingerprint(tokenizer, [(each, stamp(each.audio)) for each in candidates(utterances)])
    if folder.has_model(key):
        return Model.load(folder.folder / MODEL), key
    folder.check_free(MODEL)
    return learn(utterances, tokenizer, executor=executor, progress=progress), key


def _tasks(folder: Outputs, utterances: list[Utterance], job: Job, model_file: bytes) -> list[Task]:
    usable = [each for each in utterances if not each.problem]
    names = file_names((each.id for each in usable), folder.folds_case)
    settings = fingerprint(model_file, job.framing, job.mels, job.insert_pause)
    return [
        Task(
            each,
            name,
            fingerprint(settings, each, stamp(each.audio), job.mels and stamp(job.mels.path(name))),
        )
        for each, name in zip(usable, names, strict=True)
    ]


def _unless_in_the_way(folder: Outputs, task: Task, result: Result) -> Result:
    for path in result.files:
        if folder.is_foreign(path):
            return task.skipped(outputs.in_the_way(Path(path)))
    return result


def _work(
    folder: Outputs,
    job: Job,
    tasks: list[Task],
    done: set[str],
    executor: Executor,
    progress: Progress,
) -> None:
    waiting = list(batches((task for task in tasks if task.name not in done), _UTTERANCES_A_TASK))
    count = len(done)
    progress("Aligning", count, len(tasks))
    with closing(in_order(executor, job.run, waiting)) as finished:
        for batch, results in zip(waiting, finished, strict=True):
            folder.add(
                [_unless_in_the_way(folder, *each) for each in zip(batch, results, strict=True)]
            )
            count += len(batch)
            progress("Aligning", count, len(tasks))


def _summarise(
    folder: Outputs, utterances: list[Utterance], tasks: list[Task], job: Job
) -> Summary:
    def lines() -> Iterator[bytes]:
        names = (task.name for task in tasks)
        for each in utterances:
            yield skipped_line(each, each.problem) if each.problem else folder.line(next(names))

    summary = Summary(folder.folder, job.model)
    for utterance, line in zip(utterances, lines(), strict=True):
        summary.add(utterance, line)
    page = report(summary, job.framing).encode(errors="replace")
    folder.write(REPORT, lambda: [page])
    folder.write(ALIGNMENTS, lines)
    return summary


def align_corpus(
    utterances: Sequence[Utterance],
    out: str | PathLike[str],
    *,
    tokenizer: Tokenizer | None = None,
    model: Model | None = None,
    framing: Framing | None = None,
    mels: str | PathLike[str] | None = None,
    insert_pause: str | None = None,
    executor: Executor | None = None,
    progress: Progress = ignore_progress,
) -> Summary:
    """Do what `monalign align` does: learn unless given a model, align, and write to `out`.

    Whatever an earlier run left in `out` is kept if it is still right, and removed if not.

    Parameters
    ----------
    utterances : sequence of Utterance
        As from `read_corpus`.
    tokenizer : Tokenizer, optional
        Letters by default; with a `model`, that model's own.
    framing : Framing, optional
        Durations are written only with one.
    mels : path, optional
        A folder of `<id>.npy` spectrograms, whose frame counts the durations must sum to.
    insert_pause : str, optional
        A token to insert for each pause that has no silent token.
    executor : concurrent.futures.Executor, optional
        Where each utterance is read and aligned; by default, on this machine's threads.
    progress : callable, optional
        Called with a stage's name, how much of it is done, and its size.

    Raises
    ------
    CorpusError
        If the run cannot go on. A bad utterance is listed as skipped instead.
    """
    if mels is not None and framing is None:
        raise CorpusError(
            "--mels needs the framing too: --sample-rate, --hop-length, --n-fft and --framing."
        )
    if model and tokenizer and tokenizer != model.tokenizer:
        raise CorpusError(
            f"the model reads {model.tokenizer}, not {tokenizer}. Leave the token options out."
        )
    if insert_pause is not None and not insert_pause.strip():
        raise CorpusError("--insert-pause needs a token that is not blank.")
    saved_mels = None if mels is None else Mels.of(Path(mels))
    listed = _with_duplicates_marked(utterances)
    with outputs.opened(Path(out)) as folder, serial_blas(), local_executor() as threads:
        folder.check_free(ALIGNMENTS, REPORT)
        model_key = ""
        if model is None:
            model, model_key = _learned(
                folder, listed, tokenizer or Tokenizer(), executor or threads, progress
            )
        job, model_file = Job(model, framing, saved_mels, insert_pause), model.to_bytes()
        if not folder.holds(MODEL, model_file):
            folder.check_free(MODEL)
        tasks = _tasks(folder, listed, job, model_file)
        done = folder.keep_only({task.name: task.key for task in tasks}, framing is not None)
        folder.write_model(model_key, model_file)
        _work(folder, job, tasks, done, executor or threads, progress)
        return _summarise(folder, listed, tasks, job)
