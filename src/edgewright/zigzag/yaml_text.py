"""Writing plain data as YAML, so that exporting needs no further package."""

import json
from collections.abc import Iterator, Sequence
from typing import Any


def yaml(document: Any, comments: Sequence[str] = ()) -> bytes:
    head = ("# " + "".join(c if c.isprintable() else "?" for c in comment) for comment in comments)
    return "\n".join([*head, *_lines(document), ""]).encode()


def _is_block(value: Any) -> bool:
    return bool(value) and (isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)))


def _lines(block: Any) -> Iterator[str]:
    if isinstance(block, list):
        for item in block:
            yield from (("  " if number else "- ") + line for number, line in enumerate(_lines(item)))
        return
    for key, value in block.items():
        # YAML reads some bare words, such as `on`, as other things.
        plain = (
            key.isascii()
            and key.isidentifier()
            and key.lower() not in ("on", "off", "yes", "no", "true", "false", "null")
        )
        yield f"{key if plain else json.dumps(key)}:" + ("" if _is_block(value) else f" {_flow(value)}")
        yield from (f"  {line}" for line in (_lines(value) if _is_block(value) else ()))


def _flow(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, float) and "e" in repr(value):  # without a point, YAML takes it for text
        return f"{value:.6e}"
    return json.dumps(value)
