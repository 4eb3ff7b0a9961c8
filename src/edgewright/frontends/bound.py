"""A model with what the user has decided about it: fixed inputs, outputs that are fed back, and custom operators."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from edgewright.errors import InputError, ModelError
from edgewright.frontends.source import NOTHING, Declared, Given, Offered, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class BoundSource(Source):
    model: Source = field(compare=False)
    given: Given = field(compare=False, repr=False)
    feedback: Mapping[str, str] = field(compare=False)  # from outputs to inputs

    def inputs(self) -> Declared:
        return self.model.inputs()

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.feedback import feed_back
        from edgewright.ir.forms import require_operators
        from edgewright.ir.graph import module_fact, record

        merged = Given({**self.given.constants, **given.constants}, {**self.given.operators, **given.operators})
        try:
            module = self.model.graph(shapes, merged)
        except ModelError as problem:
            if "operators=" in str(problem):  # a misspelt key may be the cause
                problem.args = ("\n".join([str(problem), *_unused(merged)]),)
            raise
        record(module, notes=[*module_fact(module, "notes", ()), *_unused(merged)])
        if self.feedback:
            feed_back(require_operators(module, "state"), self.feedback)
        return module


def _unused(given: Given) -> list[str]:
    keys = ", ".join(
        repr(key) for key, f in given.operators.items() if key not in given.used and not isinstance(f, Offered)
    )
    return [f"no node used {keys} of operators=: check the spelling, or leave it out"] if keys else []


def bound(model: Source, constants: object = None, state: object = None, operators: object = None) -> Source:
    """The arguments are as the user gave them."""
    arrays = {}
    for name, value in _by_name(constants, "constants maps inputs' names to arrays, as in {'sr': 16000}").items():
        try:
            arrays[name] = np.array(value)
        except (ValueError, TypeError):
            arrays[name] = np.array(None)
        if arrays[name].dtype.kind not in "biuf":
            raise InputError(f"the constant for {name!r} must be a number or an array of numbers")
    feedback = _by_name(state, wanted := "state maps outputs' names to inputs' names, as in {'h_out': 'h_in'}")
    if not all(isinstance(name, str) for name in feedback.values()):
        raise InputError(f"{wanted}; not {state!r}")
    functions = _by_name(operators, wanted := "operators maps operators' names to Python functions")
    if not all(map(callable, functions.values())):
        raise InputError(f"{wanted}; not {operators!r}")
    if not (arrays or feedback or functions):
        return model
    files = model.weight_files
    fixed = sorted((name, array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items())
    # Nothing tells all that a Python function depends on, so a build that uses one is never reused.
    facts = model.digest, fixed, sorted(feedback.items()), functions and uuid.uuid4()
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()
    if isinstance(model, BoundSource):
        arrays, functions = {**model.given.constants, **arrays}, {**model.given.operators, **functions}
        feedback, model = {**model.feedback, **feedback}, model.model
    return BoundSource(model.name, digest, model, Given(arrays, functions), feedback, weight_files=files)


def _by_name(given: object, wanted: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(f"{wanted}; not {given!r}")
    return dict(given)
