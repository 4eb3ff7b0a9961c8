"""Each layer's grade: from its proof where there is one, and from runs of the program in any case."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from xdsl.ir import SSAValue

from edgewright.analysis.places import places_in
from edgewright.codegen.drivers import job_of
from edgewright.inputs import random_sample
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import has_control_flow
from edgewright.ir.layers import LayerOp, layers
from edgewright.ir.loops import Code, Launch, Task, buffers, statements
from edgewright.proofs import trials
from edgewright.proofs.equalities import Equality
from edgewright.proofs.executing import Executor, Miscounted
from edgewright.proofs.layout import Layout, Written
from edgewright.proofs.liveness import overwriting
from edgewright.proofs.probing import Command, Probe, Visit
from edgewright.proofs.results import Counterexample, Finding, Grade
from edgewright.proofs.subject import MOST_TERMS, Layer, Subject
from edgewright.proofs.wiring import miswirings
from edgewright.races.checking import races_in
from edgewright.symbolic.engine import Beyond, Engine, Stopped

Verdict = tuple[Grade, str, Counterexample | None]
_DOUBTS = {
    "unknown": "its proof ran out of time: a longer --timeout may close it",
    "vacuous": "its assumptions contradict each other, so nothing follows from them",
    "fails": "the solver's counterexample did not go wrong when it was run, so it rests on bytes that nothing wrote",
}


class Grader:
    def __init__(self, subject: Subject, seconds: float) -> None:
        self._subject, self._seconds, self._probe, self._layout = subject, seconds, Probe(subject), Layout(subject)
        self._executor, chance = Executor(subject, self._layout), np.random.default_rng(0)
        self._samples = [[random_sample(info, chance) for info in subject.artifact.inputs] for _ in range(2)]
        self._calls = [self._probe.call(sample) for sample in self._samples]
        self._booted = list(self._probe.boot)
        self._written: dict[LayerOp, Written] = {}
        self._in_range: set[SSAValue] = set()  # the results that are shown to lie where the compiler says
        self._has_refuted = False

    def _boot(self) -> None:
        engine = Engine()
        with contextlib.suppress(Stopped, Beyond):  # the layers that need its weights then find unknown bytes
            for job, fields in self._booted:
                self._executor.command(engine, job, fields)
        self._layout.finish_layer()

    def _refutation(self, layer: Layer, candidates: Sequence[Sequence[Array]] = ()) -> Verdict | None:
        for given in candidates or trials.inputs_to_try(layer):
            visit = self._probe.replay(self._samples[0], layer, given)
            if visit and (fault := trials.fault_in(layer, visit)):
                return "refuted", *fault
        return None

    def _equality(self, layer: Layer, heard: Sequence[Command] | None) -> Verdict:
        equality = Equality.of(layer, self._layout, self._executor, heard, self._seconds)
        verdict, example, solved = "holds", list[Array](), 0
        if equality.unsettled.size:
            if refuted := self._refutation(layer):
                return refuted
            verdict, example, solved = equality.solved(self._seconds)
        if verdict != "holds":
            return (example and self._refutation(layer, [example])) or ("unknown", _DOUBTS[verdict], None)
        if port := next((p for p in layer.inputs if p.is_narrowed and p.value not in self._in_range), None):
            return "bounded", f"this is for an input from {port.range[0]} to {port.range[1]}, which is not shown", None
        self._in_range |= {layer.result.value} if equality.keeps_range else set()
        if heard is None and any(_launches(layer.code.body)):
            return "bounded", "no trial reached it, so this is of the driver's commands before they are encoded", None
        closed = f"{equality.engine.splits:,} question(s) closed by splitting ranges, and {solved:,} by the solver"
        return "proved", f"{equality.wanted.size:,} results; {closed}", None

    def _attempt(self, layer: Layer, visits: Sequence[Visit]) -> Verdict:
        """Raises `Beyond`, if no proof applies."""
        heard = visits[0].commands if visits else None
        if layer.sums_floats:
            raise Beyond("sums of floats, whose order is free")
        if layer.terms > MOST_TERMS:
            raise Beyond(f"more than {MOST_TERMS:,} terms")
        try:
            if any(other != heard for visit in visits for other in (visit.commands, *visit.later)):
                raise Miscounted
            return self._equality(layer, heard)
        except Miscounted:
            doubt = "its units get other commands than its driver has, or not the same each time"
        except Stopped as stop:
            if not stop.is_fault:
                raise Beyond(stop.what) from None
            doubt = f"the proof found it {stop.what}" if stop.subject else f"the proof met {stop.what}"
        return self._refutation(layer) or ("unknown", f"{doubt}, though no trial went wrong", None)

    def _verdict(self, layer: Layer, visits: Sequence[Visit]) -> Verdict:
        code = layer.code
        inexact = code.fact("own_rounding", False)
        self._in_range |= {layer.result.value} if layer.has_range_by_types and not inexact else set()
        for visit in visits:
            if (visit.result is None or not inexact) and (fault := trials.fault_in(layer, visit)):
                return "refuted", *fault
        if inexact:
            measured = visits and not code.fact("command", None)
            error = trials.error_of(layer, visits) if measured else "`check` gives its error"
            return "approximate", f"its unit has arithmetic of its own: {error}", None
        if any(job_of(launch, self._subject.chip).function for launch in _launches(code.body)):
            return (
                "trusted",
                "it calls hand-written C" + ", and agrees with the evaluator on random input" * bool(visits),
                None,
            )
        try:
            return self._attempt(layer, visits)
        except Beyond as beyond:
            if not visits:
                return "unknown", f"no proof covers {beyond}, and no trial reached it", None
            return "tested", f"no proof covers {beyond}; it agrees with the evaluator on random input", None

    def _passed_over(self, code: LayerOp, heard: Sequence[Command] | None) -> Written:
        """A layer with no proof is taken to write its own buffers. What it fetches for the next one is followed."""
        places, sizes = places_in(code, self._subject.callers), {t.name: t.nbytes for t in buffers(code.body)}
        names = (sizes.keys() & places.keys()) - set(map(nn.input_name, range(len(code.inputs))))
        own = [self._layout.buffer(places[name], sizes[name]) for name in names]
        for region, start, size in own:
            region.forget(start, start + size)
        with contextlib.suppress(Stopped, Beyond, Miscounted):
            self._executor.run(Engine(), code, heard, copies=True)
        written = self._layout.finish_layer()
        for region, start, size in own:
            written[region] = np.vstack([written.get(region, np.zeros((0, 2), int)), [[start, start + size]]])
        return written

    def _graded(self, number: int, code: LayerOp) -> Verdict:
        layer, visits = self._subject.layers[number], [c.visits[number] for c in self._calls if number in c.visits]
        verdict: Verdict = "unknown", "it stands for no layer of the model, or has other operands", None
        verdict = self._verdict(layer, visits) if layer else verdict
        self._written[code] = self._layout.finish_layer()
        if verdict[0] not in ("proved", "bounded"):
            self._written[code] = self._passed_over(code, visits[0].commands if visits else None)
        elif memory := next(self._layout.strays(self._written[code]), None):
            example = self._witness or Counterexample("model", self._samples[0], None, None)
            return "refuted", f"on any input it writes bytes of {memory} that are not the model's", example
        return verdict

    @cached_property
    def _witness(self) -> Counterexample | None:
        """Calls of the whole program, from a reset, on which an output is wrong."""
        if any(layer and layer.code.fact("own_rounding", False) for layer in self._subject.layers):
            return None
        return trials.fault_of_model(self._subject, self._probe)

    def _shown(self, finding: Finding, fault: str) -> Finding:
        if self._witness is None:
            return replace(finding, grade="unknown", reason=f"{fault}, though no trial went wrong")
        return replace(finding, grade="refuted", reason=fault, counterexample=self._witness)

    def wiring(self) -> Finding:
        """Where integers alone make the outputs, whole calls must agree with the evaluator too."""
        found = Finding("The wiring", "proved", "Each layer, output, state and branch gets what the model gives it.")
        exact = all(layer and not layer.sums_floats for layer in self._subject.layers)
        if fault := next(miswirings(self._subject), None):
            return self._shown(found, fault)
        if exact and not self._has_refuted and self._witness:
            return self._shown(found, "a whole call gives a wrong output, though each layer alone passed")
        return found

    def findings(self, progress: Callable[[str], object]) -> list[Finding]:
        subject, found = self._subject, dict[LayerOp, Finding]()
        self._boot()
        for number, (code, info) in enumerate(zip(layers(subject.module), subject.artifact.layers)):
            progress(f"proving layer {number + 1} of {len(subject.layers)}")
            if has_control_flow(subject.module) and not _follows_on(code, next(reversed(found), None)):
                self._layout.forget_buffers()
            grade, reason, example = self._graded(number, code)
            found[code] = Finding(info.name, grade, reason, info.unit, info.macs, example)
        faults = overwriting(subject, self._layout, self._written)
        faults |= {code: f"it has a race: {race}" for code, race in races_in(subject.module, subject.chip)}
        for code, reason in faults.items():
            found[code] = found[code] if found[code].grade == "refuted" else self._shown(found[code], reason)
        self._has_refuted = any(finding.grade == "refuted" for finding in found.values())
        return list(found.values())


def _launches(body: Sequence[Code]) -> Iterator[Launch]:
    for statement in statements(body):
        if isinstance(statement, Launch | Task):
            yield from [statement] if isinstance(statement, Launch) else _launches(statement.body)


def _follows_on(layer: LayerOp, before: LayerOp | None) -> bool:
    """Whether it always runs straight after that one."""
    op = layer.prev_op
    while op is not None and op is not before and not op.regions:
        op = op.prev_op
    return op is not None and op is before
