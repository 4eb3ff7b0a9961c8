"""What each of a fabric's operations is good for, told by its values and not by its name."""

import itertools
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from edgewright.describe.fabric import OPERANDS, Fabric
from edgewright.ir.elements import Array, i32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import axis
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import substitute

_EDGES = (0, 1, -1, 2, 31, 127, -128, 255, 1 << 15, -(1 << 15), i32.hi, i32.lo)
_RANDOM = 2048


def _dot(signed: bool) -> Callable[..., Any]:
    def parts(word: Array, kind: str) -> Array:
        return word.astype("<i4").view(kind).reshape(-1, 4).astype(np.int64)

    return lambda total, x, w: total + (parts(x, "i1" if signed else "u1") * parts(w, "i1")).sum(axis=1)


# Shifts are compared only for amounts from 0 to 31.
_MEANINGS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "high": lambda a, b: a * b >> 32,
    "shl": lambda a, n: a << n,
    "shift": lambda a, n: a >> n,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "min": lambda a, b: np.minimum(a, b),
    "max": lambda a, b: np.maximum(a, b),
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "eq": lambda a, b: a == b,
    "where": lambda condition, a, b: np.where(condition, a, b),
    "mac": lambda total, a, b: total + a * b,
    "dot i8": _dot(signed=True),
    "dot u8": _dot(signed=False),
}


class Use(NamedTuple):
    """Our nth operand is the operation's `places[n]`."""

    number: int
    places: tuple[int, ...]


def _trials(count: int, shifts: bool) -> list[Array]:
    random = np.random.default_rng(0)
    drawn = random.integers(i32.lo, i32.hi, (count, _RANDOM), endpoint=True) >> random.integers(0, 32, (count, _RANDOM))
    columns = np.hstack([np.array(list(itertools.product(_EDGES, repeat=count))).T, drawn])
    return [column & 31 if shifts and number else column for number, column in enumerate(columns)]


@lru_cache(16)
def uses_of(fabric: Fabric) -> dict[str, Use]:
    found: dict[str, Use] = {}
    for (name, meaning), (number, operation) in itertools.product(_MEANINGS.items(), enumerate(fabric.operations)):
        if name in found or operation.operands != meaning.__code__.co_argcount:
            continue
        columns = _trials(operation.operands, name in ("shl", "shift"))
        wanted, trial = np.asarray(meaning(*columns)).astype(np.int32), axis("trial", len(columns[0]))
        for places in itertools.permutations(range(operation.operands)):
            given = {OPERANDS[at]: Tensor.holding("trials", column, i32)[trial] for at, column in zip(places, columns)}
            if np.array_equal(evaluate(substitute(operation.meaning, given), [trial]), wanted):
                found.setdefault(name, Use(number, places))
    return found


def unused_operations(fabric: Fabric) -> list[str]:
    used = {use.number for use in uses_of(fabric).values()}
    return [operation.name for number, operation in enumerate(fabric.operations) if number not in used]
