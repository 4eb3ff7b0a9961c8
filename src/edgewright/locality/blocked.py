"""The nest that a kernel would have under a blocking, for judging that before any loop is written."""

import math
from collections.abc import Iterator, Sequence

from edgewright.analysis.ranges import points
from edgewright.ir.kernel import Blocking, Kernel
from edgewright.ir.scalar import Expr, reduce_axes, reduce_terms
from edgewright.ir.tensors import Tensor, place_of
from edgewright.ir.traverse import Linear, live_reads, reductions, stored_constants
from edgewright.locality.nests import Access, Buffer, Loop, Nest, path_of

WEIGHTS, PARAMETERS, NEIGHBOUR = " weights", " parameters", " neighbour"  # no tensor's names
_PARAMETER_BYTES = 4
_ALIGNMENT = 256  # of any line


class BlockedKernel:
    """Its buffers have no places yet, so they are laid end to end. Ragged edges count as whole blocks."""

    def __init__(self, kernel: Kernel, repeats: int, weight_bytes: int) -> None:
        found, self._kernel = reductions(kernel.value), kernel
        self._folded = [index for reduction in found for index in reduce_axes(reduction)]
        weights = [constant for reduction in found for constant in stored_constants(*reduce_terms(reduction))]
        parameters = [constant for constant in stored_constants(kernel.value) if constant not in weights]
        inside, stored = live_reads(*found), Linear.of(*kernel.index)
        reads = [(access.attr, Linear.of(place_of(access)[1]), access in inside) for access in live_reads(kernel.value)]
        self._live = [*reads, (kernel.output, stored, False)]
        free = kernel.value.free.union(*(index.free for index in kernel.index)) - set(kernel.axes)
        # The steps around the kernel: those that move the result furthest are likely to be outermost.
        self._steps = sorted(free, key=lambda index: (-abs(stored.terms.get(index, 0)), index.attr))
        self._again = max(repeats // points(self._steps), 1)
        self._share = repeats / (self._again * points(self._steps))
        self._constants: list[tuple[str, frozenset[Expr], int, bool]] = []
        sizes = {tensor.name: tensor.nbytes for tensor, _, _ in self._live}
        for name, group, size in (WEIGHTS, weights, weight_bytes), (PARAMETERS, parameters, 0):
            if group:
                axes = frozenset[Expr]().union(*(constant.free for constant in group))
                sizes[name] = size or _PARAMETER_BYTES * sum(points(list(constant.free)) for constant in group)
                self._constants.append((name, axes, sizes[name], name == WEIGHTS))
        self._staged = any(free and free.isdisjoint(place.expr.free) for _, place, _ in self._live)
        self.buffers, self.size = dict[str, Buffer](), 0
        for name, size in sizes.items():
            self.buffers[name] = Buffer(name, self.size, size, _ALIGNMENT * (name in (WEIGHTS, PARAMETERS)))
            self.size += -(-size // _ALIGNMENT) * _ALIGNMENT

    def first_touches(self, line: int) -> dict[Buffer, float]:
        """The fewest misses that any blocking can have."""
        touched = {name: float(size) for name, _, size, _ in self._constants}
        for tensor, place, _ in self._live:
            size = tensor.element.bytes_for(points(list(place.expr.free)))
            touched[tensor.name] = min(touched.get(tensor.name, 0) + size, tensor.nbytes)
        return {self.buffers[name]: size / line for name, size in touched.items()}

    def nest(self, blocking: Blocking) -> Nest:
        named = {index.name: index for index in self._kernel.axes}
        sizes = {blocking.row: blocking.rows, blocking.column: blocking.columns * blocking.lanes}
        block = {
            index: min(size, index.extent)
            for name, size in sizes.items()
            if (index := named.get(name or "")) is not None
        }
        outer = [*self._steps, *(named[name] for name in blocking.order if name in named)]
        trips = {index: -(-index.extent // block.get(index, 1)) for index in (*outer, *self._folded)}

        def accesses(inside: bool) -> Iterator[Access]:
            loops = {index: count for index, count in trips.items() if count > 1 and (inside or index in outer)}
            for name, axes, size, folded in self._constants:
                if folded == inside:
                    yield self._packed(self.buffers[name], axes, size, loops, block)
            for tensor, place, folded in self._live:
                if folded == inside:
                    yield from self._block(tensor, place, loops, block)

        def within(axes: Sequence[Expr], body: Nest) -> Nest:
            for index in reversed(axes):
                body = (Loop(trips[index], body),) if trips[index] > 1 and body else body
            return body

        body = (*within(self._folded, tuple(accesses(True))), *accesses(False))
        own = outer[len(self._steps) :]
        step = (*within(own, body), *within(own, tuple(self._mirrored(body))))
        return (Loop(self._again, within(self._steps, step), self._share),)

    def _mirrored(self, body: Nest) -> Iterator[Access]:
        """A kernel that fills or empties a tile shares each step with another, which is taken to touch as much."""
        for node in body if self._staged else ():
            if isinstance(node, Access) and not node.buffer.floats and any(node.strides[1 : 1 + len(self._steps)]):
                yield node._replace(
                    buffer=node.buffer._replace(name=NEIGHBOUR, address=node.buffer.address + self.size)
                )

    @staticmethod
    def _packed(
        buffer: Buffer, axes: frozenset[Expr], size: int, loops: dict[Expr, int], block: dict[Expr, int]
    ) -> Access:
        """Constants are stored in the order in which the loops read them."""
        stride = size / points(list(axes)) * math.prod(count for index, count in block.items() if index in axes)
        width, strides = math.ceil(stride), list[float]()
        for index in reversed(loops):
            strides.insert(0, stride * (index in axes))
            stride *= loops[index] if index in axes else 1
        return Access(buffer, 0, width, (0, *strides))

    def _block(self, tensor: Tensor, place: Linear, loops: dict[Expr, int], block: dict[Expr, int]) -> Iterator[Access]:
        path, size = path_of(place, loops), tensor.element.bits / 8
        strides = (0, *(path.steps.get(index, 0) * block.get(index, 1) * size for index in loops))
        starts, width = [path.start * size], math.ceil(size)
        for step, count in sorted((path.steps.get(index, 0) * size, count) for index, count in block.items()):
            if 0 <= step <= width:
                width += int(step * (count - 1))
            else:
                starts = [start + n * step for start in starts for n in range(count)]
        return (Access(self.buffers[tensor.name], start, width, strides) for start in starts)
