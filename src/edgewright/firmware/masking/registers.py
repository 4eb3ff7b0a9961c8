"""Steps on shares as RISC-V instructions, with registers of our own choosing, since a C compiler's would mix shares.

Overwriting a value shows how it differs from the next. So a register is cleared first, unless both values come from one
share alone; and a word of the scratch area only ever holds one share's values, or is cleared likewise.
"""

from collections import defaultdict
from collections.abc import Mapping

from edgewright.firmware.masking.sharing import CROSS, Shared, Step
from edgewright.ir.elements import signed

WORKING = (*(f"t{n}" for n in range(6)), *(f"s{n}" for n in range(1, 12)))
SPARE = "t6"  # for constants and far addresses
RANDOM, SCRATCH = "ew_random", "ew_scratch"
_SIZES, _NEAR = {1: "b", 2: "h", 4: "w"}, range(-2048, 2048)


class Assembler:
    """`bases` has the register that points to each array, and `lengths` the bytes of one share of it."""

    def __init__(self, shared: Shared, bases: Mapping[str, str], lengths: Mapping[str, int]) -> None:
        self._steps, self._bases, self._lengths = shared.steps, bases, lengths
        self.lines: list[str] = [f"li {register}, 0" for register in WORKING]
        self._uses: dict[int, list[int]] = defaultdict(list)  # the last first
        for number, step in reversed(list(enumerate(shared.steps))):
            for operand in dict.fromkeys(step.operands):
                self._uses[operand].append(number)
        self._held: dict[int, str] = {}
        self._last: dict[str | int, int | None] = dict.fromkeys(WORKING)  # the domain of what each place last had
        self._spilled: dict[int, int] = {}
        self._free: dict[int, list[int]] = defaultdict(list)
        self.scratch_words = 0
        for number, step in enumerate(shared.steps):
            self._step(number, step)
        self.lines += [f"li {register}, 0" for register in WORKING]
        for word in range(self.scratch_words):
            self._access("sw", "zero", SCRATCH, 4 * word)

    def _access(self, op: str, register: str, array: str, offset: int) -> None:
        base = self._bases[array]
        if offset not in _NEAR:
            self.lines += [f"li {SPARE}, {offset}", f"add {SPARE}, {SPARE}, {base}"]
        self.lines.append(f"{op} {register}, {f'{offset}({base})' if offset in _NEAR else f'0({SPARE})'}")

    def _spill(self, value: int) -> None:
        register, domain = self._held.pop(value), self._steps[value].domain
        if value in self._spilled:
            return
        if not self._free[domain]:
            self._free[domain].append(self.scratch_words)
            self.scratch_words += 1
        self._spilled[value] = word = self._free[domain].pop()
        if word not in self._last or domain == CROSS:
            self._access("sw", "zero", SCRATCH, 4 * word)
        self._last[word] = domain
        self._access("sw", register, SCRATCH, 4 * word)

    def _suits(self, register: str, domain: int) -> bool:
        return self._last[register] is None or self._last[register] == domain != CROSS

    def _register(self, domain: int, keeping: tuple[int, ...], dying: tuple[str, ...] = ()) -> str:
        """One that may take a value of this domain. `dying` ones are still to be read, and so cannot be cleared."""
        free = [
            own for own in WORKING if own not in self._held.values() and (own not in dying or self._suits(own, domain))
        ]
        if not free:
            victim = max(
                (value for value in self._held if value not in keeping), key=lambda value: self._uses[value][-1]
            )
            free = [self._held[victim]]
            self._spill(victim)
        register = min(free, key=lambda own: (not self._suits(own, domain), self._last[own] is None))
        self.lines += [] if self._suits(register, domain) else [f"li {register}, 0"]
        self._last[register] = domain
        return register

    def _step(self, number: int, step: Step) -> None:
        for value in (value for value in dict.fromkeys(step.operands) if value not in self._held):
            register = self._register(self._steps[value].domain, step.operands)
            self._held[value] = register
            self._access("lw", register, SCRATCH, 4 * self._spilled[value])
        sources = [self._held[value] for value in step.operands]
        for value in dict.fromkeys(step.operands):
            self._uses[value].pop()
            if not self._uses[value]:
                del self._held[value]
                self._free[self._steps[value].domain] += [self._spilled.pop(value)] if value in self._spilled else []
        target = sources[0] if step.op == "store" else self._register(step.domain, step.operands, tuple(sources))
        if step.slot:
            size, offset = _SIZES[step.slot.size], step.domain * self._lengths[step.slot.parameter] + step.slot.offset
            self._access(
                f"s{size}" if step.op == "store" else f"l{size}{'u' * (size != 'w')}",
                target,
                step.slot.parameter,
                offset,
            )
        elif step.op == "random":
            self._access("lw", target, RANDOM, 4 * step.constant)
        elif step.op == "constant":
            self.lines.append(f"li {target}, {signed(step.constant)}")
        elif step.op.endswith("i") and signed(step.constant) not in _NEAR:
            self.lines += [f"li {SPARE}, {signed(step.constant)}", f"{step.op[:-1]} {target}, {sources[0]}, {SPARE}"]
        else:
            self.lines.append(
                f"{step.op} {target}, {sources[0]}, {sources[1] if sources[1:] else signed(step.constant)}"
            )
        self._held |= {number: target} if self._uses[number] else {}
