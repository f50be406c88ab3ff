import dataclasses
import errno
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call
from runs import by_id, contents, entries

from monalign.corpus import CorpusError, Framing, Tokenizer, align_corpus, outputs, read_corpus
from monalign.corpus.filenames import file_names

FRAMING = Framing(22_050, 256, 1024, "hifigan")


@pytest.fixture
def few(folder):
    return read_corpus(folder)[:4]


def praat_tiers(path):
    grid = parselmouth.read(str(path))
    return {
        call(grid, "Get tier name", tier): [
            tuple(
                call(grid, f"Get {what} of interval", tier, number)
                for what in ("start time", "end time", "label")
            )
            for number in range(1, call(grid, "Get number of intervals", tier) + 1)
        ]
        for tier in range(1, call(grid, "Get number of tiers") + 1)
    }


def test_the_files_agree_with_each_other_and_the_audio(few, truth, model, out):
    summary = align_corpus(few, out, model=model, framing=FRAMING)
    assert summary.counts == {"aligned": 4}
    for entry in entries(out):
        spoken = truth[entry["id"]]
        assert entry["tokens"] == list(spoken.text)
        durations = np.load(out / "durations" / f"{entry['file']}.npy")
        assert durations.tolist() == entry["durations"]
        assert durations.sum() == int(np.ceil(len(spoken.samples) * 22_050 / 16_000)) // 256
        assert entry["silence_frames"][0] == pytest.approx(
            spoken.letters[0, 0] * 22_050 / 256, abs=2
        )
        tiers = praat_tiers(out / "textgrids" / f"{entry['file']}.TextGrid")
        assert [label for *_, label in tiers["words"] if label] == spoken.text[:-1].replace(
            ",", ""
        ).split()
        phones = [times for *times, label in tiers["phones"] if label]
        np.testing.assert_allclose(phones, spoken.letters, atol=0.06)
        for starts, ends, _ in (zip(*tier, strict=True) for tier in tiers.values()):
            assert [*starts, len(spoken.samples) / 16_000] == [0, *ends]


def test_odd_labels_open_in_praat(few, model, out):
    given = dataclasses.replace(model, tokenizer=Tokenizer("given"))
    labels = ['"', 'a"b""', "t͡ʃː", "!x", "好"]
    align_corpus([few[0]._replace(text=" ".join(labels))], out, model=given)
    tiers = praat_tiers(out / "textgrids" / "u00.TextGrid")
    assert list(tiers) == ["phones"]
    assert [label for *_, label in tiers["phones"] if label] == labels


def test_bad_utterances_are_listed_and_stop_nothing(folder, out):
    (folder / "wavs/u00.wav").unlink()
    (folder / "wavs/u01.wav").write_bytes(b"RIFF and no more")
    soundfile.write(folder / "wavs/u02.wav", np.zeros(16_000), 16_000)
    soundfile.write(folder / "wavs/u03.wav", np.ones(31 * 60 * 10), 10)
    with (folder / "metadata.csv").open("a") as file:
        file.write("u04|again\n")
    utterances = read_corpus(folder)
    utterances[5] = utterances[5]._replace(text="…")
    summary = align_corpus(utterances, out)
    assert [entry["id"] for entry in entries(out)] == [each.id for each in utterances]
    reasons = [entry["reason"] for entry in entries(out) if entry["status"] == "skipped"]
    causes = [
        "missing",
        "cannot be read",
        "silent",
        "past the limit",
        "nothing to say",
        "duplicate id: input 5",
    ]
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True))
    assert len(list(out.glob("textgrids/*"))) == 19 == summary.counts.total() - 6


def test_odd_ids_stay_inside_and_apart(few, model, out, tmp_path):
    ids = [
        "../../up",
        "/abs",
        "a/b",
        "a%2Fb",
        "a//b",
        "a/",
        "a",
        "a.TextGrid/b",
        "..",
        ".",
        "",
        "CON",
        "C:\\x",
        "x\0\n",
        "é" * 300,
        "é" * 301,
        "\udc80",
        ".monalign-partial",
    ]
    before = set(tmp_path.rglob("*"))
    summary = align_corpus([few[0]._replace(id=name) for name in ids], out, model=model)
    assert summary.counts == {"aligned": len(ids)}
    assert [entry["id"] for entry in entries(out)] == ids
    written = {
        (out / "textgrids" / f"{entry['file']}.TextGrid").resolve() for entry in entries(out)
    }
    assert written == set(out.glob("textgrids/**/*.TextGrid"))
    assert len(written) == len(ids)
    assert all(path.is_relative_to(out) for path in set(tmp_path.rglob("*")) - before)


def test_ids_that_a_file_system_would_fold():
    names = list(file_names(["é", "É", "e\u0301"], folds_case=True))
    assert names[0] == "é"
    assert len({name[-12:] for name in names}) == 3


@pytest.mark.parametrize("transposed", [False, True])
def test_mels_give_the_frame_counts(few, truth, model, out, tmp_path, transposed):
    counts = [FRAMING.count(len(truth[each.id].samples), 16_000) for each in few]
    (tmp_path / "mels").mkdir()
    for each, count, offset in zip(few, counts, [2, -1, 3], strict=False):
        mel = np.zeros((counts[0], count + offset), np.float16)  # The bands could pass for frames.
        np.save(tmp_path / "mels" / f"{each.id}.npy", mel.T if transposed else mel[None])
    align_corpus(few, out, model=model, framing=FRAMING, mels=tmp_path / "mels")
    found = entries(out)
    assert [sum(entry["durations"]) for entry in found[:2]] == [counts[0] + 2, counts[1] - 1]
    assert f"has {counts[2] + 3} frames, but the framing predicts {counts[2]}" in found[2]["reason"]
    assert "mel file is missing" in found[3]["reason"]


def test_a_second_run_repeats_only_what_changed(folder, out):
    def stages(**keywords):
        starts = {}
        align_corpus(
            read_corpus(folder),
            out,
            progress=lambda stage, done, _: starts.setdefault(stage, done),
            **keywords,
        )
        return starts

    assert stages() == {"Reading": 0, "Learning": 0, "Aligning": 0}
    first = contents(out)
    assert stages() == {"Aligning": 24}
    (out / "textgrids/u03.TextGrid").unlink()
    assert stages() == {"Aligning": 23}
    assert contents(out) == first
    assert stages(framing=FRAMING) == {"Aligning": 0}
    assert stages() == {"Aligning": 0}
    assert contents(out) == first
    assert "Learning" in stages(tokenizer=Tokenizer(zero=("x",)))


def test_changed_input_leaves_nothing_stale(few, model, out, tmp_path):
    align_corpus(few, out, model=model, framing=FRAMING)
    shutil.copy2(few[3].audio, few[0].audio)
    Path(few[1].audio).write_bytes(b"")
    changed = [few[0], few[1], few[2]._replace(text="kato")]
    for target in out, tmp_path / "fresh":
        align_corpus(changed, target, model=model, framing=FRAMING)
    assert contents(out) == contents(tmp_path / "fresh")


def test_files_that_are_not_ours_are_never_touched(few, model, out, tmp_path):
    align_corpus(few[:2], out, model=model)
    theirs = {
        "notes.txt": b"mine",
        "textgrids/u00.TextGrid": b"corrected",
        "textgrids/u02.TextGrid": b"older",
    }
    for name, content in theirs.items():
        (out / name).write_bytes(content)
    (out / "textgrids/u03.TextGrid").symlink_to(tmp_path / "elsewhere")
    align_corpus(few, out, model=model, framing=FRAMING)
    assert [entry["status"] for entry in entries(out)] == [
        "skipped",
        "aligned",
        "skipped",
        "skipped",
    ]
    assert "textgrids/u00.TextGrid was edited" in by_id(out)["u00"]["reason"].replace("\\", "/")
    align_corpus(few[1:2], out, model=model)
    assert theirs.items() <= contents(out).items()
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("name", ["report.html", "alignments.jsonl", "model.safetensors"])
def test_a_foreign_summary_stops_the_run_at_once(few, model, out, name):
    out.mkdir()
    (out / name).write_text("mine")
    with pytest.raises(CorpusError, match=f"{name} was edited, or not written by monalign"):
        align_corpus(few, out, model=model)
    assert contents(out) == {name: b"mine"}


@pytest.mark.parametrize("successes", [0, 1, 4, 9, 10])
def test_a_full_disk_at_any_point(few, model, out, tmp_path, monkeypatch, successes):
    align_corpus(few[::-1], tmp_path / "plain", model=model, framing=FRAMING)
    other = dataclasses.replace(model, tokenizer=Tokenizer(zero=("x",)))
    align_corpus(few, out, model=other)
    old_model, allowed, replace = (
        contents(out)["model.safetensors"],
        iter(range(successes)),
        Path.replace,
    )

    def fail_later(*paths):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(*paths)

    with monkeypatch.context() as patched, pytest.raises(CorpusError, match="No space left"):
        patched.setattr(Path, "replace", fail_later)
        align_corpus(few[::-1], out, model=model, framing=FRAMING)
    assert contents(out).items() - contents(tmp_path / "plain").items() <= {
        ("model.safetensors", old_model)
    }
    assert not (out / "alignments.jsonl").exists()
    align_corpus(few[::-1], out, model=model, framing=FRAMING)
    assert contents(out) == contents(tmp_path / "plain")


def test_two_runs_cannot_share_a_folder(few, model, out):
    with outputs.opened(out), pytest.raises(CorpusError, match="another run"):
        align_corpus(few, out, model=model)


def test_processes_give_what_threads_give(folder, out, tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as processes:
        align_corpus(read_corpus(folder), out, framing=FRAMING, executor=processes)
    align_corpus(read_corpus(folder), tmp_path / "plain", framing=FRAMING)
    assert contents(out) == contents(tmp_path / "plain")
