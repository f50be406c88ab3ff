import json
from pathlib import Path

import pytest

from monalign.corpus import CorpusError, read_corpus

TEXTS = {"a1": 'He said "no, never', "a2": "Café; 2 cups, please.", "b.3": '"Yes"'}
CLEAN = "".join(f"{name}|{text}\n" for name, text in TEXTS.items())


def make(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def listing(root, source="", **keywords):
    return [
        (each.id, each.problem)
        if each.problem
        else (each.id, Path(each.audio).relative_to(root).as_posix(), each.text, each.speaker)
        for each in read_corpus(root / source, **keywords)
    ]


def expected(speakers=("", "", "")):
    return [
        (name, f"wavs/{name}.wav", text, speaker)
        for (name, text), speaker in zip(TEXTS.items(), speakers, strict=True)
    ]


def lines(pattern):
    rows = zip(TEXTS.items(), ["jo", "jo", "li"], strict=True)
    return "".join(
        pattern.format(
            id=name,
            text=text,
            raw=text.replace("2", "II"),
            quoted='"' + text.replace('"', '""') + '"',
            speaker=speaker,
        )
        + "\n"
        for (name, text), speaker in rows
    )


@pytest.fixture
def root(tmp_path):
    return make(tmp_path / "corpus", {f"wavs/{name}.wav": "" for name in TEXTS})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "\n" + CLEAN.replace("\n", "\n \n|\n"),
        "ID|Text\n" + CLEAN,
        "My corpus, second take\n\nFile Name|Transcript\n" + CLEAN,
        "My corpus\n" + CLEAN,
        lines("{id} | {text} |"),
        lines("{id}|{raw}|{text}"),
        lines("{id}.wav|{text}"),
        lines("wavs\\{id}.WAV|{text}"),
        lines("DUMMY1/{id}.wav|{text}"),
        lines("{id}\t{text}"),
        lines("{id}\t{quoted}"),
        lines("{id},{quoted},,"),
        lines('"{id}"|{quoted}'),
        "sep=;\n" + lines("{id};{quoted}") + ";\n",
        "Normalized Text,notes,path,text\n" + lines("{quoted},x,wavs/{id}.wav,y"),
        '"a1|He said ""no", never,\na2|Café; 2 cups, please.,\n"b.3|""Yes""",,\n',
    ],
)
def test_tables_as_people_save_them(root, content):
    assert listing(make(root, {"Metadata.CSV": content})) == expected()


@pytest.mark.parametrize(
    "content",
    [
        lines("{id}|{speaker}|{text}"),
        lines("{id}|{text}|{speaker}"),
        lines("{id}|{speaker}|{raw}|{text}"),
        lines("wavs/{id}.wav|{speaker}|EN|{text}"),
        lines("{id}|{speaker}|{text}|checked"),
        "speaker;id;text\n" + lines("{speaker};{id};{quoted}"),
    ],
)
def test_a_speaker_column(root, content):
    assert listing(make(root, {"metadata.csv": content})) == expected(["jo", "jo", "li"])


def test_a_second_text_may_be_absent(root):
    content = 'a1|He said "no, never\na2|Café; II cups, please.|Café; 2 cups, please.\nb.3|"Yes"|\n'
    assert listing(make(root, {"metadata.csv": content})) == expected()


@pytest.mark.parametrize(
    "content", ["a1|x\nb.3|y\n", "Speaker,ID\r\nx,a1\r\ny,b.3", "a1.wav x\nb.3 y"]
)
def test_a_file_of_speakers(root, content):
    make(root, {"metadata.csv": CLEAN, "who.txt": content})
    assert listing(root, speakers="who.txt") == expected(["x", "", "y"])


def test_a_file_list_away_from_its_audio(root):
    make(root, {"filelists/train.txt": lines("wavs/{id}.wav|{text}")})
    assert listing(root, "filelists/train.txt") == expected()
    assert listing(root, transcripts="filelists/train.txt") == expected()


def test_rows_that_cannot_be_used(root):
    found = listing(make(root, {"metadata.csv": CLEAN + "gone|Hello\na1|this | that\n"}))
    assert found[:3] == expected()
    assert "missing" in found[3][1]
    assert "3 columns, not 2" in found[4][1]


def test_a_missing_file_is_not_taken_from_another_speaker(tmp_path):
    make(tmp_path, {"jo/1.wav": "", "list.txt": "jo/1.wav|One\nli/1.wav|Two\n"})
    first, second = listing(tmp_path)
    assert first == ("jo/1", "jo/1.wav", "One", "")
    assert second[0] == "li/1"
    assert "missing" in second[1]


def test_json_lines(root):
    rows = [
        {
            "audio_filepath": "wavs/a1.wav",
            "text": "2",
            "normalized_text": "two\u2028",
            "speaker": 0,
            "duration": 1.2,
        },
        {
            "audio_filepath": str(root / "wavs/a2.wav"),
            "text": "x",
            "offset": "0",
            "duration": "1.5",
        },
        {"audio_filepath": str(root / "wavs/a2.wav"), "text": "y", "offset": 1.5},
        {"audio_filepath": "wavs/b.3.wav", "text": "z", "offset": "soon"},
        {"text": "no audio"},
    ]
    content = "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "\n\n{oops\n"
    found = read_corpus(make(root, {"train.json": content}))
    assert [(each.id, *each[2:6]) for each in found[:3]] == [
        ("a1", "two", "0", 0, None),
        ("a2_0", "x", "", 0, 1.5),
        ("a2_1500", "y", "", 1.5, None),
    ]
    for each, name, cause in zip(
        found[3:], ["b.3", "line 5", "line 7"], ["soon", "audio_filepath", "not JSON"], strict=True
    ):
        assert each.id == name
        assert cause in each.problem


def test_kaldi(root, tmp_path):
    files = {
        "data/wav.scp": f"r1 wavs/a1.wav\nr2 touch {tmp_path}/ran |\n",
        "data/segments": "u1 r1 0.5 1.25\nu2 r1 1.25 -1\n"
        "u3 r2 0 1\nu4 r9 0 1\nu5 r1 2 1\nu7 r1 0 1",
        "data/text": "u1 one  two\nu2\tthree\nu3 x\nu4 x\nu5 x\nu6 x\n",
        "data/utt2spk": "u1 jo\n",
    }
    found = read_corpus(make(root, files) / "data")
    audio = str(root / "wavs/a1.wav")
    assert found[:2] == [
        ("u1", audio, "one  two", "jo", 0.5, 1.25, ""),
        ("u2", audio, "three", "", 1.25, None, ""),
    ]
    causes = [
        "never run",
        "no line in wav.scp",
        "2 to 1",
        "no line in segments",
        "no line in text",
    ]
    assert all(cause in each.problem for each, cause in zip(found[2:], causes, strict=True))
    assert not (tmp_path / "ran").exists()
    make(root, {"wav.scp": "r1 wavs/a1.wav\n", "text": "r1 whole\n"})
    assert listing(root) == [("r1", "wavs/a1.wav", "whole", "")]


def test_folders_with_transcripts_beside_the_audio(tmp_path):
    files = {
        "README.txt": "About",
        "all/jo/1.WAV": "",
        "all/jo/1.TXT": "\ufeffOne\r\ntwo\r\n",
        "all/jo/._1.WAV": "",
        "all/jo/2.flac": "",
        "all/jo/3.lab": "Three",
        "all/li/book/1.ogg": "",
        "all/li/book/1.lab": "Uno",
        "all/li/book/2.ogg": "",
        "all/li/book/2.lab": b"caf\xe9",
    }
    found = listing(make(tmp_path, files))
    assert found[0] == ("jo/1", "all/jo/1.WAV", "One two", "jo")
    assert found[3] == ("li/book/1", "all/li/book/1.ogg", "Uno", "li")
    causes = {"jo/2": "no .lab or .txt", "jo/3": "audio file is missing", "li/book/2": "--encoding"}
    assert all(causes[name] in problem for name, problem in [*found[1:3], *found[4:]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_text_that_is_not_utf_8(root, encoding):
    make(root, {"metadata.csv": CLEAN.encode(encoding)})
    with pytest.raises(CorpusError, match=r"metadata\.csv.*--encoding"):
        read_corpus(root)
    assert listing(root, encoding=encoding) == expected()


@pytest.mark.parametrize(
    ("files", "keywords", "message"),
    [
        ({}, {}, "no metadata.csv"),
        ({"train.txt": CLEAN, "val.txt": CLEAN}, {}, "several manifests .train.txt, val.txt"),
        ({"metadata.csv": "\n"}, {}, "lists no utterances"),
        ({"metadata.csv": "a1 hello\n"}, {}, "no columns"),
        ({"manifest.json": "[]"}, {}, "JSON list"),
        ({"wav.scp": "a x.wav\na y.wav", "text": "a x"}, {}, "two different lines for a"),
        ({}, {"transcripts": "absent.csv"}, "no file absent.csv"),
        ({"metadata.csv": CLEAN}, {"encoding": "utf-9"}, "no encoding called"),
        ({"metadata.csv": CLEAN, "s": "z|jo"}, {"speakers": "s"}, "names none of the corpus's ids"),
    ],
)
def test_a_corpus_that_cannot_be_read(root, files, keywords, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(make(root, files), **keywords)
