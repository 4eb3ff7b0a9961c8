"""The program that is left. Code that parses fixed input is spelled out call by call and turn by turn, in `main`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from edgewright.errors import InputError
from edgewright.firmware.llvm.modules import Module
from edgewright.firmware.llvm.syntax import Instruction
from edgewright.firmware.trimming.code import Code, Op, Region
from edgewright.firmware.trimming.constants import FLOATS, Constants, spelled
from edgewright.firmware.trimming.values import Pointer, Thing, Value, joined
from edgewright.firmware.trimming.visits import At, Folded, Visit
from edgewright.ir.elements import signed

_COPY = "@llvm.memmove.p0.p0.i32"


class Mixed(InputError):
    """One call serves a fixed file and others."""


class Residual:
    def __init__(
        self, module: Module, constants: Constants, main: Visit, shared: Iterable[Visit], unrolled: bool
    ) -> None:
        self.constants, self.texts = constants, dict[bytes, str]()
        self._shared: dict[str, Visit] = {}
        for visit in shared:
            self.share(visit)
        bodies = {main.code.name: _Body(self, main if unrolled else self.rolled(main.code, main.region, [main])).text}
        bodies |= {name: _Body(self, visit).text for name, visit in self._shared.items()}
        parts = [
            module.rest,
            *(f"{name} = private unnamed_addr constant {spelled(own)}" for own, name in self.texts.items()),
        ]
        parts += [f"declare void {_COPY}(ptr, ptr, i32, i1)"] * (_COPY not in module.declarations)
        for name, text in module.definitions.items():
            parts.append(f"{text.partition(chr(10))[0]}\n{bodies.get(name, '  unreachable')}\n}}")
        self.text = "\n".join(parts)

    def share(self, visit: Visit) -> None:
        self._absorb(self._shared.setdefault(visit.code.name, Visit(visit.code, visit.code.whole, True)), visit)

    def rolled(self, code: Code, region: Region, visits: Iterable[Visit]) -> Visit:
        found = Visit(code, region, True)
        for visit in visits:
            self._absorb(found, visit)
        return found

    def _absorb(self, whole: Visit, visit: Visit) -> None:
        for name, value in visit.values.items():
            whole.values[name] = joined(whole.values.get(name, value), value)
        for block, count in visit.progress.items():
            whole.progress[block] = max(count, whole.progress.get(block, 0))
        for op, change in visit.changes.items():
            whole.note(op, change)
        whole.edges |= visit.edges
        whole.mixed |= visit.mixed
        for turn in itertools.chain(*visit.turns.values()):
            self._absorb(whole, turn)
        for call in visit.calls.values():
            self.share(call)


@dataclass(eq=False)
class _Scope:
    """A visit, as it is written. `caller` is the block to which it returns, if it is put in place of a call."""

    visit: Visit
    number: int
    parent: _Scope | None
    given: Mapping[str, str]
    caller: str | None
    turns: dict[str, list[_Scope]] = field(default_factory=dict)
    following: _Scope | None = None  # the next turn

    def own(self, name: str) -> str:
        return f'%"{self.number}.{name[1:].strip(chr(34))}"'

    def entered(self, target: str) -> _Scope:
        """The one in which a jump from here lands."""
        region = self.visit.region
        if self.parent and not region.holds(target):
            return self.parent.entered(target)
        if self.following and target == region.header:
            return self.following
        return self.turns[target][0] if target in self.turns else self


class _Body:
    """One function's blocks."""

    def __init__(self, residual: Residual, visit: Visit) -> None:
        self._residual, self._constants, self._numbers = residual, residual.constants, itertools.count()
        self._locals: dict[Thing, str] = {}
        self._allocas: list[str] = []
        self._blocks: dict[str, list[str]] = {}
        self._phis: dict[str, list[tuple[str, str]]] = {}  # each block's, with their types
        self._incoming: dict[str, list[str]] = {}
        start = self._write(self._scope(visit, None, {}, None))
        lines = ["start:", *self._allocas, f"br label {start}"]
        for label, body in self._blocks.items():
            phis = (
                f"{name} = phi {kind} {', '.join(self._incoming[name])}" for name, kind in self._phis.get(label, ())
            )
            lines += [f"{label[1:]}:", *phis, *body]
        self.text = "\n".join(lines)

    def _scope(self, visit: Visit, parent: _Scope | None, given: Mapping[str, str], caller: str | None) -> _Scope:
        scope = _Scope(visit, next(self._numbers), parent, given, caller)
        for header, turns in visit.turns.items():
            last = max((number for number, turn in enumerate(turns, 1) if turn.parses), default=0)
            if turns[last + 1 :]:
                turns = [*turns[:last], self._residual.rolled(visit.code, turns[0].region, turns[last:])]
            scope.turns[header] = scopes = [self._scope(turn, scope, given, caller) for turn in turns]
            for turn, following in itertools.pairwise(scopes):
                turn.following = following
        return scope

    def _write(self, scope: _Scope) -> str:
        """Gives its first block."""
        visit = scope.visit
        for op in visit.mixed:
            raise Mixed(
                f"{op.line} serves both a fixed file and others: read that file in a function of its own, "
                "or leave --file out"
            )
        for block in visit.region.blocks if visit.rolled else visit.region.members:
            for turn in scope.turns.get(block, ()):
                self._write(turn)
            if block in visit.progress:
                self._block(scope, block)
        return scope.own(visit.region.header)

    def _constant(self, kind: str, value: Value) -> str | None:
        if isinstance(value, int):
            bits = self._constants.width(kind) or 0
            number = f"i{bits} {signed(value, bits)}"
            if kind == "ptr":
                return f"inttoptr ({number} to ptr)" if value else "null"
            return f"bitcast ({number} to {kind})" if kind in FLOATS else str(signed(value, bits))
        if not isinstance(value, Pointer) or value.spread or kind != "ptr":
            return None
        if value.thing.name:
            return (
                f"getelementptr (i8, ptr {value.thing.name}, i64 {value.offset})" if value.offset else value.thing.name
            )
        if value.thing not in self._locals:
            return None
        base = self._locals[value.thing]
        place = f'{base[:-1]}+{value.offset}"' if value.offset else base
        if value.offset and place not in self._incoming:
            self._incoming[place] = []
            self._allocas.append(f"{place} = getelementptr i8, ptr {base}, i64 {value.offset}")
        return place

    def _name(self, scope: _Scope | None, name: str) -> str:
        given = scope.given if scope else {}
        while scope and name not in scope.visit.values:
            scope = scope.parent
        if scope is None:
            return given.get(name, name)
        return self._constant(scope.visit.code.types[name], scope.visit.values[name]) or scope.own(name)

    def _renamed(self, scope: _Scope, own: Instruction) -> Instruction:
        return own.renamed({name: self._name(scope, name) for name in own.uses})

    def _is_needed(self, scope: _Scope, name: str | None) -> bool:
        return bool(name) and name in scope.visit.values and self._name(scope, name or "") == scope.own(name or "")

    def _block(self, scope: _Scope, block: str) -> None:
        visit, label = scope.visit, scope.own(block)
        self._blocks[label] = []
        self._phis[label] = [
            (scope.own(phi.name or ""), phi.type) for phi in visit.code.phis[block] if self._is_needed(scope, phi.name)
        ]
        ops = visit.code.ops[block]
        for op in ops[: min(visit.progress[block], len(ops) - 1)]:
            if op.kind == "call":
                label = self._call(scope, op, label)
            elif (
                op.kind == "alloca"
                and block == visit.code.whole.header
                and not any("%" in own.value for own in op.own.operands)
            ):
                self._allocas.append(f"{scope.own(op.name or '')} = {op.own.text}")
                if not visit.rolled and isinstance(value := visit.values[op.name or ""], Pointer):
                    self._locals[value.thing] = scope.own(op.name or "")
            elif not op.name or self._is_needed(scope, op.name):
                self._blocks[label].append(self._line(scope, op.own))
        self._blocks[label].append(
            self._end(scope, block, label) if visit.progress[block] == len(ops) else "unreachable"
        )

    def _line(self, scope: _Scope, own: Instruction) -> str:
        return f"{f'{scope.own(own.name)} = ' if own.name else ''}{self._renamed(scope, own).text}"

    def _call(self, scope: _Scope, op: Op, label: str) -> str:
        """Gives the block that goes on after it."""
        change, inner = scope.visit.changes[op], scope.visit.calls.get(op)
        own = change if isinstance(change, Instruction) else op.own
        values = [Instruction(None, part.value) for part in own.operands]
        arguments = [self._renamed(scope, value).text for value in values]
        if isinstance(change, Folded):
            self._blocks[label] += self._folded(scope, op, change, arguments)
        elif inner and inner.parses and inner.code.can_be_inlined:
            after = f'%"after.{next(self._numbers)}"'
            names = [parameter.value for parameter in inner.code.function.parameters]
            self._phis[after] = [(scope.own(op.name or ""), own.type)] * self._is_needed(scope, op.name)
            self._blocks[label].append(
                f"br label {self._write(self._scope(inner, None, dict(zip(names, arguments)), after))}"
            )
            self._blocks[label := after] = []
        else:
            if inner:
                self._residual.share(inner)
            self._blocks[label].append(self._line(scope, own))
        return label

    def _folded(self, scope: _Scope, op: Op, known: Folded, arguments: list[str]) -> Iterator[str]:
        def address(at: At) -> str:
            return f"getelementptr i8, ptr {arguments[at.argument]}, i64 {at.offset}"

        for at, content in known.writes:
            yield f"{(target := f'%place.{next(self._numbers)}')} = {address(at)}"
            if isinstance(content, At):
                yield f"{target}.value = {address(content)}"
                yield f"store ptr {target}.value, ptr {target}"
            else:
                source = self._residual.texts.setdefault(content, f"@ew_text.{len(self._residual.texts)}")
                yield f"call void {_COPY}(ptr {target}, ptr {source}, i32 {len(content)}, i1 false)"
        if self._is_needed(scope, op.name):
            assert isinstance(known.result, At)
            yield f"{scope.own(op.name or '')} = {address(known.result)}"

    def _end(self, scope: _Scope, block: str, label: str) -> str:
        code = scope.visit.code
        op = code.ops[block][-1]
        first = op.own.operands and self._renamed(scope, Instruction(None, op.own.operands[0].value)).text
        if op.kind == "ret" and scope.caller:
            for name, _ in self._phis[scope.caller]:
                self._incoming.setdefault(name, []).append(f"[ {first}, {label} ]")
            return f"br label {scope.caller}"
        if not op.own.targets:
            return self._line(scope, op.own)

        def jump(target: str) -> str:
            there = scope.entered(target)
            for phi in (phi for phi in code.phis[target] if self._is_needed(there, phi.name)):
                value = self._renamed(
                    scope, Instruction(None, next(v for v, source in phi.incoming if source == block))
                )
                self._incoming.setdefault(there.own(phi.name or ""), []).append(f"[ {value.text}, {label} ]")
            return f"label {there.own(target)}"

        live = [target for target in dict.fromkeys(op.own.targets) if (block, target) in scope.visit.edges]
        if len(live) == 1:
            return f"br {jump(live[0])}"
        if op.kind == "br":
            return f"br i1 {first}, {jump(live[0])}, {jump(live[1])}"
        kind = op.own.operands[0].type
        cases = (
            f"{kind} {self._constant(kind, case)}, {jump(own)}" for case, own in op.cases.items() if own in live[1:]
        )
        return f"switch {kind} {first}, {jump(live[0])} [ {' '.join(cases)} ]"
