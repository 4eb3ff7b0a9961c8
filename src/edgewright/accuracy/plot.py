"""A picture of a frontier."""

from typing import Any

from edgewright.frontends.tuned_file import Frontier
from edgewright.search.plotting import BEST, GOOD, LIMIT, OTHER, figure_of, saved


def _panel(axes: Any, frontier: Frontier, costs: list[float], label: str, limited: bool) -> None:
    gains, qualities = [costs[0] / cost for cost in costs], [point.quality for point in frontier.points]
    axes.plot(*zip(*sorted(zip(gains, qualities))), color=OTHER, linewidth=1, zorder=1)
    outside = frontier.outside
    for number, (gain, point) in enumerate(zip(gains, frontier.points)):
        chosen = number == frontier.chosen
        colour = BEST if chosen else GOOD if point.within_limit else OTHER
        if point.interval and frontier.original is not None:
            axes.vlines(
                gain, *(frontier.original - end for end in point.interval), color=colour, alpha=0.5, linewidth=1.2
            )
        title = "chosen" if chosen else "within the limit" if point.within_limit else outside
        axes.scatter(
            gain, point.quality, 110 if chosen else 28, colour, marker="*" if chosen else "o", label=title, zorder=3
        )
        axes.annotate(str(number), (gain, point.quality), (4, 5), textcoords="offset points", fontsize=8)
    if frontier.original is not None:
        axes.axhline(frontier.original, color="black", linewidth=0.8, linestyle=":", label="the original")
    if frontier.floor is not None:
        axes.axhline(frontier.floor, color=LIMIT, linewidth=1, linestyle="--", label="the limit")
    if limited and (frontier.wanted_speedup or 0) >= 1:
        axes.axvline(frontier.wanted_speedup, color=LIMIT, linewidth=1, linestyle="--", label="the limit")
        gains.append(frontier.wanted_speedup or 1)  # so that the ticks reach it
    axes.set_xscale("log")
    steps = (1, 1.1, 1.2, 1.3, 1.4, 1.5) if max(gains) < 1.6 else (1, 1.5, 2, 3, 4, 6, 10, 20, 50, 100)
    ticks = [tick for tick in steps if tick <= max(gains) * 1.05]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set_xlabel(label, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def drawn(frontier: Frontier, suffix: str) -> bytes:
    points = frontier.points
    panels = {"Nominal speed-up over point 0": [point.cost for point in points]}
    if frontier.target is not None:
        panels = {
            f"Speed-up over point 0, simulated on {frontier.target}": [point.cycles or 1 for point in points],
            "Times less energy, estimated": [point.energy_uj or 1 for point in points],
        }
    figure = figure_of(suffix, (2 + 4.2 * len(panels), 4))
    every = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    limited = every[-1 if frontier.objective == "energy" else 0]
    for axes, (label, costs) in zip(every, panels.items()):
        _panel(axes, frontier, costs, label, axes is limited)
    bars = ", with the 95% interval of the loss" * any(point.interval for point in points)
    every[0].set_ylabel(frontier.metric + f" ({frontier.unit.strip()})" * bool(frontier.unit), parse_math=False)
    title = f"Quality on {frontier.samples:,} samples{bars}" if frontier.samples else "The application's score"
    figure.suptitle(title, x=0.01, ha="left", fontsize=11)
    handles, labels = limited.get_legend_handles_labels()
    named = dict(zip(labels, handles))
    every[0].legend(named.values(), named.keys(), frameon=False, fontsize=8, loc="lower left")
    return saved(figure, suffix)
