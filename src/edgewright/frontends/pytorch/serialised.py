"""The JSON in which torch.export saves a program. A wrong structure raises one of Python's own errors."""

import json
import re
from collections.abc import Mapping
from typing import Any

from edgewright.frontends.pytorch import names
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
    leaves,
    node_name,
)
from edgewright.ir.elements import Array

DTYPES = {
    1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32", 8: "float64",
    9: "complex32", 10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16", 29: "float8_e4m3fn",
    30: "float8_e5m2", 31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz", 33: "float8_e8m0fnu", 34: "uint32", 35: "uint64",
}  # fmt: skip
_NAMED = {
    "as_scalar_type": DTYPES,
    "as_memory_format": {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"},
    "as_layout": {7: "strided"},
}
_NUMBERS = {"as_sym_int": "int64", "as_sym_float": "float32", "as_sym_bool": "bool"}
_LISTS = {"as_nested_tensors": "as_tensors", "as_int_lists": "as_ints", "as_float_lists": "as_floats"} | {
    f"as_{kind}s": f"as_{kind}"
    for kind in ("tensor", "int", "float", "bool", "string", "sym_int", "sym_float", "sym_bool", "optional_tensor")
}
_KEYWORD = 2  # a kind of argument

Json = Any


def whole(number: Json) -> int:
    if not isinstance(number, int):
        raise TypeError(f"{number!r} is not a whole number")
    return number


def _only(union: Json) -> tuple[str, Json]:
    ((kind, value),) = union.items()
    return kind, value


def _argument(kind: str, value: Json, ranges: Mapping[str, Range]) -> Any:
    if kind in _LISTS:
        return [_argument(_LISTS[kind], part, ranges) for part in value]
    if kind in _NUMBERS or kind == "as_optional_tensor":
        return _argument(*_only(value), ranges)
    if kind in _NAMED:
        return Named(_NAMED[kind][value]) if value in _NAMED[kind] else Opaque(f"the {kind[3:]} numbered {value}")
    match kind:
        case "as_none":
            return None
        case "as_tensor" | "as_name":
            return Ref(str(value if kind == "as_name" else value["name"]))
        case "as_int" | "as_bool":
            return whole(value)
        case "as_float":
            return float(value)  # infinities and NaN are written as words
        case "as_complex":
            return complex(float(value["real"]), float(value["imag"]))
        case "as_string":
            return str(value)
        case "as_device":
            return Named("cpu")
        case "as_graph":
            return _graph(value["graph"], ranges)
    return Opaque(f"an argument of the kind {kind[3:]}")


def _names(arguments: Json) -> tuple[str, ...]:
    found = leaves([_argument(*_only(argument), {}) for argument in arguments])
    return tuple(part.name if isinstance(part, Ref) else "" for part in found)


def _node(node: Json, graph: Json, ranges: Mapping[str, Range]) -> Node:
    given = [(x["name"], x.get("kind") == _KEYWORD, _argument(*_only(x["arg"]), ranges)) for x in node["inputs"]]
    target, results = node["target"], _names(node["outputs"])
    is_operator = target.startswith("torch.ops.")
    target = target.removeprefix("torch.ops.") if is_operator else f"python.{target.rpartition('.')[2]}"
    number = graph["sym_int_values"].get(results[0], {}) if results else {}
    symbol = re.fullmatch(r"Symbol\('(\w+)'[^()]*\)", number.get("as_expr", {}).get("expr_str", ""))
    # The stack's entries are a key, a module's path and its class.
    module = node["metadata"].get("nn_module_stack", "").rpartition(";")[2].partition(",")[2].partition(",")[0]
    return Node(
        node_name(str(node.get("name") or next(iter(results), target)), module),
        target,
        tuple(value for _, by_name, value in given if not by_name),
        {str(name): value for name, by_name, value in given if by_name},
        results,
        ranges.get(symbol[1] if symbol else "", (None, None)),
    )


def _graph(graph: Json, ranges: Mapping[str, Range]) -> Graph:
    nodes = tuple(_node(node, graph, ranges) for node in graph["nodes"])
    return Graph(_names(graph["inputs"]), nodes, tuple(_argument(*_only(x), ranges) for x in graph["outputs"]))


def _tree(spec: Json, fields: Json) -> names.Tree:
    if spec["type"] is None:
        return None
    parts, context = spec["children_spec"], spec["context"]
    if spec["type"] == "collections.namedtuple":
        keys = fields.get(context, {}).get("field_names")
    else:
        keys = json.loads(context) if isinstance(context, str) and context.startswith("[") else None
    if keys and isinstance(keys[0], list):  # a dataclass also lists its empty fields
        keys = keys[0]
    keys = keys if keys and len(keys) == len(parts) else range(len(parts))
    return [(key if isinstance(key, int) else str(key), _tree(part, fields)) for key, part in zip(keys, parts)]


def _input(name: str, argument: Json, graph: Json) -> Input | Opaque:
    kind, value = _only(argument)
    if kind in _NUMBERS and "as_name" in value:
        return Input(name, _NUMBERS[kind], (), is_number=True)
    if kind != "as_tensor":
        return Opaque(f"the argument {name!r}, whose value was fixed by the export")
    meta = graph["tensor_values"][value["name"]]
    shape = tuple(
        str(size["as_expr"]["expr_str"]) if "as_expr" in size else whole(size["as_int"]) for size in meta["sizes"]
    )
    hints = (step["as_expr"].get("hint") or {} if "as_expr" in step else step for step in meta["strides"])
    return Input(name, DTYPES[meta["dtype"]], shape, tuple(whole(hint.get("as_int", 0)) for hint in hints))


def decoded(program: Json, tensors: Mapping[str, Array | Opaque]) -> Exported:
    module, ranges = program["graph_module"], dict[str, Range]()
    for symbol, limits in program["range_constraints"].items():
        low, high = (None if limits[end] is None else whole(limits[end]) for end in ("min_val", "max_val"))
        ranges[symbol] = low, high
    graph, call = _graph(module["graph"], ranges), module["module_call_graph"][0]["signature"]
    fields = module.get("treespec_namedtuple_fields", {})
    arguments, results = (_tree(json.loads(call[key])[1], fields) for key in ("in_spec", "out_spec"))
    given = names.input_names(arguments, call.get("forward_arg_names") or ())
    inputs: dict[str, Input | Stored | Opaque] = {}
    keys, unnamed = {key: key for key in graph.inputs}, iter(given)
    specs = zip(graph.inputs, module["graph"]["inputs"], module["signature"]["input_specs"], strict=True)
    for key, argument, spec in specs:
        kind, detail = _only(spec)
        if kind in ("user_input", "constant_input"):
            inputs[key] = _input(next(unnamed), argument, module["graph"])
        elif kind == "token":
            inputs[key] = Opaque("an effect's token")
        else:
            keys[name := detail[f"{kind}_name"]] = key
            inputs[key] = Stored(name, tensors[name])
    outputs = [
        (place, *_only(spec))
        for place, spec in zip(range(len(graph.outputs)), module["signature"]["output_specs"], strict=True)
    ]
    places = [place for place, kind, _ in outputs if kind == "user_output"]
    changed = [
        (detail[kind.replace("mutation", "name")], place) for place, kind, detail in outputs if "mutation" in kind
    ]
    return Exported(
        graph,
        inputs,
        tuple(zip(names.output_names(results, given), places, strict=True)),
        tuple((keys[name], place) for name, place in changed),
        ranges,
        tuple(map(str, program.get("guards_code", ()))),
    )
