"""The table of layers, and each one's own sheet."""

from collections.abc import Iterator

from edgewright.describe.units import CORES
from edgewright.report.advice import advice
from edgewright.report.markup import Markup, in_bytes, table, tag
from edgewright.report.study import Row, Study
from edgewright.report.timeline import layer_timeline


def with_code(line: str) -> list[object]:
    """Our own advice marks commands as Markdown does."""
    return [tag("code", part) if number % 2 else part for number, part in enumerate(line.split("`"))]


def badge(study: Study, unit: str) -> Markup:
    return tag("span", unit, class_=f"badge {study.colour(unit)}")


def bar(share: float, colour: str) -> Markup:
    return tag("span", tag("span", class_=colour, style=f"width:{min(share, 1):.1%}"), class_="bar")


def cell(value: float | None, form: str = ",.0f") -> Markup:
    shown = "–" if not value else in_bytes(value) if form == "bytes" else format(value, form)
    return tag("td", shown, data_value=f"{value or 0:.6g}")


def _columns(study: Study, row: Row) -> dict[str, Markup]:
    cells = {"MACs": cell(row.cost.macs), study.time_unit: cell(row.time, ",.0f" if study.counts_cycles else ",.1f")}
    cells["share"] = tag(
        "td",
        bar(row.time / study.longest, study.colour(row.info.unit)),
        f"{row.share:.1%}",
        data_value=f"{row.share:.6g}",
    )
    if study.counts_cycles:
        cells |= {"energy µJ": cell(row.cost.energy_uj, ",.3f"), "of peak": cell(study.utilisation(row), ".0%")}
    cells |= {f"{name} busy": cell(share, ".0%") for name, share in study.busy(row).items()}
    for name in study.used_memories:
        cells[f"{name} traffic"] = cell(row.traffic[name], "bytes")
    if not study.is_observed:
        cells["tensors and weights"] = cell(row.detail("bytes"), "bytes")
    if study.predicts_misses:
        cells["misses predicted"] = cell(row.predicted_misses)
        cells |= {"misses simulated": cell(row.misses)} if study.is_observed else {}
    return cells


def layer_table(study: Study) -> Markup:
    columns = [_columns(study, row) for row in study.rows]
    rows = (
        tag(
            "tr",
            tag("td", row.number, data_value=row.number),
            tag("td", tag("button", " + ".join([row.info.name, *row.info.sources[1:]])), class_="name"),
            tag("td", badge(study, row.info.unit)),
            cells.values(),
            data_layer=row.number,
        )
        for row, cells in zip(study.rows, columns)
    )
    return table(["#", "layer", "unit", *(columns[0] if columns else ())], rows, "layers")


def _facts(study: Study, row: Row) -> Iterator[tuple[str, object]]:
    def span(ends: list[int]) -> str:
        bits = max((end if end >= 0 else ~end).bit_length() for end in ends) + (ends[0] < 0)
        return f"{ends[0]:,} to {ends[1]:,} ({bits} bits)"

    def listed(pairs: list[tuple[str, object]], form: str = "") -> str:
        return "; ".join(f"{name}: {value:{form}}" for name, value in pairs)

    yield "Nodes", ", ".join(row.info.sources)
    yield "Tensors", f"{', '.join(row.detail('inputs')) or 'constants'} → {row.detail('result')}"
    yield "Loops", row.detail("loops")
    estimate = f"; the estimate was {row.cost.predicted_cycles:,}" if row.cost.predicted_cycles else ""
    passes = f", in {len(row.stretches)} passes" * (len(row.stretches) > 1)
    yield (
        "Cost",
        f"{study.timed(row.time)} {study.time_unit}{passes}{estimate}" if row.time else "It did not run on this input",
    )
    links = (tag("button", f"#{other} {kind}", data_layer=other) for other, kind in row.detail("after", ()))
    yield "Depends on", list(links)
    yield "Range", row.detail("range") and span(row.detail("range"))
    yield "Sums", row.detail("sums") and span(row.detail("sums"))
    yield "Sharing", listed(row.detail("sharing", ()))
    yield (
        "Waits",
        listed([("barrier" if name == CORES else name, count) for name, count in row.detail("waits", ())], ","),
    )
    yield "Predicted misses", listed(row.detail("misses", ()), ",")


def sheet(study: Study, row: Row) -> Markup:
    """The listings are filled in when it is opened."""
    facts = ((tag("dt", name), tag("dd", value)) for name, value in _facts(study, row) if value)
    decisions = [tag("li", line, class_="chosen") for line in row.cost.chosen]
    decisions += [tag("li", f"Not {line}", class_="refused") for line in row.cost.refused]
    return tag(
        "article",
        tag("h2", f"#{row.number} ", row.info.name, " ", badge(study, row.info.unit)),
        tag("dl", facts),
        layer_timeline(study, row.number),
        tag("h3", "Decisions"),
        tag("ul", decisions or tag("li", "There was only one way to run it.", class_="chosen"), class_="decisions"),
        tag("h3", "What could be done"),
        tag("ul", (tag("li", with_code(line)) for line in advice(study, row))),
        data_sheet=row.number,
    )
