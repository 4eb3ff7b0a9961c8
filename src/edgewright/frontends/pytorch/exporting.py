"""Exporting a module, and reading an exported program that is in memory."""

import contextlib
import io
import logging
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from edgewright.errors import InputError, ModelError, Unsupported
from edgewright.frontends.pytorch import names
from edgewright.frontends.pytorch.attributes import watching
from edgewright.frontends.pytorch.graphs import (
    Exported,
    Graph,
    Input,
    Named,
    Node,
    Opaque,
    Range,
    Ref,
    Stored,
    each,
    node_name,
)
from edgewright.frontends.pytorch.tensors import array_of, name_of, tensor_of

_ASSIGNED = re.compile(r"The tensor attributes? (.*?) (?:was|were) assigned during export")
_NUMBERS = {torch.SymInt: "int64", torch.SymFloat: "float32", torch.SymBool: "bool"}
_MAX_EXPLANATION = 600  # characters of torch's own message


def exported(model: object, example_inputs: object) -> tuple[str, Exported]:
    """With the name that messages give it."""
    if isinstance(model, ExportedProgram):
        if example_inputs is not None:
            raise InputError("an exported program needs no example_inputs: leave it out, and bind sizes with shapes")
        return "the exported program", from_program(model)
    name = type(model).__name__
    if isinstance(model, torch.jit.ScriptModule):
        raise ModelError(
            "this module is TorchScript, which torch.export cannot trace: pass the module that it was made from, or "
            'compile the file from torch.onnx.export(module.eval(), (example,), "model.onnx", dynamo=False)'
        )
    if not isinstance(model, torch.nn.Module):
        raise ModelError(f"a PyTorch model must be a torch.nn.Module or an exported program, not {name}")
    if example_inputs is None:
        raise InputError(f"{name} is a PyTorch module, so it needs inputs to be traced with: give example_inputs=(x,)")
    program = from_program(_export(name, getattr(model, "_orig_mod", model), example_inputs))
    if model.training and not isinstance(model, torch.fx.GraphModule):  # whose flag means nothing
        program = replace(program, notes=(f"{name} is in training mode, and is compiled so: call .eval() on it first",))
    return name, program


def _export(name: str, module: torch.nn.Module, examples: object) -> ExportedProgram:
    # Copies, since one tensor that is given twice would be traced as one input.
    examples = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), examples)
    examples = pytree.tree_map_only(np.ndarray, tensor_of, examples)
    kwargs = dict(examples) if isinstance(examples, Mapping) else {}
    args = () if isinstance(examples, Mapping) else examples if isinstance(examples, tuple | list) else (examples,)
    try:
        with _quietly(), warnings.catch_warnings(record=True) as caught, watching(module) as changed:
            warnings.simplefilter("always")
            program = torch.export.export(module, tuple(args), kwargs, strict=False)
    except Exception as problem:  # the user's own code runs here
        explanation = str(problem).strip().partition("\n\n")[0][:_MAX_EXPLANATION]
        remedy = "Check that the module runs on example_inputs, and then that torch.export.export accepts it."
        if "data-dependent" in explanation:
            remedy = "Write an `if` on a tensor's values as torch.cond, and a `while` as torch.while_loop."
        raise ModelError(f"{name} cannot be exported ({type(problem).__name__}: {explanation})\n{remedy}") from problem
    assigned = (match[1].split(", ") for warning in caught if (match := _ASSIGNED.match(str(warning.message))))
    if lost := [attribute for listed in assigned for attribute in listed if "._flat_weights" not in attribute]:
        raise ModelError(
            f"{name} assigns to {', '.join(lost)}, which export would forget between calls: "
            "to keep it as state, make it with register_buffer; otherwise, use a local variable"
        )
    if swapped := [path for path in changed if path.endswith(".data")]:
        raise ModelError(
            f"{name} assigns to {', '.join(swapped)}, which export would drop: "
            f"make it with register_buffer, and write {swapped[0].removesuffix('.data')}.copy_(…)"
        )
    if changed:
        raise ModelError(
            f"{name} changes {', '.join(dict.fromkeys(changed))}, which export would freeze: to keep it as state, "
            "make it a tensor with register_buffer, and change that in place; otherwise, use a local variable. "
            "If it is only a cache that the first call fills, call the module once before compiling"
        )
    return program


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """On a failure, torch logs a traceback and prints the graph so far."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def from_program(program: ExportedProgram) -> Exported:
    ranges = {str(symbol): _range(limits) for symbol, limits in program.range_constraints.items()}
    call, signature = program.module_call_graph[0].signature, program.graph_signature
    assert call is not None
    given = names.input_names(_tree(call.in_spec), call.forward_arg_names or ())
    examples = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    tensors, unnamed = {**program.constants, **program.state_dict}, iter(given)
    inputs: dict[str, Input | Stored | Opaque] = {}
    for key, spec in zip(examples, signature.input_specs, strict=True):
        if spec.kind.name == "USER_INPUT":
            inputs[key] = _input(next(unnamed), examples[key])
        else:
            inputs[key] = _stored(spec.target, tensors[spec.target]) if spec.target else Opaque("an effect's token")
    keys = {spec.target or spec.arg.name: key for key, spec in zip(examples, signature.input_specs)}
    outputs = list(enumerate(signature.output_specs))
    places = [place for place, spec in outputs if spec.kind.name == "USER_OUTPUT"]
    return Exported(
        _graph(program.graph_module, ranges),
        inputs,
        tuple(zip(names.output_names(_tree(call.out_spec), given), places)),
        tuple((keys[spec.target], place) for place, spec in outputs if spec.target and "MUTATION" in spec.kind.name),
        ranges,
        tuple(getattr(program, "_guards_code", ())),
    )


def _range(limits: Any) -> Range:
    low, high = (int(limit) if isinstance(limit, sympy.Integer) else None for limit in (limits.lower, limits.upper))
    return low, high


def _tree(spec: Any) -> names.Tree:
    if spec.is_leaf():
        return None
    keys = getattr(spec.context, "_fields", spec.context)
    if isinstance(keys, list) and keys and isinstance(keys[0], list):  # a dataclass also lists its empty fields
        keys = keys[0]
    if not isinstance(keys, list | tuple) or len(keys) != spec.num_children:
        keys = range(spec.num_children)
    parts = spec.children() if hasattr(spec, "children") else spec.children_specs
    return [(key if isinstance(key, int) else str(key), _tree(part)) for key, part in zip(keys, parts)]


def _input(name: str, example: Any) -> Input | Opaque:
    if type(example) in _NUMBERS:
        return Input(name, _NUMBERS[type(example)], (), is_number=True)
    if not isinstance(example, torch.Tensor):
        return Opaque(f"the argument {name!r}, whose value was fixed by the export")
    sizes = (size if isinstance(size, int) else size.node.expr for size in example.shape)
    shape = tuple(int(size) if isinstance(size, int | sympy.Integer) else sympy.srepr(size) for size in sizes)
    strides = tuple(stride if isinstance(stride, int) else stride.node.hint or 0 for stride in example.stride())
    return Input(name, name_of(example.dtype), shape, strides)


def _stored(name: str, tensor: object) -> Stored:
    try:
        return Stored(name, array_of(tensor))
    except Unsupported as problem:
        return Stored(name, Opaque(str(problem)))


def _graph(module: torch.fx.GraphModule, ranges: Mapping[str, Range]) -> Graph:
    def argument(value: Any) -> Any:
        if isinstance(value, torch.fx.Node) and value.op == "get_attr":
            inner = getattr(module, str(value.target), None)
            return _graph(inner, ranges) if isinstance(inner, torch.fx.GraphModule) else Opaque(str(value.target))
        if isinstance(value, torch.fx.Node):
            return Ref(value.name)
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format | torch.device):
            return Named("cpu" if isinstance(value, torch.device) else name_of(value))
        return value if isinstance(value, int | float | complex | str | None) else Opaque(f"a {type(value).__name__}")

    nodes = []
    for node in module.graph.nodes:
        if node.op.startswith("call"):
            path, _ = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("", ""))
            number = node.meta.get("val")
            limits = ranges.get(str(number)) if isinstance(number, torch.SymInt) else None
            args, kwargs = tuple(each(argument, node.args)), each(argument, dict(node.kwargs))
            name = node_name(node.name, path)
            nodes.append(Node(name, _target(node.target), args, kwargs, node.name, limits or (None, None)))
    results = each(argument, module.graph.output_node().args[0])
    inputs = tuple(node.name for node in module.graph.find_nodes(op="placeholder"))
    return Graph(inputs, tuple(nodes), tuple(results) if isinstance(results, list) else (results,))


def _target(function: Any) -> str:
    if isinstance(function, torch._ops.OpOverload):
        return str(function)
    if isinstance(function, torch._ops.HigherOrderOperator):
        return f"higher_order.{function.__name__}"
    return f"python.{getattr(function, '__name__', function)}"
