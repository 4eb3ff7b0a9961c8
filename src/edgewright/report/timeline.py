"""When each core and each lane of a unit worked: as a picture, and as a trace for Perfetto."""

import itertools
import json
from collections.abc import Iterator, Sequence

import numpy as np

from edgewright.ir.elements import Array
from edgewright.report.markup import Markup, brief, picture, tag
from edgewright.report.network import WIDTH
from edgewright.report.study import Study
from edgewright.report.tracks import Track
from edgewright.runners.outcomes import Stretch

_LEFT, _TRACK, _LEVELS = 100, 16, 4
_MOST_EVENTS = 400_000


def _layer_spans(study: Study) -> list[tuple[int, float, float]]:
    """Each pass of a layer, with its start and its length. Without cycles, they are put end to end."""
    if study.stretches:
        origin = study.stretches[0].start
        return [(s.layer, s.start - origin, s.cost.cycles) for s in study.stretches if s.layer is not None]
    ends = np.cumsum([row.time for row in study.rows])
    return [(row.number, end - row.time, row.time) for row, end in zip(study.rows, ends)]


def _shades(track: Track, edges: Array) -> dict[int, list[tuple[int, int]]]:
    """For each degree of use, the runs of bins that have it."""
    levels = np.ceil(track.worked(edges) / np.diff(edges) * _LEVELS - 0.1).astype(int)
    cuts = np.r_[0, np.flatnonzero(np.diff(levels)) + 1, levels.size]
    runs: dict[int, list[tuple[int, int]]] = {}
    for start, end in itertools.pairwise(cuts):
        runs.setdefault(int(levels[start]), []).append((int(start), int(end - start)))
    return {level: found for level, found in runs.items() if level > 0}


def _axis(length: float, unit: str, y: float) -> Iterator[Markup]:
    power = 10.0 ** np.floor(np.log10(length / 8))
    step = next(power * n for n in (1, 2, 5, 10) if length / (power * n) <= 9)
    yield tag("text", unit, x=_LEFT - 8, y=y + 14, class_="label end")
    for value in np.arange(0, length * 0.985, step):
        x = _LEFT + float(value) / length * (WIDTH - _LEFT)
        yield tag("path", d=f"M{x:.1f} {y}v4", class_="rule")
        yield tag("text", brief(value), x=x + 2, y=y + 14, class_="label")


def _bars(study: Study, stretches: Sequence[Stretch], top: int, bins: int) -> tuple[list[Markup], int]:
    first, last = stretches[0].start, stretches[-1].start + stretches[-1].cost.cycles
    edges, scale, parts = np.linspace(first, max(last, first + 1), bins + 1), (WIDTH - _LEFT) / bins, []
    for track in study.tracks:
        parts.append(tag("text", track.name, x=_LEFT - 8, y=top + 11, class_="label end"))
        parts.append(tag("rect", x=_LEFT, y=top, width=WIDTH - _LEFT, height=_TRACK - 3, class_="idle"))
        for level, runs in _shades(track, edges).items():
            path = "".join(
                f"M{_LEFT + at * scale:g} {top}h{n * scale:g}v{_TRACK - 3}h{-n * scale:g}z" for at, n in runs
            )
            parts.append(tag("path", d=path, class_=study.colour(track.unit), opacity=level / _LEVELS))
        top += _TRACK
    return parts, top


def timeline(study: Study) -> Markup:
    scale, parts = (WIDTH - _LEFT) / study.time, [tag("text", "layers", x=_LEFT - 8, y=15, class_="label end")]
    for number, start, length in _layer_spans(study):
        row, x, width = study.rows[number], _LEFT + start * scale, length * scale
        if width >= 0.1:
            box = tag(
                "rect",
                x=x,
                y=1,
                width=width,
                height=20,
                class_=f"{study.colour(row.info.unit)} {'parted' * (width > 3)}",
            )
            label = (
                tag("text", number, x=x + width / 2, y=15, class_="node") if width > 8 * len(str(number)) + 2 else None
            )
            parts.append(tag("g", tag("title", f"#{number} {row.info.name}"), box, label, data_layer=number))
    bars, top = _bars(study, study.stretches, 26, WIDTH - _LEFT) if study.is_observed else ([], 24)
    return picture(WIDTH, top + 20, "When each part worked", parts, bars, _axis(study.time, study.time_unit, top))


def layer_timeline(study: Study, number: int) -> Markup | None:
    """Its first pass, on a chip that has more than one track."""
    if not study.chip.is_system or not (stretches := study.rows[number].stretches[:1]) or not stretches[0].cost.cycles:
        return None
    bars, top = _bars(study, stretches, 0, (WIDTH - _LEFT) // 4)
    return picture(WIDTH, top + 20, "When each part worked", bars, _axis(stretches[0].cost.cycles, "cycles", top))


def trace(study: Study) -> bytes:
    """In the Trace Event format, whose times are microseconds. Past a limit, a track keeps only its longest spans."""
    rate = study.chip.mhz if study.counts_cycles else 1

    def event(track: int, name: str, start: float, length: float, **more: object) -> dict[str, object]:
        return {"ph": "X", "pid": 1, "tid": track, "name": name, "ts": start / rate, "dur": length / rate, **more}

    def named(track: int, name: str, what: str = "thread_name") -> dict[str, object]:
        return {"ph": "M", "pid": 1, "tid": track, "name": what, "args": {"name": name}}

    events = [named(1, study.chip.name, "process_name"), named(1, "layers")]
    for number, start, length in _layer_spans(study):
        facts = {"layer": number, "unit": study.rows[number].info.unit, study.time_unit: length}
        events.append(event(1, study.rows[number].info.name, start, length, args=facts))
    for number, track in enumerate(study.tracks if study.chip.is_system else (), 2):
        events.append(named(number, track.name))
        starts, lengths = track.starts - study.stretches[0].start, track.ends - track.starts
        for n in np.sort(np.argsort(-lengths, kind="stable")[: _MOST_EVENTS // len(study.tracks)]).tolist():
            title = "awake" if track.jobs is None else study.chip.jobs[track.jobs[n]].name
            events.append(event(number, title, int(starts[n]), int(lengths[n])))
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}, separators=(",", ":")).encode()
