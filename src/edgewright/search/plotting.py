"""What the pictures of frontiers share."""

import io
import math
from typing import Any

from edgewright.errors import InputError
from edgewright.extras import imported

FORMATS = (".svg", ".png", ".pdf")
GOOD, OTHER, BEST, LIMIT = "#2a6f97", "#9aa5ad", "#e07a1f", "#d1495b"
_STEPS = (1,), (1, 2, 5), (1, 1.5, 2, 3, 5, 7), (1, 1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9)


def require_drawable(suffix: str, extra: str = "accuracy") -> Any:
    if suffix.lower() not in FORMATS:
        raise InputError(f"a plot's name ends in {', '.join(FORMATS)}; not in {suffix!r}")
    return imported("matplotlib.figure", "plotting a frontier", extra)


def figure_of(suffix: str, inches: tuple[float, float], extra: str = "accuracy") -> Any:
    return require_drawable(suffix, extra).Figure(figsize=inches, layout="constrained")


def in_plain_numbers(*sides: Any) -> None:
    """Mark logarithmic axes with a few round numbers."""
    for side in sides:
        low, high = side.get_view_interval()
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        options = [[tick for n in powers for step in own if low <= (tick := step * 10**n) <= high] for own in _STEPS]
        ticks = next((own for own in options if len(own) >= 4), [low + (high - low) * n / 4 for n in (1, 2, 3)])
        side.set_ticks(ticks, [f"{tick:,.0f}" if tick >= 1000 else f"{tick:.4g}" for tick in ticks])
        side.set_ticks([], minor=True)


def saved(figure: Any, suffix: str) -> bytes:
    dateless = {"Date": None} if suffix.lower() == ".svg" else None
    figure.savefig(picture := io.BytesIO(), format=suffix[1:].lower(), dpi=130, metadata=dateless)
    return picture.getvalue()
