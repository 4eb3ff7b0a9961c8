"""A net as a standard ONNX model, with QuantizeLinear and DequantizeLinear wherever a tensor has a grid."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from edgewright.accuracy.nets.grids import HALF, Grid
from edgewright.accuracy.nets.net import Block, Branch, Loop, Net, Scan, Step
from edgewright.accuracy.nets.onnx_operators import Order, written
from edgewright.frontends.onnx.marks import PART, Marks
from edgewright.ir.elements import Array, Element, i32
from edgewright.search.journal import digest

_OPSETS = {8: 20, 32: 20, 16: 21, 4: 21, 2: 25}  # by the bits of a grid: the older, the more runtimes take it


def _dtype(element: Element) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, f"int{element.bits}")) if element.bits < 8 else element.dtype


@dataclass(frozen=True)
class _Held:
    """An ONNX tensor, which holds the steps of `grid` if there is one."""

    name: str
    order: Order
    grid: Grid | None


class _Writer:
    def __init__(self, net: Net, real_ports: bool) -> None:
        self.net, self.stored = net, set() if real_ports else net.stored
        self.nodes: list[NodeProto] = []
        self.initializers: dict[object, TensorProto] = {}
        self.held: dict[str, _Held] = {}
        self.node, self.opset, self.numbers = "", _OPSETS[8], itertools.count()
        self.counts = dict.fromkeys([*net.inputs, *net.outputs, *(x for s in net.states for x in (s.name, s.port))], 0)

    def _fresh(self, stem: str) -> str:
        counts, name = self.counts, stem
        while name in counts:
            counts[stem] += 1
            name = f"{stem}_{counts[stem]}"
        counts[name] = 0
        return name

    def _initializer(self, values: Array, stem: str = "constant", owner: str = "") -> str:
        key = values.dtype.name, values.shape, values.tobytes(), owner
        if key not in self.initializers:
            self.initializers[key] = numpy_helper.from_array(values, self._fresh(stem))
        return self.initializers[key].name

    def emit(self, kind: str, *inputs: str | float | Array, **attributes: Any) -> str:
        return self._emit(kind, inputs, [self._fresh(f"{self.node}:{kind}")], attributes)[0]

    def _emit(self, kind: str, inputs: Sequence[Any], results: list[str], attributes: dict[str, Any]) -> list[str]:
        arrays = (np.array(x, np.float32) if isinstance(x, float) else x for x in inputs)
        names = [x if isinstance(x, str) else self._initializer(x) for x in arrays]
        self.nodes.append(
            helper.make_node(kind, names, results, f"{self.node}{PART}{next(self.numbers)}", **attributes)
        )
        return results

    def _scaled(self, kind: str, x: str, grid: Grid, owner: str = "") -> str:
        if grid.element == HALF.element:
            return self.emit("Cast", x, to=TensorProto.FLOAT16 if kind == "QuantizeLinear" else TensorProto.FLOAT)
        along = {"axis": int(np.argmax(grid.scales.shape))} if grid.scales.size > 1 else {}
        scales = grid.scales.reshape([-1] * len(along))
        self.opset = max(self.opset, _OPSETS[grid.element.bits])
        zero = self._initializer(np.full(scales.shape, grid.zero, _dtype(grid.element)), owner=owner)
        return self.emit(kind, x, scales, zero, **along)

    def _steps(self, x: str, grid: Grid | None) -> str:
        if grid is None:
            return x
        x = self.emit("Clip", x, *grid.ends) if grid.bits < grid.element.bits else x
        return self._scaled("QuantizeLinear", x, grid)

    def _real(self, x: str, grid: Grid | None) -> str:
        return x if grid is None else self._scaled("DequantizeLinear", x, grid)

    def _constant(self, name: str, values: Array, grid: Grid | None) -> str:
        if grid is not None:
            steps = values if grid.element.real else grid.steps(values).astype(np.int64)
            values = np.asarray(steps).astype(_dtype(grid.element))
        held = self._initializer(np.array(values, order="C"), name)
        # ONNX Runtime may rewrite a weight's zero point, and fails if another weight has it too.
        return held if grid is None else self._scaled("DequantizeLinear", held, grid, owner=held)

    def order(self, name: str) -> Order:
        return self.held[name].order if name in self.held else tuple(range(self.net.types[name].rank))

    def read(self, name: str, order: Order | None = None) -> str:
        shape, grid = self.net.shape(name), self.net.grids.get(name)
        order = tuple(range(len(shape))) if order is None else order
        ones = (1,) * (len(order) - len(shape))
        if name in self.net.constants:
            if grid is not None and grid.scales.size > 1:
                grid = replace(grid, scales=grid.scales.reshape(ones + grid.scales.shape).transpose(order))
            return self._constant(name, self.net.constants[name].reshape(ones + shape).transpose(order), grid)
        held = self.held[name]
        x, present = self._real(held.name, held.grid), (*range(len(ones)), *(axis + len(ones) for axis in held.order))
        if present == order and not ones:
            return x
        x = self.emit("Unsqueeze", x, np.arange(len(ones))) if ones else x
        x = x if present == order else self.emit("Transpose", x, perm=[present.index(axis) for axis in order])
        return self._real(self._steps(x, held.grid), held.grid)

    def bias(self, step: Step, rank: int = 1) -> list[str]:
        x, w = (self.net.grids.get(name) for name in step.inputs[:2])
        for name in step.inputs[2:]:
            if name in self.net.constants and x and w and not w.element.real:
                grid = Grid(i32, (x.scales * w.scales).reshape(*[1] * (rank - 1), -1), 0, i32.lo, i32.hi)
                values = self.net.constants[name].astype(np.float64).reshape(*[1] * (rank - 1), -1)
                if np.abs(values / grid.scales).max() < 1 << 30:
                    return [self._constant(name, values, grid)]
        return [self.read(name) for name in step.inputs[2:]]

    def _as_stored(self, name: str, grid: Grid | None) -> str:
        """In the net's own order of axes."""
        held = self.held.get(name)
        if held and held.grid is grid and held.order == tuple(sorted(held.order)):
            return held.name
        return self._steps(self.read(name), grid)

    def _declared(self, title: str, name: str, grid: Grid | None, leading: Sequence[int] = ()) -> ValueInfoProto:
        dtype = _dtype((grid or self.net.types[name]).element)
        return helper.make_tensor_value_info(
            title, helper.np_dtype_to_tensor_dtype(dtype), [*leading, *self.net.shape(name)]
        )

    def _take(self, title: str, name: str, grid: Grid | None) -> ValueInfoProto:
        """The tensor comes as steps of `grid`, and is rounded to its own."""
        own = self.net.grids.get(name)
        x = title if own is grid else self._steps(self._real(title, grid), own)
        self.held[name] = _Held(x, tuple(range(self.net.types[name].rank)), own)
        return self._declared(title, name, grid)

    def _give(self, title: str, name: str, grid: Grid | None) -> ValueInfoProto:
        self._emit("Identity", [self._as_stored(name, grid)], [title], {})
        return self._declared(title, name, grid)

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self.node = step.node
            if step.blocks:
                self._nested(step)
                continue
            (x, order), grid = written(self, step), self.net.grids.get(step.result)
            order = tuple(range(self.net.types[step.result].rank)) if order is None else order
            self.held[step.result] = _Held(self._steps(x, grid), order, grid)

    def _block(self, block: Block, ends: Sequence[Grid | None], loops: bool = False) -> GraphProto:
        outer, node, self.nodes, grids = self.nodes, self.node, [], self.net.grids
        inputs = [self._take(self._fresh(name), name, grids.get(name)) for name in block.arguments]
        self.run(block.steps)
        outputs = [self._give(self._fresh(f"{node}:next"), name, grid) for name, grid in zip(block.results, ends)]
        if loops:
            inputs[:0] = (
                helper.make_tensor_value_info(self._fresh(node), code, [])
                for code in (TensorProto.INT64, TensorProto.BOOL)
            )
            going = self.emit("Reshape", outputs[0].name, np.zeros(0, np.int64))
            outputs.insert(0, helper.make_tensor_value_info(going, TensorProto.BOOL, []))
        graph, self.nodes, self.node = helper.make_graph(self.nodes, node, inputs, outputs), outer, node
        return graph

    def _nested(self, step: Step) -> None:
        operator, grids, first = step.operator, self.net.grids, step.blocks[0]
        starts, ends = ([grids.get(name) for name in side] for side in (first.arguments, step.results))
        inputs = [self._as_stored(name, grid) for name, grid in zip(step.inputs, starts or [None])]
        results = [self._fresh(name) for name in step.results]
        if isinstance(operator, Branch):
            then, otherwise = (self._block(block, ends) for block in step.blocks)
            self._emit("If", inputs, results, {"then_branch": then, "else_branch": otherwise})
        elif isinstance(operator, Loop):
            going = self.emit("Reshape", inputs[0], np.zeros(0, np.int64))
            self._emit("Loop", ["", going, *inputs], results, {"body": self._block(first, ends, loops=True)})
        else:
            assert isinstance(operator, Scan)
            taken, given = len(inputs) - operator.carried, len(results) - operator.carried
            ways = (
                {"scan_input_directions": [1] * taken, "scan_output_directions": [1] * given}
                if operator.backward
                else {}
            )
            self._emit("Scan", inputs, results, {"body": self._block(first, ends), "num_scan_inputs": taken, **ways})
        for title, name, grid in zip(results, step.results, ends):
            self._take(title, name, grid)

    def graph(self) -> GraphProto:
        net = self.net

        def grid(name: str) -> Grid | None:
            self.node = name
            return net.grids[name] if name in self.stored else None

        inputs = [self._take(name, name, grid(name)) for name in (*net.inputs, *(state.name for state in net.states))]
        self.run(net.steps)
        outputs = [self._give(port, name, grid(name)) for port, name in net.outputs.items()]
        outputs += [self._give(state.port, state.kept, grid(state.name)) for state in net.states]
        zeros = [np.zeros(net.shape(s.name), (grid(s.name) or net.types[s.name]).element.dtype) for s in net.states]
        defaults = [numpy_helper.from_array(values, state.name) for state, values in zip(net.states, zeros)]
        return helper.make_graph(self.nodes, "main", inputs, outputs, [*self.initializers.values(), *defaults])


def to_onnx(net: Net, real_ports: bool = False, error_budgets: Mapping[str, float] | None = None) -> ModelProto:
    """With `real_ports`, inputs, outputs and state are floats, even those that the net stores as integers."""
    writer = _Writer(net, real_ports)
    graph = writer.graph()
    opsets = [helper.make_opsetid("", writer.opset)]
    version = helper.find_min_ir_version_for(opsets)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=version, producer_name="edgewright")
    Marks({state.port: state.name for state in net.states}, dict(error_budgets or {})).write(model)
    return model


def fingerprint(net: Net) -> str:
    return digest(to_onnx(net).SerializeToString(deterministic=True))
