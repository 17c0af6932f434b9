"""Turn the output of compare.py into the manual's table and chart.

python compare.py eager > eager.txt; python compare.py compiled > compiled.txt
python chart.py eager.txt compiled.txt ../docs/images/speed.svg
"""

import re
import statistics
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

TITLES = [
    "Eager: against the faster of\nautograd and JAX",
    "Compiled: against jax.jit",
    "First compiled call: against jax.jit",
]


def rows(path):
    lines = Path(path).read_text().splitlines()
    return {line.split()[0]: line for line in lines if "speed-up" in line}


def number(pattern, line):
    return float(re.search(pattern + r"\s+([\d.]+)", line)[1])


def main(eager_path, compiled_path, picture):
    eager, compiled = rows(eager_path), rows(compiled_path)
    firsts = [line.partition("first call")[2] for line in compiled.values()]
    columns = [[number("speed-up", line) for line in run.values()] for run in (eager, compiled)]
    columns.append([number("jax.jit", line) / number("fwdgrad", line) for line in firsts])

    print("| Workload | `f` (ms) | Eager (ms) | Compiled (ms) | Eager | Compiled | First call |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, *ratios in zip(eager, *columns):
        times = [
            number(" f", eager[name]),
            *[number("fwdgrad", x[name]) for x in (eager, compiled)],
        ]
        cells = [f"{t:.3g}" for t in times] + [f"{ratio:.2f}x" for ratio in ratios]
        print(f"| `{name}` | {' | '.join(cells)} |")
    means = [f"**{statistics.geometric_mean(column):.2f}x**" for column in columns]
    print(f"| Geometric mean | | | | {' | '.join(means)} |")

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    for axes, title, ratios in zip(
        figure.subplots(1, 3, sharex=True, sharey=True), TITLES, columns
    ):
        colours = ["#2a7ab0" if ratio >= 1 else "#d0603a" for ratio in ratios]
        bars = axes.barh(list(eager), [ratio - 1 for ratio in ratios], left=1, color=colours)
        axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios], padding=3, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(
            xscale="log", xlim=(0.3, 80), ylim=(len(ratios) - 0.4, -0.6), xlabel="times as fast"
        )
        axes.set_xticks([1, 3, 10, 30], ["1", "3", "10", "30"])
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fwdgrad"}):
        figure.savefig(picture, metadata={"Date": None} if picture.endswith(".svg") else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
