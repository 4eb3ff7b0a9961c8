"""Turning a StableHLO module into the `nn` dialect: its inputs, its operations and its outputs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from edgewright.errors import ModelError
from edgewright.frontends.algebra import Algebra
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import Refusals, bind_shapes, output_name
from edgewright.frontends.source import Declared, Given, Shapes
from edgewright.frontends.stablehlo.operators import CONVERTERS
from edgewright.frontends.stablehlo.operators.quantised import quantised_input, quantised_output
from edgewright.frontends.stablehlo.program import MAX_OPS, Argument, Module, Op, Type
from edgewright.frontends.stablehlo.scope import MAX_DEPTH, Model, Scope
from edgewright.frontends.stablehlo.values import Value, whole
from edgewright.ir.kernel import fresh_name
from edgewright.ir.operators.base import require

_MANY_INPUTS = 4  # without names of their own, more than these are probably weights
_FREEZE = (
    "{name} has {count} inputs. If some are weights or TensorFlow's variables, make them constants before the "
    "export, as docs/stablehlo.md shows: the program is then smaller and faster"
)
_COMPLEX = "a program's inputs and outputs cannot be complex: pass the real and the imaginary part apart"


def _entry(name: str, module: Module) -> Op:
    entry = module.entry
    if entry is None or not entry.regions[0].returned:
        raise ModelError(f"{name} has no function `main` that returns a result: export one function as StableHLO")
    return entry


def declared_inputs(name: str, module: Module) -> Declared:
    _, types = _arguments(module, _entry(name, module), platform=0)
    return {label: declared.sizes for label, declared in types.items()}


def import_model(name: str, module: Module, platform: int, shapes: Shapes, given: Given) -> ModuleOp:
    entry, g, refusals = _entry(name, module), Algebra(ModelBuilder(given)), Refusals(name)
    model, outputs = Model(module, g.builder, refusals), []
    _refuse_unknown(model, entry)
    if _expanded_size(module, entry, {}) > MAX_OPS:
        raise ModelError(f"{name} cannot be compiled: its calls make more than {MAX_OPS:,} operations. Use a loop.")
    with np.errstate(all="ignore"):  # constants may overflow, as they would at run time
        arguments, inputs = _inputs(name, model, entry, platform, shapes)
        taken = set(inputs)
        refusals.raise_if_any()
        results, types = Scope(model).run(entry.regions[0], arguments), entry.attributes["function_type"][1]
        for number, (result, declared, facts) in enumerate(zip(results, types, _facts(entry, "res_attrs"))):
            own = _declared_name(facts).removeprefix("result") if _declared_name(facts) else f"[{number}]"
            own = "" if len(results) == 1 and not _declared_name(facts) else own
            label = _identifier(own if re.match(r"\W*[^\W\d]", own) else f"result{own}")
            for output, value, kind in _leaves(label, result, declared):
                g.builder.sources = (output := fresh_name(output_name(output, inputs), taken),)
                with refusals.noting("output", output):
                    require(kind.dtype.kind != "c", _COMPLEX)
                    x = whole(g, value)
                    outputs.append(
                        (output, quantised_output(g, x, kind) if kind.quantised else g.as_output(x, kind.dtype))
                    )
    refusals.raise_if_any()
    if not outputs:
        raise ModelError(f"{name} returns no tensor: export a function that does")
    return g.builder.finish(outputs)


def _refuse_unknown(model: Model, entry: Op) -> None:
    """All at once, whereas the translation stops at its first refusal."""
    pending, seen = [entry], {entry}
    while pending:
        for op in list(pending.pop().walk())[1:]:
            if op.name not in CONVERTERS:
                model.refusals.add(op.name, model.name_of(op))
            callee = model.module.functions.get(op.attributes["callee"]) if op.name == "func.call" else None
            if callee is not None and callee not in seen:
                seen.add(callee)
                pending.append(callee)
    model.refusals.raise_if_any()


def _expanded_size(module: Module, function: Op, known: dict[Op, int], depth: int = 0) -> int:
    """Recursion and deep calls count for little here: the translation refuses them."""
    if function not in known:
        known[function] = total = 0
        for op in function.walk():
            callee = module.functions.get(str(op.attributes.get("callee", op.attributes.get("decomposition"))))
            total += 1 + (_expanded_size(module, callee, known, depth + 1) if callee and depth < MAX_DEPTH else 0)
        known[function] = total
    return known[function]


def _facts(function: Op, key: str) -> Sequence[dict[str, Any]]:
    count = len(function.attributes["function_type"][key == "res_attrs"])
    return function.attributes.get(key) or [{}] * count


def _declared_name(facts: dict[str, Any]) -> str:
    keys = ("jax.result_info", "jax.arg_info", "tf._user_specified_name", "tf_saved_model.index_path")
    found = next((facts[key] for key in keys if key in facts), "")
    return "_".join(map(str, found)) if isinstance(found, list) else str(found)


def _identifier(path: str) -> str:
    """JAX's `params['dense'][0]` becomes `params_dense_0`."""
    return "_".join(re.findall(r"\w+", path))


def _leaves(name: str, value: Value, declared: Type) -> Iterator[tuple[str, Value, Type]]:
    if not isinstance(value, tuple):
        yield name, value, declared
        return
    for number, (member, kind) in enumerate(zip(value, declared.members or ())):
        yield from _leaves(f"{name}_{number}" if len(value) > 1 else name, member, kind)


def _located_names(module: Module, entry: Op) -> dict[str, str]:
    """An export with free sizes wraps the user's function, whose arguments keep the names."""
    body = entry.regions[0]
    pairs: list[tuple[str, Argument]] = []
    for op in body.ops:
        if op.name == "func.call" and op.attributes["callee"] == "_wrapped_jax_export_main":
            pairs += zip(op.operands, module.functions[op.attributes["callee"]].regions[0].arguments)
    pairs += [(argument.name, argument) for argument in body.arguments]
    names = ((value, module.place(argument.location)[0]) for value, argument in pairs)
    return {value: name for value, name in names if name and not re.fullmatch(r"XLA_Args|[aA]rg_?\d+\.\d+", name)}


def _arguments(module: Module, entry: Op, platform: int) -> tuple[list[Any], dict[str, Type]]:
    """Each argument as a tree of inputs' names, and the type of each name."""
    located, taken = _located_names(module, entry), set[str]()
    types: dict[str, Type] = {}

    def named(label: str, declared: Type) -> Any:
        if declared.members is not None:
            return tuple(named(f"{label}_{n}", member) for n, member in enumerate(declared.members))
        types[label := fresh_name(label, taken)] = declared
        return label

    trees = []
    for argument, facts in zip(entry.regions[0].arguments, _facts(entry, "arg_attrs")):
        if facts.get("jax.global_constant") == "_platform_index":
            trees.append(np.array(platform, np.int64 if argument.type.element == "i64" else np.int32))
            continue
        label = _identifier(_declared_name(facts) or located.get(argument.name, ""))
        trees.append(named(label or f"arg{len(types)}", argument.type))
    return trees, types


def _inputs(name: str, model: Model, entry: Op, platform: int, shapes: Shapes) -> tuple[list[Value], set[str]]:
    g, (trees, types) = Algebra(model.builder), _arguments(model.module, entry, platform)

    def filled(tree: Any) -> Value:
        if isinstance(tree, tuple):
            return tuple(map(filled, tree))
        return values.get(tree, ()) if isinstance(tree, str) else tree

    bound = bind_shapes({label: declared.sizes for label, declared in types.items()}, shapes, g.builder.given)
    values: dict[str, Value] = {}
    for label, declared in types.items():
        g.builder.sources = (label,)
        with model.refusals.noting("input", label):
            require(declared.dtype.kind != "c", _COMPLEX)
            if declared.quantised:
                values[label] = quantised_input(g, label, bound[label], declared)
            else:
                values[label] = g.add_input(label, bound[label], declared.dtype)
    if (
        not _located_names(model.module, entry)
        and (count := len(types) - len(g.builder.given.constants)) > _MANY_INPUTS
    ):
        g.builder.notes.append(_FREEZE.format(name=name, count=count))
    return list(map(filled, trees)), set(types)
