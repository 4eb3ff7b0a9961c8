"""Which of a function's values a secret flows into. Order is ignored: bytes that ever hold a secret always do."""

from collections.abc import Collection, Mapping

from edgewright.firmware.llvm.places import ANYWHERE, FAR, Place, Places
from edgewright.firmware.llvm.syntax import Function, Instruction, number_in

COPIES = ("@memcpy", "@memmove", "@llvm.memcpy", "@llvm.memmove")
FILLS = ("@memset", "@llvm.memset")


def calls(instruction: Instruction, names: Collection[str]) -> bool:
    return any(instruction.callee == name or (instruction.callee or "").startswith(f"{name}.") for name in names)


def is_pure(instruction: Instruction) -> bool:
    """Whether a call only computes."""
    if instruction.callee == "asm":
        return "sideeffect" not in instruction.text and "~{memory}" not in instruction.text
    return (instruction.callee or "").startswith("@llvm.") and instruction.type != "void"


class Secrets:
    def __init__(self, function: Function, names: Collection[str], sizes: Mapping[str, int]) -> None:
        self.places, self.values = Places(function, sizes, trusting=True), set[str]()
        self._held = {Place(root, -FAR, FAR) for name in names for root in self._variables(function, name)}
        for kind, value in (own for own in function.parameters if own.value[1:].partition(".")[0] in names):
            self._held.add(Place(value, -FAR, FAR)) if kind == "ptr" else self.values.add(value)
        marked = {
            kind: [own for own in function if own.callee == "asm" and f"ew_{kind}_" in own.text]
            for kind in ("secret", "public")
        }
        self._held |= {
            place for own in marked["secret"] for place in self._touched(own.operands[0].value, self._count(own, 1))
        }
        self._revealed = {place.root for own in marked["public"] for place in self.places.of(own.operands[0].value)}
        known = None
        while known != (known := (len(self.values), len(self._held))):
            for instruction in function:
                self._follow(instruction)

    @staticmethod
    def _variables(function: Function, name: str) -> list[str]:
        roots = (line.partition(" ")[0] for line in function.before.splitlines() if line.startswith("@"))
        return [root for root in roots if name in root[1:].split(".")]

    def _count(self, call: Instruction, number: int) -> int:
        return number_in(call.operands[number].value) or FAR

    def _touched(self, pointer: str, size: int) -> list[Place]:
        return [Place(root, low, high + size - 1) for root, low, high in self.places.of(pointer)]

    def is_behind(self, pointer: str, size: int = FAR) -> bool:
        """Whether so many bytes there may hold a secret."""
        touched = [place for place in self._touched(pointer, size) if place.root not in self._revealed]
        return any(
            ANYWHERE in (a.root, b.root) or (a.root == b.root and a.low <= b.high and b.low <= a.high)
            for a in touched
            for b in self._held
        )

    def feeds(self, instruction: Instruction) -> bool:
        return not self.values.isdisjoint(instruction.uses)

    def _follow(self, own: Instruction) -> None:
        secret = self.feeds(own)
        if own.op == "load":
            secret |= self.is_behind(own.operands[0].value, self.places.bytes_of(own.type))
        elif own.op == "store" and secret:
            self._held.update(self._touched(own.operands[1].value, self.places.bytes_of(own.operands[0].type)))
        elif calls(own, (*COPIES, *FILLS)):
            if secret or (calls(own, COPIES) and self.is_behind(own.operands[1].value, self._count(own, 2))):
                self._held.update(self._touched(own.operands[0].value, self._count(own, 2)))
            secret = own.operands[0].value in self.values
        elif own.op == "call" and own.callee != "asm":
            secret |= any(kind == "ptr" and self.is_behind(value) for kind, value in own.operands)
        self.values.update([own.name] if secret and own.name else [])
