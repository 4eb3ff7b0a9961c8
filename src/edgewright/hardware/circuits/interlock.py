"""What holds an engine's command back until the earlier ones are done with its bytes."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from edgewright.hardware.circuits.lanes import field_of, is_job
from edgewright.hardware.circuits.logic import Settings, any_of, chosen, wire
from edgewright.hardware.circuits.ports import Slots
from edgewright.hardware.plans.spans import Span
from edgewright.hardware.plans.units import UnitPlan
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import walk


def lowest(m: Module, bits: Value) -> tuple[Signal, Signal]:
    """The lowest bit that is set, alone; and its number."""
    alone = wire(m, "lowest", bits & -bits, len(bits))
    places = (Cat(*(alone[n] for n in range(len(bits)) if n >> bit & 1)) for bit in range((len(bits) - 1).bit_length()))
    return alone, wire(m, "number", Cat(*(place.any() for place in places)), max((len(bits) - 1).bit_length(), 1))


class Interlock:
    """After a `launch` it works out the command's spans, and compares them with those of `others`, one in a cycle.

    While it is `busy` with the command in `slot`, `conflicts` has the bit of each slot that must finish first.
    """

    def __init__(
        self, m: Module, plan: UnitPlan, command: Value, launch: Value, at: Value, others: Value, unfinished: Value
    ) -> None:
        self.busy, self.slot = Signal(name="checking"), Signal.like(at, name="checked")
        held, left = Signal.like(command, name="checked_command", reset_less=True), Signal.like(others, name="left")
        m.d.sync += [held.eq(Mux(launch, command, held)), self.slot.eq(Mux(launch, at, self.slot))]
        self._m, self._plan, self._held = m, plan, held
        self._logic = logic = Settings(m, plan.span_bits, plan.span_bits, launch)
        for field in (expr for expr in plan.span_bits if expr.op == "var"):
            logic.known[field] = wire(m, "field", field_of(held, list(plan.spans), field), logic.shape(field))
        written, read = self._side(0), self._side(1)
        settled, (alone, number) = wire(m, "spans_settled", self.busy & logic.settled(self._is_used)), lowest(m, left)

        own = Cat(*(part for span in (*written, *read) for part in span))
        (slots := Slots(m, len(own), plan.depth)).write(self.slot, own, settled)
        earlier = [[Signal.like(part, name="earlier") for part in span] for span in (*written, *read)]
        m.d.comb += Cat(*(part for span in earlier for part in span)).eq(slots.read(number))
        pairs = [(a, b) for a in written for b in earlier] + [(a, b) for a in read for b in earlier[: len(written)]]
        meets = any_of((a[0] == b[0]) & (a[0] != 0) & (a[1] < b[2]) & (b[1] < a[2]) for a, b in pairs)
        self.conflicts = wire(m, "conflicts", Mux(settled & meets, alone, 0))
        m.d.sync += left.eq(Mux(launch, others, Mux(settled, left & ~alone, left)) & unfinished)
        m.d.sync += self.busy.eq(launch | self.busy & ~(settled & (left == alone)))

    def _is_used(self, setting: Expr) -> Value:
        ends = {
            job: (end for side in sides for span in side for end in span[1:]) for job, sides in self._plan.spans.items()
        }
        return any_of(is_job(self._held, job) for job, own in ends.items() if setting in walk(*own))

    def _side(self, side: int) -> list[Sequence[Value]]:
        """Each span is its memory's number, or 0 if it is empty, and its two ends."""
        memories, found = self._plan.memories, list[Sequence[Value]]()

        def parts(span: Span) -> list[Value]:
            first, end = map(self._logic, span[1:])
            return [Mux(first < end, memories.index(span.memory) + 1, 0), first, end]

        for number in range(max(len(sides[side]) for sides in self._plan.spans.values())):
            users: dict[Span | None, list[Value]] = {}
            for job, sides in self._plan.spans.items():
                users.setdefault(next(iter(sides[side][number:]), None), []).append(is_job(self._held, job))
            options = [(any_of(own), parts(span) if span else [Const(0)] * 3) for span, own in users.items()]
            columns = (chosen([(uses, own[column]) for uses, own in options]) for column in range(3))
            found.append([wire(self._m, "span", column) for column in columns])
        return found
