import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import soxr
from tones import RATE, sentence, speak

from monalign.corpus import CorpusError, Kind, Model, Tokenizer, UtteranceError


def align(model, spoken, text=None, **keywords):
    return model.align(spoken.samples, RATE, text or spoken.text, **keywords)


def test_boundaries_of_new_speech(model, rng):
    spoken = [speak(sentence(rng), rng) for _ in range(10)]
    errors = np.concatenate([each.errors(align(model, each, speaker="new")) for each in spoken])
    assert errors.mean() < 0.006
    assert errors.max() < 0.025


def test_pauses_marked_unmarked_and_absent(model, rng):
    spoken = speak("kat, so_ me ni_tu", rng)
    timing = align(model, spoken, 'kat, so me; "nitu"')
    assert "".join(token.text for token in timing.tokens) == 'kat, so me; "nitu"'
    lasting = [
        each.text for each in timing.tokens if each.kind is Kind.SILENT and each.end > each.start
    ]
    assert lasting == [",", " ", '"']
    assert spoken.errors(timing).max() < 0.025
    assert [word.text for word in timing.words] == ["kat", "so", "me", "nitu"]


def test_an_inserted_pause_leaves_no_silence_uncovered(model, rng):
    timing = align(model, speak("ka_to, me", rng), insert_pause="<p>")
    assert " ".join(token.text for token in timing.tokens) == "<p> k a <p> t o ,   m e <p>"
    edges = [0, *(time for token in timing.tokens for time in token[1:3]), timing.seconds]
    assert edges[::2] == edges[1::2]


@pytest.mark.parametrize("written", ["1984", "7", "%", "жж"])
def test_digits_symbols_and_unseen_letters_leave_their_neighbours_in_place(model, rng, written):
    spoken = speak("kato mesa xinoxusa tiku nose", rng)
    timing = align(model, spoken, f"kato mesa {written} tiku nose")
    expected = np.c_[spoken.letters[[0, 4, 8, 16, 20], 0], spoken.letters[[3, 7, 15, 19, 23], 1]]
    errors = np.abs([word[1:3] for word in timing.words] - expected)
    assert errors[[0, 4]].max() < 0.025
    assert errors.max() < 0.06
    assert not timing.suspect


def test_zero_tokens_take_no_time(model, rng):
    given = replace(model, tokenizer=Tokenizer("given", zero=("_", "ˈ")))
    timing = align(given, speak("ka_to", rng), "_ k _ a ˈ t _ o _ sil", insert_pause="sp")
    assert " ".join(token.text for token in timing.tokens) == "_ sp k _ a sp ˈ t _ o _ sil"
    assert all((token.start == token.end) == (token.kind is Kind.ZERO) for token in timing.tokens)
    assert all(a.end == b.start for a, b in zip(timing.tokens, timing.tokens[1:], strict=False))


def test_level_rate_and_channels_do_not_matter(model, rng):
    spoken = speak(sentence(rng), rng)
    resampled = soxr.resample(spoken.samples, RATE, 44_100)
    for samples, rate in [
        ((spoken.samples * 20_000).astype(np.int16), RATE),
        (np.c_[resampled, 0 * resampled], 44_100),
        (np.c_[spoken.samples, -spoken.samples], RATE),
    ]:
        assert spoken.errors(model.align(samples, rate, spoken.text)).max() < 0.025


def test_wrong_transcripts_are_suspect_where_they_go_wrong(model, rng):
    spoken = speak("kato mesa tiku nose tami", rng)
    assert not align(model, spoken).suspect
    assert align(model, spoken, "kato mesa tiku").suspect
    assert align(model, spoken, "kato mesa tiku nose tami sokane").suspect
    timing = align(model, spoken, "kato mesa sona nose tami")
    assert [word.confidence < 0.5 for word in timing.words[::2]] == [False, True, False]


@pytest.mark.parametrize("joint", [", ", " "])
def test_a_long_recording_in_bounded_memory(model, rng, joint):
    parts = [sentence(rng, 8) for _ in range(60)]
    spoken = speak(joint.join(parts[:30]) + "," * 80 + joint.join(parts[30:]), rng)
    tracemalloc.start()
    timing = align(model, spoken)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert timing.seconds > 150
    assert peak < 200e6
    assert np.quantile(spoken.errors(timing), 0.99) < 0.03


@pytest.mark.parametrize("words", [1, 400, 950])
def test_a_long_recording_with_a_wrong_transcript_is_suspect(model, rng, words):
    timing = align(model, speak(sentence(rng, 220), rng), sentence(rng, words))
    assert timing.suspect
    assert all(token.end > token.start for token in timing.tokens if token.kind is Kind.SPOKEN)


@pytest.mark.parametrize(
    ("samples", "text", "reason"),
    [
        (np.zeros(RATE), "ka", "silent"),
        (np.full(RATE, np.nan), "ka", "NaN"),
        (np.arange(100), "ka", "only 6 ms"),
        (np.arange(RATE), "... !", "nothing to say"),
        (np.arange(RATE), "ka" * 100, "too long for the audio"),
        (np.ones((2, RATE)), "ka", r"\[samples, channels\]"),
        (np.broadcast_to(np.float32(0), 31 * 60 * RATE), "ka", "past the limit of 30 min"),
    ],
)
def test_what_cannot_be_aligned(model, samples, text, reason):
    with pytest.raises(UtteranceError, match=reason):
        model.align(samples, RATE, text)


def test_a_saved_model_aligns_alike(model, rng, tmp_path):
    model.save(tmp_path / "model")
    loaded, spoken = Model.load(tmp_path / "model"), speak(sentence(rng), rng)
    assert align(loaded, spoken) == align(model, spoken)
    assert loaded.to_bytes() == model.to_bytes()


def test_a_model_of_format_version_1(rng):
    spoken = speak(sentence(rng), rng)
    timing = align(Model.load(Path(__file__).with_name("tones-v1.safetensors")), spoken)
    assert spoken.errors(timing).max() < 0.025
    assert not timing.suspect


def test_files_that_are_no_model(model, tmp_path):
    newer = {"monalign": json.dumps({"version": 99})}
    for content, message in [
        (model.to_bytes()[:-9], "damaged"),
        (safetensors.numpy.save({"weight": np.ones(2)}), "not a monalign model"),
        (safetensors.numpy.save({"weight": np.ones(2)}, newer), "version 99.*Upgrade"),
    ]:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(CorpusError, match=message):
            Model.load(tmp_path / "model")
    with pytest.raises(CorpusError, match="cannot be opened"):
        Model.load(tmp_path / "absent")
