"""Claims as layers: the cores encode, the command runs, and the cores decode. Codes pass between commands as they are.

A command's layer also holds, as kernels, all that the hardware computes. So the evaluator, and any target, can run it.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from edgewright.claims import weights
from edgewright.claims.exponents import Samples, encoded, error_left, exponents, seen_in
from edgewright.claims.finding import Finder
from edgewright.claims.sizing import Claim
from edgewright.describe.tracing import Layout
from edgewright.ir import nn
from edgewright.ir.attributes import type_of
from edgewright.ir.control import KeepOp, StateOp
from edgewright.ir.elements import Array, Element, f32, narrowest, u8
from edgewright.ir.graph import state_op
from edgewright.ir.kernel import Kernel, Statement, assign, compute, fresh_name, map_kernels, tensor_names
from edgewright.ir.layers import Body, LayerOp
from edgewright.ir.operators import Operand
from edgewright.ir.scalar import Expr, axis, lift, reduce_axes, wrap
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import reductions, substitute, total
from edgewright.matching.roles import fields_in

_ALIGNMENT = 8


@dataclass(frozen=True)
class _Codes:
    """Where a command left each element of a result: by its view, the first byte of each."""

    buffer: SSAValue
    views: Array
    offsets: Array
    layouts: Mapping[str, Layout]  # with numbers for exponents


def _walks(*arrays: Array) -> tuple[tuple[Expr, ...], list[Expr]]:
    """Axes, and each array as an expression in them: in even steps where it is, else by a table."""
    steps = [np.diff(values) for values in arrays]
    ends = np.flatnonzero(np.any([own != own[:1] for own in steps], axis=0)) + 1
    row, column = axis("row", len(arrays[0]) // (run := math.gcd(len(arrays[0]), *ends.tolist()))), axis("column", run)

    def walk(values: Array) -> Expr:
        starts, step = values[::run], int(values[1] - values[0]) if run > 1 else 0
        even = len(set(np.diff(starts).tolist())) <= 1
        first = row * (int(starts[1] - starts[0]) if row.hi else 0) + int(starts[0])
        return (first if even else Tensor.holding("starts", starts)[row]) + column * step

    return (row, column), [walk(values) for values in arrays]


def _joined(tensor: Tensor, first: Expr, element: Element) -> Expr:
    """A code from its bytes."""
    return wrap(element, total(tensor[first + byte] * (1 << 8 * byte) for byte in range(element.bits // 8)))


def _in_bytes(axes: Sequence[Expr], tensor: Tensor, first: Expr, code: Expr, element: Element) -> Kernel:
    byte = axis("byte", element.bits // 8)
    return assign((*axes, byte), tensor, [first + byte], wrap(u8, code >> lift(byte) * 8))


def _bytes(name: str, size: int) -> Tensor:
    return Tensor(name, (size,), u8)


def _flat(position: int, value: SSAValue) -> Tensor:
    return replace(nn.operand_of(value).tensor.flat, name=nn.input_name(position), data=None)


class Builder:
    def __init__(self, finder: Finder, samples: Samples, keeps: Sequence[KeepOp], calibrated: bool) -> None:
        self.calibrated = calibrated
        self.finder, self.elements, self.samples, self.keeps = finder, finder.elements, samples, list(keeps)
        self.codes: dict[SSAValue, _Codes] = {}
        self.decoded: dict[SSAValue, SSAValue] = {}
        self.errors: dict[Claim, float] = {}
        self._begun: set[Claim] = set()

    def _add(
        self, claim: Claim, operator: str, inputs: Sequence[SSAValue], result: Operand, body: Sequence[Statement]
    ) -> LayerOp:
        layer = LayerOp.of(inputs, type_of(result), body)
        layer.record(
            operator=operator, sources=claim.sources if operator == "command" else (f"{operator}_{claim.sources[0]}",)
        )
        claim.block.insert_op_before(layer, claim.block.last_op)  # type: ignore[arg-type]
        return layer

    def _kept_as(self, value: SSAValue, at: Array) -> Layout | None:
        """The format in which a command left these elements, if it left them all in one."""
        codes = self.codes.get(value)
        return codes.layouts[codes.views[at[0]]] if codes and len(set(codes.views[at])) == 1 else None

    def _source(self, claim: Claim, value: SSAValue, at: Array, view: Layout) -> tuple[SSAValue, Array]:
        """A buffer that has these elements as codes, and the first byte of each."""
        kept, size = self._kept_as(value, at), view.element.bits // 8
        if kept and (kept.coding, kept.exponent) == (view.coding, view.exponent):
            return self.codes[value].buffer, self.codes[value].offsets[at]
        assert view.coding is not None
        used, places = np.unique(at, return_inverse=True)
        used, places = (
            (np.arange(used[0], used[-1] + 1), at - used[0]) if used[-1] - used[0] < 2 * len(used) else (used, places)
        )
        axes, (taken, put) = _walks(used, np.arange(len(used)))
        code, out = view.coding.encode(_flat(0, value)[taken], view.exponent), _bytes(nn.RESULT, len(used) * size)
        whole = Tensor("codes", (len(used),), view.element)
        body = [_in_bytes(axes, out, put, code, view.element)] if size == 1 else [
            assign(axes, whole, [put], code), _in_bytes(axes, out, put * size, whole[put], view.element),
        ]  # fmt: skip
        return self._add(claim, "encode", [value], Operand(out.shape, u8), body).result, places * size

    def _copies(
        self, claim: Claim, numbers: Array, firsts: Array, view: Layout, out: Tensor, operands: list[SSAValue]
    ) -> Iterator[Kernel]:
        """Kernels that put the codes of these elements at those bytes. What they read is added to `operands`."""
        known, live, size = np.zeros(len(numbers), np.float32), np.zeros(len(numbers), bool), view.element.bits // 8
        byte = axis("byte", size)
        for value, which, at in self.elements.parts(numbers):
            if nn.operand_of(value).data is not None:
                known[which] = nn.operand_of(value).values.ravel()[at]
                continue
            (buffer, offsets), live = self._source(claim, value, at, view), live | which
            operands += [buffer] * (buffer not in operands)
            axes, (put, taken) = _walks(firsts[which], offsets)
            yield assign((*axes, byte), out, [put + byte], _flat(operands.index(buffer), buffer)[taken + byte])
        if not live.all():
            axes, (put, taken) = _walks(firsts[~live], np.arange((~live).sum()) * size)
            codes = Tensor.holding(
                "codes", encoded(view, known[~live], {}).astype(view.element.dtype.newbyteorder("<")).view(np.uint8), u8
            )
            yield assign((*axes, byte), out, [put + byte], codes[taken + byte])

    def _input(self, claim: Claim, numbers: Array, view: Layout) -> tuple[SSAValue, int]:
        """A buffer in which the codes lie in order, and the byte at which they start."""
        parts, size = list(self.elements.parts(numbers)), view.element.bits // 8
        if (
            len(parts) == 1
            and parts[0][1].all()
            and (np.diff(parts[0][2]) == 1).all()
            and not nn.operand_of(parts[0][0]).data
        ):
            buffer, offsets = self._source(claim, parts[0][0], parts[0][2], view)
            if (np.diff(offsets) == size).all():
                return buffer, int(offsets[0])
        out, operands = _bytes(nn.RESULT, len(numbers) * size), list[SSAValue]()
        body = list(self._copies(claim, numbers, np.arange(len(numbers)) * size, view, out, operands))
        return self._add(claim, "arrange", operands, Operand(out.shape, u8), body).result, 0

    def _adopted(self, claim: Claim) -> dict[Expr, Expr]:
        """An input that another command left in the same format keeps its exponent."""
        found = {}
        for name, numbers in claim.inputs.items():
            view, parts = claim.job.views[name], list(self.elements.parts(numbers))
            kept, knobs = self._kept_as(parts[0][0], parts[0][2]) if len(parts) == 1 else None, fields_in(view.exponent)
            alone = (
                sum(knobs[0] in fields_in(other.exponent) for other in claim.job.views.values()) == 1
                if knobs
                else False
            )
            for value in (
                range(knobs[0].lo, min(knobs[0].hi, 255) + 1) if kept and kept.coding == view.coding and alone else ()
            ):
                if substitute(view.exponent, {knobs[0]: value}) is kept.exponent:  # type: ignore[union-attr]
                    found[knobs[0]] = lift(value)
        return found

    def _own_states(self, claim: Claim) -> dict[str, KeepOp]:
        """The model's states that only this command reads and sets. Those are kept as its codes."""
        found = {}
        for view, (numbers, _, last) in claim.states.items():
            for keep in (keep for keep in self.keeps if self.finder.users.get(keep.state) == {claim, keep}):
                (value, _, at), *others = self.elements.parts(self.elements.of(keep.value))
                cells = [cell if name == view else -np.ones_like(cell) for name, cell in claim.results.get(value, ())]
                given = np.array_equal(numbers, self.elements.of(keep.state)) and not others and cells
                once = (
                    sum(
                        keep.state in self.elements.origins(own)
                        for own in (*claim.inputs.values(), *(s[0] for s in claim.states.values()))
                    )
                    == 1
                )
                if given and once and np.array_equal(np.concatenate(cells)[at], last) and claim.block is keep.parent:
                    found[view] = keep
        return found

    def build(self, claim: Claim) -> None:
        if claim in self._begun:
            return
        self._begun.add(claim)
        for value in (value for value in self.elements.origins(claim.numbers) if value in self.finder.claimed):
            self.build(self.finder.claimed[value])
        seen = seen_in(claim, self.samples)
        sized = replace(claim.sized, fields=exponents(claim, seen, self._adopted(claim)))
        views = {
            name: replace(view, exponent=substitute(view.exponent, sized.fields))
            for name, view in claim.job.views.items()
        }
        written = list(dict.fromkeys(kernel.output.name for kernel in claim.job.kernels))
        ends = np.cumsum([0, *(-(-sized.nbytes(name) // _ALIGNMENT) * _ALIGNMENT for name in written)]).tolist()
        starts, out, operands = dict(zip(written, ends)), _bytes(nn.RESULT, ends[-1]), list[SSAValue]()

        def firsts(view: str, cells: Array) -> Array:
            return np.asarray(starts[view] + cells * (views[view].element.bits // 8))

        own = self._own_states(claim)
        before = self._carried(claim, own, views, firsts, out, operands) if own else []
        for name, (numbers, first, _) in claim.states.items():
            before += (
                [] if name in own else self._copies(claim, numbers, firsts(name, first), views[name], out, operands)
            )
        places = {name: (nn.RESULT, start) for name, start in starts.items()}
        for name, numbers in claim.inputs.items():
            buffer, start = self._input(claim, numbers, views[name])
            operands += [buffer] * (buffer not in operands)
            places[name] = nn.input_name(operands.index(buffer)), start
        packed = weights.packed(claim, views, seen if self.calibrated else {})
        buffers = {nn.RESULT: out} | {nn.input_name(n): _flat(n, value) for n, value in enumerate(operands)}
        tensors = sized.tensors(actual=True) | {tensor.name: tensor for tensor in packed}
        actual = sized.body(tensors, actual=True)
        self.errors[claim] = error_left(claim, actual, views, self.samples)
        meaning = _meaning(actual, tensors, places, buffers, [*claim.inputs, *claim.states], ends)
        layer = self._add(claim, "command", operands, Operand(out.shape, u8), [*before, *meaning])
        knobs = [(name, sized.fields[knob].lo) for name, knob in claim.job.knobs.items()]
        fields = [sized.fields[claim.job.value_of(name)].lo for name in claim.job.fields]
        layer.record(
            macs=claim.macs,
            knobs=knobs,
            command=(claim.job.unit, claim.job.name, claim.title, len(meaning), fields, list(places.items())),
        )
        layer.attributes["packed"] = Body(tuple(packed))
        for keep in own.values():
            self.keeps.remove(keep)
            Rewriter.erase_op(keep)
        if own:
            claim.block.insert_op_before(KeepOp.create(operands=[operands[0], layer.result]), claim.block.last_op)  # type: ignore[arg-type]
        for value, runs in claim.results.items():
            names = np.concatenate([np.full(len(cells), name, object) for name, cells in runs])
            self.codes[value] = _Codes(layer.result, names, np.concatenate([firsts(*run) for run in runs]), views)
            self.decoded[value] = self._decoded(claim, value)

    def _carried(
        self, claim: Claim, own: Mapping[str, KeepOp], views: Mapping[str, Layout],
        firsts: Callable[[str, Array], Array], out: Tensor, operands: list[SSAValue],
    ) -> list[Kernel]:  # fmt: skip
        """Its whole result becomes a state. The first kernel copies that, and `settle` drops it if the two are one."""
        initial, body = np.zeros(out.size, np.uint8), []
        for name, keep in own.items():
            (_, first, last), view, state = claim.states[name], views[name], keep.state.owner
            assert isinstance(state, StateOp)
            codes, byte = encoded(view, state.initial.data.values, {}), axis("byte", view.element.bits // 8)
            initial[np.add.outer(firsts(name, last), range(byte.extent)).ravel()] = codes.astype(
                codes.dtype.newbyteorder("<")
            ).view(np.uint8)
            axes, (put, taken) = _walks(firsts(name, first), firsts(name, last))
            body += [assign((*axes, byte), out, [put + byte], out[taken + byte])] * (put is not taken)
        carried = state_op(Operand(out.shape, u8), initial)
        claim.block.insert_op_before(carried, claim.block.first_op)  # type: ignore[arg-type]
        operands.append(carried.result)
        return [compute(out, lambda byte: _flat(0, carried.result)[byte]), *body]

    def _decoded(self, claim: Claim, value: SSAValue) -> SSAValue:
        codes, result, body = self.codes[value], nn.operand_of(value), []
        for name in dict.fromkeys(codes.views):
            view, which = codes.layouts[name], codes.views == name
            axes, (put, taken) = _walks(np.flatnonzero(which), codes.offsets[which])
            assert view.coding is not None
            code = _joined(_flat(0, codes.buffer), taken, view.element)
            body.append(
                assign(axes, Tensor(nn.RESULT, (result.size,), f32), [put], view.coding.decode(code, view.exponent))
            )
        layer = self._add(claim, "decode", [codes.buffer], result, body)
        layer.attributes.update({name: fact for name, fact in value.owner.attributes.items() if name == "tensor"})  # type: ignore[union-attr]
        return layer.result


def _meaning(
    body: Sequence[Statement], tensors: Mapping[str, Tensor], places: Mapping[str, tuple[str, int]],
    buffers: Mapping[str, Tensor], read: Sequence[str], ends: Sequence[int],
) -> list[Statement]:  # fmt: skip
    """The command's kernels, between some that take its views from their bytes and some that put them back."""
    taken, put = list[Statement](), list[Statement]()
    for name, (buffer, start) in places.items():
        tensor, size = tensors[name], tensors[name].element.bits // 8
        cell = axis("cell", tensor.size)
        value = _joined(buffers[buffer], cell * size + start, tensor.element) if name in read else lift(0)
        taken.append(assign([cell], tensor, [cell], value))
        if buffer == nn.RESULT:
            put.append(_in_bytes([cell], buffers[buffer], cell * size + start, tensor[cell], tensor.element))
            spare = axis("spare", max(min(end for end in ends if end > start) - start - tensor.nbytes, 0))
            put += [assign([spare], buffers[buffer], [spare + start + tensor.nbytes], 0)] * bool(spare.extent)
    names = tensor_names([*taken, *body, *put])
    return [*taken, *map_kernels(body, lambda kernel: _one_reduction_each(kernel, names)), *put]


def _one_reduction_each(kernel: Kernel, names: set[str]) -> list[Kernel]:
    """As cores need them. A command may have several in one assignment."""
    before = []
    while len(found := reductions(kernel.value)) > 1:
        moving = dict.fromkeys([*kernel.axes, *(index for other in found for index in reduce_axes(other))])
        axes = [index for index in moving if index in found[0].free]
        limits = None if found[0].real else (found[0].lo, found[0].hi)
        element = f32 if limits is None else narrowest(*limits)
        held = Tensor(fresh_name("folded", names), tuple(index.extent for index in axes), element, limits=limits)
        before.append(assign(axes, held, axes, found[0]))
        kernel = replace(kernel, value=substitute(kernel.value, {found[0]: held[tuple(axes)]}))
    return [*before, kernel]


def in_order(block: Block) -> None:
    """Each operation moves to just before the first that needs it, if it stood later."""
    done: dict[Operation, None] = {}
    for op in list(block.ops):
        pending = [op]
        while pending:
            makers = (x.owner for inner in pending[-1].walk() for x in inner.operands if isinstance(x.owner, Operation))
            waiting = [maker for maker in makers if maker.parent is block and maker not in done]
            pending += waiting[:1]
            if not waiting:
                done.setdefault(pending.pop())
    for op in done:
        op.detach()
    block.add_ops(done)
