import numpy as np
import pytest
import soundfile
from runs import entries

from monalign import corpus
from monalign.corpus import learning


def test_the_order_and_the_thread_count_change_nothing(folder, model, monkeypatch):
    monkeypatch.setattr("monalign.corpus.threads.thread_count", lambda: 1)
    assert corpus.learn(corpus.read_corpus(folder)[::-1]).to_bytes() == model.to_bytes()


def test_a_corpus_that_is_too_small(folder):
    utterances = corpus.read_corpus(folder)[:4]
    utterances[0] = utterances[0]._replace(text="")
    with pytest.raises(
        corpus.CorpusError, match=r"too small.* 3 utterances.*u00: .*nothing to say"
    ):
        corpus.learn(utterances)


def test_a_large_corpus_is_sampled(folder, monkeypatch):
    opened, read = [], corpus.Utterance.read
    monkeypatch.setattr(learning, "_MOST_SECONDS", 60)
    monkeypatch.setattr(corpus.Utterance, "read", lambda *given: opened.append(1) or read(*given))
    few = corpus.read_corpus(folder)
    assert corpus.learn(
        [each._replace(id=f"{each.id}-{n}") for n in range(500) for each in few]
    ).converged
    assert len(opened) < 70


def test_transcripts_that_are_all_wrong(out):
    utterances = corpus.read_corpus(corpus.DEMO)[:40]
    shifted = [each._replace(text=utterances[n - 1].text) for n, each in enumerate(utterances)]
    summary = corpus.align_corpus(shifted, out)
    assert not summary.model.converged
    assert {entry["reason"] for entry in entries(out)} == {"the model did not converge"}


def test_wrong_transcripts_of_speech_come_first(out, tmp_path):
    utterances = corpus.read_corpus(corpus.DEMO)
    minute = np.concatenate([each.read().samples for each in utterances[:17]])
    soundfile.write(tmp_path / "minute.wav", minute, 16_000)
    wrong = [
        utterances[0]._replace(text=utterances[1].text),
        utterances[1]._replace(text=utterances[0].text),
        utterances[2]._replace(text="A small brown dog was asleep."),
        utterances[3]._replace(text=utterances[3].text + " Yes, we really did."),
        corpus.Utterance("minute", str(tmp_path / "minute.wav"), "Only a few words."),
    ]
    summary = corpus.align_corpus(wrong + utterances[4:], out)
    assert {each.utterance for each in summary.least_confident[:5]} == set(wrong)
    assert 5 <= summary.counts["suspect"] <= 6
