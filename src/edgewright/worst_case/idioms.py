"""Two pieces of code of which more is known than intervals can show."""

import re
from collections.abc import Iterator, Mapping, Sequence

from edgewright.worst_case.flow import Blocks, Instruction, Loop

_LONG_DIVISION = re.compile(r"compiler_rt\..*(div|mod).*")
_DIGIT_BITS, _CORRECTIONS = 16, 2


def _is_in_long_division(address: int, symbols: Mapping[str, int]) -> bool:
    functions = {name: at for name, at in symbols.items() if at <= address and not name.startswith((".", "$"))}
    start = max(functions.values(), default=address)
    return start < address and any(_LONG_DIVISION.fullmatch(name) for name, at in functions.items() if at == start)


def most_returns(loop: Loop, blocks: Blocks, symbols: Mapping[str, int]) -> int:
    """A limit for the loop in which the run-time library's 64-bit division corrects a digit; zero for any other.

    Each round adds the top digit of a normalised divisor, at least 2**15, to a remainder, and the loop ends when that
    reaches 2**16. So there are two rounds at most. A division that goes bit by bit would shift by other amounts.
    """
    members = [part for part in loop.body if isinstance(part, int)]
    shifts = {i.immediate for at in members for i in blocks[at] if i.name.startswith(("sll", "srl", "sra"))}
    if len(members) < len(loop.body) or shifts != {_DIGIT_BITS} or not _is_in_long_division(loop.head, symbols):
        return 0
    entries = {to for at, block in blocks.items() if at not in members for to in block[-1].following if to in members}
    return _CORRECTIONS if entries == {loop.head} else 0


def positive_parts(block: Sequence[Instruction]) -> Iterator[int]:
    """The addresses that give `x & -(0 < x)`, which is how compilers spell the floor of a clamped index."""
    tests: dict[int, tuple[str, int]] = {}  # for a register: whether it has the test's bit or its mask, and of which
    for instruction in block:
        (a, b), held = instruction.sources, None
        if instruction.name == "and" and (tests.get(a) == ("mask", b) or tests.get(b) == ("mask", a)):
            yield instruction.address
        elif instruction.name == "slt" and a == 0:
            held = "bit", b
        elif instruction.name == "sub" and a == 0 and b in tests and tests[b][0] == "bit":
            held = "mask", tests[b][1]
        tests.pop(instruction.rd, None)
        tests |= {instruction.rd: held} if held else {}
        tests = {own: test for own, test in tests.items() if test[1] != instruction.rd and instruction.writes_only_rd}
