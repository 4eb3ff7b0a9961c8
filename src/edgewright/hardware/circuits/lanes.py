"""A lane: it takes one command at a time, and runs that command's nests."""

from collections.abc import Mapping, Sequence

from amaranth.hdl import Module, Mux, Signal, Value

from edgewright.describe.jobs import Job
from edgewright.hardware.circuits.logic import Logic, Settings, Sharing, any_of, chosen, every, plain_name, wire
from edgewright.hardware.circuits.nests import Commons, NestCircuit
from edgewright.hardware.circuits.ports import Reader, Writer
from edgewright.hardware.plans.units import Lane
from edgewright.ir.scalar import Expr


def is_job(command: Value, job: Job) -> Value:
    return command & job.encoding.mask == job.encoding.bits


def field_of(command: Value, jobs: Sequence[Job], field: Expr) -> Value:
    """Commands may keep one field in different places."""
    places: dict[int, list[Job]] = {}
    for job in (job for job in jobs if field.name in job.fields and job.value_of(field.name) is field):
        places.setdefault(job.fields[field.name].bit, []).append(job)
    bits = next(iter(places.values()))[0].fields[field.name].element.bits
    options = [(any_of(is_job(command, job) for job in own), command[at : at + bits]) for at, own in places.items()]
    return chosen(options)[:bits].as_signed() if field.lo < 0 else chosen(options)


class LaneCircuit:
    """`command` is taken in the cycle of `start`. Without `copying`, it stays as it is from the next cycle on."""

    def __init__(self, lane: Lane, addresses: Mapping[str, int], command: Value, copying: bool) -> None:
        self.m = m = Module()
        self.start, self.done, self.strays = (Signal(name=name) for name in ("start", "done", "strays"))
        self._lane, self._addresses, self._begins = lane, addresses, Signal(name="begins")
        self._settings = settings = Settings(m, lane.bits, lane.settings, self.start)
        self._sums = Logic(m, lane.bits)
        self._writers = [Writer(m) for _ in range(lane.writers)]
        self.ports = [writer.port for writer in self._writers]

        def taken(name: str, value: Value, like: Expr | None = None) -> Signal:
            signal = Signal(settings.shape(like) if like is not None else 1, name=plain_name(name), reset_less=True)
            m.d["sync" if copying else "comb"] += signal.eq(Mux(self.start, value, signal) if copying else value)
            return signal

        jobs = [duty.job for duty in lane.duties]
        settings.known |= {field: taken(field.name, field_of(command, jobs, field), field) for field in lane.fields}
        self._runs = [taken(f"runs_{job.name}", is_job(command, job)) for job in jobs]
        for register in lane.sums:
            self._sums.register(register)
        summing, finishing = self._nests(True), self._nests(False)
        self._hand_over(summing, finishing)

        settling, busy = Signal(name="settling"), Signal(name="busy")
        empty = chosen([(runs, settings(duty.work.is_empty)) for runs, duty in zip(self._runs, lane.duties)])
        settled, nests = wire(m, "settled", settling & settings.settled(self._is_used)), [*summing, *finishing]
        m.d.comb += self._begins.eq(settled & ~empty.bool())
        m.d.comb += self.done.eq(busy & every(nest.idle for nest in nests) & every(own.idle for own in self._writers))
        m.d.comb += self.strays.eq(any_of(nest.strays for nest in nests))
        m.d.sync += [settling.eq(self.start | settling & ~settled), busy.eq(settled | busy & ~self.done)]

    def _is_used(self, setting: Expr) -> Value:
        return any_of(runs for runs, duty in zip(self._runs, self._lane.duties) if setting in duty.work.bits)

    def _nests(self, summing: bool) -> list[NestCircuit]:
        m, lane, depth, found = self.m, self._lane, self._lane.depth(summing), []
        readers, writers = [Reader(m, depth) for _ in range(lane.readers(summing))], self._writers * (not summing)
        commons = Commons(m, self._settings, self._sums, Sharing(m), readers, writers, depth, self._addresses)
        for nest in lane.nests(summing):
            active = wire(
                m, "active", any_of(runs for runs, own in zip(self._runs, lane.duties) if nest in own.work.nests)
            )
            found.append(NestCircuit(nest, commons, active, self._begins & active))
        commons.sharing.close()
        self.ports += [reader.port for reader in readers]
        return found

    def _hand_over(self, summing: Sequence[NestCircuit], finishing: Sequence[NestCircuit]) -> None:
        """A block of sums is kept until its last result has left, while the next one is being made."""
        m, full, sharing = self.m, Signal(name="sums_kept"), Sharing(self.m)
        taking = [nest for nest in finishing if nest.nest.sums]
        frees = wire(m, "frees", any_of(nest.fires & nest.ends_block for nest in taking))
        m.d.sync += full.eq(any_of(nest.fires & nest.ends_block for nest in summing) | full & ~frees)
        m.d.comb += [nest.may_fire.eq(full if nest in taking else 1) for nest in finishing]
        changes: dict[Expr, tuple[Signal, Signal]] = {}
        for nest in summing:
            m.d.comb += nest.may_fire.eq(~nest.ends_block | ~full | frees)
            for total, value, counts in nest.totals:
                for register, when in (total.register, counts), (total.kept, nest.ends_block):
                    if register in self._sums.known:
                        fresh = Signal(name="changes"), Signal(self._sums.shape(register), name="next")
                        changing, after = changes.setdefault(register, fresh)
                        sharing.drive(changing, nest.active, nest.fires & when)
                        sharing.drive(after, nest.active, value)
        m.d.sync += [self._sums(own).eq(Mux(*change, self._sums(own))) for own, change in changes.items()]
        sharing.close()
