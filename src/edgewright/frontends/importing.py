"""What the importers share: binding free dimensions, and reporting every unsupported node at once."""

from collections.abc import Sequence

from edgewright.errors import InputError, ModelError
from edgewright.frontends.source import Shapes

_NAMES_SHOWN = 8


def bind_shapes(declared: dict[str, Sequence[int | None] | None], given: Shapes) -> dict[str, tuple[int, ...]]:
    """Each input's shape. None is a free dimension, or an unknown rank; a free batch dimension alone becomes 1."""
    for name in given:
        if name not in declared:
            raise InputError(f"a shape is given for {name!r}, but the inputs are {', '.join(map(repr, declared))}")
    return {name: _bind(name, shape, given.get(name)) for name, shape in declared.items()}


def _bind(name: str, declared: Sequence[int | None] | None, given: tuple[int, ...] | None) -> tuple[int, ...]:
    pattern = "any shape" if declared is None else "x".join("?" if n is None else str(n) for n in declared)
    if given is None:
        if declared is None or None in declared[1:]:
            example = "1x3x32x32" if declared is None else pattern.replace("?", "N")
            raise InputError(
                f"input {name!r} has free dimensions ({pattern}): give its shape, "
                f"as --shape {name}={example} or shapes={{{name!r}: (…)}}"
            )
        return tuple(1 if n is None else n for n in declared)
    if declared is not None and (
        len(given) != len(declared) or any(n not in (None, m) for n, m in zip(declared, given))
    ):
        free = None in declared
        remedy = "keep its numbers, and give a size for each '?'" if free else "its shape is fixed, so give none"
        raise InputError(f"input {name!r} is {pattern}, so it cannot be {'x'.join(map(str, given))}: {remedy}")
    return given


class Refusals:
    """The nodes that cannot be imported, grouped by operator and reason."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._nodes: dict[tuple[str, str], list[str]] = {}

    def add(self, operator: str, node: str, reason: str = "this operator is not supported") -> None:
        self._nodes.setdefault((operator, reason), []).append(node)

    def raise_if_any(self) -> None:
        if not self._nodes:
            return
        lines = []
        for (operator, reason), nodes in self._nodes.items():
            more = f" and {len(nodes) - _NAMES_SHOWN} more" if len(nodes) > _NAMES_SHOWN else ""
            lines.append(f"  {operator} ({', '.join(map(repr, nodes[:_NAMES_SHOWN]))}{more}): {reason}")
        remedy = "Replace these nodes, or cut the model before them; docs/models.md lists what is supported."
        raise ModelError("\n".join([f"{self._model} cannot be compiled:", *lines, remedy]))
