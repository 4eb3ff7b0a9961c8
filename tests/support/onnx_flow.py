"""Seeded random ONNX graphs of nested branches, loops and scans. They compute in integers, so answers are exact."""

import itertools

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

ROWS, COLUMNS = 3, 8


def _declared(name, kind=TensorProto.INT32, shape=(ROWS, COLUMNS)):
    return helper.make_tensor_value_info(name, kind, shape)


class _Graph:
    """`pool` holds the tensors in scope, all of one shape. Picking freely makes swaps, repeats and pass-throughs."""

    def __init__(self, rng, numbers, pool, depth):
        self.rng, self.numbers, self.pool, self.depth, self.nodes = rng, numbers, list(pool), depth, []

    def name(self):
        return f"t{next(self.numbers)}"

    def several(self, count, operator, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.node("Constant", value=numpy_helper.from_array(x)) for x in inputs]
        outputs = [self.name() for _ in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def node(self, operator, *inputs, **attributes):
        return self.several(1, operator, *inputs, **attributes)[0]

    def pick(self):
        return self.pool[-1 - min(int(self.rng.exponential(2)), len(self.pool) - 1)]

    def noise(self, *shape, dtype=np.int32):
        return self.rng.integers(-50, 50, shape).astype(dtype)

    def small(self, x, below=101):
        return self.node("Mod", x, np.array(below, np.int32))

    def number(self, below):
        total = self.node("ReduceSum", self.pick(), keepdims=0)
        return self.node("Cast", self.small(total, below), to=TensorProto.INT64)

    def truth(self):
        return self.node("Greater", self.number(3), np.array(0))

    def grow(self, steps):
        kinds = [self.arithmetic, self.arithmetic, self.product, self.patch, self.reverse, self.constant]
        kinds += [self.branch, self.branch, self.loop, self.scan] * (self.depth < 2)
        for _ in range(steps):
            self.pool += kinds[self.rng.integers(len(kinds))]()

    def arithmetic(self):
        return [self.small(self.node(str(self.rng.choice(["Add", "Sub", "Mul"])), self.pick(), self.pick()))]

    def product(self):
        x = self.node("Cast", self.pick(), to=TensorProto.INT8)
        return [self.small(self.node("MatMulInteger", x, self.noise(COLUMNS, COLUMNS, dtype=np.int8)))]

    def patch(self):
        row = self.node("Gather", self.pick(), self.node("Reshape", self.number(ROWS), np.array([1])))
        return [self.node("ScatterND", self.pick(), self.node("Reshape", self.number(ROWS), np.array([1, 1])), row)]

    def reverse(self):
        return [self.node("Slice", self.pick(), *(np.array([n]) for n in (-1, -100, 1, -1)))]

    def constant(self):
        return [self.node("Identity", self.noise(ROWS, COLUMNS))]

    def inner(self, *arguments):
        graph = _Graph(self.rng, self.numbers, [*self.pool, *arguments], self.depth + 1)
        graph.grow(self.rng.integers(0, 4))
        return graph

    def finish(self, inputs, outputs):
        outputs = [ValueInfoProto(name=self.node("Identity", x)) for x in outputs]
        return helper.make_graph(self.nodes, self.name(), inputs, outputs)

    def branch(self):
        count = self.rng.integers(1, 3)
        then, otherwise = (g.finish([], [g.pick() for _ in range(count)]) for g in (self.inner(), self.inner()))
        return self.several(count, "If", self.truth(), then_branch=then, else_branch=otherwise)

    def loop(self):
        carried = [self.name() for _ in range(self.rng.integers(1, 4))]
        graph = self.inner(*carried)
        first = [_declared(self.name(), TensorProto.INT64, ()), _declared(self.name(), TensorProto.BOOL, ())]
        body = graph.finish([*first, *map(_declared, carried)], [graph.truth(), *(graph.pick() for _ in carried)])
        return self.several(
            len(carried), "Loop", self.number(5), self.truth(), *(self.pick() for _ in carried), body=body
        )

    def scan(self):
        carried, row = self.name(), self.name()
        graph = self.inner(carried)
        following = graph.small(graph.node("Add", graph.pick(), row))
        stacked = graph.node("Gather", graph.pick(), np.array(1))
        body = graph.finish([_declared(carried), _declared(row, shape=[COLUMNS])], [following, stacked])
        for output, like in zip(body.output, body.input):  # the runtime needs their shapes
            output.type.CopyFrom(like.type)
        backward = [int(self.rng.integers(2))]
        return self.several(
            2, "Scan", self.pick(), self.pick(), body=body, num_scan_inputs=1, scan_input_directions=backward
        )


def random_flow(seed):
    """Its inputs are x, a and b, and its outputs y, next_a and next_b."""
    graph = _Graph(np.random.default_rng(seed), itertools.count(), ["a", "b", "x"], 0)
    graph.grow(5)
    outputs = ["y", "next_a", "next_b"]
    total = graph.node("Add", graph.pool[-1], graph.node("Sub", "a", graph.node("Mul", "b", "x")))
    for name, value in zip(outputs, (total, graph.pick(), graph.pick())):
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
    whole = helper.make_graph(graph.nodes, "flow", list(map(_declared, "xab")), list(map(_declared, outputs)))
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
