"""Each layer's loop bounds, types, traffic and reuse, as JSON and CSV."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from edgewright.analysis.contractions import LOOPS, contractions_of
from edgewright.analysis.ranges import points
from edgewright.ir import nn
from edgewright.ir.kernel import repeated_kernels
from edgewright.ir.layers import LayerOp
from edgewright.ir.naming import layer_names, main_kernel, step_axes, summed_axes
from edgewright.ir.scalar import Expr, reduce_axes
from edgewright.ir.tensors import Tensor, read
from edgewright.ir.traverse import walk
from edgewright.profile import LayerProfile, Profile

VERSION = 1
_ROLES = ("input", "weights", "constants", "scratch", "output")
_TILES = re.compile(r"; \d+ tiles of ((?:\d+ \w+(?: by )?)+)")
Row = dict[str, Any]


def table(module: ModuleOp, model: str, profile: Profile | None = None) -> Row:
    """With a profile, the module has the layers that were compiled for it."""
    rows = [_row(number, name, layer) for number, (layer, name) in enumerate(layer_names(module).items())]
    if profile:
        ahead = list(profile.layers)
        for row in rows:
            row |= _as_compiled(row, ahead)
    target = profile.target if profile else None
    return {"format": "edgewright-layers", "version": VERSION, "model": model, "target": target, "layers": rows}


def _row(number: int, name: str, layer: LayerOp) -> Row:
    kernel, operands, macs = main_kernel(layer.body), _operands(layer), layer.fact("macs", 0)
    kinds = {"sequential": step_axes(layer.body), "parallel": kernel.axes, "reduction": summed_axes(kernel)}
    moved = sum(operand["bytes"] for operand in operands if operand["role"] != "scratch")
    largest = next(iter(contractions_of(layer)), None)
    return {
        "number": number,
        "name": name,
        "sources": list(nn.sources_of(layer)),
        "operator": layer.fact("operator", None),
        "macs": macs,
        "loops": [
            {"name": index.name, "extent": index.extent, "kind": kind}
            for kind, axes in kinds.items()
            for index in dict.fromkeys(axes)
            if index.extent > 1
        ],
        "bounds": largest and largest.bounds,
        "windows": largest and {d: largest.window(d)._asdict() for d in "ZYX"},
        "operands": operands,
        "bytes": moved,
        "macs_per_byte": round(macs / max(moved, 1), 3),
    }


def _accesses(roots: Sequence[Expr], around: tuple[Expr, ...]) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
    """Each read, with the loops around it."""
    for expr in walk(*roots, enter=lambda part: part.op != "reduce"):
        if expr.op == "read":
            yield expr, around
        elif expr.op == "reduce":
            yield from _accesses(expr.args, (*around, *reduce_axes(expr)))


def _operands(layer: LayerOp) -> list[Row]:
    inputs = {nn.input_name(n): nn.operand_of(value) for n, value in enumerate(layer.inputs)}
    outer = inputs | {nn.RESULT: nn.operand_of(layer.result)}
    uses: dict[object, list[tuple[int, Tensor, list[str], bool]]] = {}
    for kernel, repeats in repeated_kernels(layer.body):
        found = list(_accesses((kernel.value, *kernel.index), kernel.axes))
        # Each term of a sum updates the result.
        deepest = max((around for _, around in found), key=points, default=kernel.axes)
        for access, around in (*found, (read(kernel.output, kernel.index), deepest)):
            if access.op == "read":
                still = [index.name for index in around if index not in access.free and index.extent > 1]
                use = repeats * points(around), access.attr, still, around != kernel.axes
                uses.setdefault(access.attr.data or access.attr.name, []).append(use)
    operands = []
    for key, own in uses.items():
        count, (_, tensor, still, summed) = sum(use[0] for use in own), max(own, key=lambda use: use[0])
        if tensor.data:
            role = "weights" if summed else "constants"
        else:
            role = "output" if key == nn.RESULT else "input" if key in inputs else "scratch"
        whole = tensor if tensor.data else outer.get(tensor.name, tensor)
        operands.append(
            {
                "role": role,
                "type": str(whole.element),
                "shape": list(whole.shape),
                "bytes": tensor.element.bytes_for(whole.size),
                "accesses": count,
                "bytes_without_reuse": tensor.element.bytes_for(count),
                "reuse": round(count / max(whole.size, 1), 3),
                "reused_along": still,
            }
        )
    return sorted(operands, key=lambda operand: _ROLES.index(str(operand["role"])))


def _as_compiled(row: Row, ahead: list[LayerProfile]) -> Row:
    """Layers that run as one pipeline share a row of the profile, and have no figures of their own."""
    own = next((ran for ran in ahead if ran.sources == row["sources"]), None)
    if own is None:
        unit = next((ran.unit for ran in ahead if set(ran.sources) >= set(row["sources"])), None)
        return {"unit": unit, "tiles": None, "cycles": None, "energy_uj": None}
    ahead.remove(own)
    told = _TILES.search(" ".join(own.chosen))
    tiles = told and {name: int(size) for size, name in map(str.split, told[1].split(" by "))}
    return {"unit": own.unit, "tiles": tiles, "cycles": own.cycles, "energy_uj": own.energy_uj}


def as_json(found: Row) -> bytes:
    return (json.dumps(found, indent=1) + "\n").encode()


def as_csv(found: Row) -> bytes:
    rows, text = [_flat(row) for row in found["layers"]], io.StringIO()
    writer = csv.writer(text)
    writer.writerows([list(row) for row in rows[:1]])
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in rows)
    return text.getvalue().encode()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and may start a cell at any semicolon or tab."""
    shown = "".join(character if character.isprintable() else "?" for character in text)
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", shown)


def _flat(row: Row) -> Row:
    cells = {key: row[key] for key in ("number", "name", "operator", "macs")}
    cells["loops"] = " ".join(f"{loop['name']}={loop['extent']}" for loop in row["loops"])
    cells |= row["bounds"] or dict.fromkeys(LOOPS)
    for key in "stride", "dilation":
        cells |= {f"{key}_{d.lower()}": row["windows"] and row["windows"][d][key] for d in "ZYX"}
    for role in _ROLES:
        own = [operand for operand in row["operands"] if operand["role"] == role]
        cells[f"{role}_bytes"] = sum(operand["bytes"] for operand in own)
        if role in ("input", "weights", "output"):
            elements = sum(math.prod(operand["shape"]) for operand in own)
            cells[f"{role}_type"] = " ".join(dict.fromkeys(operand["type"] for operand in own))
            cells[f"{role}_reuse"] = round(sum(x["accesses"] for x in own) / elements, 3) if elements else None
    cells |= {key: row[key] for key in ("bytes", "macs_per_byte", "unit", "tiles", "cycles", "energy_uj") if key in row}
    if cells.get("tiles"):
        cells["tiles"] = " ".join(f"{name}={size}" for name, size in row["tiles"].items())
    return cells
