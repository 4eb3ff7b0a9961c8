"""The whole page."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgewright.report.advice import advice
from edgewright.report.comparison import comparison
from edgewright.report.layers import badge, bar, layer_table, sheet, with_code
from edgewright.report.listings import listings
from edgewright.report.markup import Markup, brief, data_island, in_bytes, tag
from edgewright.report.memory import memory_maps
from edgewright.report.network import network
from edgewright.report.roofline import roofline
from edgewright.report.study import Study
from edgewright.report.timeline import timeline, trace

_COSTLIEST = 5
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


def _figures(study: Study) -> Iterator[Markup]:
    profile, worst = study.profile, study.worst_case
    shown = {
        "µs a call" if study.counts_cycles else "µs a call, measured": f"{profile.latency_us or 0:,.1f}",
        "cycles": profile.cycles and f"{profile.cycles:,}",
        "cycles at worst": isinstance(worst, int) and f"{worst:,}",
        "µJ": profile.energy_uj and f"{profile.energy_uj:,.2f}",
        "RAM": in_bytes(profile.ram_bytes),
        "flash": profile.flash_bytes and in_bytes(profile.flash_bytes),
        "MACs": brief(profile.macs),
        "offloaded": bool(profile.units) and f"{profile.offloaded:.1%}",
    }
    return (tag("div", tag("b", value), name) for name, value in shown.items() if value)


def _provenance(study: Study) -> str:
    given = "seeded random input" if study.on_random_input else "the first sample given"
    if not study.counts_cycles:
        return (
            f"Times are measured on this machine, on {given}. Only simulated targets give cycles, energy and traffic."
        )
    cycles = "estimated from the instructions that ran" if study.profile.cycles_estimated else "simulated"
    text = f"Cycles are {cycles}, on {given}, at {study.chip.mhz:g} MHz. Energy follows from the chip's description."
    units = ", ".join(f"{name} ({source})" for name, source in study.profile.units.items())
    text += f" Units' costs: {units}." * bool(units)
    if any(stretch.observed and not stretch.observed.whole for stretch in study.stretches):
        text += " Some layers had more events than are kept, so their timelines and misses are cut short."
    return text + (
        f" There is no bound on cycles: {study.worst_case}."
        * bool(isinstance(study.worst_case, str) and study.worst_case)
    )


def _costliest(study: Study) -> Iterator[Markup]:
    ranked = sorted((row for row in study.rows if row.time), key=lambda row: -row.time)[:_COSTLIEST]
    said: dict[tuple[str, ...], int] = {}
    for row in ranked:
        lines = advice(study, row)
        first = said.setdefault(tuple(lines), row.number)
        lines = lines if first == row.number else [f"As for #{first}."]
        head = tag("button", f"#{row.number} {row.info.name}", data_layer=row.number), badge(study, row.info.unit)
        cost = bar(row.time / ranked[0].time, study.colour(row.info.unit)), tag("b", f"{row.share:.1%}")
        yield tag(
            "li",
            tag("div", head, class_="who"),
            tag("div", cost, f" {study.timed(row.time)} {study.time_unit}", class_="cost"),
            tag("div", (tag("p", with_code(line)) for line in lines), class_="advice"),
        )


def _by_operator(study: Study) -> str:
    """In a deep network no one layer stands out."""
    shares = defaultdict[str, float](float)
    for row in study.rows:
        shares[row.detail("operator", "other")] += row.share
    largest = sorted(shares.items(), key=lambda entry: -entry[1])[:3]
    return ", ".join(f"{operator} {share:.0%}" for operator, share in largest if share >= 0.005)


def _section(title: str, note: object, *content: object) -> Markup:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), *content)


def _target(study: Study, number: int) -> list[object]:
    packed = base64.b64encode(gzip.compress(trace(study), mtime=0)).decode()
    saving = tag("a", "Save it as a trace", href=f"data:application/gzip;base64,{packed}", download="trace.json.gz")
    dearest = sum(sorted((row.share for row in study.rows), reverse=True)[:_COSTLIEST])
    legend = [badge(study, unit) for unit in dict.fromkeys(row.info.unit for row in study.rows)]
    maps, roofs = list(memory_maps(study)), roofline(study)
    return [
        tag("div", _figures(study), class_="figures"),
        tag("p", _provenance(study), class_="note"),
        [tag("p", note, class_="warning") for note in study.artifact.notes],
        _section(
            "What costs most",
            f"{min(len(study.rows), _COSTLIEST)} of {len(study.rows):,} layers take {dearest:.0%} of the time. "
            f"By operator: {_by_operator(study)}. "
            "Click a layer, here or in any picture, for its decisions and its code.",
            tag("ol", _costliest(study), class_="costliest"),
        ),
        _section(
            "Network", [legend, " The bar under a layer is its time; a dashed line is a condition."], network(study)
        ),
        _section("Timeline", ["Darker is busier. " * study.is_observed, saving, ", for Perfetto."], timeline(study)),
        _section("Memory", "Grey is a layer's own scratch and tiles." if maps else "It needs no arena.", maps),
        roofs
        and _section(
            "Roofline",
            "A dot is a layer, and its area its time. The MACs are the model's own, so a layer that skips some may "
            "pass its roof. One that moves nothing in main memory stands at the right.",
            roofs,
        ),
        _section(
            "Layers",
            "Click a heading to sort.",
            tag("input", type="search", placeholder="Filter", aria_label="Filter"),
            layer_table(study),
        ),
        tag("div", (sheet(study, row) for row in study.rows), hidden=""),
        data_island(f"listings{number}", listings(study)),
    ]


def page(title: str, studies: Sequence[Study]) -> str:
    names = [study.chip.name for study in studies]
    names = names if len(set(names)) == len(names) else [f"{name} ({letter})" for name, letter in zip(names, "AB")]
    panels = [tag("div", _target(study, n), class_="panel", data_target=n) for n, study in enumerate(studies)]
    tabs = None
    if len(studies) > 1:
        panels.append(tag("div", comparison(studies, names), class_="panel"))
        tabs = tag("nav", (tag("button", name) for name in (*names, "Side by side")))
    style, script = (Markup(Path(__file__).with_name(name).read_text("utf-8")) for name in ("page.css", "page.js"))
    heading = f"{title} on {' and '.join(names)}"
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">'
    )
    dialog = tag("dialog", tag("form", tag("button", "Close"), method="dialog"), tag("div", id="sheet"))
    body = tag("body", tag("main", tag("h1", heading), tabs, panels), dialog, tag("script", script))
    return "<!doctype html>\n" + tag(
        "html", tag("head", head, tag("title", heading), tag("style", style)), body, lang="en"
    )
