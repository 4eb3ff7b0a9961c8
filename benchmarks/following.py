"""The lane follower of examples/lanes, tuned for its driving and for its network's own accuracy."""

import sys
from collections.abc import Iterator
from pathlib import Path

from tables import Table


def lanes(_: Path) -> Iterator[Table]:
    sys.path.append(str(Path(__file__).parents[1] / "examples/lanes"))
    import follow

    models = follow.versions()
    cycles, errors, offsets = zip(*map(follow.figures, models.values()))
    table = Table("The lane follower, on unseen roads", list(models), mean=False)
    table.counts("Cycles", cycles, ",.0f")
    table.row("Times as fast as plain int8", ["", *(f"**{cycles[1] / own:.2f}**" for own in cycles[1:])])
    table.counts("The network's RMS error", errors, ".3f")
    table.counts("The vehicle's RMS offset, cm", offsets, ".1f")
    yield table
    numbers = range(len(models["for driving"].points))
    speeds, _, offsets = zip(*(follow.figures(models["for driving"], number) for number in numbers))
    table = Table("Each point for driving", list(map(str, numbers)), mean=False)
    table.ratios("Times as fast as plain int8", [cycles[1]] * len(speeds), speeds)
    table.counts("The vehicle's RMS offset, cm", offsets, ".1f")
    yield table
