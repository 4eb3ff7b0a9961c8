"""A whole allocated module as a C library: a header, the code, and the weights."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue

from edgewright.analysis.places import ARENA, STATE, place_of_value, places_in
from edgewright.codegen.constants import Constant
from edgewright.codegen.drivers import Drivers
from edgewright.codegen.expressions import held_as
from edgewright.codegen.functions import Function, print_function
from edgewright.codegen.header import Port, header, run_signature
from edgewright.codegen.levels import Levels
from edgewright.codegen.names import Identifiers, in_comment
from edgewright.codegen.port import port_header, port_macro
from edgewright.codegen.prelude import Prelude, c_type
from edgewright.codegen.threads import SharedLoops
from edgewright.describe.chip import Chip
from edgewright.describe.transports import Extern
from edgewright.ir import nn
from edgewright.ir.control import BranchOp, FaultOp, LoopOp, StateOp
from edgewright.ir.elements import Element, u8
from edgewright.ir.graph import interface, lengths, main_function, module_fact, operations
from edgewright.ir.layers import LayerOp, layers, placed_in, root_of
from edgewright.ir.loops import Let, statements
from edgewright.ir.tensors import Tensor

Place = tuple[str, int | None]  # a caller's pointer, or a block of bytes and an offset in it


@dataclass(frozen=True)
class Library:
    name: str
    target: str
    ports: tuple[Port, ...]
    state_bytes: int
    arena_bytes: int
    constant_bytes: int
    layers: int
    stack_bound: int  # from the locals of the largest layer; a toolchain can do better
    instructions: tuple[str, ...]
    sources: dict[str, str]
    sections: dict[str, int]  # bytes of each other memory that holds tensors
    by_hand: tuple[str, ...]  # the experts' functions that it calls
    faults: dict[str, str]  # each one's message by its macro, in the order of their codes from 1
    levels: Levels | None
    functions: tuple[str, ...]  # the name of each layer's
    constants: dict[tuple[object, ...], str]  # each one's name, by its data, its element and its memory

    def header(self, stack_bytes: int) -> str:
        sizes = self.state_bytes, self.arena_bytes, self.layers, stack_bytes
        levels = self.levels.declarations(self.name) if self.levels else ""
        return header(self.name, self.target, self.ports, *sizes, self.sections, self.faults, levels)


class _LibraryPrinter:
    def __init__(self, module: ModuleOp, chip: Chip, name: str) -> None:
        self.name, self.macro, self.core = name, name.upper(), chip.core
        self.prelude, self.chip = Prelude(chip.core), chip
        self.drivers = Drivers(name, chip, self.prelude)
        self.shared = SharedLoops(name, self.prelude)
        self.alignments = dict(module_fact(module, "alignments", ()))
        sizes = dict(module_fact(module, "memory_bytes", ()))
        self.sections = {memory: sizes[memory] for layer in layers(module) for memory, _ in placed_in(layer).values()}
        self.functions: dict[Function, tuple[str, list[str]]] = {}
        self.constants: dict[tuple[object, ...], Constant] = {}
        identifiers = Identifiers(name)
        sides = zip(interface(module), ("input", "output"))
        named = [(text, value, kind) for side, kind in sides for text, value in side]
        varying = {n + len(interface(module)[0]): axis for n, axis in lengths(module).items()}
        self.ports = tuple(
            Port(text, identifiers.fresh(text, kind), nn.operand_of(value), kind == "input", varying.get(n))
            for n, (text, value, kind) in enumerate(named)
        )
        self.numbers = {layer: number for number, layer in enumerate(layers(module))}
        self.fault_names, self.faults = Identifiers(name), dict[str, str]()
        self.callers = {root_of(value): port.identifier for (_, value, _), port in zip(named, self.ports)}
        self.used: set[str] = set()
        self.called: list[str] = []
        self.boots: list[str] = []
        self.levels = Levels.of(module, chip)

    def _in_c(self, place: tuple[str | SSAValue, int]) -> Place:
        block, offset = place
        if not isinstance(block, str):
            return self.callers[block], None
        return block if block in (ARENA, STATE) else f"{self.name}_memory_{block}", offset

    def _buffer(self, value: SSAValue) -> Place:
        return self._in_c(place_of_value(value, self.callers))

    def _pointer(self, place: Place, element: Element | None) -> str:
        block, offset = place
        self.used.add(block)
        cast = "" if element is None else f"({c_type(element)} *)"
        if offset is not None:
            return f"{cast}((char *){block} + {offset})"
        port = next(port.operand.element for port in self.ports if port.identifier == block)
        return block if c_type(port) == c_type(port.stored) else f"{cast}{block}"

    def _constant(self, tensor: Tensor, number: int, memory: str | None = None) -> str:
        constant = Constant(f"{self.name}_{tensor.name}_{number}_{len(self.constants)}", tensor, self.core, memory)
        return self.constants.setdefault((tensor.data, tensor.element, memory), constant).reference

    def _condition(self, value: SSAValue) -> str:
        return f"*{self._pointer(self._buffer(value), u8)}"

    def statements(self, block: Block) -> list[str]:
        def inner(region: Region) -> list[str]:
            return [textwrap.indent(line, "  ") for line in self.statements(region.block)]

        lines = []
        for op in block.ops:
            if isinstance(op, LayerOp):
                lines += self.call(self.numbers[op], op)
            elif isinstance(op, BranchOp):
                then, otherwise = map(inner, op.regions)
                lines += [f"  if ({self._condition(op.condition)}) {{", *then]
                lines += [*["  } else {"] * bool(otherwise), *otherwise, "  }"]
            elif isinstance(op, LoopOp):
                lines += [f"  while ({self._condition(op.initial[0])}) {{", *inner(op.body), "  }"]
            elif isinstance(op, FaultOp):
                node = next(iter(nn.sources_of(block.parent_op() or op)), "")
                fault = f"{self.macro}_FAULT_{self.fault_names.fresh(node, 'branch').upper()}"
                self.faults[fault] = op.message.data
                lines += [*self._power(0), f"  return {fault};"]
        return lines

    def _power(self, level: int) -> list[str]:
        return [f"  {port_macro(self.name, 'power')}({level});"] * self.chip.is_system

    def resetting(self, states: Sequence[StateOp]) -> list[str]:
        lines = []
        for number, op in enumerate(states):
            initial = replace(nn.operand_of(op.result), name="initial", data=op.initial.data).tensor.flat
            blank = not initial.values.view(np.uint8).any()
            value = "0" if blank else f"{self._constant(initial, number)}[i]"
            value = str(initial.values[0]) if op.initial.data.uniform and initial.element.bits < 32 else value
            place = f"(({c_type(initial.element)} *)((char *)state + {self._buffer(op.result)[1]}))"
            lines.append(f"  for (int32_t i = 0; i < {initial.size}; i++) {place}[i] = {value};")
        return lines or ["  (void)state;"]

    def _argument(self, tensor: Tensor, places: dict[str, Place], layer: LayerOp, number: int) -> str:
        if tensor.data is not None:
            return self._constant(tensor, number, dict(layer.fact("stored", ())).get(tensor.name))
        return self._pointer(places[tensor.name], None if self.chip.is_system else tensor.element)

    def call(self, number: int, layer: LayerOp) -> list[str]:
        places = {name: self._in_c(place) for name, place in places_in(layer, self.callers).items()}
        overlapping = {name for name, place in places.items() if place == places[nn.RESULT]}
        if self.chip.is_system:
            function, tensors = self.drivers.function(layer.body)
        else:
            overlapping = overlapping if len(overlapping) > 1 else set()
            share = partial(self.shared.statement, overlapping=overlapping)
            function, tensors = print_function(layer.body, self.prelude, overlapping, share)
        shapes = ", ".join(str(nn.operand_of(value)) for value in layer.inputs)
        title = in_comment(" + ".join(nn.sources_of(layer)))
        name, titles = self.functions.setdefault(function, (f"layer_{number}", []))
        self.called.append(name)
        titles.append(f"{title}: {shapes or 'constants'} -> {nn.operand_of(layer.result)}")
        titles += [f"  {in_comment(choice)}" for choice in layer.fact("chosen", ()) if len(titles) == 1]
        arguments = ", ".join(self._argument(tensor, places, layer, number) for tensor in tensors)
        if layer.boot:
            function, tensors = self.drivers.function(layer.boot)
            booting, _ = self.functions.setdefault(function, (f"boot_{number}", [f"{title}: its resident constants"]))
            given = ", ".join(self._argument(tensor, places, layer, number) for tensor in tensors)
            self.boots.append(_wrapped(f"  {booting}({given});", "    "))
        before = f"  {self.macro}_BEFORE_LAYER({number}); /* {title} */"
        return [before, _wrapped(f"  {name}({arguments});", "    "), self._after(number, layer)]

    def _after(self, number: int, layer: LayerOp) -> str:
        (block, offset), home = self._buffer(layer.result), placed_in(layer).get(nn.RESULT)
        result = block if offset is None else f"(char *){block} + {offset}"
        result = "(void *)0" if home and self.chip.memory(home[0]).host is None else result
        return f"  {self.macro}_AFTER_LAYER({number}, ({result}), {nn.operand_of(layer.result).tensor.nbytes});"

    def _opening(self, summary: str) -> str:
        return f'/* Generated by Edgewright. {summary} */\n#include "{self.name}.h"\n'

    def code(self, calls: list[str], reset: list[str]) -> str:
        extensions = self.core.vectors.extensions if self.core.vectors else ()
        attributes = ", ".join(["noinline", *[f'target("{",".join(extensions)}")'] * bool(extensions)])
        parts = [
            self._opening("One function a layer; layers of one shape share theirs.")
            + f'#include "{self.name}_port.h"\n' * (self.chip.is_system or self.shared.threads > 1),
            self.prelude.text() + "\n",
            _attribute_macro("EW_LAYER", attributes),
            *(f"extern {constant.declaration};" for constant in self.constants.values()),
            *self.drivers.by_hand.values(),
        ]
        for memory in self.sections:
            where = f'section(".bss.{self.name}_{memory}"), aligned({self.alignments[memory]})'
            parts.append(
                f"__attribute__(({where})) char {self.name}_memory_{memory}[{self.macro}_{memory.upper()}_BYTES];"
            )
        definitions = [*self.drivers.definitions(), *self.shared.definitions()]
        parts += [f"\n{_wrapped(f'{signature} {{', '    ')}\n{body}\n}}" for signature, body in definitions]
        for function, (name, titles) in self.functions.items():
            signature = _wrapped(f"EW_LAYER static void {name}({', '.join(function.parameters)}) {{", "    ")
            parts.append("\n/* " + "\n * ".join(titles) + f" */\n{signature}\n{function.body}\n}}")
        names = ("state", "arena", *(port.identifier for port in self.ports))
        boots = [*self._power(1), *self.boots, *self._power(0)] if self.boots else []
        starts = [*boots, *([self.levels.start()] if self.levels else []), f"  {self.name}_reset(state);"]
        parts += [
            f"\nvoid {self.name}_init(void *state) {{",
            *starts,
            "}",
            f"\nvoid {self.name}_reset(void *state) {{",
            *reset,
            "}",
            f"\n{run_signature(self.name, self.ports)} {{",
            *(f"  (void){name};" for name in names if name not in self.used),
            *self._power(1),
            *calls,
            *self._power(0),
            f"  return {self.macro}_OK;\n}}\n" + (self.levels.definitions(self.name) if self.levels else ""),
        ]
        return "\n".join(parts)

    def weights(self) -> str:
        alignment = self.core.vectors.bits // 8 if self.core.vectors else max(self.alignments.values(), default=4)
        # Portable code reads element by element, and a small alignment would undercut what some ABIs promise.
        aligning = self.core.isa != "c99"
        parts = [_attribute_macro("EW_ALIGNED", f"aligned({alignment})")] * aligning
        for constant in self.constants.values():
            aligned = "EW_ALIGNED " * (aligning and constant.tensor.element.bits < alignment * 8)
            section = f'__attribute__((section(".rodata.{self.name}_{constant.memory}")))' if constant.memory else ""
            head = f"{section or f'{self.macro}_WEIGHTS_SECTION'} {aligned}{constant.declaration} = {{"
            parts.append(f"{head}\n{constant.initialiser(self.prelude)}\n}};")
        opening = self._opening("Constants, in the order in which the code reads them.")
        return "\n".join([opening + self.prelude.includes_for_constants(), *parts, ""])


def _attribute_macro(name: str, attributes: str) -> str:
    return f"#ifdef __GNUC__\n#define {name} __attribute__(({attributes}))\n#else\n#define {name}\n#endif\n"


def _wrapped(line: str, indent: str) -> str:
    """Break a long line after its commas."""
    glued = line.replace(" ", "\0").replace(",\0", ", ")
    return textwrap.fill(glued, 116, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False).replace(
        "\0", " "
    )


def _stack_bound(layer: LayerOp) -> int:
    held = [statement.local for statement in statements(layer.body) if isinstance(statement, Let)]
    return 1024 + 2 * sum(held_as(local).bytes_for(local.lanes) for local in held)


def print_library(module: ModuleOp, chip: Chip, name: str) -> Library:
    printer, ordered = _LibraryPrinter(module, chip, name), list(layers(module))
    calls = printer.statements(main_function(module).body.block)
    states = (op for op in operations(module) if isinstance(op, StateOp))
    reset = printer.resetting([op for op in states if "levels" not in op.attributes])
    sources = {f"{name}_weights.c": printer.weights(), f"{name}.c": printer.code(calls, reset)}
    sources |= printer.shared.port()
    if chip.is_system:
        sources[f"{name}_port.h"] = port_header(name, chip)
    for unit in (unit for unit in chip.units if unit.name in printer.drivers.units):
        if isinstance(unit.transport, Extern):
            sources[f"{name}_kernels_{unit.name}.c"] = unit.transport.source
    return Library(
        name=name,
        target=chip.name,
        ports=printer.ports,
        state_bytes=module_fact(module, "state_bytes", 0),
        arena_bytes=module_fact(module, "arena_bytes", 0),
        constant_bytes=sum(constant.tensor.nbytes for constant in printer.constants.values() if not constant.memory),
        layers=len(ordered),
        functions=tuple(printer.called),
        constants={key: constant.name for key, constant in printer.constants.items()},
        stack_bound=max(map(_stack_bound, ordered), default=0),
        instructions=tuple(sorted(printer.prelude.used)),
        sources=sources,
        sections=printer.sections,
        by_hand=tuple(printer.drivers.by_hand),
        faults=printer.faults,
        levels=printer.levels,
    )
