"""Any imported model as a net of real numbers, with a few kinds of operators."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block as Operations
from xdsl.ir import Operation, SSAValue

from edgewright.accuracy.nets.addressing import moved, patched, taken
from edgewright.accuracy.nets.cells import spelled_out
from edgewright.accuracy.nets.grids import Grid
from edgewright.accuracy.nets.net import Block, Branch, Loop, Net, Same, Scan, State, Step, walk
from edgewright.accuracy.nets.onnx_operators import is_written
from edgewright.accuracy.nets.turns import Turns
from edgewright.errors import ModelError, Unsupported
from edgewright.frontends.source import Shapes, Source
from edgewright.ir import nn
from edgewright.ir import operators as ops
from edgewright.ir.attributes import Plain
from edgewright.ir.control import BranchOp, FaultOp, KeepOp, LoopOp, StateOp, ending
from edgewright.ir.elements import Array, f32
from edgewright.ir.forms import require_operators
from edgewright.ir.graph import evaluate_operator, interface, lengths, main_function
from edgewright.ir.operators import Operand, Operator
from edgewright.ir.operators.base import require
from edgewright.ir.operators.fourier import Frames
from edgewright.rewrites.graph import rewrite_graph
from edgewright.rewrites.quantised import mixed_widths

_COMPUTING = ops.Conv | ops.ConvTranspose | ops.MatMul | ops.Requantize


def _real(x: Operand) -> Operand:
    return Operand(x.shape, f32 if x.quant else x.element)


def _dequantised(x: Operand) -> Array:
    return evaluate_operator(ops.Dequantize(), _real(x), [x]) if x.quant else x.values


def _grid(x: Operand) -> Grid:
    require(x.element.bits <= 16, f"its port {x} is quantised in more than 16 bits")
    return Grid(x.element, np.array(x.scale, np.float32), x.zero_point, x.element.lo, x.element.hi)


class _Reader:
    def __init__(self, module: ModuleOp, to_run: bool) -> None:
        self.to_run = to_run
        self.net, self.names, self.nodes = Net(), dict[SSAValue, str](), set[str]()
        self.initial: dict[SSAValue, tuple[str, str, str | None]] = {}  # each state's name, port and first value
        net, (inputs, outputs) = self.net, interface(module)
        require(not lengths(module), "the size of an output depends on data")
        for name, value in inputs:
            self.names[value] = net.declare(name, _real(nn.operand_of(value)))
            net.inputs.append(self._port(self.names[value], value))
        self.main = main_function(module)
        self.block(self.main.body.block)
        for name, value in outputs:
            net.node, x = name, self.names[value]
            shared = x in (*net.inputs, *net.outputs.values()) or x in net.constants
            net.outputs[name] = self._port(net.add(Same(), x) if shared else x, value)

    def _port(self, name: str, value: SSAValue) -> str:
        if (operand := nn.operand_of(value)).quant:
            self.net.grids[name] = _grid(operand)
            self.net.stored.add(name)
        return name

    def block(self, block: Operations, without: Container[Operation] = ()) -> None:
        for op in (op for op in list(block.ops)[:-1] if op not in without):
            source = next(iter(nn.sources_of(op)), op.name)
            self.net.node = source
            try:
                self.names.update(zip(op.results, self._results(op)))
            except Unsupported as problem:
                raise ModelError(f"node {source!r} cannot be taken: {problem}") from None

    def _results(self, op: Operation) -> Sequence[str]:
        net, results = self.net, [nn.operand_of(value) for value in op.results]
        match op:
            case nn.ConstantOp():
                return [net.constant(_dequantised(results[0]))]
            case StateOp():
                return [self._state(op, results[0])]
            case KeepOp():
                (name, port, first), kept = self.initial[op.state], self.names[op.value]
                net.states.append(State(name, net.map("sub", kept, first) if first else kept, port))
                return []
            case LoopOp() if op.parent_op() is self.main and (turns := Turns.of(op)):
                return self._scan(op, turns)
            case BranchOp() | LoopOp():
                return self._nested(op, results)
            case nn.OperatorOp():
                return [self._operator(op.operator, op, results[0])]
        raise Unsupported("ONNX has no form for a custom operator")

    def _state(self, op: StateOp, x: Operand) -> str:
        net, ports = self.net, op.attributes.get("ports")
        stem = f"state_{len(self.initial)}"
        port, name = ports.data if isinstance(ports, Plain) else (f"{stem}_out", stem)
        name, initial = net.declare(name, _real(x)), _dequantised(replace(x, data=op.initial.data))
        require(initial.dtype.kind != "b" or not initial.any(), "a Boolean state must start as false")
        self.initial[op.result] = name, port, (first := net.constant(initial) if initial.any() else None)
        if not any(isinstance(use.operation, KeepOp) for use in op.result.uses):
            return net.constant(initial)
        return net.map("add", name, first) if first else name

    def _nested(self, op: BranchOp | LoopOp, results: Sequence[Operand]) -> list[str]:
        net, blocks = self.net, []
        for block in (region.block for region in op.regions):
            require(
                not isinstance(ending(block), FaultOp), "one of its sides is a fault: fix the input that decides it"
            )
            self.names |= {value: net.declare(f"{net.node}:in", _real(nn.operand_of(value))) for value in block.args}
            steps = net.block(lambda: self.block(block))  # noqa: B023
            arguments, ends = (tuple(self.names[x] for x in side) for side in (block.args, ending(block).operands))
            blocks.append(Block(arguments, steps, ends))
        names = [net.declare(f"{net.node}:out", _real(x)) for x in results]
        kind = Branch if isinstance(op, BranchOp) else Loop
        net.steps.append(Step(kind(tuple(blocks)), tuple(self.names[x] for x in op.operands), tuple(names), net.node))
        return names

    def _scan(self, op: LoopOp, turns: Turns) -> list[str]:
        net, names, body, node = self.net, self.names, op.body.block, self.net.node
        starts = dict[SSAValue, str](zip(body.args, (names[x] for x in op.initial)))
        ends = dict[SSAValue, SSAValue](zip(body.args, ending(body).operands))
        names |= {x: starts[x] for x in ends if ends[x] is x}
        sequences = {x: net.constant(rows) for x, rows in turns.counters.items()}
        for inner in body.ops:
            if (rows := turns.read(inner)) and (whole := names.get(inner.operands[0])):
                row = nn.operand_of(inner.results[0])
                sequences[inner.results[0]] = net.sliced(
                    net.reshaped(whole, (net.types[whole].size // row.size, *row.shape)), 0, rows
                )
        stacks = {
            x: (end.owner, rows)
            for x, end in ends.items()
            if isinstance(end.owner, Operation) and (rows := turns.fills(end.owner)) and end.owner.operands[0] is x
            if x.has_one_use() and end.has_one_use()
        }
        carried = [x for x in ends if x not in (*stacks, *sequences) and ends[x] is not x]
        names |= {x: net.declare(f"{node}:in", _real(nn.operand_of(x))) for x in (*carried, *sequences)}
        skipped = {x.owner for x in sequences} | {filling for filling, _ in stacks.values()}
        steps = net.block(lambda: self.block(body, skipped))  # type: ignore[arg-type]
        given = [names[ends[x]] for x in carried] + [names[filling.operands[1]] for filling, _ in stacks.values()]
        inner_ends = (x for step in walk(steps) for block in step.blocks for x in block.results)
        used = {*given, *inner_ends, *(x for step in walk(steps) for x in step.inputs)}
        walked = [x for x in sequences if names[x] in used] or [*sequences][:1]
        like = [net.types[x] for x in given]
        like[len(carried) :] = [replace(x, shape=(turns.count, *x.shape)) for x in like[len(carried) :]]
        results = {x: net.declare(f"{node}:out", own) for x, own in zip((*carried, *stacks), like)}
        scan = Scan((Block(tuple(names[x] for x in (*carried, *walked)), steps, tuple(given)),), len(carried), False)
        net.steps.append(
            Step(
                scan,
                (*map(starts.__getitem__, carried), *map(sequences.__getitem__, walked)),
                (*results.values(),),
                node,
            )
        )
        for x, (_, rows) in stacks.items():
            results[x] = net.reshaped(net.sliced(results[x], 0, rows), nn.operand_of(x).shape)
        results |= {x: net.constant(value) for x, value in turns.finals.items()}
        return [results.get(x, starts[x]) for x in body.args]

    def _operator(self, operator: Operator, op: nn.OperatorOp, out: Operand) -> str:
        net, inputs, operands = self.net, [self.names[x] for x in op.inputs], [nn.operand_of(x) for x in op.inputs]
        first = operands[0]
        if isinstance(operator, ops.Conv | ops.ConvTranspose | ops.MatMul | ops.Recurrent):
            while net.node in self.nodes:
                net.node += "'"
            self.nodes.add(net.node)
        match operator:
            case ops.Recurrent():
                return spelled_out(net, operator, inputs)
            case ops.Reshape() if first.quant != out.quant and not first.element.real:
                return net.reshaped(self._rescaled(inputs[0], first, out), out.shape)
            case ops.Dequantize():
                return inputs[0]
            case ops.Quantize() | ops.Requantize():
                return self._saturated(inputs[0], out)
            case ops.Clamp(low, high) if out.quant:
                operator = ops.Clamp(*(None if x is None else (x - out.zero_point) * out.scale for x in (low, high)))
            case ops.Pad(mode="constant") if out.quant:
                operator = replace(operator, value=(operator.value - out.zero_point) * out.scale)
            case ops.Conv() | ops.ConvTranspose() | ops.MatMul() if first.quant and operands[1].quant:
                scales = first.scale * np.array(operands[1].quant.scales)
                inputs[2:] = [net.constant(bias.values * scales) for bias in operands[2:]]
                if not out.quant:  # the sums themselves
                    sums = net.map("div", net.add(operator, *inputs), net.constant(scales))
                    return net.add(ops.Cast(), net.map("round", sums), like=out)
            case ops.Resample():
                return self._resampled(operator.axis, inputs[0], *(x.values for x in operands[1:]))
            case ops.Take() | ops.Scatter(combine="replace") | ops.Pad(mode="symmetric") | Frames():
                count = 1 + isinstance(operator, ops.Scatter)
                if all(x.data is not None for x in operands[count:]):
                    return moved(net, operator, inputs[:count], operands, out.shape)
                if isinstance(operator, ops.Take):
                    return taken(net, operator, *inputs)
                if isinstance(operator, ops.Scatter):
                    return patched(net, operator, *inputs)
        name = getattr(operator, "function", operator.name)
        require(is_written(operator) or not self.to_run, f"{name} has no float form in ONNX here")
        result = net.add(operator, *inputs, like=_real(out))
        saturates = isinstance(operator, _COMPUTING) or operator in [*map(ops.Map, ("add", "sub", "mul"))]
        return self._saturated(result, out) if saturates and out.quant else result

    def _saturated(self, x: str, out: Operand) -> str:
        """A quantised result's range may be all there is of its ReLU."""
        wide = out.quant is None or out.quant.axis is not None or out.element.bits > 16
        return x if wide else self.net.add(ops.Clamp(*_grid(out).ends), x)

    def _rescaled(self, x: str, old: Operand, new: Operand) -> str:
        """The same integers under another scale, or none."""
        net = self.net

        def parts(operand: Operand) -> list[str]:
            assert operand.quant is not None
            shape = [-1 if d == operand.quant.axis else 1 for d in range(operand.rank)]
            given = operand.quant.scales, operand.quant.zero_points
            return [net.constant(np.reshape(np.float32(part), shape)) for part in given]  # type: ignore[arg-type]

        if old.quant:
            scales, zeros = parts(old)
            x = net.map("add", net.map("round", net.map("div", x, scales)), zeros)
        x = net.add(ops.Cast(), net.reshaped(x, new.shape), like=_real(new)) if None in (old.quant, new.quant) else x
        if new.quant:
            scales, zeros = parts(new)
            x = net.map("mul", net.map("sub", net.reshaped(x, new.shape), zeros), scales)
        return x

    def _resampled(self, axis: int, x: str, positions: Array, weights: Array) -> str:
        net, terms = self.net, []
        along = [-1 if d == axis else 1 for d in range(len(net.shape(x)))]
        for places, factors in zip(np.clip(positions, 0, net.shape(x)[axis] - 1).T, weights.T):
            terms.append(
                net.map("mul", net.add(ops.Gather(axis), x, net.constant(places)), net.constant(factors.reshape(along)))
            )
        total, *others = terms
        for term in others:
            total = net.map("add", total, term)
        return total


def read(source: Source, shapes: Shapes, to_run: bool = True) -> Net:
    """A net that is not `to_run` may have operators that cannot be written as ONNX."""
    module = require_operators(source.graph(shapes), "trading accuracy")
    rewrite_graph(module, without=[mixed_widths])  # whose operators have no form in real numbers
    try:
        net = _Reader(module, to_run).net.tidied()
    except ModelError as problem:
        remedy = "Give the float model, or cut that part off and chain it to the result"
        raise ModelError(f"{source.name}: {problem}. {remedy}") from None
    if not all(np.isfinite(net.constants[name]).all() for step in net.layers() for name in step.inputs[1:]):
        raise ModelError(f"{source.name} has weights that are NaN or infinite: train or export it again")
    return net
