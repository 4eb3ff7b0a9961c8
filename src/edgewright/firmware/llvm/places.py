"""What a pointer may point into, and the values that an integer can have whichever way the branches go."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from edgewright.firmware.llvm.syntax import Function, Instruction, Typed, number_in
from edgewright.firmware.llvm.types import Layouts, bits_of

ANYWHERE, FAR = "anywhere", 1 << 32
_DEEPEST = 16  # operations that are looked through for a range
Range = tuple[int, int]


class Place(NamedTuple):
    """A parameter, a global, an alloca or ANYWHERE; and the least and greatest offset in it."""

    root: str
    low: int
    high: int


def steps_of(layouts: Layouts, address: Instruction) -> Iterator[tuple[Typed, int, int | None]]:
    """Each index, the bytes of one step of it, and the length of its array. A field is its offset, in steps of one."""
    kind, (_, first, *others) = address.type, address.operands
    yield first, layouts.size(kind), None
    for index in others:
        if array := layouts.element(kind):
            kind = array[1]
            yield index, layouts.size(kind), array[0] or None
        else:
            offset, kind = layouts.fields(kind)[int(index.value)]
            yield Typed("i32", str(offset)), 1, None


def constant_address(value: str) -> Instruction | None:
    return Instruction(None, value.replace("(", "", 1)[:-1]) if value.startswith("getelementptr") else None


class Places:
    """With `trusting`, an index keeps inside its array, as it does unless a branch is mispredicted."""

    def __init__(self, function: Function, sizes: Mapping[str, int], trusting: bool) -> None:
        self._function, self._sizes, self._trusting = function, sizes, trusting
        self.made = {own.name: own for own in function if own.name}
        self.bytes_of = function.layouts.size
        self.range_of = functools.cache(self._range_of)
        self._found: dict[str, frozenset[Place]] = {}

    def size(self, root: str) -> int | None:
        if root in self.made:
            counts = [number_in(count.value) for count in self.made[root].operands] or [1]
            return counts[0] and counts[0] * self._function.layouts.size(self.made[root].type)
        declared = self._function.declared(root)
        return self._function.layouts.size(declared[1]) or None if declared else self._sizes.get(root[1:])

    def _range_of(self, operand: Typed, depth: int = 0) -> Range:
        """As a signed number."""
        bits, own = bits_of(operand.type) or 32, self.made.get(operand.value)
        whole = -(1 << bits - 1), (1 << bits - 1) - 1
        if (number := number_in(operand.value)) is not None:
            return number, number
        if own is None or own.op in ("phi", "load", "call", "icmp") or not own.operands or depth > _DEEPEST:
            return whole
        ranges = [self.range_of(part, depth + 1) for part in own.operands]
        (a, b), given = (ranges[0], ranges[-1]), bits_of(own.operands[0].type) or 32
        unsigned = a if a[0] >= 0 else (0, (1 << given) - 1)
        filled = (0, (1 << (a[1] | b[1]).bit_length()) - 1) if min(a[0], b[0]) >= 0 else whole
        rules: dict[str, Callable[[], Range]] = {
            "zext": lambda: unsigned, "sext": lambda: a, "trunc": lambda: a, "freeze": lambda: a,
            "and": lambda: (0, min((own[1] for own in ranges if own[0] >= 0), default=FAR << 32)),
            "urem": lambda: (0, b[1] - 1) if b[0] > 0 else whole, "add": lambda: (a[0] + b[0], a[1] + b[1]),
            "lshr": lambda: (0, unsigned[1] >> max(b[0], 0)),
            "ashr": lambda: (min(a[0], 0), max(a[1], 0) >> max(b[0], 0)),
            "shl": lambda: (0, a[1] << b[1]) if min(a[0], b[0]) >= 0 and b[1] < bits else whole,
            "mul": lambda: (a[0] * b[0], a[1] * b[1]) if min(a[0], b[0]) >= 0 else whole,
            "select": lambda: (min(ranges[1][0], b[0]), max(ranges[1][1], b[1])),
            "or": lambda: filled, "xor": lambda: filled,
        }  # fmt: skip
        low, high = rules.get(own.op, lambda: whole)()
        return (low, high) if whole[0] <= low and high <= whole[1] else whole

    def of(self, pointer: str) -> frozenset[Place]:
        if pointer not in self._found:
            self._found[pointer] = self._of(pointer, frozenset())
        return self._found[pointer]

    def _of(self, pointer: str, passed: frozenset[str]) -> frozenset[Place]:
        own = self.made.get(pointer) or constant_address(pointer)
        if pointer in passed:
            return frozenset()
        if own is None or own.op == "alloca":
            return frozenset([Place(pointer if pointer[0] in "%@" else ANYWHERE, 0, 0)])
        if own.op in ("phi", "select", "freeze"):
            found = {
                place
                for part in own.operands[own.op == "select" :]
                for place in self._of(part.value, passed | {pointer})
            }
            return frozenset(
                Place(place.root, -FAR, FAR) if own.op == "phi" and self._moves(own) else place for place in found
            )
        if own.op != "getelementptr":
            return frozenset([Place(ANYWHERE, -FAR, FAR)])
        low = high = 0
        steps = list(steps_of(self._function.layouts, own))
        for number, (index, step, count) in enumerate(steps, 1):
            least, most = self.range_of(index)
            if self._trusting and count and least < most:
                may_pass_the_end = bool(passed) and number == len(steps)  # as it is not itself accessed
                least, most = max(least, 0), min(most, count - 1 + may_pass_the_end)
            low, high = low + least * step, high + most * step
        return frozenset(
            Place(root, a + low, b + high) for root, a, b in self._of(own.operands[0].value, passed | {pointer})
        )

    def _moves(self, phi: Instruction) -> bool:
        return any(self.made[part.value].op != "alloca" for part in phi.operands if part.value in self.made)
