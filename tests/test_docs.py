"""The README, the manual and the example do what they say."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from monalign import cli, corpus

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
TEXTS = {page.name: page.read_text("utf-8") for page in PAGES}


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    """The walk-through's folder, in the current one."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "my-corpus/anna").mkdir(parents=True)
    for each in corpus.read_corpus(corpus.DEMO)[:30]:
        Path(shutil.copy(each.audio, folder)).with_suffix(".txt").write_text(each.text)


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if "```python" in text])
def test_the_code_runs(name, recordings):
    scope = {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", TEXTS[name], re.S | re.M):
        if language == "python":
            exec(code, scope)
        elif code.startswith("monalign "):
            result = CliRunner().invoke(cli.main, shlex.split(code)[1:])
            assert result.exit_code == 0, result.output


def test_every_import_to_switch_to_works():
    imports = re.findall(r"`(from monalign[^`\n]*)`", TEXTS["switching.md"])
    assert len(imports) > 10
    exec("\n".join(imports), {})


def test_every_option_is_documented():
    options = {each.opts[0] for each in cli.align.params if each.opts[0].startswith("--")}
    assert options == set(re.findall(r"--[a-z-]{2,}\b", TEXTS["command.md"]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", TEXTS[page.name]):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [each.lower().replace(" ", "-") for each in headings]


def test_the_training_example(recordings, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "out", "--corpus", "my-corpus", "--steps", "30"])
    runpy.run_path(str(ROOT / "examples/train_aligner.py"), run_name="__main__")
    losses = [float(each) for each in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < losses[0] - 0.05
    assert Path("out/forming.png").exists()
    assert len(list(Path("out").glob("*.TextGrid"))) == 30
