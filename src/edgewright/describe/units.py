"""Units: groups of commands that share a transport."""

import inspect
import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar, get_args

from edgewright.describe.checks import insist, is_amount, is_name
from edgewright.describe.engines import Mesh, Pool
from edgewright.describe.fields import Field, Operands, Reg, plain
from edgewright.describe.instructions import (
    IDENTIFIER,
    Assembly,
    Command,
    Insn,
    Intrinsic,
    check_spelling,
    encode,
    meaning_of,
)
from edgewright.describe.jobs import Job, jobs_of
from edgewright.describe.transports import Extern, Transport
from edgewright.ir.elements import Element

Body = TypeVar("Body", bound=Callable[..., object])
Provenance = Literal["estimate", "published", "fitted", "measured"]
CORES = "core"  # what a profile calls the cores, beside the units
MADE: ContextVar[list["Unit"]] = ContextVar("units")  # while a description is loaded


@dataclass(eq=False)
class Unit:
    """`costs` says where the commands' cycles and energies come from. `engines` makes many of one unit.

    `kge` is its area in thousands of gates, in place of the estimate that follows from its commands.
    """

    name: str
    transport: Insn | Assembly | Intrinsic | Transport | Extern
    costs: Provenance = "estimate"
    engines: Pool | Mesh | None = None
    kge: float | None = field(default=None, kw_only=True)
    commands: list[Command] = field(default_factory=list, init=False)
    jobs: list[Job] = field(default_factory=list, init=False)
    _defined: int = field(default=0, init=False, repr=False)

    def __post_init__(self) -> None:
        known = isinstance(self.transport, Insn | Assembly | Intrinsic | Transport | Extern)
        insist(known, 'a unit needs a transport, as in Unit("xdot", Insn(opcode=0x0B)) or Unit("dma", Mmio(0x4000))')
        insist(is_name(self.name) and self.name != CORES, f"{self.name!r} cannot name a unit: use a-z, 0-9 and _")
        sourced = self.costs in get_args(Provenance)
        insist(sourced, f"costs is 'estimate', 'published', 'fitted' or 'measured', not {self.costs!r}")
        insist(isinstance(self.engines, Pool | Mesh | None), "engines is a Pool(…) or a Mesh(…)")
        insist(self.kge is None or is_amount(self.kge), f"kge is an area of 0 or more, not {self.kge!r}")
        queued = isinstance(self.transport, Transport) and self.transport.latched and not self.transport.tokens
        insist(
            queued or not self.engines, "engines share a queue without tokens, as of Mmio(…, latched=True, depth=64)"
        )
        MADE.get([]).append(self)

    @property
    def in_core(self) -> bool:
        return isinstance(self.transport, Insn | Assembly | Intrinsic)

    @property
    def lanes(self) -> tuple[str, ...]:
        tokens = self.transport.tokens if isinstance(self.transport, Transport) else ()
        names = tuple(tokens or dict.fromkeys(job.lane for job in self.jobs))
        return tuple(self.lane_of(name, number) for name in names for number in range(self._copies(name)))

    def _copies(self, lane: str) -> int:
        spread = any(job.lane == lane and job.engine is not None for job in self.jobs)
        return self.engines.count if self.engines and spread else 1

    def lane_of(self, name: str, engine: int) -> str:
        return f"{name} {engine}".removeprefix("main ") if self._copies(name) > 1 else name

    def command(
        self,
        bare: None = None,
        /,
        *,
        name: str | None = None,
        funct3: int = 0,
        funct7: int = 0,
        function: str | None = None,
        assembly: str | None = None,
        code: int | None = None,
        on: str | None = None,
        finishes: bool = False,
    ) -> Callable[[Body], Body]:
        """Describe a command by a function whose parameters are its operands.

        `funct3` and `funct7` place an `Insn`; `assembly` spells an instruction of an `Assembly` unit; `function` names
        the C function of an `Intrinsic` or `Extern`. On the bus, `code` tells commands apart, commands `on` one lane
        run in order, and one that `finishes` ends a wait.
        """
        insist(bare is None, f"write @{self.name}.command(), with brackets; its arguments go by name")

        def define(body: Body) -> Body:
            title, operands, transport = name or body.__name__, _operands(body), self.transport
            sound = re.fullmatch(r"[A-Za-z][\w.]*", title, re.ASCII)
            insist(sound, f"{title!r} cannot name a command: pass name=, with letters, digits, dots and underscores")
            calls = isinstance(transport, Intrinsic | Extern)
            insist(not calls or IDENTIFIER.fullmatch(function or ""), f"{title} needs function=, its C function's name")
            insist(calls or function is None, "function= is for an Intrinsic or Extern unit")
            insist(isinstance(transport, Insn) or not (funct3 or funct7), "funct3 and funct7 are for an Insn unit")
            if isinstance(transport, Assembly):
                check_spelling(assembly or "", operands)
            insist(isinstance(transport, Assembly) or assembly is None, "assembly= is for an Assembly unit")
            on_bus = isinstance(transport, Transport)
            insist(on_bus or (code, on, finishes) == (None, None, False), "code, on and finishes are for the bus")
            origin = f"{Path(body.__code__.co_filename).name}:{body.__code__.co_firstlineno}"
            if isinstance(transport, Insn | Assembly | Intrinsic):
                encoding = encode(transport, operands, funct3, funct7) if isinstance(transport, Insn) else None
                meaning, cycles, pj = meaning_of(body, operands)
                self.commands.append(
                    Command(title, transport, operands, meaning, encoding, function, cycles, pj, origin, assembly)
                )
            else:
                like = Job(title, self.name, self._lane(on), origin, function, finishes=finishes)
                self._add_jobs(body, operands, self._defined if code is None else code, like)
            self._defined += 1
            return body

        return define

    def _lane(self, on: str | None) -> str:
        tokens = self.transport.tokens if isinstance(self.transport, Transport) else ()
        insist(not tokens or on in tokens, f"say which lane runs it: on= one of {', '.join(map(repr, tokens))}")
        insist(on is None or is_name(on), f"{on!r} cannot name a lane: use a-z, 0-9 and _")
        return on or "main"

    def _add_jobs(self, body: Callable[..., object], operands: Operands, code: int, like: Job) -> None:
        fields = {name: operand for name, operand in operands if isinstance(operand, Field)}
        insist(len(fields) == len(operands), "only instructions have registers: use a field, such as u16 or an .addr()")
        assert isinstance(self.transport, Transport | Extern)
        jobs = list(jobs_of(body, fields, self.transport, code, like, self.engines))
        insist(jobs, "no choice of its fields can meet its requirements")
        for job in jobs:
            for other in self.jobs:
                both = f"{job.name} and {other.name} ({other.origin})"
                insist(job.name != other.name, f"{both} have one name: pass name=")
                apart = job.function or not job.encoding.collides_with(other.encoding)
                insist(apart, f"{both} have one encoding: change code=")
            self.jobs.append(job)


def _operands(body: Callable[..., object]) -> Operands:
    operands: list[tuple[str, Reg | Field]] = []
    for name, parameter in inspect.signature(body).parameters.items():
        kind = parameter.annotation
        insist(not isinstance(kind, str), "annotations must be values: remove `from __future__ import annotations`")
        insist(not inspect.ismethod(kind), f"{name} needs brackets, as in {name}: ram.addr()")
        if isinstance(kind, Reg | Field):
            operands.append((name, kind))
        elif isinstance(kind, Element) and not kind.real:
            operands.append((name, Field(plain(kind))))
        else:
            kinds = "a register such as Reg(i32), a field such as u16 or u(5) @ 20, or an address such as l1.addr()"
            insist(parameter.default is not parameter.empty, f"say what {name} is: {kinds}")
    return tuple(operands)
