"""How often a program calls each of its functions, and with what, as far as its source shows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from edgewright.firmware.llvm.modules import Module
from edgewright.firmware.offloading.designs import Call, Contexts
from edgewright.firmware.offloading.frequencies import PATIENT
from edgewright.firmware.offloading.spans import Spans


@dataclass
class Use:
    calls: float = 0
    callees: set[str] = field(default_factory=set)  # and theirs
    commonest: tuple[float, Call] = (0, Call())


def uses(module: Module, given: Call, calls: Mapping[str, float]) -> dict[str, Use]:
    """Each function that no other calls is taken to run once. `given` and `calls` win over what the source shows."""
    contexts, found = Contexts(module), {name: Use(commonest=(0, given)) for name in module.definitions}
    direct = {name: {own.callee for own in function} & found.keys() for name, function in module.functions()}
    for name, use in found.items():
        waiting = [name]
        while waiting:
            waiting += (new := {own for own in direct[waiting.pop()] if own} - use.callees)
            use.callees |= new
    weights = {name: defaultdict[Spans, float](float) for name in found}
    done: set[str] = set()
    for name in sorted(found, key=lambda own: -len(found[own].callees | {own})):  # callers come first
        function, use = module.function(name), found[name]
        done.add(name)
        if not weights[name]:
            weights[name][contexts.spans(name, given.arguments(function))] = 1
        scale = calls[name[1:]] / (sum(weights[name].values()) or 1) if name[1:] in calls else 1
        for spans, weight in ((spans, scale * share) for spans, share in weights[name].items()):
            use.calls += weight
            use.commonest = max(use.commonest, (weight, _call(module, name, spans, given)), key=lambda own: own[0])
            runs = contexts.own_runs(name, spans, PATIENT)
            for block, callee, inner in contexts.calls(name, spans):
                if callee not in done and runs.get(block):
                    weights[callee][inner] += weight * runs[block]
    return found


def _call(module: Module, name: str, spans: Spans, given: Call) -> Call:
    known = ((value[1:], spans.of(value)) for kind, value in module.function(name).parameters if kind[0] == "i")
    values = {own: round((span.low + span.high) / 2) for own, span in known if span.is_bounded}
    return Call({**values, **given.values}, given.sizes)
