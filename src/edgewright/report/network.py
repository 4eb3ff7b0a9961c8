"""The network as a graph. It runs left to right, and wraps like a line of text."""

from collections import defaultdict

from edgewright.report.markup import Markup, picture, tag
from edgewright.report.study import Row, Study

WIDTH = 1120
_MOST_ABREAST, _MOST_NAMED = 6, 90
_LANE, _MARGIN, _ARC = 44, 14, 16


def _sources(row: Row) -> list[tuple[int, str]]:
    return [
        (other, kind) for other, kind in row.detail("after", ()) if kind in ("flow", "control") and other < row.number
    ]


def _positions(rows: list[Row]) -> list[tuple[int, int]]:
    """A column after all that it depends on; and the lane of the nearest of those, if that is free."""
    places: list[tuple[int, int]] = []
    taken: defaultdict[int, set[int]] = defaultdict(set)
    for row in rows:
        before = max((places[other] for other, _ in _sources(row)), key=lambda p: (p[0], -p[1]), default=None)
        column, lane = (before[0] + 1, before[1]) if before else (places[-1][0] if places else 0, 0)
        while len(taken[column]) == _MOST_ABREAST:
            column += 1
        lane = lane if lane not in taken[column] else min(set(range(_MOST_ABREAST)) - taken[column])
        taken[column].add(lane)
        places.append((column, lane))
    return places


def _node(study: Study, row: Row, x: float, y: float, width: float, named: bool) -> Markup:
    label = f"{row.number} {row.detail('operator', '')}"[:13] if named else row.number
    return tag(
        "g",
        tag(
            "title",
            f"#{row.number} {row.info.name}\n{row.info.unit}: {study.timed(row.time)} {study.time_unit}",
        ),
        tag("rect", x=x, y=y, width=width, height=22, rx=4, class_=study.colour(row.info.unit)),
        tag("text", label, x=x + width / 2, y=y + 15, class_="node"),
        tag("rect", x=x, y=y + 24, width=width * row.time / study.longest, height=4, class_="weight"),
        data_layer=row.number,
    )


def _edge(start: tuple[float, float], end: tuple[float, float], long: bool, kind: str) -> Markup:
    (x0, y0), (x1, y1) = start, end
    if long:  # over the tops of the layers between
        top = min(y0, y1) - _ARC
        path = f"M{x0:g} {y0:g}C{x0 + 8:g} {y0:g} {x0 + 2:g} {top:g} {x0 + 14:g} {top:g}H{x1 - 14:g}"
        path += f"C{x1 - 2:g} {top:g} {x1 - 8:g} {y1:g} {x1:g} {y1:g}"
    else:
        path = f"M{x0:g} {y0:g}C{(x0 + x1) / 2:g} {y0:g} {(x0 + x1) / 2:g} {y1:g} {x1:g} {y1:g}"
    return tag("path", d=path, class_=f"edge {kind}")


def network(study: Study) -> Markup:
    places, named = _positions(study.rows), len(study.rows) <= _MOST_NAMED
    pitch, gap = (WIDTH / 10, 20) if named else (WIDTH / 28, 12)
    columns, strips, top = round(WIDTH / pitch), [], 0

    def corner(number: int) -> tuple[float, float]:
        return places[number][0] * pitch + gap / 2, places[number][1] * _LANE + _MARGIN

    edges = [(other, row.number, kind) for row in study.rows for other, kind in dict(reversed(_sources(row))).items()]
    for first in range(0, max((column for column, _ in places), default=0) + 1, columns):
        nodes = [row for row in study.rows if first <= places[row.number][0] < first + columns]
        crossing = [(a, b, kind) for a, b, kind in edges if places[a][0] < first + columns and places[b][0] >= first]
        height = (max((places[row.number][1] for row in nodes), default=0) + 1) * _LANE + 6
        lines = (
            _edge(
                (corner(a)[0] + pitch - gap, corner(a)[1] + 11),
                (corner(b)[0], corner(b)[1] + 11),
                places[b][0] - places[a][0] > 1,
                kind,
            )
            for a, b, kind in crossing
        )
        boxes = (_node(study, row, *corner(row.number), pitch - gap, named) for row in nodes)
        view = f"{first * pitch:g} 0 {WIDTH} {height}"
        strips.append(tag("svg", lines, boxes, y=top, width=WIDTH, height=height, viewBox=view))
        top += height
    return picture(WIDTH, top, "The network, coloured by unit", strips)
