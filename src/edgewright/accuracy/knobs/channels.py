"""Which channels of which tensors must stay or go together, and taking them out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edgewright.accuracy.nets.net import Net, Same, Scan, Step, walk
from edgewright.accuracy.nets.sets import Sets
from edgewright.accuracy.widths.rounding import refitted
from edgewright.ir import operators as ops
from edgewright.ir.elements import Array
from edgewright.ir.operators import Operand

_FIXED = -1


@dataclass(frozen=True, eq=False)
class _Along:
    """The channel that each index of one axis belongs to."""

    axis: int
    channels: Array


class Channels:
    """Each result of a layer that mixes channels starts as one of its own. Sums and recurrences then join them."""

    def __init__(self, net: Net) -> None:
        self.net, self.sets, self.count = net, Sets[int](), 0
        self.along: dict[str, _Along] = {}
        self.mixers: list[Step] = []
        for state in (state for state in net.states if net.shape(state.name)):
            shape = net.shape(state.name)
            self._fresh(state.name, max(reversed(range(len(shape))), key=shape.__getitem__))
        self._visit(net.steps)
        for state in net.states:
            self._alike([state.name, state.kept])
        self._fix(*net.outputs.values())
        for along in self.along.values():
            along.channels[:] = [self.sets[channel] for channel in along.channels.tolist()]
        self.fixed = self.sets[_FIXED]

    def _fresh(self, name: str, axis: int) -> None:
        extent = self.net.shape(name)[axis]
        self.along[name], self.count = _Along(axis, np.arange(self.count, self.count + extent)), self.count + extent

    def _fix(self, *names: str) -> None:
        for along in filter(None, map(self.along.get, names)):
            for channel in along.channels.tolist():
                self.sets.join(_FIXED, channel)

    def _alike(self, names: list[str]) -> _Along | None:
        """Joins tensors that are broadcast together. Constants follow."""
        rank = max(self.net.types[name].rank for name in names)
        live = {name: rank - self.net.types[name].rank for name in names if name not in self.net.constants}
        known = [_Along(along.axis + more, along.channels) for x, more in live.items() if (along := self.along.get(x))]
        widest = max(known, key=lambda along: along.channels.size, default=None)
        for name, more in live.items() if widest else ():
            assert widest is not None
            own = self.along.get(name)
            if own and (own.axis + more, own.channels.size) == (widest.axis, widest.channels.size):
                for pair in zip(widest.channels.tolist(), own.channels.tolist()):
                    self.sets.join(*pair)
            else:
                self._fix(*names if widest.axis >= more and self.net.shape(name)[widest.axis - more] > 1 else [name])
        return widest

    def _visit(self, steps: "tuple[Step, ...] | list[Step]") -> None:
        for step in steps:
            if isinstance(step.operator, Scan):
                self._scan(step, step.operator.carried)
            elif self.net.has_weights(step) and getattr(step.operator, "groups", 1) == 1:
                self._fix(*step.inputs[: not self._is_last(step.inputs[0])])
                self._fresh(step.result, self.net.types[step.result].rank - 1)
                self.mixers.append(step)
            elif along := self._through(step):
                self.along[step.result] = along
            else:
                self._fix(
                    *(
                        x
                        for inner in walk([step])
                        for x in (*inner.inputs, *(r for b in inner.blocks for r in b.results))
                    )
                )

    def _is_last(self, name: str) -> bool:
        return name in self.along and self.along[name].axis == self.net.types[name].rank - 1

    def _scan(self, step: Step, carried: int) -> None:
        (block,) = step.blocks
        for argument in block.arguments[:carried]:
            self._fresh(argument, self.net.types[argument].rank - 1)
        for sequence, argument in zip(step.inputs[carried:], block.arguments[carried:]):
            if (along := self.along.get(sequence)) and along.axis:
                self.along[argument] = replace(along, axis=along.axis - 1)
            else:
                self._fix(sequence)
        self._visit(block.steps)
        for first, argument, following in zip(step.inputs[:carried], block.arguments, block.results):
            self._alike([argument, first, following])
        for position, (inner, outer) in enumerate(zip(block.results, step.results)):
            if along := self.along.get(inner):
                self.along[outer] = replace(along, axis=along.axis + (position >= carried))

    def _through(self, step: Step) -> _Along | None:
        operator, x, shape = step.operator, step.inputs[0], self.net.shape(step.result)
        if isinstance(operator, ops.Map | ops.Clamp | ops.Cast | Same):
            found = self._alike(list(step.inputs))
            return found if found and shape[found.axis] == found.channels.size else None
        if isinstance(operator, ops.Concat):
            return self._joined(step, operator.axis)
        if (along := self.along.get(x)) is None:
            return None
        match operator:
            case ops.Conv(groups=groups) if self.net.has_weights(step) and groups == shape[-1] == along.channels.size:
                return along if self._is_last(x) else None
            case ops.Pool() if self._is_last(x):
                return along
            case ops.Reduce(axes=axes) if along.axis not in axes:
                return along
            case ops.Softmax(axis) | ops.Cumulative(axis=axis) if axis != along.axis:
                return along
            case ops.Gather(axis) if axis != along.axis and self.net.types[step.inputs[1]].rank == 1:
                self._fix(step.inputs[1])
                return along
            case ops.Pad(pads) if not any(pads[along.axis]):
                return along
            case ops.Slice(starts, steps) if steps[along.axis] == 1:
                return replace(along, channels=along.channels[starts[along.axis] :][: shape[along.axis]].copy())
            case ops.Transpose(order):
                return replace(along, axis=order.index(along.axis))
            case ops.Reshape():
                spread = along.channels.reshape(-1, *[1] * (self.net.types[x].rank - 1 - along.axis))
                every = np.broadcast_to(spread, self.net.shape(x)).reshape(shape)
                varying = [axis for axis in range(len(shape)) if np.any(np.diff(every, axis=axis))]
                if len(varying) == 1:
                    return _Along(
                        varying[0], np.moveaxis(every, varying[0], 0).reshape(shape[varying[0]], -1)[:, 0].copy()
                    )
        return None

    def _joined(self, step: Step, axis: int) -> _Along | None:
        parts = [self.along.get(name) for name in step.inputs]
        if any(part and part.axis == axis for part in parts):
            self._fix(*(name for name, part in zip(step.inputs, parts) if part and part.axis != axis))
            sizes = (self.net.shape(name)[axis] for name in step.inputs)
            runs = [
                part.channels if part and part.axis == axis else np.full(n, _FIXED) for part, n in zip(parts, sizes)
            ]
            return _Along(axis, np.concatenate(runs))
        return self._alike(list(step.inputs))

    def of_terms(self, step: Step) -> Array:
        """The channel of each term that a mixer sums."""
        x, (rows, _) = step.inputs[0], self.net.rows(step)
        own = self.along[x].channels if self._is_last(x) else np.full(self.net.shape(x)[-1], self.fixed)
        return np.tile(own, rows.shape[1] // own.size)

    def groups(self) -> list[list[Step]]:
        """Mixers whose results have free channels in common."""
        linked, found = Sets[int](), dict[int, list[Step]]()
        free = {step: sorted(set(self.along[step.result].channels.tolist()) - {self.fixed}) for step in self.mixers}
        for channels in free.values():
            for channel in channels:
                linked.join(channels[0], channel)
        for step in (step for step in self.mixers if free[step]):
            found.setdefault(linked[free[step][0]], []).append(step)
        return list(found.values())


def of_fixed_width(net: Net) -> set[str]:
    """The nodes whose products stay whatever channels are cut."""
    channels = Channels(net)

    def is_free(name: str) -> bool:
        return name in channels.along and bool((channels.along[name].channels != channels.fixed).any())

    every = [step for step in walk(net.steps) if isinstance(step.operator, ops.Conv | ops.ConvTranspose | ops.MatMul)]
    return {step.node for step in every if not any(map(is_free, (*step.inputs, step.result)))}


def without_channels(net: Net, dropped: Mapping[str, Array]) -> Net:
    """`dropped` lists results of some mixers. Every tensor keeps a channel, and readers are refitted."""
    channels = Channels(net)
    dead = {
        c
        for name, places in dropped.items()
        if name in channels.along
        for c in channels.along[name].channels[places].tolist()
    }
    dead.discard(channels.fixed)
    for along in channels.along.values():
        if dead.issuperset(along.channels.tolist()):
            dead.discard(int(along.channels[0]))
    masks = {name: ~np.isin(along.channels, list(dead)) for name, along in channels.along.items()}
    masks = {name: mask for name, mask in masks.items() if not mask.all()}
    shrunk = net.copy()
    for name, mask in masks.items():
        old, axis = net.types[name], channels.along[name].axis
        shrunk.types[name] = Operand((*old.shape[:axis], int(mask.sum()), *old.shape[axis + 1 :]), old.element)

    def followed(new: Net, name: str, like: str) -> str:
        if name not in net.constants or like not in masks:
            return name
        axis = channels.along[like].axis - net.types[like].rank + net.types[name].rank
        fits = axis >= 0 and net.shape(name)[axis] == masks[like].size
        return new.constant(np.compress(masks[like], net.constants[name], axis)) if fits else name

    def change(new: Net, step: Step) -> bool:
        if masks.keys().isdisjoint((*step.inputs, *step.results)):
            return False
        x, operator, kept = step.inputs[0], step.operator, masks.get(step.result, slice(None))
        if isinstance(operator, Scan):
            inputs = tuple(followed(new, name, like) for name, like in zip(step.inputs, step.blocks[0].arguments))
            new.steps.append(replace(step, inputs=inputs))
        elif step in channels.mixers:
            terms = ~np.isin(channels.of_terms(step), list(dead))
            rows, bias = refitted(net, step, terms)
            new.again(
                step, x, *new.weights(step, rows[kept], bias[kept]), moments=step.moments and step.moments.taken(terms)
            )
        elif isinstance(operator, ops.Conv):
            rows, bias = (part[kept] for part in net.rows(step))
            moments = step.moments and step.moments.taken(np.tile(masks[x], rows.shape[1]))
            new.again(
                step, x, *new.weights(step, rows, bias), operator=replace(operator, groups=len(rows)), moments=moments
            )
        elif isinstance(operator, ops.Reshape):
            new.again(step, x, operator=ops.Reshape(shrunk.shape(step.result)))
        elif isinstance(operator, ops.Slice):
            starts, axis = list(operator.starts), channels.along[x].axis
            starts[axis] = int(masks[x][: starts[axis]].sum())
            new.again(step, x, operator=replace(operator, starts=tuple(starts), sizes=shrunk.shape(step.result)))
        else:
            follows = 1 if isinstance(operator, ops.Gather) else None
            new.again(
                step,
                *(followed(new, name, step.result) for name in step.inputs[:follows]),
                *step.inputs[follows or len(step.inputs) :],
            )
        return True

    return shrunk.rebuilt(change)
