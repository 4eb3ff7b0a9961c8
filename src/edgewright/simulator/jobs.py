"""The part of the C simulator that follows from a chip's units: their decoders, protocols and jobs."""

from collections.abc import Sequence

from edgewright.codegen.prelude import Prelude
from edgewright.describe.chip import Chip
from edgewright.describe.engines import Mesh, Pool
from edgewright.describe.fabric import FIRST_OPERATION, Fabric
from edgewright.describe.jobs import Job
from edgewright.describe.transports import WINDOW, Poll, Transport, Write
from edgewright.describe.units import Unit
from edgewright.simulator.meanings import JobPrinter


def lanes_of(chip: Chip) -> list[tuple[Unit, str]]:
    return [(unit, lane) for unit in chip.units for lane in unit.lanes]


def _steps(steps: Sequence[Poll | Write]) -> str:
    listed = (
        f"{{1, {s.offset}, {s.until}u}}" if isinstance(s, Poll) else f"{{0, {s.offset}, {s.value}u}}" for s in steps
    )
    return f"{{{', '.join(listed) or '{0}'}}}"


def _protocol(unit: Unit, bus: Transport, chip: Chip) -> tuple[str, str]:
    """A unit's decoder, and its row of `protocols`."""
    cases = []
    for number, job in enumerate(chip.jobs):
        parts = [[bits >> 32 * n & 0xFFFF_FFFF for bits in vars(job.encoding).values()] for n in job.words]
        tests = [f"(words[{n}] & {mask}u) == {bits}u" for n, (mask, bits) in zip(job.words, parts) if mask]
        cases += [f"  if ({' && '.join(tests)}) return {number};"] * (job.unit == unit.name)
    decoder = "\n".join([f"static int decode_unit_{unit.name}(const uint32_t *words) {{", *cases, "  return -1;\n}"])
    engines = unit.engines
    numbers = (
        bus.base, bus.start, (bus.bits or 0) // 32, bus.latched, bus.depth, bus.contexts,
        lanes_of(chip).index((unit, unit.lanes[0])), len(unit.lanes), bool(bus.tokens), bus.token_bit,
        any(job.finishes for job in unit.jobs), len(bus.before), len(bus.wait), engines.count if engines else 0,
        engines.columns if isinstance(engines, Mesh) else 0, engines.multipliers if isinstance(engines, Pool) else 0,
    )  # fmt: skip
    row = [*(f"{int(number)}u" for number in numbers), _steps(bus.before), _steps(bus.wait), f"decode_unit_{unit.name}"]
    return decoder, f"{{{', '.join(row)}}}"


def _fabric(fabric: Fabric, job: Job, chip: Chip, prelude: Prelude) -> str:
    cases = []
    for number, operation in enumerate(fabric.operations):
        printer = JobPrinter(job, chip, prelude)
        result = printer.text(operation.meaning)
        cases.append(f"case {number}: {{ {' '.join([*printer.declarations(), *printer.lines])} return {result}; }}")
    cells, name = range(fabric.rows * fabric.columns), fabric.name
    sources = (fabric.source_of(cell, link) for cell in cells for link in range(len(fabric.links)))
    energies = [round((fabric.pj + pj) * 1000) for pj in [0] * FIRST_OPERATION + [o.pj for o in fabric.operations]]
    numbers = chip.memories.index(chip.memory(fabric.memory.name)), len(cells), fabric.columns, fabric.registers
    sizes = ", ".join(map(str, (*numbers, fabric.contexts, len(fabric.links), len(cases))))
    return "\n".join([
        f"static inline int32_t operate_{name}(uint32_t operation, int32_t a, int32_t b, int32_t c) {{",
        "switch (operation) {", *cases, "} return 0; }",
        f"static const int8_t sources_{name}[] = {{{', '.join(str(-1 if n is None else n) for n in sources) or 0}}};",
        f"static const uint32_t costs_{name}[] = {{{', '.join(map(str, energies))}}};",
        f"static const Fabric fabric_{name} = {{{sizes}, sources_{name}, costs_{name}, operate_{name}}};",
    ])  # fmt: skip


def jobs_source(chip: Chip, prelude: Prelude, with_fabrics: bool = True) -> str:
    """Without them, a fabric takes its time and does nothing."""
    lanes, functions, rows = [(unit.name, lane) for unit, lane in lanes_of(chip)], [], []
    for number, job in enumerate(chip.jobs):
        unit, ending = chip.unit(job.unit), "HALTED"
        if isinstance(unit, Fabric) and with_fabrics:
            functions.append(_fabric(unit, job, chip, prelude))
            ending = f"run_fabric(run, &fabric_{unit.name}, given)"
        functions.append(JobPrinter(job, chip, prelude).function(f"job_{number}", ending))
        functions.append(JobPrinter(job, chip, prelude).engine(f"engine_{number}"))
        lane = lanes.index((job.unit, unit.lane_of(job.lane, 0)))
        rows.append(f"{{{lane}, {int(job.finishes)}, job_{number}, engine_{number}}}")
    on_bus = [_protocol(u, u.transport, chip) for u in chip.units if isinstance(u.transport, Transport)]
    return "\n".join([
        f"enum {{ LANES = {len(lanes)}, MEMORIES = {len(chip.memories)}, UNITS = {len(on_bus)} }};",
        f"#define UNIT_WINDOW {WINDOW}u",
        '#include "fabric.h"' * (with_fabrics and any(isinstance(unit, Fabric) for unit in chip.units)),
        *functions,
        *(decoder for decoder, _ in on_bus),
        f"static const Job jobs[] = {{{', '.join(rows) or '{0}'}}};",
        f"static const Protocol protocols[] = {{{', '.join(row for _, row in on_bus) or '{0}'}}};",
    ])  # fmt: skip
