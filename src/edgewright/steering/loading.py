"""Gathering experts' rules and operators: from objects, from files of Python or MLIR, and from entry points."""

import os
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from types import ModuleType

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.irdl import IRDL
from xdsl.dialects.pdl import PDL, PatternOp

from edgewright.errors import InputError
from edgewright.frontends.source import Offered
from edgewright.ir.patterns import NewOperator, Rule
from edgewright.steering import irdl, pdl
from edgewright.steering.blame import at_its_line
from edgewright.steering.examples import require_tested
from edgewright.steering.mlir_files import read_mlir, read_text
from edgewright.steering.spelling import Defined

ENTRY_POINTS = "edgewright.rules"
_MOST_RULES = 1000
Found = Rule | NewOperator | tuple[Path, ModuleOp]


def _in_namespace(names: Mapping[str, object], where: object) -> list[Found]:
    own = [value for value in names.values() if isinstance(value, Rule | Defined)]
    if not own:
        raise InputError(f"{where} has no rule or operator: mark them with @rule and @operator, of edgewright.rules")
    return [value.operator if isinstance(value, Defined) else value for value in own]


def _from_entry_point(name: str) -> object:
    known = metadata.entry_points(group=ENTRY_POINTS)
    if name not in known.names:
        installed = f"; those installed are {', '.join(sorted(known.names))}" * bool(known.names)
        raise InputError(f"{name!r} is neither a file of rules nor an entry point of {ENTRY_POINTS}{installed}")
    with at_its_line(f"the entry point {name}"):
        return known[name].load()


def _gathered(given: object) -> Iterator[Found]:
    if isinstance(given, Rule | Defined):
        yield given.operator if isinstance(given, Defined) else given
    elif isinstance(given, list | tuple):
        yield from (found for item in given for found in _gathered(item))
    elif isinstance(given, ModuleType):
        yield from _in_namespace(vars(given), given.__name__)
    elif not isinstance(given, str | os.PathLike):
        hint = ": mark it with @rule" if callable(given) else ""
        raise InputError(f"rules takes rules, operators, files' paths and entry points' names; not {given!r}{hint}")
    elif (path := Path(given)).suffix.lower() == ".py":
        text, names = read_text(path), dict[str, object](__name__=path.stem, __file__=str(path))
        with at_its_line(str(path)):
            exec(compile(text, str(path), "exec", dont_inherit=True), names)
        yield from _in_namespace(names, path)
    elif not isinstance(given, str) or os.sep in given or path.suffix in (".mlir", ".pdl", ".irdl") or path.is_file():
        yield path, read_mlir(path, [PDL, IRDL])
    else:
        yield from _gathered(_from_entry_point(given))


def _declared(path: Path, module: ModuleOp, kernels: Mapping[str, NewOperator]) -> dict[str, NewOperator]:
    """Each by its full name, and by the name of its kernel."""
    found = {}
    with at_its_line(str(path)):
        for kind in irdl.declared_in(module):
            short = kind.name.rpartition(".")[2]
            if (kernel := kernels.get(kind.name) or kernels.get(short)) is None:
                raise InputError(f"{kind.name} has no meaning: also give a Python file with `@operator def {short}`")
            found[kind.name] = found[short] = NewOperator(kind.name, irdl.constrained(kind, kernel.kernel))
    return found


def load_rules(given: object, operators: object) -> tuple[tuple[Rule, ...], object]:
    """The rules, each tested; and `operators`, with those that came along."""
    if not isinstance(operators, Mapping | None):
        return (), operators  # it is refused where it is used
    found, own = list(_gathered(given)), dict(operators or {})
    files = [item for item in found if isinstance(item, tuple)]
    new = {name: NewOperator(name, kernel) for name, kernel in own.items()}
    for operator in (item for item in found if isinstance(item, NewOperator)):
        if new.setdefault(operator.name, operator).kernel is not operator.kernel:
            raise InputError(f"two operators are named {operator.name}: rename one, or give it once")
    rules, plain = list(dict.fromkeys(item for item in found if isinstance(item, Rule))), dict(new)
    declarations = {path: _declared(path, module, plain) for path, module in files}
    new |= {name: operator for declared in declarations.values() for name, operator in declared.items()}
    for path, module in files:
        patterns = [op for op in module.walk() if isinstance(op, PatternOp)]
        if not patterns and not declarations[path]:
            raise InputError(f"{path} has no pdl.pattern and no irdl.operation: give a schedule with --schedule")
        for number, pattern in enumerate(patterns, 1):
            name = pattern.sym_name.data if pattern.sym_name else f"number {number}"
            with at_its_line(f"the rule {name} of {path}"):
                rules.append(pdl.rule_of(pattern, name, path.name, new))
    if len(rules) > _MOST_RULES:
        raise InputError(f"there are {len(rules):,} rules, and {_MOST_RULES:,} is the most")
    for rule in rules:
        require_tested(rule)
    kernels = {name: operator.kernel if name in own else Offered(operator.kernel) for name, operator in new.items()}
    return tuple(rules), kernels or None
