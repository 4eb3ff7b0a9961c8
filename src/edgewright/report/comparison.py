"""Two programs side by side. They may have fused otherwise, so layers are grouped by the nodes that they share."""

from collections.abc import Sequence

from edgewright.report.layers import bar, cell
from edgewright.report.markup import Markup, table, tag
from edgewright.report.study import Row, Study


def _groups(studies: Sequence[Study]) -> list[tuple[list[Row], ...]]:
    leader: dict[str, str] = {}

    def found(name: str) -> str:
        while leader.setdefault(name, name) != name:
            name = leader[name]
        return name

    for row in (row for study in studies for row in study.rows):
        for source in row.info.sources[1:]:
            leader[found(source)] = found(row.info.sources[0])
    groups: dict[str, tuple[list[Row], ...]] = {}
    for side, study in enumerate(studies):
        for row in study.rows:
            groups.setdefault(found(row.info.sources[0]), ([], []))[side].append(row)
    return list(groups.values())


def _ratio(first: float | None, second: float | None) -> Markup:
    return cell(second / first if first and second else None, ".2f")


def comparison(studies: Sequence[Study], names: Sequence[str]) -> Markup:
    figures = {
        "Time, µs": ("latency_us", ",.1f"), "Cycles": ("cycles", ",.0f"), "Energy, µJ": ("energy_uj", ",.2f"),
        "RAM": ("ram_bytes", "bytes"), "Flash": ("flash_bytes", "bytes"), "MACs offloaded": ("offloaded", ".1%"),
    }  # fmt: skip
    totals = []
    for title, (key, form) in figures.items():
        values = [getattr(study.profile, key) for study in studies]
        totals.append(tag("tr", tag("td", title, class_="name"), (cell(v, form) for v in values), _ratio(*values)))
    groups = _groups(studies)
    times = [[sum(row.cost.latency_us for row in side) for side in group] for group in groups]
    longest, rows = max((max(pair) for pair in times), default=0) or 1, []
    for group, pair in zip(groups, times):
        cells = [tag("td", next(row.info.name for side in group for row in side), class_="name")]
        for study, side, time in zip(studies, group, pair):
            unit = max(side, key=lambda row: row.time).info.unit if side else study.units[0]
            shown = bar(time / longest, study.colour(unit)), f"{time:,.1f}"
            cells += [tag("td", unit if side else "–"), tag("td", shown, data_value=f"{time:.6g}")]
        rows.append(tag("tr", cells, _ratio(*pair)))
    ratio = f"{names[1]} / {names[0]}"
    titles = ["layer", *(title for name in names for title in (f"{name}: unit", f"{name}: µs")), ratio]
    kinds = " and ".join(
        f"{name} is {'simulated' if s.counts_cycles else 'measured'}" for name, s in zip(names, studies)
    )
    return tag(
        "section",
        tag("h2", "In all"),
        tag("p", f"Times are at each chip's own clock; {kinds}.", class_="note"),
        table(["", *names, ratio], totals, "totals"),
        tag("h2", "Layer by layer"),
        table(titles, rows, "layers"),
    )
