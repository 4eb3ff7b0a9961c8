"""The operators' option tables, with the fields of each in the schema's order."""

from contextlib import suppress
from typing import Any

from flatbuffers import flexbuffers

from edgewright.errors import Unsupported
from edgewright.frontends.tflite.flatbuffer import Table
from edgewright.frontends.tflite.schema import StoredNode
from edgewright.ir.operators.base import require

Options = dict[str, Any]

_BYTE, _FLAG, _INT, _FLOAT, _INTS, _TEXT = "b", "?", "i", "f", "[i]", "text"
_FLOATS, _BYTES = "[f]", "[B]"
_MAX_CUSTOM_BYTES = 1 << 20
_DEFAULTS = {"dilation_d": 1, "dilation_w": 1, "dilation_h": 1}
_SLIDING = {"padding": _BYTE, "stride_w": _INT, "stride_h": _INT}
_DILATED = {"dilation_w": _INT, "dilation_h": _INT}
_ACTIVATED = {"activation": _BYTE}
_HYBRID = {"asymmetric_inputs": _FLAG}
_LSTM = _ACTIVATED | {"cell_clip": _FLOAT, "projection_clip": _FLOAT}
_ALIGNED = {"align_corners": _FLAG, "half_pixel": _FLAG}
_MASKS = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), _INT)

# Some fields go unread: TFLite Micro ignores `power_of_two`, `asymmetric_inputs` says how LiteRT quantises on the fly
# what is computed here in floats, and those named `retired` have left the schema.
_FIELDS: dict[str, dict[str, str]] = {
    "Add": _ACTIVATED | {"power_of_two": _FLAG},
    "BatchMatMul": {"transpose_a": _FLAG, "transpose_b": _FLAG} | _HYBRID,
    "BidirectionalSequenceLSTM": _LSTM | {"merge": _FLAG, "time_major": _FLAG} | _HYBRID,
    "BidirectionalSequenceRNN": {"time_major": _FLAG} | _ACTIVATED | {"merge": _FLAG} | _HYBRID,
    "Bucketize": {"boundaries": _FLOATS},
    "CallOnce": {"body": _INT},
    "Concatenation": {"axis": _INT} | _ACTIVATED,
    "Conv2D": _SLIDING | _ACTIVATED | _DILATED | {"bias_type": _BYTE},
    "Conv3D": {"padding": _BYTE, "stride_d": _INT} | _SLIDING | _ACTIVATED | {"dilation_d": _INT} | _DILATED,
    "Cumsum": {"exclusive": _FLAG, "reverse": _FLAG},
    "DepthToSpace": {"block": _INT},
    "DepthwiseConv2D": _SLIDING | {"multiplier": _INT} | _ACTIVATED | _DILATED,
    "Div": _ACTIVATED,
    "FakeQuant": {"min": _FLOAT, "max": _FLOAT, "bits": _INT, "narrow": _FLAG},
    "FullyConnected": _ACTIVATED
    | {"weights_format": _BYTE, "keep_num_dims": _FLAG, "asymmetric_inputs": _FLAG, "bias_type": _BYTE},
    "Gather": {"axis": _INT, "batch_dims": _INT},
    "Gelu": {"approximate": _FLAG},
    "If": {"then": _INT, "otherwise": _INT},
    "L2Norm": _ACTIVATED,
    "LeakyRelu": {"alpha": _FLOAT},
    "LocalResponseNormalization": {"radius": _INT, "bias": _FLOAT, "alpha": _FLOAT, "beta": _FLOAT},
    "LSTM": _LSTM | {"basic": _BYTE} | _HYBRID,
    "MirrorPad": {"mode": _BYTE},
    "Mul": _ACTIVATED,
    "OneHot": {"axis": _INT},
    "Pack": {"count": _INT, "axis": _INT},
    "Pool2D": _SLIDING | {"window_w": _INT, "window_h": _INT} | _ACTIVATED,
    "Reducer": {"keep_dims": _FLAG},
    "Reshape": {"shape": _INTS},
    "ResizeBilinear": {"retired_height": _INT, "retired_width": _INT} | _ALIGNED,
    "ResizeNearestNeighbor": _ALIGNED,
    "ReverseSequence": {"time_axis": _INT, "batch_axis": _INT},
    "RNN": _ACTIVATED | _HYBRID,
    "SequenceRNN": {"time_major": _FLAG} | _ACTIVATED | _HYBRID,
    "Softmax": {"beta": _FLOAT},
    "SpaceToDepth": {"block": _INT},
    "Split": {"count": _INT},
    "SplitV": {"count": _INT},
    "Squeeze": {"axes": _INTS},
    "StableHLOComposite": {"name": _TEXT, "body": _INT, "attributes": _BYTES, "format": _BYTE, "version": _INT},
    "StridedSlice": _MASKS | {"offset": _FLAG},
    "Sub": _ACTIVATED | {"power_of_two": _FLAG},
    "SVDF": {"rank": _INT} | _ACTIVATED | _HYBRID,
    "TransposeConv": _SLIDING | _ACTIVATED | {"bias_type": _BYTE},
    "UnidirectionalSequenceLSTM": _LSTM | {"time_major": _FLAG} | _HYBRID | {"diagonal": _FLAG},
    "Unpack": {"count": _INT, "axis": _INT},
    "VarHandle": {"container": _TEXT, "name": _TEXT},
    "While": {"condition": _INT, "body": _INT},
}


def read_options(node: StoredNode, kind: str) -> Options:
    fields, table = _FIELDS[kind], node.options
    if table is not None:
        require(node.options_kind == f"{kind}Options", f"it has {node.options_kind} in place of {kind}Options")
        newer = [slot for slot in range(len(fields), table.slots) if table.has(slot)]
        require(not newer, f"its {kind}Options set fields {newer}, which are newer than this compiler")
    defaults = _DEFAULTS | {"time_major": kind == "BidirectionalSequenceLSTM"}
    return {name: _read(table, slot, code, defaults.get(name, 0)) for slot, (name, code) in enumerate(fields.items())}


def custom_options(node: StoredNode) -> dict[str, object]:
    """The entries of a FlexBuffer map. Anything else is one entry of bytes, named `options`."""
    content = bytes(node.custom_options)
    require(len(content) <= _MAX_CUSTOM_BYTES, f"its options take over {_MAX_CUSTOM_BYTES:,} bytes")
    room = 8 * len(content)  # entries may share their parts, but must not unfold without end

    def plain(entry: Any) -> object:
        nonlocal room
        room -= 1 + (len(entry.AsString) if entry.IsString else len(entry.AsBlob) if entry.IsBlob else 0)
        if room < 0:
            raise ValueError
        if entry.IsMap:
            return {key.AsKey: plain(value) for key, value in zip(entry.AsMap.Keys, entry.AsMap.Values)}
        if entry.IsVector or entry.IsTypedVector:
            return [plain(item) for item in (entry.AsVector if entry.IsVector else entry.AsTypedVector)]
        return entry.Value

    with suppress(Exception):  # the reader checks nothing, and fails in any way
        if isinstance(found := plain(flexbuffers.GetRoot(content)), dict):
            return found
    return {"options": content} if content else {}


def whole_option(node: StoredNode, name: str, least: int = 0, most: int = 1 << 28) -> int:
    value = custom_options(node).get(name)
    if not (isinstance(value, int) and least <= value <= most):
        raise Unsupported(f"its option {name} must be an integer from {least:,} to {most:,}")
    return int(value)


def _read(table: Table | None, slot: int, code: str, default: int) -> Any:
    if code == _TEXT:
        return table.text(slot) if table else ""
    if code in (_INTS, _FLOATS, _BYTES):
        return table.numbers(slot, code[1]) if table else ()
    return table.number(slot, code, default) if table else default
