"""TensorFlow's tensor lists, in which a loop gathers its results.

The converter spells setting item i as the join of x[:i], the item and x[i + 1:]. Those parts change size each round,
so the three nodes are taken as one, which writes in place.
"""

from collections import Counter
from dataclasses import replace

from edgewright.frontends.algebra import Tensor
from edgewright.frontends.algebra.indexing import patched
from edgewright.frontends.tflite import tensors
from edgewright.frontends.tflite.node import ANY, Converter, Node
from edgewright.frontends.tflite.offsets import Term, terms_of
from edgewright.frontends.tflite.schema import ABSENT, StoredGraph, StoredNode
from edgewright.ir import nn
from edgewright.ir.operators.base import require, require_alike


def with_list_updates(graph: StoredGraph) -> dict[int, StoredNode]:
    """The nodes by their positions."""
    nodes, readers = dict(enumerate(graph.nodes)), Counter(graph.outputs)
    readers.update(index for node in graph.nodes for index in node.inputs)
    slices = {
        node.outputs[0]: position
        for position, node in nodes.items()
        if (node.operator, len(node.inputs), len(node.outputs)) == ("SLICE", 3, 1)
        and ABSENT not in node.inputs
        and readers[node.outputs[0]] == 1
    }
    for position, join in enumerate(graph.nodes):
        if join.operator == "CONCATENATION" and len(join.inputs) == 3 and set(join.inputs[::2]) <= slices.keys():
            head, tail = (graph.nodes[slices[index]].inputs for index in join.inputs[::2])
            if head[0] == tail[0] and not tensors.is_constant(graph.tensors[head[2]]):
                nodes[position] = replace(join, operator=SET_ITEM[0], inputs=(*head, join.inputs[1], *tail[1:]))
                del nodes[slices[join.inputs[0]]], nodes[slices[join.inputs[2]]]
    return nodes


def _set_item(node: Node) -> Tensor:
    """Operands: the list, the start and size of its head, the item, and the start and size of its tail."""
    options, shape, item = node.options("Concatenation"), node.shape(0), node.shape(3)
    require(len(shape) == len(item) > 0 and shape[1:] == item[1:], f"{list(item)} is not an item of {list(shape)}")
    require_alike(*map(nn.operand_of, (node.value(0), node.value(3))), node.result)
    head_start, head_size, tail_start, tail_size = (terms_of(node, n, "slices", len(shape)) for n in (1, 2, 4, 5))
    at, zero, rest = head_size[0], Term(None, 0), Term(None, -1)
    whole = all(
        size in (rest, Term(None, n)) for sizes in (head_size, tail_size) for size, n in zip(sizes[1:], shape[1:])
    )
    around = tail_start[0] == Term(at.unknown, at.offset + item[0]) and tail_size[0] == rest
    fits = whole and around and {*head_start, *tail_start[1:]} == {zero} and options["axis"] in (0, -len(shape))
    require(fits and not options["activation"], "it joins slices whose sizes are computed at run time")
    return patched(node.algebra, node.value(0), node.value(3), {0: at.computed(node.algebra)})


SET_ITEM = "CONCATENATION of slices", Converter(_set_item, ANY, 6)
