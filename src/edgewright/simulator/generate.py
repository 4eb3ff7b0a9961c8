"""The parts of the C interpreter that follow from the instruction table: its decoder and its handlers."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from edgewright.codegen.prelude import Prelude, c_type
from edgewright.describe.chip import Barrier, Chip
from edgewright.describe.core import HARDWARE_LOOPS, MISALIGNED_ACCESS, Cache, Core
from edgewright.ir.elements import i32
from edgewright.ir.scalar import ZERO
from edgewright.simulator.jobs import jobs_source
from edgewright.simulator.printing import Lines
from edgewright.simulator.rows import Operation, Row
from edgewright.simulator.table import instruction_table
from edgewright.simulator.vector_kernels import vector_sources


def _handler(operation: Operation, size: int, prelude: Prelude) -> str:
    """There is one for each size, so that the next instruction's place need not wait for a load."""
    lines = Lines(prelude)
    if operation.extra_cycles is not None:
        lines.append(f"cycles += {lines.value(operation.extra_cycles)};")
    if operation.address is not None:
        address = lines.value(operation.address)
        lines += [f"LOAD({c_type(operation.load)}, {address});"] if operation.load else []
        lines += [f"STORE({c_type(operation.store)}, {address}, rs2);"] if operation.store else []
    if operation.new_base is not None:
        lines.append(f"if (op->rs1) x[op->rs1] = {lines.value(operation.new_base)};")
    if operation.result is not None:
        lines.append(f"x[op->rd] = {lines.value(operation.result)};")
    if operation.added is not None:
        lines.append("const int32_t total = x[imm];")
        lines.append(f"if (imm) x[imm] = {lines.value(operation.added)};")
    lines += [f"{operation.effect};"] if operation.effect else []
    if operation.target is not None:
        target = lines.value(operation.target)
        lines.append(
            f"JUMP({target});"
            if operation.condition is None
            else f"BRANCH({lines.value(operation.condition)}, {target});"
        )
    return f"do_{operation.name}_{size}: {{ OPERANDS({size}); {' '.join(lines)} NEXT; }}"


def _decoder(row: Row, number: int, core: Core, prelude: Prelude) -> str:
    operation, lines = row.operation, Lines(prelude)
    if row.reserved is not ZERO:
        lines.append(f"if ({lines.value(row.reserved)}) return;")
    for field in "rd", "rs1", "rs2", "rs3", "imm":
        lines.append(f"op->{field} = {lines.value(getattr(row, field))};")
    pj = core.energy.base + (getattr(core.energy, operation.category) if operation.pj is None else operation.pj)
    traits = ["LOADS"] * (operation.load is not None) + ["JUMPS"] * (operation.target is not None)
    jumps_always = operation.target is not None and operation.condition is None
    traits += ["JUMPS_ALWAYS"] * jumps_always + ["JUMPS_BY_REGISTER"] * (jumps_always and row.rs1 is not ZERO)
    traits += ["NOT_IN_LOOPS"] * (not operation.in_loops)
    lines.append(f"op->kind = FIRST_KIND + {number}; op->cycles = {max(operation.cycles, 1)};")
    lines.append(f"op->femtojoules = {min(round(pj * 1000), i32.hi)}; op->traits = {' | '.join(traits) or 0};")
    return f"if ((word & 0x{row.encoding.mask:x}) == 0x{row.encoding.bits:x}) {{ {' '.join(lines)} return; }}"


def _settings(chip: Chip, observed: bool) -> Iterator[str]:
    core, barrier, cache = chip.core, chip.barrier or Barrier(0), chip.core.cache or Cache(1024)
    yield f"#define OBSERVED {int(observed)}"
    yield f"#define HAS_CACHE {int(core.cache is not None)}"
    yield f"enum {{ CACHE_LINE = {cache.line}, CACHE_WAYS = {cache.ways}, CACHE_SETS = {cache.sets} }};"
    yield f"#define IS_SYSTEM {int(chip.is_system)}"
    yield f"#define HAS_BARRIER {int(chip.barrier is not None)}"
    yield f"#define BARRIER_ADDRESS {barrier.address}u"
    yield f"#define BARRIER_CYCLES {barrier.cycles}"
    for name, value in vars(core.cycles).items():
        yield f"#define CYCLES_{name.upper()} {value}"
    yield f"#define HAS_COMPRESSED {int(core.has_extension('c'))}"
    yield f"#define HAS_FLOATS {int(core.has_extension('f'))}"
    yield f"#define VLEN {core.vectors.bits if core.vectors else 0}"
    yield f"#define HAS_HARDWARE_LOOPS {int(HARDWARE_LOOPS in core.features)}"
    yield f"#define HAS_MISALIGNED_ACCESS {int(MISALIGNED_ACCESS in core.features)}"


def _kind(row: Row) -> tuple[str, int]:
    """Its operation, and its size in halfwords."""
    return row.operation.name, 2 if row.encoding.bits & 3 == 3 else 1


def kinds_of(rows: Iterable[Row]) -> dict[tuple[str, int], Operation]:
    """In the order of their numbers, which start at FIRST_KIND."""
    return {_kind(row): row.operation for row in rows}


def interpreter_sources(chip: Chip, observed: bool = False, outside: Collection[str] = ()) -> dict[str, str]:
    core = chip.core
    rows, prelude = instruction_table(core, outside), Prelude(core)
    operations = kinds_of(rows)
    numbers = {kind: number for number, kind in enumerate(operations)}
    generated = {
        "decoder.h": "\n".join(_decoder(row, numbers[_kind(row)], core, prelude) for row in rows),
        "handlers.h": "\n".join(_handler(operation, size, prelude) for (_, size), operation in operations.items()),
        "labels.h": ", ".join(f"&&do_{name}_{size}" for name, size in operations),
        "jobs.h": jobs_source(chip, prelude),
        "core.h": "\n".join([prelude.text(), *_settings(chip, observed)]),
    }
    names = ["machine.c", "machine.h", "floats.h", "observers.h", "units.h", "fabric.h"]
    if core.vectors:
        generated |= vector_sources(core)
        names += ["vector_kernel.h", "vector_plans.h", "vector_memory.h", "vectors.h"]
    written = {name: Path(__file__).with_name(name).read_text("utf-8") for name in names}
    return {name: text + "\n" for name, text in (generated | written).items()}
