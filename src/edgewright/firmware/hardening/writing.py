"""Writing new instructions in the place of an old one."""

from collections.abc import Callable, Sequence

from edgewright.errors import InputError
from edgewright.firmware.llvm.syntax import Function, Instruction


class Refusal(InputError):
    def __init__(self, function: Function, instruction: Instruction, reason: str) -> None:
        super().__init__(f"{function.line_of(instruction)} cannot be hardened: {reason}")


class Writer:
    """They get the old one's source line."""

    def __init__(self, function: Function, like: Instruction) -> None:
        self._function, self._like = function, like
        self.lines: list[Instruction] = []

    def __call__(self, text: str, name: str | None = None) -> str:
        self.lines.append(Instruction(name := name or self._function.fresh("t"), text, self._like.place))
        return name

    def do(self, text: str) -> None:
        self.lines.append(Instruction(None, text, self._like.place))

    def as_result(self, text: str) -> list[Instruction]:
        self(text, self._like.name) if self._like.name else self.do(text)
        return self.lines

    def hidden(self, word: str) -> str:
        """The same 32 bits, of which no optimiser knows anything."""
        return self(f'call i32 asm "", "=r,0"(i32 {word}) nounwind willreturn memory(none)')


def replace_each(
    function: Function,
    change: Callable[[Instruction], Sequence[Instruction] | None],
    blocks: Sequence[str] | None = None,
) -> int:
    """Gives how many were replaced."""
    count = 0
    for name in list(function.blocks) if blocks is None else blocks:
        changes = [(own, change(own)) for own in function.blocks[name]]
        function.blocks[name] = [line for own, new in changes for line in ([own] if new is None else new)]
        count += sum(new is not None for _, new in changes)
    return count
