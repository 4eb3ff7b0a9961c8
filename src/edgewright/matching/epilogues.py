"""Setting a unit's tail so that it does a layer's epilogue: exactly, or as nearly as its own arithmetic allows.

Both are monotone, so they are equal if they change value at the same sums. That is tested, for every channel.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.primitives import PRIMITIVES
from edgewright.ir.scalar import Expr
from edgewright.matching.chains import Step
from edgewright.matching.refusal import Refused

MAX_ERROR = 2  # steps of the result, under the hardware's rounding
_FIRST_CHANNELS = 8
_NEAR = np.arange(-2, 3)
_TABLES = {"add": "biases", "mul": "multipliers", "shift": "shifts"}


@dataclass(frozen=True)
class Epilogue:
    """A function of a sum from `least` to `most`. Arrays have one row for each channel."""

    steps: Sequence[Step]
    operands: Sequence[Array | None]
    least: Array
    most: Array
    before: Array  # added to the sum first
    after: int = 0  # added last

    @staticmethod
    def of(steps: Sequence[Step], channels: Sequence[Expr], least: Array, most: Array, before: Expr) -> "Epilogue":
        operands = [None if step.operand is None else _rows(evaluate(step.operand, channels)) for step in steps]
        return Epilogue(steps, operands, _rows(least), _rows(most), _rows(evaluate(before, channels)))

    def first(self, count: int) -> "Epilogue":
        operands = [None if operand is None else operand[:count] for operand in self.operands]
        return Epilogue(self.steps, operands, self.least[:count], self.most[:count], self.before[:count], self.after)

    def __call__(self, sums: Array) -> Array:
        return _run(self.steps, self.operands, sums + self.before)[0] + self.after

    @property
    def line(self) -> tuple[Array, Array, Array]:
        """Before rounding and clamping it is `gain * sum + offset`, of which `zero` was added last."""
        gain, offset, zero = np.ones(self.least.shape), self.before.astype(float), np.zeros(self.least.shape)
        for step, operand in zip(self.steps, self.operands):
            if operand is not None and step.op == "add":
                offset, zero = offset + operand, zero + operand
            elif operand is not None and step.op in ("mul", "shift"):
                factor = operand if step.op == "mul" else 0.5**operand
                floored = 0.5 * (step.attr == "floor") * (operand > 0)
                gain, offset, zero = gain * factor, offset * factor - floored, zero * 0
        return gain, offset + self.after, zero + self.after


def _rows(values: Array) -> Array:
    return np.asarray(values).reshape(-1, 1)


def _run(steps: Sequence[Step], operands: Sequence[Array | None], values: Array) -> tuple[Array, Array]:
    """The results, and for each channel whether nothing wrapped."""
    sound = np.ones((len(values), 1), bool)
    for step, operand in zip(steps, operands):
        result = PRIMITIVES[step.op].value(step.attr, values, *([] if operand is None else [operand]))
        if step.op == "wrap":
            sound &= (result == values).all(axis=1, keepdims=True)
        values = result
    return values, sound


def is_uniform(step: Step) -> bool:
    return step.slot is None or not step.slot.free


class _Fitter:
    def __init__(self, tail: Sequence[Step], wanted: Epilogue, centre: Callable[[Epilogue], Array] | None) -> None:
        self.tail, self.wanted = tail, wanted
        self.ends = np.hstack([wanted.least, wanted.most])
        reached = wanted(self.ends)
        gain, offset, self.zero = wanted.line
        still = (reached[:, :1] == reached[:, 1:]) & bool(wanted.steps)
        self.gain, self.offset = np.where(still, 0, gain), np.where(still, reached[:, :1], offset)
        self.lo, self.hi = int(reached.min()), int(reached.max())
        # A rounded multiplier tilts the line. It is made to cross the true one where the sums are expected.
        middle = (reached.mean(axis=1, keepdims=True) - offset) / np.where(gain, gain, 1)
        self.centre = np.clip(middle, wanted.least, wanted.most) if centre is None else centre(wanted)
        self.settable = {n: step for n, step in enumerate(tail) if step.slot is not None}
        self.multiplier = next((n for n, step in self.settable.items() if step.op == "mul"), None)
        self.shifter = next((n for n, step in reversed(self.settable.items()) if step.op == "shift"), None)

    def _operands(self, bits: Array) -> list[Array | None]:
        tail, shape = self.tail, self.gain.shape
        values: list[Array | None] = [
            None if step.operand is None else np.full(shape, self._idle(step), np.int64) for step in tail
        ]
        if self.shifter is not None:
            values[self.shifter] = bits
        if self.multiplier is not None:
            values[self.multiplier] = _whole(self.gain / self._worth(values, 0))
        shifts = [(step, by) for step, by in zip(tail, values) if step.op == "shift" and by is not None]
        floors = (shifts[-1][0].attr == "floor") & (sum(by for _, by in shifts) > 0) if shifts else False
        fixed = sum(v * self._worth(values, n) for n, v in enumerate(values) if v is not None and tail[n].op == "add")
        left = self.offset + 0.5 * floors + (self.gain - self._worth(values, 0)) * self.centre - fixed
        adders = [n for n, step in self.settable.items() if step.op == "add"]
        scaling = [n for n, step in enumerate(tail) if step.op in ("mul", "shift")]
        late = [n for n in adders if scaling and n > scaling[-1]][:1]
        for n in late:
            values[n], left = _whole(self.zero), left - self.zero
        for n in [n for n in adders if n not in late] + late:
            worth = self._worth(values, n)
            added = _whole(np.divide(left, worth, out=np.zeros(shape), where=worth != 0))
            added = added if not is_uniform(tail[n]) or np.ptp(added) == 0 else added * 0
            values[n], left = values[n] + added, left - added * worth
        for n, step in self.settable.items():
            if step.op in ("min", "max") and n > max(scaling, default=-1):
                later = sum(v for m, v in enumerate(values) if m > n and v is not None and tail[m].op == "add")
                values[n] = np.full(shape, self.hi if step.op == "min" else self.lo) - later
        return values

    @staticmethod
    def _idle(step: Step) -> int:
        assert step.operand is not None
        if step.slot is None:
            return step.operand.lo
        return {"mul": 1, "min": step.span[1], "max": step.span[0]}.get(step.op, 0)

    def _worth(self, values: Sequence[Array | None], start: int) -> Array:
        """What one unit at step `start` comes to in the result."""
        worth = np.ones(self.gain.shape)
        for step, operand in zip(self.tail[start:], values[start:]):
            if operand is not None and step.op in ("mul", "shift"):
                worth = worth * (operand if step.op == "mul" else 0.5**operand)
        return worth

    def _sound(self, values: Sequence[Array | None]) -> Array:
        sound = _run(self.tail, values, self.ends)[1]
        for n, step in self.settable.items():
            value = values[n]
            assert value is not None
            sound &= (step.span[0] <= value) & (value <= step.span[1]) & (not is_uniform(step) or np.ptp(value) == 0)
        return sound

    def best(self) -> list[Array | None]:
        """The longest shift, and so the finest multiplier, with which nothing overflows."""
        bits = np.zeros(self.gain.shape, np.int64)
        if self.shifter is not None and self.multiplier is None:
            bits = np.clip(_whole(-np.log2(np.maximum(self.gain, 2.0**-31))), 0, 31)
        elif self.shifter is not None and len(self.wanted.steps):
            shifter = self.tail[self.shifter]
            settled = np.zeros(bits.shape, bool)
            for trial in range(min(shifter.span[1], 62), -1, -1):
                sound = self._sound(self._operands(np.full_like(bits, trial)))
                sound &= sound.all() or not is_uniform(shifter)
                bits, settled = np.where(settled, bits, trial), settled | sound
                if settled.all():
                    break
        values = self._operands(bits)
        if not self._sound(values).all():
            raise Refused(self._misfit(values))
        return values

    def _misfit(self, values: Sequence[Array | None]) -> str:
        for n, step in self.settable.items():
            value, slot = values[n], step.slot
            assert value is not None and slot is not None
            holder = (
                f"its field {slot.attr[0]}" if slot.op == "var" else f"its table of {_TABLES.get(step.op, 'limits')}"
            )
            if (beyond := value[(value < step.span[0]) | (value > step.span[1])]).size:
                return f"{holder} holds {step.span[0]:,} to {step.span[1]:,}, and the layer needs {beyond[0]:,}"
            if is_uniform(step) and np.ptp(value):
                return f"{holder} is one for all channels, and the layer needs one for each"
        return "the layer's scaled sums would overflow its own arithmetic"


def _whole(values: Array) -> Array:
    return np.asarray(np.clip(np.rint(values), -(2.0**40), 2.0**40), np.int64)


def fit(
    tail: Sequence[Step], wanted: Epilogue, exact: bool, centre: Callable[[Epilogue], Array] | None = None
) -> dict[int, Array]:
    """The value of each settable step of `tail`, by its position, for each channel."""
    if exact and wanted.steps and len(wanted.least) > _FIRST_CHANNELS:
        fit(tail, wanted.first(_FIRST_CHANNELS), exact)  # most tails differ at once
    fitter = _Fitter(tail, wanted, centre)
    if (fitter.gain < 0).any():
        raise Refused("the layer's scale is negative")
    values = fitter.best()
    levels = np.arange(fitter.lo + 1, fitter.hi + 1) if wanted.steps else np.zeros(0)
    for tried in [levels[::16], levels] if exact else [levels[::16]]:
        steps = _whole((tried - 0.5 - fitter.offset) / np.where(fitter.gain, fitter.gain, 1))
        around = np.clip((steps[..., None] + _NEAR).reshape(len(steps), -1), wanted.least, wanted.most)
        sums = np.hstack([around, fitter.ends, np.clip(_NEAR, wanted.least, wanted.most)])
        meant = wanted(sums)
        error = int(np.abs(_run(tail, values, sums)[0] - meant).max())
        if error > MAX_ERROR * (not exact):
            remedy = ", which the rounding 'hardware' accepts" * (error <= MAX_ERROR)
            raise Refused(f"its own scaling differs from the model's by up to {error:,} step(s){remedy}", error)
        if exact and not _brackets(meant[:, : around.shape[1]], around, tried, wanted):
            raise Refused("its own scaling cannot be shown to equal the model's")
    return {n: value for n, value in enumerate(values) if n in fitter.settable and value is not None}


def _brackets(results: Array, sums: Array, levels: Array, wanted: Epilogue) -> bool:
    """Whether the sums that were tried hold, for each level, the place where the result first reaches it."""
    shape = len(sums), len(levels), len(_NEAR)
    results, ends = results.reshape(shape), wanted(np.hstack([wanted.least, wanted.most]))
    never = (levels <= ends[:, :1]) | (levels > ends[:, 1:])
    return bool((never | ((results[..., 0] < levels) & (levels <= results[..., -1]))).all())
