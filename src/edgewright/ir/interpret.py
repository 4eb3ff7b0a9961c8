"""Run a whole module through the NumPy evaluator, at any stage before loops."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from edgewright.errors import RunFault
from edgewright.ir import nn
from edgewright.ir.control import BranchOp, BufferOp, FaultOp, KeepOp, LoopOp, StateOp, ending
from edgewright.ir.elements import Array, trimmed
from edgewright.ir.graph import evaluate_layer, evaluate_operator, interface, lengths, main_function
from edgewright.ir.layers import LayerOp
from edgewright.ir.tensors import Blob

State = dict[SSAValue, Array]


class _Run:
    def __init__(self, state: State) -> None:
        self.values: dict[SSAValue, Array] = {}
        self.state = state

    def block(self, block: Block, arguments: Sequence[Array]) -> list[Array]:
        self.values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            shapes = (nn.operand_of(result).shape for result in op.results)
            self.values.update(zip(op.results, map(np.reshape, self._results(op), shapes)))
        return [self.values[value] for value in ending(block).operands]

    def _results(self, op: Operation) -> Sequence[Array]:
        given = [self.values[value] for value in op.operands]
        match op:
            case BranchOp():
                return self.block((op.then if given[0].item() else op.otherwise).block, ())
            case LoopOp():
                while given[0].item():
                    given = self.block(op.body.block, given)
                return given
            case FaultOp():
                raise RunFault(op.message.data)
            case KeepOp():
                self.state[op.state] = given[1]
        return [self._result(op, given)] if op.results else []

    def _result(self, op: Operation, given: Sequence[Array]) -> Array:
        result, operands = nn.operand_of(op.results[0]), [nn.operand_of(value) for value in op.operands]
        match op:
            case nn.ConstantOp():
                return result.values
            case StateOp():
                return self.state.get(op.result, result.element.from_stored(op.initial.data.values))
            case BufferOp():
                return np.zeros(result.shape, result.element.dtype)
            case nn.OperatorOp():
                live = [array for array, operand in zip(given, operands) if operand.data is None]
                return evaluate_operator(op.operator, result, operands, live)
            case LayerOp():
                old = None if op.destination is None else given[-1]
                return evaluate_layer(op.body, result, operands[: len(op.inputs)], given, old)
        return given[0]


def values_of(module: ModuleOp, *arrays: Array, state: State | None = None) -> dict[SSAValue, Array]:
    """Every value that is computed for these inputs. `state` starts empty, and is updated for the next call."""
    run = _Run({} if state is None else state)
    run.block(main_function(module).body.block, arrays)
    return run.values


def interpret(module: ModuleOp, *arrays: Array, state: State | None = None) -> Sequence[Array]:
    """The outputs, as a program gives them."""
    values = values_of(module, *arrays, state=state)
    return trimmed([values[value] for _, value in interface(module)[1]], lengths(module))


def values_on(module: ModuleOp, samples: Sequence[Blob], wanted: Sequence[SSAValue]) -> tuple[Blob, ...]:
    """Samples of some values in the graph, from samples of each input. Without any, there are none."""
    shapes = [nn.operand_of(value).shape for _, value in interface(module)[0]]
    rows = []
    state: State = {}
    for sample in zip(*(blob.values.reshape(-1, *shape) for blob, shape in zip(samples, shapes))):
        values = values_of(module, *map(np.asarray, sample), state=state)
        rows.append([np.asarray(values[value], nn.operand_of(value).element.dtype) for value in wanted])
    return tuple(Blob.of(np.stack(column)) for column in zip(*rows))
