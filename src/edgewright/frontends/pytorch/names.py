"""Names for a program's inputs and outputs, from where each stands in its nested arguments and results."""

import re
from collections.abc import Sequence

from edgewright.frontends.importing import output_name
from edgewright.ir.kernel import fresh_name

# A leaf is None. A container lists its parts, each with its key or its position.
Tree = list[tuple[str | int, "Tree"]] | None
_Path = tuple[str | int, ...]


def _paths(tree: Tree) -> list[_Path]:
    return [()] if tree is None else [(key, *rest) for key, part in tree for rest in _paths(part)]


def joined_name(path: Sequence[object]) -> str:
    return re.sub(r"\W+", "_", "_".join(map(str, path)))


def input_names(tree: Tree, parameters: Sequence[str]) -> list[str]:
    """`tree` is the pair of positional and keyword arguments, and `parameters` names the former."""

    def name(_: object, key: str | int, *rest: str | int) -> str:
        first = key if isinstance(key, str) else parameters[key] if key < len(parameters) else f"input_{key}"
        return joined_name((first, *rest))

    taken: set[str] = set()
    return [fresh_name(name(*path), taken) for path in _paths(tree)]


def output_names(tree: Tree, inputs: Sequence[str]) -> list[str]:
    """Keys and fields give their own names, and positions are numbered."""
    taken = set(inputs)
    paths = [path if path and isinstance(path[0], str) else ("output", *path) for path in _paths(tree)]
    names = [joined_name(path) for path in paths]
    return [fresh_name(output_name(name, inputs), taken) for name in names]
