"""Turn the results of `run.py --json` into the manual's table and chart."""

import argparse
import json
import statistics
from pathlib import Path

from harness import Result
from inputs import EXTREME
from matplotlib.figure import Figure

COLUMNS = ["32x512x128", "32x864x192", "16x2048x512", "16x4096x1024"]
CHARTED = {
    "search, torch": "search / Cython",
    "glow.maximum_path": "glow.maximum_path / Cython",
    "jets.viterbi_decode": "viterbi_decode / ESPnet",
    "expand": "expand / NeMo",
    "nn.forward_sum_loss, blank": "forward-sum loss / ctc_loss",
    "nn.guided_attention_loss, 4 head(s)": "guided attention / ESPnet",
    "distance_scores": "distance_scores / broadcast norm",
    "beta_binomial_prior": "prior / SciPy",
    "JETS step, after the convolutions": "JETS alignment step / ESPnet",
}


def lattice(shape):
    """Without the batch size, which is smaller where the peer's memory demands it."""
    return shape.partition("x")[2]


def span(results):
    ends = sorted(each.speedup for each in results)
    ends = [f"{each:.0f}" if each >= 9.95 else f"{each:.1f}" for each in ends[:1] + ends[-1:]]
    return "–".join(dict.fromkeys(ends))


def chart(training, path):
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    for row, name in enumerate(CHARTED):
        speedups = [each.speedup for each in training[name]]
        axes.barh(row, statistics.median(speedups) - 1, left=1, color="#9ecae1")
        axes.plot(speedups, [row] * len(speedups), "o", color="#08519c", markersize=3)
    ticks = [1, 2, 5, 10, 20, 50, 100, 200]
    axes.set(xscale="log", xlabel="times as fast on 2 CPU threads (dots: shapes; bars: medians)")
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(CHARTED)), CHARTED.values())
    axes.invert_yaxis()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    options = parser.parse_args()

    extremes = tuple(f"{frames}x{tokens}" for _, frames, tokens, *_ in EXTREME)
    training, extreme = {}, {}
    for result in (Result(**each) for each in json.loads(options.results.read_text())):
        group = extreme if lattice(result.shape).split()[0] in extremes else training
        group.setdefault(result.name, []).append(result)
    print("| Case | Peer | Target |", " | ".join(COLUMNS), "| Others | Extremes |")
    print("|---|---|" + "--:|" * (len(COLUMNS) + 3))
    named = [lattice(shape) for shape in COLUMNS]
    for name, results in training.items():
        cells = [[each for each in results if lattice(each.shape) == shape] for shape in named]
        cells += [[each for each in results if lattice(each.shape) not in named]]
        peers = ", ".join(dict.fromkeys(each.peer for each in results))
        spans = " | ".join(map(span, [*cells, extreme.get(name, [])]))
        print(f"| {name} | {peers} | {results[0].target:g} | {spans} |")
    chart(training, options.chart)


if __name__ == "__main__":
    main()
