"""One time step of a NIR graph as `nn` operators. NIR has channels first; between its nodes they are last."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.errors import ModelError, Unsupported
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import bind_shapes
from edgewright.frontends.source import Given, Shapes
from edgewright.frontends.spiking import Edges, NirSource, is_whole
from edgewright.ir import nn
from edgewright.ir.elements import Array, f32
from edgewright.ir.operators import Concat, Conv, Map, MatMul, Operand, Pool, Slice
from edgewright.ir.operators.base import Shape, require

_USUAL_STEP, _MOST_DELAY = 1e-4, 4096  # seconds, as in NIR's own examples; steps
_LEAKY = ("LI", "LIF", "CubaLI", "CubaLIF", "Delay")
_NEURONS = ("I", "IF", "LI", "LIF", "CubaLI", "CubaLIF")


def _kind(node: Any) -> str:
    return type(node).__name__


def _last(shape: Shape) -> Shape:
    return (*shape[1:], *shape[:1])


class _Importer:
    def __init__(self, nodes: dict[str, Any], edges: Edges, dt: float, given: Given) -> None:
        self.nodes, self.dt, self.graph = nodes, dt, ModelBuilder(given)
        self.feeding = {name: [source for source, target in edges if target == name] for name in nodes}
        self.values: dict[str, SSAValue] = {}
        self.delayed: dict[str, SSAValue] = {}  # of the nodes whose last step's results close a cycle

    def _constant(self, values: Array) -> SSAValue:
        values = np.asarray(values, np.float64)
        require(bool(np.isfinite(values).all()), "a parameter is not finite, or a time constant is 0")
        alike = values.size and (values == values.flat[0]).all()
        return self.graph.constant(
            (np.asarray(values.flat[0]) if alike else np.moveaxis(values, 0, -1)).astype(np.float32)
        )

    def _map(self, function: str, *operands: SSAValue | Array | float) -> SSAValue:
        return self.graph.apply(
            Map(function), *(x if isinstance(x, SSAValue) else self._constant(np.asarray(x)) for x in operands)
        )

    def _line(self, x: SSAValue, gain: Array | float, offset: Array | float = 0.0) -> SSAValue:
        x = self._map("mul", x, gain) if np.any(np.not_equal(gain, 1)) else x
        return self._map("add", x, offset) if np.any(offset) else x

    def _state(self, like: SSAValue, first: Array | float = 0.0) -> SSAValue:
        values = np.moveaxis(np.asarray(first), 0, -1) if np.ndim(first) else first
        return self.graph.state(np.broadcast_to(np.asarray(values, np.float32), nn.operand_of(like).shape).copy())

    def _neurons(self, node: Any, x: SSAValue) -> SSAValue:
        """A synaptic current is kept as what it adds to the potential in one step."""
        kind = _kind(node)
        with np.errstate(all="ignore"):
            share = self.dt / getattr(node, "tau_mem" if "Cuba" in kind else "tau", 1.0)
            gain, offset = share * node.r * getattr(node, "w_in", 1.0), share * getattr(node, "v_leak", 0.0)
            fading = self.dt / getattr(node, "tau_syn", 1.0)
        if "Cuba" in kind:
            current = self._state(x, offset)
            x = self._map("add", self._line(current, 1 - fading), self._line(x, gain * fading, offset * fading))
            self.graph.keep(current, x)
        else:
            x = self._line(x, gain, offset)
        potential = self._state(x)
        level = self._map("add", self._line(potential, 1 - share if "L" in kind else 1.0), x)
        if not kind.endswith("F"):
            self.graph.keep(potential, level)
            return level
        fires = self._map("greater", level, node.v_threshold)
        spikes = self._map("where", fires, 1.0, 0.0)
        self.graph.keep(potential, self._map("where", fires, node.v_reset, level))
        return spikes

    def _delay(self, node: Any, x: SSAValue) -> SSAValue:
        steps, shape = np.rint(np.asarray(node.delay) / self.dt).astype(int), nn.operand_of(x).shape
        require(0 <= steps.min() <= steps.max() <= _MOST_DELAY, f"a delay is 0 to {_MOST_DELAY:,} steps")
        if not (longest := int(steps.max())):
            return x
        past = self.graph.state(np.zeros((longest, *shape), np.float32))
        line = self.graph.apply(Concat(0), self.graph.reshape(x, (1, *shape)), past)

        def rows(first: int, count: int) -> SSAValue:
            return self.graph.apply(Slice((first, *[0] * len(shape)), (1,) * (len(shape) + 1), (count, *shape)), line)

        self.graph.keep(past, rows(0, longest))
        first, *others = (
            self._line(self.graph.reshape(rows(n, 1), shape), 1.0 * (steps == n)) for n in np.unique(steps).tolist()
        )
        for other in others:
            first = self._map("add", first, other)
        return first

    def _windows(self, node: Any, x: SSAValue) -> SSAValue:
        kind, shape = _kind(node), nn.operand_of(x).shape
        rank = len(shape) - 1
        window = tuple(node.weight.shape[2:]) if "Conv" in kind else _each(node, "kernel_size", rank)
        strides, dilations = _each(node, "stride", rank), _each(node, "dilation", rank)
        padding = node.padding.decode() if isinstance(node.padding, bytes) else node.padding
        require(not isinstance(padding, str) or padding in ("same", "valid"), f"there is no padding {padding!r}")
        spans = [d * (k - 1) * (isinstance(padding, str) and padding == "same") for k, d in zip(window, dilations)]
        pads = (
            tuple((n // 2, n - n // 2) for n in spans)
            if isinstance(padding, str)
            else tuple((n, n) for n in _each(node, "padding", rank))
        )
        batch = self.graph.reshape(x, (1, *shape))
        if "Conv" in kind:
            weights = [
                self.graph.constant(values.astype(np.float32))
                for values in (np.moveaxis(node.weight, 1, -1), node.bias)
            ]
            result = self.graph.apply(Conv(strides, dilations, pads, _each(node, "groups", 1)[0]), batch, *weights)
        else:
            result = self.graph.apply(Pool(strides, dilations, pads, "sum", window), batch)
            result = self._line(result, 1 / math.prod(window) if kind == "AvgPool2d" else 1.0)
        return self.graph.reshape(result, nn.operand_of(result).shape[1:])

    def _turned(self, x: SSAValue, inwards: bool) -> SSAValue:
        rank = nn.operand_of(x).rank
        return self.graph.transpose(x, np.roll(range(rank), -1 if inwards else 1).tolist()) if rank > 1 else x

    def _node(self, node: Any, x: SSAValue) -> SSAValue:
        match kind := _kind(node):
            case "Input" | "Output":
                return x
            case "Affine" | "Linear":
                require(node.weight.ndim == 2, "its weights must have two dimensions")
                require(nn.operand_of(x).rank > 0, "its input has no dimension")
                shape = nn.operand_of(x := self._turned(x, inwards=False)).shape
                constants = [node.weight.T, *([node.bias] if kind == "Affine" else [])]
                rows = self.graph.reshape(x, (math.prod(shape[:-1]), shape[-1]))
                result = self.graph.apply(
                    MatMul(), rows, *(self.graph.constant(c.astype(np.float32)) for c in constants)
                )
                return self._turned(self.graph.reshape(result, (*shape[:-1], len(node.weight))), inwards=True)
            case "Conv1d" | "Conv2d" | "SumPool2d" | "AvgPool2d":
                return self._windows(node, x)
            case "Flatten":
                shape = nn.operand_of(x := self._turned(x, inwards=False)).shape
                require(bool(shape), "its input has no dimension")
                first, last = (_each(node, end, 1)[0] % len(shape) for end in ("start_dim", "end_dim"))
                flat = (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])
                return self._turned(self.graph.reshape(x, flat), inwards=True)
            case "Scale":
                return self._line(x, node.scale)
            case "Threshold":
                return self._map("where", self._map("greater", x, node.threshold), 1.0, 0.0)
            case "Delay":
                return self._delay(node, x)
        require(kind in _NEURONS, f"NIR's {kind} is not supported")
        return self._neurons(node, x)

    def _order(self, starts: list[str]) -> list[str]:
        """Each node after those that feed it, but for the edges that close a cycle."""
        following: dict[str, list[str]] = {name: [] for name in self.nodes}
        for target, sources in self.feeding.items():
            for source in sources:
                following[source].append(target)
        seen, order, pending = set(starts), [], [(name, iter(following[name])) for name in starts]
        while pending:
            if (new := next((other for other in pending[-1][1] if other not in seen), None)) is None:
                order.append(pending.pop()[0])
            else:
                seen.add(new)
                pending.append((new, iter(following[new])))
        return order[::-1]

    def _result(self, name: str, ahead: set[str]) -> SSAValue:
        """In a cycle, a node still ahead is run on its input of the step before, or else gives its result then."""
        if name not in ahead:
            return self.values[name]
        node = self.nodes[name]
        if _kind(node) not in (*_NEURONS, "Delay") and len(self.feeding[name]) == 1:
            before = self._result(self.feeding[name][0], ahead)
            self.graph.sources = (name,)
            return self._node(node, before)
        if name not in self.delayed:
            require(_kind(node) in _NEURONS, f"it is in a cycle, and the size of {name!r} is not known yet")
            self.delayed[name] = self.graph.state(np.zeros(_last(node.r.shape), np.float32))
        return self.delayed[name]

    @contextmanager
    def _blaming(self, source: NirSource, name: str) -> Iterator[None]:
        """`nir` checks few of a node's fields, so each may be of any type and shape."""
        try:
            yield
        except (Unsupported, ValueError, AttributeError, TypeError, RecursionError) as problem:
            raise ModelError(
                f"{source.name}: the node {name!r} ({_kind(self.nodes[name])}): {str(problem).rstrip('.')}. "
                "Correct or replace it, and export the network again"
            ) from None

    def run(self, source: NirSource, shapes: Shapes) -> ModuleOp:
        for name, shape in bind_shapes(source.inputs(), shapes, self.graph.given).items():
            self.graph.sources = (name,)
            with self._blaming(source, name):
                self.values[name] = self._turned(self.graph.input(name, Operand(shape, f32)), inwards=True)
        order = self._order(list(self.values))
        for fed, feeder in ((name, own) for name in order for own in self.feeding[name] if own not in order):
            raise ModelError(f"{source.name}: no Input leads to {feeder!r}, which feeds {fed!r}: add the missing edge")
        ahead = set(order) - self.values.keys()
        for name in (name for name in order if name not in self.values):
            with self._blaming(source, name):
                first, *others = (self._result(own, ahead) for own in self.feeding[name])
                self.graph.sources = (name,)
                for other in others:
                    first = self._map("add", first, other)
                self.values[name] = self._node(self.nodes[name], first)
            ahead.remove(name)
        for name, state in self.delayed.items():
            with self._blaming(source, name):
                self.graph.keep(state, self.values[name])
        ends = [name for name, node in self.nodes.items() if _kind(node) == "Output" and "/" not in name]
        if not ends or not self.values.keys() >= set(ends):
            raise ModelError(f"{source.name} has no Output, or one that no Input leads to: add the missing edges")
        return self.graph.finish([(name, self._turned(self.values[name], inwards=False)) for name in ends])


def _each(node: Any, field: str, rank: int) -> tuple[int, ...]:
    """A field's value for each axis. Pools have no dilation."""
    value = getattr(node, field, 1)
    fits = is_whole(value) and np.shape(value) in ((), (1,), (rank,))
    require(fits, f"its {field} must be one whole number" + f", or {rank} of them" * (rank > 1))
    return tuple(map(int, np.broadcast_to(value, rank)))


def import_network(source: NirSource, shapes: Shapes, given: Given) -> ModuleOp:
    nodes, edges, stated = source.read()
    timed = any(_kind(node) in _LEAKY for node in nodes.values())
    dt = source.dt or (float(stated) if isinstance(stated, Real) and float(stated) > 0 else None)
    importer = _Importer(nodes, edges, dt or (_USUAL_STEP if timed else 1.0), given)
    if dt is None and timed:
        importer.graph.notes.append(
            f"NIR leaves the time step open, and {_USUAL_STEP:g} s is taken: give dt to change it"
        )
    return importer.run(source, shapes)
