"""Each layer's rate of MACs against its MACs for a byte of main memory, under the roofs of the chip."""

import math

from edgewright.describe.units import CORES
from edgewright.report.markup import Markup, brief, picture, tag
from edgewright.report.study import Row, Study

_WIDTH, _HEIGHT, _LEFT, _BELOW, _TOP = 1120, 340, 100, 40, 12


def _main_bytes(study: Study, row: Row) -> float:
    if not study.is_observed:
        return float(row.detail("bytes", 0) * row.cost.macs / row.info.macs)
    return sum(row.traffic[name] for name in {study.chip.data_memory.name, study.chip.code_memory.name})


def _bandwidth(study: Study) -> float | None:
    """Bytes a cycle. A unit or a vector takes the memory's width, and a scalar core a word."""
    chip, main = study.chip, study.chip.data_memory if study.counts_cycles else None
    if main is None:
        return None
    if cache := chip.core.cache:
        return max(cache.line / cache.fill_cycles(memory) for memory in chip.memories)
    return main.width if chip.units or chip.core.vectors else min(main.width, 4 * len(chip.cores))


def roofline(study: Study) -> Markup | None:
    rows = [row for row in study.rows if row.cost.macs and row.time]
    intensities = {row.number: row.cost.macs / moved for row in rows if (moved := _main_bytes(study, row))}
    beyond = 2 * max(intensities.values(), default=1)
    points = [(row, intensities.get(row.number, beyond), row.cost.macs / row.time) for row in rows]
    if not points:
        return None
    bandwidth, peaks = _bandwidth(study), study.peaks
    across = [x for _, x, _ in points] + [peak / bandwidth for peak in peaks.values() if bandwidth]
    (left, right), (low, high) = (
        (math.floor(math.log10(min(values) / 1.3)), math.ceil(math.log10(max(values) * 1.3)))
        for values in (across, [y for *_, y in points] + list(peaks.values()))
    )

    def at(x: float, y: float) -> tuple[float, float]:
        along, up = (math.log10(x) - left) / (right - left), (math.log10(y) - low) / (high - low)
        return round(_LEFT + along * (_WIDTH - _LEFT - 20), 1), round(_TOP + (1 - up) * (_HEIGHT - _BELOW - _TOP), 1)

    parts, bottom = [], _HEIGHT - _BELOW
    rate = "MACs a cycle" if study.counts_cycles else "MACs a microsecond"
    for value in (10.0**power for power in range(left, right + 1)):
        parts.append(tag("path", d=f"M{at(value, 1)[0]} {_TOP}V{bottom}", class_="grid"))
        parts.append(tag("text", brief(value), x=at(value, 1)[0], y=bottom + 15, class_="label middle"))
    for value in (10.0**power for power in range(low, high + 1)):
        parts.append(tag("path", d=f"M{_LEFT} {at(1, value)[1]}H{_WIDTH - 20}", class_="grid"))
        parts.append(tag("text", brief(value), x=_LEFT - 8, y=at(1, value)[1] + 4, class_="label end"))
    for number, (unit, peak) in enumerate(peaks.items() if bandwidth else ()):
        assert bandwidth is not None
        start = max(10.0**left, 10.0**low / bandwidth)
        corners = at(start, start * bandwidth), at(peak / bandwidth, peak), at(10.0**right, peak)
        parts.append(tag("path", d="M" + "L".join(f"{x} {y}" for x, y in corners), class_=f"roof {study.colour(unit)}"))
        name = f"{unit}: {brief(peak)}, {'as described' if unit == CORES else 'the best seen'}"
        parts.append(tag("text", name, x=_WIDTH - 26 - 190 * number, y=corners[2][1] - 6, class_="label end"))
    for row, x, y in sorted(points, key=lambda point: -point[0].share):
        told = f"#{row.number} {row.info.name}\n{y:.3g} {rate}, "
        told += f"{x:.3g} a byte" if row.number in intensities else "all in the scratchpad"
        place, style = dict(zip(("cx", "cy"), at(x, y))), f"{study.colour(row.info.unit)} dot"
        parts.append(
            tag("circle", tag("title", told), **place, r=3 + 14 * row.share**0.5, class_=style, data_layer=row.number)
        )
    counted = "moved in main memory" if study.is_observed else "of its tensors and weights"
    parts.append(
        tag("text", f"MACs for each byte {counted}", x=(_WIDTH + _LEFT) / 2, y=_HEIGHT - 5, class_="label middle")
    )
    parts.append(tag("text", rate, transform=f"translate(36 {bottom / 2:g}) rotate(-90)", class_="label middle"))
    return picture(_WIDTH, _HEIGHT, "The roofline", parts)
