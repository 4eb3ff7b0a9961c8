"""Seeded faults in what the compiler emits, and what `verify` and an outside runtime each make of them."""

import random
import re
from dataclasses import dataclass, replace

import numpy as np

import edgewright as ew
from edgewright.codegen.drivers import job_of
from edgewright.compiler import job_for
from edgewright.errors import SimulationError
from edgewright.ir.kernel import kernels, map_kernels
from edgewright.ir.layers import layers
from edgewright.ir.loops import Await, If, Launch, map_code, statements
from edgewright.ir.scalar import ZERO
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import reads, rewrite
from edgewright.program import Program
from edgewright.proofs.grading import Grader
from edgewright.proofs.subject import Subject
from support.networks import convolutions, reference

NETWORK = convolutions((1, 9, 9, 16), (32, 3, 1), (None, 3, 2), (16, 1, 1))
_FIELDS = {"a stride": r".*(row|pixel|pitch)|s[hw]|[axw][01]", "a pad value": r"fill|top|left", "any field": r".*"}
_TABLES = {"a shift": "shift", "a multiplier's last bits": "multiplier"}
KINDS = (*_FIELDS, *_TABLES, "a dropped await", "swapped fields")
_SAMPLES = 12
_CHIPS = {"dimc": KINDS, "pulp-ne16": KINDS, "vsa": KINDS, "fibha": KINDS, "tiled": KINDS}
_CHIPS |= {"cgra": KINDS[2:], "cv32e40p": tuple(_TABLES)}
CAMPAIGN = [(chip, kind, seed) for seed in range(5) for chip, kinds in _CHIPS.items() for kind in kinds][:200]


class NoPlace(Exception):
    """The program has nothing that this kind of fault could be in."""


def _one(rng, options):
    if not (options := list(options)):
        raise NoPlace
    return rng.choice(options)


def _in_a_table(module, kind, rng):
    found = ((layer, access.attr) for layer in layers(module) for k in kernels(layer.body) for access in reads(k.value))
    layer, old = _one(rng, ((layer, tensor) for layer, tensor in found if tensor.name == _TABLES[kind]))
    values = old.values.astype(np.int64)
    values.flat[rng.randrange(values.size)] += rng.choice([-1, 1]) * (
        1 if kind == "a shift" else 1 << rng.randrange(14)
    )
    new = Tensor.holding(old.name, values)

    def swapped(expr):
        return (
            read(new, index_of(expr), guard_of(expr), outside_of(expr))
            if expr.op == "read" and expr.attr == old
            else expr
        )

    layer.body = map_kernels(layer.body, lambda k: [k.mapped(lambda root: rewrite(root, after=swapped))])


def _in_a_driver(module, chip, kind, rng):
    found = [(layer, statement) for layer in layers(module) for statement in statements(layer.body)]
    if kind == "a dropped await":
        layer, old = _one(rng, (pair for pair in found if isinstance(pair[1], Await)))
        new = If(ZERO, (), ())
    else:
        launches = ((layer, s, [*job_of(s, chip).fields]) for layer, s in found if isinstance(s, Launch))
        places = (
            (layer, s, n)
            for layer, s, names in launches
            for n, name in enumerate(names)
            if re.fullmatch(_FIELDS.get(kind, ".*"), name)
        )
        layer, old, number = _one(rng, places)
        fields = list(old.fields)
        if kind == "swapped fields":
            other = _one(rng, (n for n, value in enumerate(fields) if value is not fields[number]))
            fields[number], fields[other] = fields[other], fields[number]
        else:
            fields[number] += rng.choice([1, 4] if fields[number].lo <= 0 else [-1, 1, 4])
        new = replace(old, fields=tuple(fields))
    layer.body = map_code(layer.body, lambda statement: new if statement is old else statement)


@dataclass(frozen=True)
class Outcome:
    changes: bool  # whether it traps, or differs from the outside runtime on random input
    findings: list

    @property
    def refuted(self):
        return [finding for finding in self.findings if finding.grade == "refuted"]


def seeded(path, target, kind, seed):
    """`path` holds NETWORK."""
    rng, chip, names, missing = random.Random(f"{target} {kind} {seed}"), ew.target(target), ew.passes(target), []

    def fault(module):
        try:
            _in_a_table(module, kind, rng) if kind in _TABLES else _in_a_driver(module, chip, kind, rng)
        except NoPlace:
            missing.append(kind)

    names.insert(names.index("ranges" if kind in _TABLES else "allocate") + 1, fault)
    subject = Subject.of(job_for(path, chip, passes=names)[0], lambda _: None)
    if missing:
        raise NoPlace
    program, findings = Program(subject.artifact, chip), Grader(subject, 20).findings(lambda _: None)
    try:
        samples = (reference(NETWORK, seed) for seed in range(_SAMPLES))
        changes = any((program.run(*inputs)[0] != wanted[0]).any() for inputs, wanted in samples)
    except SimulationError:
        changes = True
    return Outcome(changes, findings)
