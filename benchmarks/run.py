"""Time every function beside its peers, and end with the worst ratios.

Needs the `bench` extra. Exits with 1 if a target is missed.
"""

import argparse
import json
import re
from dataclasses import asdict
from pathlib import Path

import search_cases
import torch
import training_cases
from harness import measure
from inputs import EXTREME, STANDARD, Batch, fresh_shapes

# Beyond this the peers of the training functions take minutes.
MOST_TRAINING_CELLS = 16 * 2048 * 512


def batches(kinds):
    """Each batch, with a function from a case's target to the one that applies on it."""
    shapes = {"standard": STANDARD, "fresh": fresh_shapes(2), "extreme": EXTREME}
    for kind in kinds:
        for shape in shapes[kind]:
            yield (
                Batch.random(*shape),
                (lambda _: 1) if kind == "extreme" else (lambda target: target),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--shapes", nargs="+", default=["standard", "fresh", "extreme"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.5, help="the time spent on each case")
    parser.add_argument("--json", type=Path, help="where to save the results")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    results = []
    for batch, goal in batches(options.shapes):
        groups = [search_cases] + [training_cases] * (batch.scores.numel() <= MOST_TRAINING_CELLS)
        for case in (case for group in groups for case in group.cases(batch, goal)):
            if re.search(options.only, case.name):
                results.append(measure(case, options.seconds))
                print(results[-1], flush=True)
    if options.json:
        options.json.write_text(json.dumps([asdict(result) for result in results]))
    results.sort(key=lambda result: result.margin)
    print("\nFurthest from their targets:", *results[:12], sep="\n")
    raise SystemExit(int(results[0].margin < 1))


if __name__ == "__main__":
    main()
