"""Run a whole module through the NumPy evaluator, at any stage before loops."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import evaluate_layer, evaluate_operator, interface, operations
from edgewright.ir.layers import LayerOp
from edgewright.ir.tensors import Blob


def values_of(module: ModuleOp, *arrays: Array) -> dict[SSAValue, Array]:
    """Every value in the graph, for these inputs."""
    values = {value: array for (_, value), array in zip(interface(module)[0], arrays, strict=True)}
    for op in operations(module):
        result, operands = nn.operand_of(op.results[0]), [nn.operand_of(value) for value in op.operands]
        live = [values[value] for value, operand in zip(op.operands, operands) if operand.data is None]
        if isinstance(op, nn.ConstantOp):
            found = result.values
        elif isinstance(op, nn.OperatorOp):
            found = evaluate_operator(op.operator, result, operands, live)
        elif isinstance(op, LayerOp):
            found = evaluate_layer(op.body, result, operands, live)
        else:
            found = live[0]
        values[op.results[0]] = found.reshape(result.shape)
    return values


def interpret(module: ModuleOp, *arrays: Array) -> Sequence[Array]:
    values = values_of(module, *arrays)
    return [values[value] for _, value in interface(module)[1]]


def values_on(module: ModuleOp, samples: Sequence[Blob], wanted: Sequence[SSAValue]) -> tuple[Blob, ...]:
    """Samples of some values in the graph, from samples of each input. Without any, there are none."""
    shapes = [nn.operand_of(value).shape for _, value in interface(module)[0]]
    rows = []
    for sample in zip(*(blob.values.reshape(-1, *shape) for blob, shape in zip(samples, shapes))):
        values = values_of(module, *map(np.asarray, sample))
        rows.append([np.asarray(values[value], nn.operand_of(value).element.dtype) for value in wanted])
    return tuple(Blob.of(np.stack(column)) for column in zip(*rows))
