import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner
from distributed import LocalCluster
from runs import contents, entries

from monalign.cli import main

FRAMING = [
    "--sample-rate",
    "22050",
    "--hop-length",
    "256",
    "--n-fft",
    "1024",
    "--framing",
    "center",
]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def start(*arguments, **keywords):
    return subprocess.Popen([sys.executable, "-m", "monalign", *map(str, arguments)], **keywords)


def wait_for_results(out, process):
    while len(list(out.glob("textgrids/*/*.TextGrid"))) < 40:
        assert process.poll() is None
        time.sleep(0.005)


@pytest.fixture
def long_run(folder, model, tmp_path):
    """The options for a run of several seconds, and what a plain one writes."""
    lines = (folder / "metadata.csv").read_text().splitlines()
    for copy in range(25):
        (folder / f"c{copy}").symlink_to(folder / "wavs")
    (folder / "metadata.csv").write_text(
        "".join(f"c{copy}/{line}\n" for copy in range(25) for line in lines)
    )
    model.save(tmp_path / "saved")
    options = ["--model", tmp_path / "saved", *FRAMING]
    assert run("align", folder, tmp_path / "plain", *options).exit_code == 0
    return options, contents(tmp_path / "plain")


def test_the_demo_needs_no_torch(out):
    script = "import sys; sys.modules['torch'] = None; from monalign.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "demo", out], capture_output=True, text=True, check=True
    )
    assert "harbour" in done.stdout
    assert sum(entry["status"] == "aligned" for entry in entries(out)) >= 88


def test_what_a_run_says(folder, out):
    lines = (folder / "metadata.csv").read_text().splitlines()
    spaced = [f"{line[:4]}sil {' '.join(line[4:])}" for line in lines]
    (folder / "phones.csv").write_text("\n".join([*spaced, "\x1b[2J|a"]))
    first = run("align", folder, out, "--tokens", "given", "--transcripts", "phones.csv")
    assert first.exit_code == 0
    for part in (
        "silent: , . sil",
        "1 skipped",
        r"\x1b[2J: the audio file is missing",
        "--hop-length",
        "report.html",
    ):
        assert part in first.stdout
    assert "Learning: 26 of 26" in first.stderr
    second = run("align", folder, out, "--tokens", "given", "--transcripts", "phones.csv", *FRAMING)
    assert "Learning" not in second.stderr
    assert "--hop-length" not in second.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_bars_on_a_terminal(folder, out):
    reader, terminal = os.openpty()
    process = start("align", folder, out, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(reader, "rb", 0) as screen:
        while more := screen.read(4096):
            shown += more
    assert process.wait() == 0
    assert b"100%" in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (FRAMING[:4], "Add --n-fft and --framing"),
        (["--mels", "."], "--mels needs the framing"),
        (["--mels", "absent", *FRAMING], "holds no spectrograms"),
        (["--model", "absent"], "cannot be opened"),
        (["--model", "saved", "--tokens", "given"], "the model reads --tokens letters"),
        (["--tokens", "espeak"], "needs a --language"),
        (["--scheduler", "nonsense://x"], "no Dask scheduler"),
    ],
)
def test_errors_are_one_line(folder, model, out, monkeypatch, options, message):
    monkeypatch.chdir(folder)
    model.save("saved")
    result = run("align", folder, out, *options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_nothing_aligned_is_a_failure(folder, model, out):
    (folder / "metadata.csv").write_text("gone|kato\n")
    model.save(folder / "saved")
    assert run("align", folder, out, "--model", folder / "saved").exit_code == 1
    assert entries(out)[0]["status"] == "skipped"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_stopped_run_carries_on(folder, out, long_run, name, code):
    options, expected = long_run
    process = start(
        "align",
        folder,
        out,
        *options,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for_results(out, process)
    process.send_signal(getattr(signal, name))
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == code
    assert "Aligning: 0 " not in run("align", folder, out, *options).stderr
    assert contents(out) == expected


def test_a_cluster_that_loses_a_worker(folder, out, long_run):
    options, expected = long_run
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        process = start("align", folder, out, *options, "--scheduler", cluster.scheduler_address)
        wait_for_results(out, process)
        os.kill(cluster.workers[0].pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        assert not (out / "alignments.jsonl").exists()
        assert process.wait(120) == 0
    assert contents(out) == expected
