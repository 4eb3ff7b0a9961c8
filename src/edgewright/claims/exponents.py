"""Choosing the fields that scale a command's formats, so that its operands lose least."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from edgewright.claims.sizing import Claim
from edgewright.describe.tracing import Layout
from edgewright.ir.elements import Array, f32
from edgewright.ir.evaluate import evaluate, run
from edgewright.ir.scalar import Expr, axis, const
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import substitute
from edgewright.matching.roles import fields_in

Samples = Callable[[Array], Sequence[Array]]  # the values of some elements in each calibration sample
_MOST_VALUES, _MOST_SETTINGS = 1 << 14, 64


def encoded(view: Layout, values: Array, fields: Mapping[Expr, Expr]) -> Array:
    if view.coding is None:
        return values.astype(view.element.dtype)
    cell = axis("cell", values.size)
    code = view.coding.encode(Tensor.holding("values", values.ravel(), f32)[cell], substitute(view.exponent, fields))
    return evaluate(code, [cell]).astype(view.element.dtype)


def seen_in(claim: Claim, samples: Samples) -> dict[str, Array]:
    """All that each view holds, when the command's ideal side is run on the samples."""
    sized, found = claim.sized, {view: [values] for view, values in claim.constants.items()}
    given = {**claim.inputs, **{view: numbers for view, (numbers, _, _) in claim.states.items()}}
    tensors = sized.tensors(actual=False)
    body = sized.body(tensors)
    for values in zip(*map(samples, given.values())):
        memory = {
            name: np.zeros(tensor.shape, tensor.element.dtype) for name, tensor in tensors.items()
        } | claim.constants
        for view, own in zip(given, values):
            memory[view][claim.states[view][1] if view in claim.states else slice(None)] = own
        run(body, memory)
        for view in memory.keys() - claim.constants:
            found.setdefault(view, []).append(memory[view])
    return {view: np.concatenate(parts) for view, parts in found.items()}


def _losses(view: Layout, values: Array, knob: Expr, settings: Array, fields: Mapping[Expr, Expr]) -> Array:
    """For each setting, the squared error as a share of the squared values."""
    assert view.coding is not None
    values = values[np.isfinite(values) & (values != 0) & (np.abs(values) < 1e20)]
    if not values.size:
        return np.zeros(len(settings))
    values = np.sort(values)[np.linspace(0, values.size - 1, min(values.size, _MOST_VALUES)).astype(int)]
    setting, cell = axis("setting", len(settings)), axis("cell", values.size)
    exponent = substitute(view.exponent, {**fields, knob: Tensor.holding("settings", settings)[setting]})
    ideal = Tensor.holding("values", values, f32)[cell]
    rounded = evaluate(view.coding.decode(view.coding.encode(ideal, exponent), exponent), [setting, cell])
    return np.asarray(np.square(rounded - values.astype(float)).sum(axis=1) / np.square(values.astype(float)).sum())


def exponents(claim: Claim, seen: Mapping[str, Array], fixed: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
    """All of its fields. Of settings that lose alike, the one with the most room above is taken."""
    fields, views = {**claim.sized.fields, **fixed}, claim.job.views
    knobs = {knob: None for view in views.values() for knob in fields_in(view.exponent) if knob not in fixed}
    users = {knob: [name for name, view in views.items() if knob in fields_in(view.exponent)] for knob in knobs}
    for knob, names in users.items():
        settings = np.unique(np.linspace(knob.lo, knob.hi, _MOST_SETTINGS).round().astype(int))
        losses = sum(
            (_losses(views[n], seen.get(n, np.zeros(1)), knob, settings, fields) for n in names),
            np.zeros(len(settings)),
        )
        near = settings[losses <= losses.min() * 1.05]
        rising = (
            substitute(views[names[0]].exponent, {**fields, knob: const(knob.hi)}).lo
            >= substitute(views[names[0]].exponent, {**fields, knob: const(knob.lo)}).lo
        )
        fields[knob] = const(near[-1] if rising else near[0]) if losses.any() else const((knob.lo + knob.hi + 1) // 2)
    return fields
