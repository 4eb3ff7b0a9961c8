"""What the importers share: binding free dimensions, and reporting every unsupported node at once."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

from edgewright.errors import IllShaped, InputError, InTraining, ModelError, NeedsConstant, Unsupported
from edgewright.frontends.source import NOTHING, Declared, Given, Shapes

_NAMES_SHOWN = 8


def bind_shapes(declared: Declared, shapes: Shapes, given: Given = NOTHING) -> dict[str, tuple[int, ...]]:
    """Each input's shape. A free batch dimension alone becomes 1."""
    for what, names in ("shape", shapes), ("constant", given.constants):
        for name in (name for name in names if name not in declared):
            known = ", ".join(map(repr, declared))
            raise InputError(f"a {what} is given for {name!r}, but the inputs are {known}")
    free = {name for name, shape in declared.items() if shape is None or None in shape}
    shapes = {name: array.shape for name, array in given.constants.items() if name in free} | dict(shapes)
    bound, problems = {}, []
    for name, shape in declared.items():
        try:
            bound[name] = _bind(name, shape, shapes.get(name))
        except InputError as problem:
            problems.append(str(problem))
    if problems:
        raise InputError("\n".join(problems))
    return bound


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


def output_name(name: str, inputs: Container[str]) -> str:
    return f"{name}_out" if name in inputs else name


class KernelMistake(Unsupported):
    """The user's own definition of the operator is at fault."""


class NotConstant(Unsupported):
    """The node could be honoured if the user fixed these inputs."""

    def __init__(self, what: str, inputs: tuple[str, ...]) -> None:
        super().__init__(f"{what} must be a constant, and depends on the input {', '.join(map(repr, inputs))}")
        self.inputs = inputs


class AfterRefusal(Exception):
    """A node cannot be judged, since it needs something that a refused node would have given."""


class Refusals:
    """The nodes that cannot be imported, grouped by operator and reason."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._nodes: dict[tuple[str, str], list[str]] = {}
        self._problems: list[Unsupported | str] = []
        self.shape_hints: list[str] = []  # shown if a node is ill-shaped

    def __len__(self) -> int:
        return len(self._problems)

    def add(self, operator: str, node: str, reason: Unsupported | str = "this operator is not supported") -> None:
        self._nodes.setdefault((operator, str(reason)), []).append(node)
        self._problems.append(reason)

    @contextmanager
    def noting(self, operator: str, node: str, in_branch: bool = False) -> Iterator[None]:
        """Inside a branch, a node that is ill-shaped is left for the branch to make a fault of."""
        try:
            yield
        except Unsupported as problem:
            if in_branch and isinstance(problem, IllShaped):
                raise IllShaped(f"{operator} {node!r}: {problem}") from None
            self.add(operator, node, problem)

    def raise_if_any(self) -> None:
        if not self._nodes:
            return
        lines = []
        for (operator, reason), nodes in self._nodes.items():
            more = f" and {len(nodes) - _NAMES_SHOWN} more" if len(nodes) > _NAMES_SHOWN else ""
            lines.append(f"  {operator} ({', '.join(map(repr, nodes[:_NAMES_SHOWN]))}{more}): {reason}")
        needs = [problem.inputs for problem in self._problems if isinstance(problem, NotConstant)]
        if len(needs) == len(self._problems):
            inputs = tuple(dict.fromkeys(name for names in needs for name in names))
            remedy = f"Give their values, as --constant {inputs[0]}=VALUE or constants={{{inputs[0]!r}: …}}."
            raise NeedsConstant("\n".join([f"{self._model} needs some inputs fixed:", *lines, remedy]), inputs)
        remedies = dict.fromkeys(map(self._remedy, self._problems))
        raise ModelError("\n".join([f"{self._model} cannot be compiled:", *lines, *remedies]))

    def _remedy(self, problem: Unsupported | str) -> str:
        if isinstance(problem, IllShaped):
            advice = "Check that the model runs on inputs of these shapes, which --shape or shapes= sets."
            return " ".join([*self.shape_hints, advice])
        if isinstance(problem, InTraining):
            return "Export the model for inference: in PyTorch, call .eval() on the module first."
        if isinstance(problem, KernelMistake):
            return "Correct the kernel; docs/custom-operators.md describes its language."
        return "Replace these nodes, or cut the model before them; docs/operators.md lists what is supported."
