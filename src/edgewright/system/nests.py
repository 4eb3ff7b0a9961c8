"""A loop over tiles, with the buffers and copies that put each operand where its stage needs it."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.ir.elements import Array, u8
from edgewright.ir.kernel import Kernel, assign, flat_index, grid, one_of
from edgewright.ir.loops import Await, Code, Launch, Pointer, Task, map_code, nested
from edgewright.ir.scalar import ZERO, Expr, axis, const
from edgewright.ir.tensors import Tensor, index_of, read
from edgewright.ir.traverse import Linear, rewrite
from edgewright.matching.binding import Bound, bind
from edgewright.matching.copies import in_elements
from edgewright.matching.equations import free_axes
from edgewright.matching.places import Constant, Places, Resolve
from edgewright.matching.refusal import Refused
from edgewright.matching.residents import pitch_of
from edgewright.system.cores import core_work
from edgewright.system.hardware import Hardware, Hop
from edgewright.system.sketches import NoRoom, slots
from edgewright.system.stages import Stage
from edgewright.system.tiling import Box, Tiling

Order = Callable[[Expr], bool]  # of a position: whether its dimension goes last
_MOST_BLOCKS = 64


@dataclass(frozen=True)
class _Buffer:
    """It has new content whenever one of `counters` moves, which is in use for `steps` steps after it is written."""

    tensor: Tensor
    counters: tuple[Expr, ...]
    steps: int


class Nest:
    """Constants are fetched from `store`. Without one they are left in `constants`, for the nest around this one."""

    def __init__(
        self, hardware: Hardware, places: Places, tiling: Tiling, serial: bool, store: str | None = None
    ) -> None:
        self.hardware, self.places, self.tiling, self.serial, self.store = hardware, places, tiling, serial, store
        self.stages: list[Stage] = []
        self.constants: list[Constant] = []
        self.shared: dict[str, int] = {}  # bytes of each buffer that the cores see
        self.early: tuple[int, str] | None = None  # the stage that fetches what every tile needs, and its buffer
        self.private: dict[str, int] = {}  # bytes of each private memory, inner nests' included
        self.notes: list[str] = []
        self.boot: list[Stage] = []
        self._buffers: list[_Buffer] = []
        self._wanted: list[tuple[Constant, int]] = []
        self._shuffled: set[str] = set()  # constants, stored so that copies which reorder them leave them in order
        self._aliases: dict[str, tuple[Tensor, Expr]] = {}
        self._offsets: dict[str, Expr] = {}  # of the current copy: in a shared buffer, or in a private memory

    @property
    def needs(self) -> Counter[str]:
        """The bytes of each memory that the cores see."""
        needs = Counter[str]()
        for name, size in self.shared.items():
            needs[self.places.homes[name][0]] += -(-size // self._alignment(name)) * self._alignment(name)
        return needs

    def _alignment(self, name: str) -> int:
        return self.hardware.buffer_alignment(self.places.homes[name][0])

    def buffer(self, stem: str, like: Tensor, memory: str, free: Collection[Expr], steps: int) -> Tensor:
        if self.hardware.chip.memory(memory).readonly:
            raise Refused(f"it would need the layer's data in {memory}, which is read-only")
        tensor = replace(like, name=self.places.new(stem, memory, self.hardware.buffer_alignment(memory)), data=None)
        self._buffers.append(_Buffer(tensor, self.tiling.leading(free), steps))
        return tensor

    def add(self, stage: Stage, at: int, free: Collection[Expr] | None = None, last: bool = False) -> None:
        """The stage runs whenever any of `free` moves; by default, for every tile."""
        self.stages.append(replace(stage, at=at, period=1 if free is None else self.tiling.period(free), last=last))

    def want(self, constants: Sequence[Constant], at: int) -> None:
        self._wanted += [(constant, at) for constant in constants]

    def launched(self, bound: Bound, at: int, code: Sequence[Code] | None = None) -> Stage:
        self.want(bound.constants, at)
        issue = bound.launches * self.hardware.issue_cycles(bound.role.job)
        body = tuple(nested(bound.loops, code or [bound.launch]))
        return Stage(bound.role.lane, issue, bound.cycles, bound.femtojoules, body)

    def on_cores(self, kernel: Kernel, memory: str, at: int, scratch: tuple[str, int] | None = None) -> Stage:
        work = core_work(kernel, self.hardware, self.places, memory, scratch or (memory, 0))
        self.want(work.constants, at)
        self._buffers += [_Buffer(tensor, (), 0) for tensor in work.scratch]
        self.notes += work.notes
        return work.stage

    def bring(
        self, access: Expr, inner: Collection[Expr], memory: str, at: int, held: int = 0, order: Order | None = None
    ) -> Expr:
        """The same read, from a copy that is in `memory` at step `at`, and for `held` steps more.

        A job that transposes puts the dimensions in `order`.
        """
        route = self.hardware.require_route(self.places.memory(access.attr), memory)
        if not route:
            return access
        box = Box.of(access, inner)
        axes, free = grid(box.shape), free_axes(*box.start)
        source, dimensions = read(access.attr, [start + a for start, a in zip(box.start, axes)]), list(range(len(axes)))
        for step, hop in enumerate(route, at - len(route)):
            if order and hop.transposes:
                dimensions.sort(key=lambda dimension: order(box.local[dimension]))
            like = replace(access.attr, shape=tuple(box.shape[dimension] for dimension in dimensions))
            copy = self.buffer(f"{access.attr.name}_tile", like, hop.target, free, 1 + held * (hop is route[-1]))
            result = read(copy, [axes[dimension] for dimension in dimensions])
            self.add(self.copy(hop, result, source, [axes[d] for d in dimensions], step), step, free)
            source = result
        return box.read_from(source.attr, access, dimensions)

    def send(
        self, result: Expr, axes: Sequence[Expr], memory: str, at: int, held: int = 0, order: Order | None = None
    ) -> Expr:
        """What step `at`, and `held` steps before it, write in place of `result`: an element of a tile in `memory`."""
        route, free = self.hardware.require_route(memory, self.places.memory(result.attr)), result.free
        for step, hop in reversed(list(enumerate(route, at + 1))):
            like, index = dense_like(result, axes, order if hop.transposes else None)
            source = read(self.buffer("out_tile", like, hop.source, free, 1 + held * (hop is route[0])), index)
            self.add(self.copy(hop, result, source, index, step), step, free, last=True)
            result = source
        return result

    def copy(self, hop: Hop, result: Expr, source: Expr, axes: Sequence[Expr], at: int) -> Stage:
        """By the first job that can; if none can, by the cores."""
        shuffle, refusals = hop.shuffle if source.attr.name in self._shuffled else None, []
        self._shuffled.update([result.attr.name] * (source.attr.name in self._shuffled))
        for role in [shuffle.role] if shuffle else hop.roles:
            try:
                piece = shuffle.piece(result, source, *axes) if shuffle else in_elements(role, result, source, axes)
                return self.launched(bind(role, piece, self.places), at)
            except Refused as refusal:
                refusals.append(Refused(f"{role.title} does not suit its data: {refusal}"))
        if shuffle or self.hardware.is_private(hop.source) or self.hardware.is_private(hop.target):
            raise refusals[0]
        return self.on_cores(assign(axes, result.attr, index_of(result), source), hop.target, at)

    def close(self, handing_over: bool = False) -> None:
        """Fetch the constants, give each buffer its copies, and put those in place of the stages' tensors.

        Constants that are handed over reach a private memory by the nest around this one, and so stay for its tiles.
        """
        for constant, at in list(self._wanted):
            if handing_over and self.hardware.is_private(constant.memory):
                self.constants.append(constant)
            elif self.hardware.chip.memory(constant.memory).resident:
                self._settle(constant)
            else:
                continue
            self._wanted.remove((constant, at))
        while self._wanted:
            groups: dict[tuple[str, tuple[Expr, ...], frozenset[Expr]], list[tuple[Constant, int]]] = {}
            for constant, at in self._wanted:
                moving = constant.holds_addresses and not self.serial
                own = tuple(c for c in self.tiling.counters if moving or c in constant.axes)
                groups.setdefault((constant.memory, own, frozenset(constant.axes) - set(own)), []).append(
                    (constant, at)
                )
            self._wanted = []
            for (memory, own, outer), members in groups.items():
                self._bundle(memory, own, tuple(free_axes(*outer)), members)
        self._allot()
        self.stages = [replace(stage, code=map_code(stage.code, self._resolved)) for stage in self.stages]

    def _settle(self, constant: Constant) -> None:
        """Each block of it gets a place in its resident memory, and a copy to there at boot."""
        memory, offsets = self.hardware.chip.memory(constant.memory), []
        if points(constant.axes) > _MOST_BLOCKS or self.store is None:
            raise Refused(f"its weights would lie in {memory.name} in more than {_MOST_BLOCKS} blocks")
        rows, width = -(-constant.size // pitch_of(memory)), constant.width or constant.size
        for block in constant.make(constant.axes, self.resolve).reshape(-1, constant.size):
            padded = np.pad(block, (0, -block.size % (pitch_of(memory) if rows > 1 else width)))
            content = Tensor.holding("block", padded.reshape(rows, -1)[:, :width], u8)
            if (memory.name, content) not in self.places.residents.placed:
                alignment = self.places.alignments[memory.name]
                self.places.residents = self.places.residents.with_block(memory, content, rows, width, alignment)
                whole = Tensor(self.places.new("resident", memory.name), (memory.size,), u8)
                self._offsets[whole.name] = ZERO
                self.at_boot(content, whole, self.places.residents.placed[memory.name, content], pitch_of(memory))
            offsets.append(const(self.places.residents.placed[memory.name, content]))
        self._offsets[constant.name] = one_of(flat_index(constant.axes), offsets)

    def fix(self, tensor: Tensor, offset: int) -> None:
        """Give a buffer in a private memory its place."""
        memory, self._offsets[tensor.name] = self.places.memory(tensor), const(offset)
        self.private[memory] = max(self.private.get(memory, 0), offset + tensor.nbytes)

    def alias(self, name: str, buffer: Tensor, offset: int) -> None:
        self._aliases[name] = buffer, const(offset)

    def at_boot(self, content: Tensor, buffer: Tensor, offset: int, pitch: int) -> None:
        """Copy the rows of `content` into a buffer."""
        home, memory = self.hardware.chip.code_memory.name, self.places.memory(buffer)
        if len(route := self.hardware.require_route(home, memory)) != 1:
            raise Refused(f"no one command copies from {home} to {memory}, as filling it at boot needs")
        name, (row, byte) = self.places.new("block", home), grid(content.shape)
        self.constants.append(Constant(name, home, content.size, (), lambda *_: content.values.ravel()))
        source = Tensor(name, (content.size,), u8)[row * byte.extent + byte]
        stage = self.copy(route[0], buffer[offset + row * pitch + byte], source, (row, byte), 0)
        waits = [Await(stage.lane[0])] if stage.lane else []
        self.boot.append(replace(stage, code=(*map_code(stage.code, self._resolved), *waits)))

    def _bundle(
        self, memory: str, own: tuple[Expr, ...], outer: tuple[Expr, ...], members: Sequence[tuple[Constant, int]]
    ) -> None:
        """Constants that change together travel as one block."""
        home = self.store or self.hardware.door(memory, constants=True)
        alignment = max(self.places.alignments[home], self.places.alignments[memory])
        own, outer = ((*outer, *own), ()) if self.store else (own, outer)
        starts = np.cumsum([0, *(-(-constant.size // alignment) * alignment for constant, _ in members)]).tolist()
        shuffles = [hop.shuffle for hop in self.hardware.require_route(home, memory) if hop.shuffle]
        whole = math.lcm(alignment, *(shuffle.bytes for shuffle in shuffles))
        size, first, last = (
            -(-starts.pop() // whole) * whole,
            min(at for _, at in members),
            max(at for _, at in members),
        )

        def make(axes: Sequence[Expr], _: Resolve) -> Array:
            block = np.zeros((*(index.extent for index in (*axes, *own)), size), np.uint8)
            for (constant, _at), start in zip(members, starts):
                block[..., start : start + constant.size] = constant.make([*axes, *own], self.resolve)
            for shuffle in reversed(shuffles):
                block = shuffle.undone(block)
            return block.reshape(*(index.extent for index in axes), -1)

        bundle = Constant(self.places.new("constants", home), home, points(own) * size, outer, make)
        self.constants.append(bundle)
        self._shuffled.add(bundle.name)
        byte, known = axis("byte", size), len(self.stages)
        local = self.bring(read(bundle.tensor, [flat_index(own) * size + byte]), [byte], memory, first, last - first)
        if not own and len(self.stages) == known + 1 and self.stages[-1].lane and self.early is None:
            self.early = known, local.attr.name
        origin = Linear.of(*index_of(local)).part(lambda term: term is not byte).expr
        for (constant, _), start in zip(members, starts):
            self._aliases[constant.name] = local.attr, origin + start

    def _allot(self) -> None:
        ends: dict[str, int] = {}
        for buffer in sorted(self._buffers, key=lambda buffer: self._pin(buffer.tensor.name) is None):
            name, (memory, alignment) = buffer.tensor.name, self.places.homes[buffer.tensor.name]
            size = -(-buffer.tensor.nbytes // alignment) * alignment
            copies = slots(self.tiling.period(buffer.counters), buffer.steps, self.tiling.count, self.serial)
            slot = flat_index(buffer.counters) % copies * size
            if not self.hardware.is_private(memory):
                self.shared[name] = size * copies
                self._offsets[name] = slot
                continue
            start = ends.get(memory, 0) if (pin := self._pin(name)) is None else pin
            if pin is not None and (copies > 1 or pin < ends.get(memory, 0)):
                raise Refused(f"it has no field for an address in {memory}, so that holds one tile at a time")
            self._offsets[name], ends[memory] = slot + start, start + size * copies
        self.private |= ends
        for memory, end in ends.items():
            if end > self.hardware.chip.memory(memory).size:
                raise NoRoom(memory, end, self.hardware.chip.memory(memory).size)

    def _pin(self, name: str) -> int | None:
        """The offset at which a job expects a buffer."""
        inside = ((member, offset) for member, (tensor, offset) in self._aliases.items() if tensor.name == name)
        pins = {self.places.pinned[m] - at.lo for m, at in [(name, ZERO), *inside] if m in self.places.pinned}
        if len(pins) > 1 or min(pins, default=0) < 0:
            raise Refused("its constants have fixed places that the compiler cannot lay out")
        return min(pins, default=None)

    def _spot(self, tensor: Tensor) -> tuple[Tensor, Expr]:
        tensor, offset = self._aliases.get(tensor.name, (tensor, ZERO))
        if tensor.name in self.shared:
            return Tensor(tensor.name, (self.shared[tensor.name],), u8), offset + self._offsets[tensor.name]
        return tensor, offset

    def resolve(self, root: Expr) -> Expr:
        def placed(expr: Expr) -> Expr | None:
            if expr.op != "address":
                return None
            tensor, offset = self._spot(expr.attr[0])
            if tensor.name in self._offsets and tensor.name not in self.shared:
                return self._offsets[tensor.name] + offset + expr.lo
            return self.places.address(tensor) + offset

        return Linear.of(rewrite(root, placed)).expr

    def _resolved(self, statement: Code) -> Code:
        if isinstance(statement, Launch):
            return replace(statement, fields=tuple(map(self.resolve, statement.fields)))
        if isinstance(statement, Task):
            spots = ((pointer, *self._spot(pointer.buffer)) for pointer in statement.pointers)
            return replace(
                statement, pointers=tuple(Pointer(p.tensor, t.flat, p.offset + at, p.spacing) for p, t, at in spots)
            )
        return statement


def dense_like(access: Expr, axes: Sequence[Expr], order: Order | None = None) -> tuple[Tensor, list[Expr]]:
    """A tensor for just the elements that an access reaches, and its index. By default they keep their order."""
    place = Linear.of(access.attr.offset(index_of(access)))
    index = sorted(axes, key=lambda each: (order(each) if order else 0, -abs(place.terms.get(each, 0))))
    index = index or [axis("only", 1)]
    return Tensor("", tuple(each.extent for each in index), access.attr.element), index
