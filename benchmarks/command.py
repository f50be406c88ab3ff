"""Time the whole command on a corpus, with its peak memory: from scratch, and at scale.

Needs Linux or macOS.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from monalign import corpus

RUNS = 3


def run(arguments, **environment):
    """The seconds and peak resident megabytes of one Python process."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, **quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def show(name, results, speech=None):
    seconds, peak = statistics.median(each[0] for each in results), max(each[1] for each in results)
    rate = f"{speech / 60:.0f} min at {speech / seconds:.0f}x real time" if speech else ""
    print(f"{name:44}{seconds:7.2f} s {peak:6.0f} MB  {rate}", flush=True)


def write_manifest(path, utterances):
    rows = (
        {"audio_filepath": each.audio, "text": each.text, "speaker": each.speaker}
        for each in utterances
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def linked(utterances, folder, copies):
    for copy in range(copies):
        for number, each in enumerate(utterances):
            (link := folder / f"{copy}-{number}{Path(each.audio).suffix}").symlink_to(each.audio)
            yield each._replace(audio=str(link))


def joined(utterances, path, seconds):
    """One recording of so many seconds, and its true length."""
    parts, texts = [], []
    while sum(each.seconds for each in parts) < seconds:
        following = utterances[len(parts) % len(utterances)]
        parts.append(following.read())
        texts.append(following.text)
    soundfile.write(path, np.concatenate([each.samples for each in parts]), parts[0].rate)
    return corpus.Utterance("", str(path), " ".join(texts)), sum(each.seconds for each in parts)


def first_use(scratch):
    search = ["-c", "import numpy, monalign; monalign.search(numpy.zeros((9, 3), 'f'))"]
    for state in "nothing compiled", "cached":
        caches = [str(scratch / f"cache{n}") for n in range(RUNS)]
        show(
            f"import and first search, {state}",
            [run(search, NUMBA_CACHE_DIR=each) for each in caches],
        )
        demos = [["-m", "monalign", "demo", scratch / f"demo {state} {n}"] for n in range(RUNS)]
        show(
            f"demo, {state}",
            [
                run(demo, NUMBA_CACHE_DIR=each + "demo")
                for demo, each in zip(demos, caches, strict=True)
            ],
        )


def million_lines(scratch, text):
    (scratch / "million/wavs").mkdir(parents=True)
    for number in range(10**6):
        os.close(os.open(f"{scratch}/million/wavs/u{number}.wav", os.O_CREAT))
    (scratch / "million/metadata.csv").write_text("".join(f"u{n}|{text}\n" for n in range(10**6)))
    script = "import sys; from monalign import corpus; corpus.read_corpus(sys.argv[1])"
    show("reading a manifest of a million lines", [run(["-c", script, scratch / "million"])])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--transcripts")
    parser.add_argument("--speakers")
    parser.add_argument("--tokens", default="letters")
    parser.add_argument("--scale", action="store_true", help="also first use, and large inputs")
    options = parser.parse_args()
    utterances = corpus.read_corpus(
        options.corpus, transcripts=options.transcripts, speakers=options.speakers
    )
    speech = sum(soundfile.info(each.audio).duration for each in utterances)

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)

        def align(name, listed, *more, runs=RUNS):
            manifest = write_manifest(scratch / f"{name}.jsonl", listed)
            command = ["-m", "monalign", "align", manifest, "--tokens", options.tokens, *more]
            return [run([*command, scratch / f"{name}{n}"]) for n in range(runs)]

        saved = "--model", scratch / "learn0" / "model.safetensors"
        show("learning and aligning", align("learn", utterances), speech)
        show("aligning with a saved model", align("saved", utterances, *saved), speech)
        if options.scale:
            first_use(scratch)  # While this process is small: a child inherits its peak.
            show(
                "ten times the corpus",
                align("ten", linked(utterances, scratch, 10), runs=1),
                10 * speech,
            )
            for minutes in 10, 29:
                recording, seconds = joined(utterances, scratch / "long.flac", 60 * minutes)
                show(
                    "one long recording, with a saved model",
                    align(f"long{minutes}", [recording], *saved, runs=1),
                    seconds,
                )
            million_lines(scratch, utterances[0].text)


if __name__ == "__main__":
    main()
