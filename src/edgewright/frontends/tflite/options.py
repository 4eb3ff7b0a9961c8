"""The operators' option tables, with the fields of each in the schema's order."""

from typing import Any

from edgewright.frontends.tflite.flatbuffer import Table
from edgewright.frontends.tflite.schema import StoredNode
from edgewright.ir.operators.base import require

Options = dict[str, Any]

_BYTE, _FLAG, _INT, _FLOAT, _INTS = "b", "?", "i", "f", "[i]"
_DEFAULTS = {"dilation_w": 1, "dilation_h": 1}
_SLIDING = {"padding": _BYTE, "stride_w": _INT, "stride_h": _INT}
_DILATED = {"dilation_w": _INT, "dilation_h": _INT}
_ACTIVATED = {"activation": _BYTE}
_MASKS = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), _INT)

# Three fields go unread: `bias_type` repeats the bias's own type, `power_of_two` concerns 16-bit sums, and
# `asymmetric_inputs` says how LiteRT quantises on the fly what is computed here in floats.
_FIELDS: dict[str, dict[str, str]] = {
    "Add": _ACTIVATED | {"power_of_two": _FLAG},
    "BatchMatMul": {"transpose_a": _FLAG, "transpose_b": _FLAG, "asymmetric_inputs": _FLAG},
    "Concatenation": {"axis": _INT} | _ACTIVATED,
    "Conv2D": _SLIDING | _ACTIVATED | _DILATED | {"bias_type": _BYTE},
    "DepthToSpace": {"block": _INT},
    "DepthwiseConv2D": _SLIDING | {"multiplier": _INT} | _ACTIVATED | _DILATED,
    "Div": _ACTIVATED,
    "FullyConnected": _ACTIVATED
    | {"weights_format": _BYTE, "keep_num_dims": _FLAG, "asymmetric_inputs": _FLAG, "bias_type": _BYTE},
    "Gather": {"axis": _INT, "batch_dims": _INT},
    "Gelu": {"approximate": _FLAG},
    "LeakyRelu": {"alpha": _FLOAT},
    "MirrorPad": {"mode": _BYTE},
    "Mul": _ACTIVATED,
    "Pack": {"count": _INT, "axis": _INT},
    "Pool2D": _SLIDING | {"window_w": _INT, "window_h": _INT} | _ACTIVATED,
    "Reducer": {"keep_dims": _FLAG},
    "Reshape": {"shape": _INTS},
    "Softmax": {"beta": _FLOAT},
    "SpaceToDepth": {"block": _INT},
    "Split": {"count": _INT},
    "SplitV": {"count": _INT},
    "Squeeze": {"axes": _INTS},
    "StridedSlice": _MASKS | {"offset": _FLAG},
    "Sub": _ACTIVATED | {"power_of_two": _FLAG},
    "TransposeConv": _SLIDING | _ACTIVATED | {"bias_type": _BYTE},
    "Unpack": {"count": _INT, "axis": _INT},
}


def read_options(node: StoredNode, kind: str) -> Options:
    fields, table = _FIELDS[kind], node.options
    if table is not None:
        require(node.options_kind == f"{kind}Options", f"it has {node.options_kind} in place of {kind}Options")
        newer = [slot for slot in range(len(fields), table.slots) if table.has(slot)]
        require(not newer, f"its {kind}Options set fields {newer}, which are newer than this compiler")
    return {name: _read(table, slot, code, _DEFAULTS.get(name, 0)) for slot, (name, code) in enumerate(fields.items())}


def _read(table: Table | None, slot: int, code: str, default: int) -> Any:
    if code == _INTS:
        return table.numbers(slot, _INT) if table else ()
    return table.number(slot, code, default) if table else default
