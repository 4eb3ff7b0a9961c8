"""Changes that keep a file well formed, and so get past its parser. Each gives None to leave it to libFuzzer."""

import contextlib
import copy
import functools
import io
import json
import re
import zipfile

import numpy as np

# Sizes in between are valid, and only slow.
INTEGERS = [0, 0, 1, 1, -1, -1, 2, -2, 3, 4, 5, -5, 7, 9, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, 1.0, -1.0, 0.5, 1e-30, 1e-44, 1e30, 3e38, np.inf, -np.inf, np.nan]
_TYPES = ["float32", "float16", "float64", "int8", "uint8", "int16", "int32", "int64", "uint64", "bool"]
_TOKEN = re.compile(rb"[0-9]+(?:\.[0-9]+(?:e[+-]?[0-9]+)?)?|[%@]\w+|(?<![0-9])[A-Za-z_][\w.]*|(?<=x)[a-z]+[0-9]+")


def _sometimes(mutate):
    """Bytes are changed now and then, and wherever an earlier change has broken the structure."""

    @functools.wraps(mutate)
    def tried(content, rng):
        for _ in range(5 if rng.random() < 0.95 else 0):
            with contextlib.suppress(Exception):  # the file lacks the part that was drawn
                return mutate(content, rng)
        return None

    return tried


def _array(values, rng):
    values = np.array(values)
    match rng.randrange(8):
        case 0:
            return values.astype(rng.choice(_TYPES))
        case 1:
            return np.resize(values, [rng.randrange(4) for _ in range(rng.randrange(4))])
        case 2:
            return rng.choice([values[None], values.ravel()[1:], values.T, np.append(values, values.ravel()[:1])])
        case 3:
            return np.full_like(values, rng.choice([0, 1]))
    number = np.array(rng.choice(FLOATS if values.dtype.kind == "f" else INTEGERS)).astype(values.dtype)
    values.flat[rng.randrange(values.size) if rng.random() < 0.8 else slice(None)] = number
    return values


def _edit_list(items, rng, new):
    at = rng.randrange(len(items) + 1)
    if at == len(items):
        items.append(new)
    elif rng.random() < 0.3:
        del items[slice(None) if rng.random() < 0.2 else at]
    else:
        items[at] = new


def _onnx_attribute(node, rng):
    import onnx

    known = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
    name = rng.choice([*known, *(own.name for own in node.attribute)])
    own = next((own for own in node.attribute if own.name == name), None)
    own = own or node.attribute.add(name=name, type=int(known[name].type))
    if rng.random() < 0.1:
        return node.attribute.remove(own)
    own.type = rng.randrange(9) if rng.random() < 0.05 else own.type
    own.i, own.f = rng.choice(INTEGERS), rng.choice(FLOATS)
    words = re.findall(r"\w+", known[name].description) if name in known else []
    own.s = rng.choice([b"\xff", *(word.encode() for word in words)])
    for items, choices in (own.ints, INTEGERS), (own.floats, FLOATS), (own.strings, [b"Relu", b"Elu", b""]):
        _edit_list(items, rng, rng.choice(choices))
    return None


def _onnx_graph(graph, rng):
    import onnx
    from onnx import numpy_helper

    node = rng.choice(graph.node)
    if (inner := [own.g for own in node.attribute if own.g.node]) and rng.random() < 0.7:
        return _onnx_graph(rng.choice(inner), rng)
    names = ["", *(x.name for x in (*graph.input, *graph.initializer)), *(y for n in graph.node for y in n.output)]
    match rng.randrange(14):
        case 0 | 1 | 2:
            _onnx_attribute(node, rng)
        case 3 | 4 | 5:
            tensor = rng.choice([*graph.initializer, *(own.t for own in node.attribute if own.HasField("t"))])
            tensor.CopyFrom(numpy_helper.from_array(_array(numpy_helper.to_array(tensor), rng), tensor.name))
        case 6 | 7:
            shape = rng.choice(graph.input).type.tensor_type.shape
            sizes = [dimension.dim_value for dimension in shape.dim]
            _edit_list(sizes, rng, rng.choice(INTEGERS))
            shape.CopyFrom(onnx.TensorShapeProto(dim=[{"dim_value": size} for size in sizes]))
        case 8:
            rng.choice([*graph.input, *graph.output]).type.tensor_type.elem_type = rng.randrange(28)
        case 9 | 10:
            _edit_list(node.input if rng.random() < 0.8 else node.output, rng, rng.choice(names))
        case 11:
            node.op_type = rng.choice(sorted(schema.name for schema in onnx.defs.get_all_schemas()))
        case 12:  # an input becomes a constant, which is folded
            kind = (value := rng.choice(graph.input)).type.tensor_type
            shape, dtype = [min(d.dim_value, 9) for d in kind.shape.dim], onnx.helper.tensor_dtype_to_np_dtype
            graph.initializer.append(numpy_helper.from_array(np.ones(shape, dtype(kind.elem_type)), value.name))
        case 13:
            tensor = rng.choice(graph.initializer)
            tensor.data_type = rng.choice([tensor.data_type, rng.randrange(28)])
            _edit_list(tensor.dims, rng, rng.choice(INTEGERS))
    return None


@_sometimes
def onnx_model(content, rng):
    import onnx

    model = onnx.ModelProto.FromString(content)
    if rng.random() < 0.05:
        model.opset_import[0].version = rng.randrange(28)
    for _ in range(rng.choice([1, 1, 2])):
        _onnx_graph(model.graph, rng)
    return model.SerializeToString()


def _field(table, rng):
    name, old = rng.choice(list(vars(table).items()))
    if isinstance(old, np.ndarray):
        new = _array(old, rng).astype(old.dtype).ravel()
    else:
        new = rng.choice({bool: [not old], int: INTEGERS, float: FLOATS}.get(type(old), [None]))
    setattr(table, name, new)


@_sometimes
def tflite_model(content, rng):
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content)
    graph = rng.choice(model.subgraphs)
    node = rng.choice(graph.operators)
    tensor = graph.tensors[rng.choice([*node.inputs, *node.outputs])]
    match rng.randrange(12):
        case 0 | 1:
            _field(node.builtinOptions or node.builtinOptions2 or node, rng)
        case 2:
            _field(tensor.quantization or tensor, rng)
        case 3 | 4:
            _edit_list(sizes := list(tensor.shape), rng, rng.choice(INTEGERS))
            tensor.shape, tensor.shapeSignature = sizes, None
        case 5:
            tensor.type = rng.randrange(19)
        case 6 | 7:
            names = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
            tensor = rng.choice([own for own in graph.tensors if np.any(model.buffers[own.buffer].data)])
            values = model.buffers[tensor.buffer].data.view(names[tensor.type]).reshape(tensor.shape)
            values = _array(values, rng).astype(values.dtype)
            tensor.shape, model.buffers[tensor.buffer].data = values.shape, values.ravel().view(np.uint8)
        case 8:
            owner, side = rng.choice([node, node, graph]), rng.choice(["inputs", "inputs", "outputs"])
            _edit_list(indices := list(getattr(owner, side)), rng, rng.randrange(-1, len(graph.tensors)))
            setattr(owner, side, indices)
        case 9:
            code = model.operatorCodes[node.opcodeIndex]
            code.builtinCode = rng.randrange(170)
            code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        case 10:
            tensor.quantization = copy.copy(rng.choice([None, *(other.quantization for other in graph.tensors)]))
        case 11:
            _field(rng.choice([tensor, node]), rng)
    if rng.random() < 0.5:  # or a result's declared shape would give most changes away
        for index in node.outputs:
            graph.tensors[index].shape, graph.tensors[index].shapeSignature = [], None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@_sometimes
def text(content, rng):
    """A number, a word or a line is changed, in one place or everywhere."""
    if rng.random() < 0.15:
        lines = content.split(b"\n")
        _edit_list(lines, rng, rng.choice(lines))
        return b"\n".join(lines)
    tokens = list(_TOKEN.finditer(content))
    token = rng.choice([own for own in tokens if own[0][:1].isdigit() or rng.random() < 0.3])
    if token[0][:1].isdigit():
        new = str(rng.choice(FLOATS if b"." in token[0] else [*INTEGERS, 10**30])).encode()
    elif re.fullmatch(rb"[a-z]{1,2}[0-9]+", token[0]):
        new = rng.choice(b"i1 i4 i8 ui8 u8 i32 i64 ui64 f16 bf16 f32 f64 index".split())
    else:
        new = rng.choice([own[0] for own in tokens if own[0][:1] == token[0][:1] or rng.random() < 0.02])
    if rng.random() < 0.4:
        return _TOKEN.sub(lambda own: new if own[0] == token[0] else own[0], content)
    return content[: token.start()] + new + content[token.end() :]


def _json(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = _json(value[key], rng)
        return value
    return rng.choice([*INTEGERS, *FLOATS, None, "", "energy", [], {}, True])


@_sometimes
def archive(content, rng):
    """One member is changed, and its checksum kept right."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            member = old.read(name)
            if name == chosen and name.endswith(".json"):
                member = json.dumps(_json(json.loads(member), rng))
            elif name == chosen:
                member = (onnx_model if name.endswith(".onnx") else numpy_file)(member, rng) or b""
            new.writestr(name, member)
    return packed.getvalue()


@_sometimes
def numpy_file(content, rng):
    if content.startswith(b"PK"):
        return archive(content, rng)
    if rng.random() < 0.5:
        return text(content, rng)
    np.save(file := io.BytesIO(), _array(np.load(io.BytesIO(content)), rng))
    return file.getvalue()


@_sometimes
def hdf5(content, rng):
    import h5py

    with h5py.File(file := io.BytesIO(content), "r+") as root:
        root.visit((names := []).append)
        old = root[name := rng.choice([name for name in names if isinstance(root[name], h5py.Dataset)])][()]
        words = [root[own][()] for own in names if own.endswith("/type")]
        del root[name]
        if isinstance(old, bytes) or rng.random() < 0.05:
            root[name] = rng.choice(words)
        elif old.dtype == object:
            old.flat[rng.randrange(old.size)] = rng.choice(old.ravel())
            root[name] = old
        else:
            root[name] = _array(old, rng)
    return file.getvalue()
