"""Draws how many times better than its target each figure is, from a JSON object on the standard input."""

import json
import sys

from matplotlib import pyplot

margins: dict[str, float] = json.load(sys.stdin)
# Text stays text, and the same figures give the same file.
pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False, "font.size": 9})
figure, axes = pyplot.subplots(figsize=(9, 0.8 + 0.26 * len(margins)), layout="constrained")
colours = ["#2f7d5b" if margin >= 1 else "#b5442e" for margin in margins.values()]
bars = axes.barh(list(margins), [margin - 1 for margin in margins.values()], left=1, color=colours)
axes.bar_label(bars, [f"{margin:.2f}" for margin in margins.values()], padding=3)
axes.set_xscale("log", base=2)
axes.xaxis.set_major_formatter("{x:g}")
axes.set(xlim=(0.35, 1.4 * max(margins.values())), xlabel="Times better than the target")
axes.axvline(1, color="black", linewidth=0.8)
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})
