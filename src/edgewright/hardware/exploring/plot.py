"""A picture of a search of designs."""

from typing import Any

from edgewright.hardware.exploring.results import Exploration
from edgewright.hardware.exploring.search import expected, hopeful
from edgewright.search.plotting import BEST, GOOD, LIMIT, OTHER, figure_of, in_plain_numbers, saved

_HOPEFUL = "#f3c18f"
_LABELS = "Area (kGE), estimated", "Cycles", "Energy (µJ), estimated"


def _panel(axes: Any, found: Exploration, across: int, up: int) -> None:
    front, known = {point.candidate for point in found.frontier}, [p for p in found.points if p.simulated]
    groups = (
        ("estimated only", OTHER, 10, [p for p in found.points if p.fits and not p.simulated]),
        ("estimated to be on the frontier too", _HOPEFUL, 14, hopeful(found.points)),
        ("simulated", GOOD, 22, [p for p in found.points if p.simulated and p.candidate not in front]),
        ("on the frontier", BEST, 30, found.frontier),
    )
    for title, colour, size, points in (group for group in groups if group[-1]):
        places = [(point.kge, *expected(point, known), point.quality or 0) for point in points]
        axes.scatter([own[across] for own in places], [own[up] for own in places], size, colour, label=title)
        for number, own in enumerate(places if points is found.frontier else ()):
            shift = (4, 3) if number % 2 else (-3 - 4 * len(str(number)), -8)
            axes.annotate(str(number), (own[across], own[up]), shift, textcoords="offset points", fontsize=7)
    if found.most_kge is not None and across == 0:
        axes.axvline(found.most_kge, color=LIMIT, linewidth=1, linestyle="--", label="the budget")
    labels = *_LABELS, found.metric
    axes.set_xlabel(labels[across])
    axes.set_ylabel(labels[up], parse_math=False)
    in_plain_numbers(axes, logarithmic=up < len(_LABELS))
    axes.spines[["top", "right"]].set_visible(False)


def drawn(found: Exploration, suffix: str) -> bytes:
    sides = [(0, 1), (0, 2), *[(1, 3)] * bool(found.metric)]
    figure = figure_of(suffix, (1 + 4.4 * len(sides), 4.4), "hardware")
    every = figure.subplots(1, len(sides))
    for axes, (across, up) in zip(every, sides):
        _panel(axes, found, across, up)
    figure.legend(*every[0].get_legend_handles_labels(), frameon=False, fontsize=9, loc="outside lower center", ncols=5)
    title = f"{', '.join(found.models)} on {found.target}"
    figure.suptitle(f"{title}: numbers are rows of the table", x=0.01, ha="left", fontsize=11, parse_math=False)
    return saved(figure, suffix)
