"""A measurement beside what it is compared with, and the table of them."""

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LIMIT = "the limit"


class Figure(NamedTuple):
    work: str
    ours: float
    against: str
    theirs: float
    # The target, if there is one, bounds `ours / theirs`.
    at_most: float = 0
    at_least: float = 0

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def margin(self) -> float | None:
        """How many times better than the target it is."""
        if self.at_most:
            return self.at_most / self.ratio
        return self.ratio / self.at_least if self.at_least else None

    def cells(self) -> list[str]:
        target = ""
        if self.margin:
            bound = f"≤ {self.at_most:.3g}" if self.at_most else f"≥ {self.at_least:.3g}"
            target = f"{bound}, {'met' if self.margin >= 1 else '**missed**'}"
        theirs = f"{_shown(self.theirs)}, {self.against}"
        return [self.work, _shown(self.ours), theirs, f"{self.ratio:.3g}", target]


def medians(work: str, against: str, pairs: Sequence[tuple[float, float]], **target: float) -> Figure:
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    return Figure(work, ours, against, theirs, **target)


def _shown(value: float) -> str:
    if value < 1:
        return f"{round(value, 5):g}"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(figures: Iterable[Figure]) -> str:
    heading = ("Work", "Tallyworks", "Against", "Ratio", "Target")
    return "\n".join([row(heading), "|---" * len(heading) + "|", *(row(each.cells()) for each in figures)])
