import unicodedata

import pytest

from monalign.corpus import CorpusError, Kind, Tokenizer


def kinds(transcript):
    marks = {Kind.SPOKEN: "S", Kind.SILENT: "-", Kind.ZERO: "0"}
    return "".join(marks[token.kind] for token in transcript.tokens)


def sounds(transcript):
    return [sound for token in transcript.tokens for sound in token.sounds]


@pytest.mark.parametrize(
    ("text", "expected", "words"),
    [
        ('"Don\'t, Jo-Ann!"', "-SSS-S--SS-SSS--", ["Don't", "Jo", "Ann"]),
        ("3.50 $", "S-SS-S", ["3.50", "$"]),
        ("你好，世界", "SS-SS", ["你", "好", "世", "界"]),
        ("สวัสดี", "SSSSSS", ["สวัสดี"]),
        ("नमस्ते जी", "SSS0SS-SS", ["नमस्ते", "जी"]),
        ("ne\u0301e", "SS0S", ["ne\u0301e"]),
    ],
)
def test_letters(text, expected, words):
    transcript = Tokenizer()(text)
    assert [token.text for token in transcript.tokens] == list(text)
    assert kinds(transcript) == expected
    assert [word.text for word in transcript.words] == words


@pytest.mark.parametrize("text", ["Café Việt", "한국어"])
def test_case_and_normal_form_leave_the_sounds_alone(text):
    decomposed = unicodedata.normalize("NFD", text).lower()
    assert sounds(Tokenizer()(text)) == sounds(Tokenizer()(decomposed))


def test_given_tokens_stay_untouched():
    text = "sil t͡ʃ aː ɛ̃ A ? , h#"
    transcript = Tokenizer("given")(text)
    assert [token.text for token in transcript.tokens] == text.split()
    assert sounds(transcript) == text.split()[1:6]
    assert kinds(transcript) == "-SSSSS--"
    assert kinds(Tokenizer("given", silent=("?",), zero=("A",))(text)) == "SSSS0-SS"


def test_espeak():
    transcript = Tokenizer("espeak", "en-us")("Hi, 2 cats.")
    assert "".join(token.text for token in transcript.tokens) == "hˈaɪ, tˈuː kˈæts."
    assert kinds(transcript) == "S0S--S0S-S0SSS-"
    assert transcript.words == [("Hi", 0, 3), ("2", 5, 8), ("cats", 9, 14)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("words",), "letters, given or espeak"),
        (("espeak",), "needs a --language"),
        (("espeak", "english"), "no language 'english'.*en-us"),
        (("given", None, ("_",), ("_",)), "both a silent token and a zero token"),
    ],
)
def test_bad_settings(arguments, message):
    with pytest.raises(CorpusError, match=message):
        Tokenizer(*arguments)("a")
