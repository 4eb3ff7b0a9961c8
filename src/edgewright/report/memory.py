"""Each memory's buffers over time: layers run across, and addresses up."""

from collections.abc import Iterator

from edgewright.analysis.places import ARENA, STATE
from edgewright.report.markup import Markup, in_bytes, picture, tag
from edgewright.report.network import WIDTH
from edgewright.report.study import Study

_LEFT, _HEIGHT, _TOP = 100, 150, 22


def _title(study: Study, block: str, top: int) -> str:
    if block not in (ARENA, STATE):
        return f"{block}: {in_bytes(top)} of {in_bytes(study.chip.memory(block).size)}"
    home = f" in {study.chip.data_memory.name}" if study.chip.core.simulated else ""
    return f"The {block}{home}: {in_bytes(top)}"


def memory_maps(study: Study) -> Iterator[Markup]:
    count = max(len(study.rows), 1)
    pitch = (WIDTH - _LEFT) / count
    for block in dict.fromkeys(buffer[0] for buffer in study.artifact.buffers):
        own = [buffer[1:] for buffer in study.artifact.buffers if buffer[0] == block]
        top, height = max(offset + size for _, offset, size, *_ in own) or 1, 40 if block == STATE else _HEIGHT
        parts = [tag("rect", x=_LEFT, y=_TOP, width=WIDTH - _LEFT, height=height, class_="idle")]
        for name, offset, size, first, last in own:
            first, last, scratch = min(first, count - 1), min(last, count - 1), name.startswith("(") and first == last
            colour = "scratch" if scratch else study.colour(study.rows[first].info.unit)
            parts.append(
                tag(
                    "rect",
                    tag("title", f"{name}: {size:,} bytes at {offset:,}, layers {first} to {last}"),
                    x=_LEFT + first * pitch,
                    y=_TOP + height * (1 - (offset + size) / top),
                    width=(last - first + 1) * pitch,
                    height=max(height * size / top, 0.5),
                    class_=f"{colour} {'parted' * (pitch > 4)}",
                    data_layer=first,
                )
            )
        step = next(n for n in (1, 2, 5, 10, 20, 50, 100, 500, count) if n * pitch >= 28 or n == count)
        below = _TOP + height + 14
        parts += [
            tag("text", n, x=_LEFT + (n + 0.5) * pitch, y=below, class_="label middle") for n in range(0, count, step)
        ]
        labels = ("layer", below), ("0", _TOP + height), (in_bytes(top), _TOP + 10)
        parts += [tag("text", text, x=_LEFT - 8, y=y, class_="label end") for text, y in labels]
        title = _title(study, block, top)
        yield picture(WIDTH, below + 8, title, tag("text", title, x=_LEFT, y=15, class_="heading"), parts)
