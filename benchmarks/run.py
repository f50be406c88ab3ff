"""Time every function beside its peers, then the command, and end with the worst ratios.

Needs the `bench` extra. Exits with 1 if a target is missed.
"""

import argparse
import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import model_cases
import search_cases
import torch
import training_cases
from harness import measure
from inputs import EXTREME, STANDARD, Batch, fresh_shapes

from monalign.corpus import DEMO

PARTS = ["standard", "fresh", "speech", "extreme", "model", "command"]
# Beyond this the peers of the training functions take minutes.
MOST_TRAINING_CELLS = 16 * 2048 * 512


def function_cases(batch, has_targets):
    """Without targets, a function need only be as fast as its peer."""
    groups = [search_cases] + [training_cases] * (batch.scores.numel() <= MOST_TRAINING_CELLS)
    for group in groups:
        yield from group.cases(batch, lambda target: target if has_targets else 1)


def cases(part, corpus):
    shapes = {"standard": STANDARD, "fresh": fresh_shapes(2), "extreme": EXTREME}
    for shape in shapes.get(part, []):
        yield from function_cases(Batch.random(*shape), has_targets=part != "extreme")
    if part == "speech":
        yield from function_cases(Batch.of_speech(corpus), has_targets=True)
    if part == "model":
        yield from model_cases.cases(Batch.random(16, 600, 120, ragged=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--corpus", default=DEMO, help="for the parts speech and command")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.5, help="the time spent on each case")
    parser.add_argument("--json", type=Path, help="where to save the results")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    results = []
    for part in options.parts:
        for case in cases(part, options.corpus):
            if re.search(options.only, case.name):
                results.append(measure(case, options.seconds * (40 if part == "model" else 1)))
                print(results[-1], flush=True)
    if options.json:
        options.json.write_text(json.dumps([asdict(result) for result in results]))
    if "command" in options.parts and not options.only:
        script = Path(__file__).with_name("command.py")
        subprocess.run([sys.executable, script, options.corpus], check=True)
    results.sort(key=lambda result: result.margin)
    print("\nFurthest from their targets:", *results[:12], sep="\n")
    raise SystemExit(any(result.margin < 1 for result in results))


if __name__ == "__main__":
    main()
