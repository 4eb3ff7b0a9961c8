"""What the pictures of frontiers share."""

import io
import math
from typing import Any

from edgewright.errors import InputError
from edgewright.extras import imported

FORMATS = (".svg", ".png", ".pdf")
GOOD, OTHER, BEST, LIMIT = "#2a6f97", "#9aa5ad", "#e07a1f", "#d1495b"
_STEPS = (1,), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)
_WIDE = 4


def require_drawable(suffix: str, extra: str = "accuracy") -> Any:
    if suffix.lower() not in FORMATS:
        raise InputError(f"a plot's name ends in {', '.join(FORMATS)}; not in {suffix!r}")
    return imported("matplotlib.figure", "plotting a frontier", extra)


def figure_of(suffix: str, inches: tuple[float, float], extra: str = "accuracy") -> Any:
    return require_drawable(suffix, extra).Figure(figsize=inches, layout="constrained")


def in_plain_numbers(axes: Any, logarithmic: bool) -> None:
    """Mark both axes with round numbers. A wide one is logarithmic, but the upright one only if it may be."""
    for side, scale, may in (axes.xaxis, axes.set_xscale, True), (axes.yaxis, axes.set_yscale, logarithmic):
        low, high = side.get_data_interval()
        side.set_major_formatter(_plainly)
        if may and high > _WIDE * low > 0:
            scale("log")
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            options = [
                [tick for n in powers for step in own if low <= (tick := step * 10**n) <= high] for own in _STEPS
            ]
            ticks = next((own for own in options if len(own) >= 4), options[-1])
            side.set_ticks(ticks, [*map(_plainly, ticks)])
            side.set_ticks([], minor=True)
        else:
            side.get_major_locator().set_params(nbins=6)


def _plainly(tick: float, _: object = None) -> str:
    return f"{tick:,.0f}" if abs(tick) >= 1000 else f"{tick:.4g}"


def saved(figure: Any, suffix: str) -> bytes:
    dateless = {"Date": None} if suffix.lower() == ".svg" else None
    figure.savefig(picture := io.BytesIO(), format=suffix[1:].lower(), dpi=130, metadata=dateless)
    return picture.getvalue()
