"""HTML and SVG in which text stays text: only what `tag` makes is not escaped."""

import html
import json
from collections.abc import Iterable, Sequence


class Markup(str):
    __slots__ = ()


def _joined(parts: Iterable[object]) -> str:
    pieces = []
    for part in parts:
        if isinstance(part, Markup):
            pieces.append(str(part))
        elif isinstance(part, Iterable) and not isinstance(part, str):
            pieces.append(_joined(part))
        elif part is not None:
            pieces.append(html.escape(visible(str(part))))
    return "".join(pieces)


def visible(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in text)


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` is `class`, and `data_layer` is `data-layer`. An attribute that is None is left out."""
    given = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items() if value is not None)
    texts = ((key, f"{round(value, 2):g}" if isinstance(value, float) else str(value)) for key, value in given)
    spelled = "".join(f' {key}="{html.escape(visible(text))}"' for key, text in texts)
    return Markup(f"<{name}{spelled}>{_joined(children)}</{name}>")


def picture(width: float, height: float, label: str, *children: object) -> Markup:
    return tag("svg", *children, viewBox=f"0 0 {width:g} {height:g}", role="img", aria_label=label)


def table(titles: Sequence[str], rows: Iterable[Markup], class_: str | None = None) -> Markup:
    head = tag("thead", tag("tr", (tag("th", title) for title in titles)))
    return tag("div", tag("table", head, tag("tbody", rows), class_=class_), class_="scrolls")


def data_island(identity: str, value: object) -> Markup:
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json", id=identity)


def brief(value: float) -> str:
    """Three figures, as in 1.25 M."""
    prefix, scale = next(((p, s) for p, s in ((" G", 1e9), (" M", 1e6), (" k", 1e3)) if value >= s * 0.9995), ("", 1))
    return f"{value / scale:.3g}{prefix}"


def in_bytes(count: float) -> str:
    unit, scale = next(((u, s) for u, s in (("MiB", 1 << 20), ("KiB", 1 << 10)) if count >= s), ("B", 1))
    return f"{count / scale:,.{int(scale > 1)}f} {unit}"
