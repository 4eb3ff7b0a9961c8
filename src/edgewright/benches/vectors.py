"""Random legal commands and instructions, each run on the generated simulator and on the evaluator."""

import contextlib
import itertools
from dataclasses import dataclass, field

import numpy as np

from edgewright.benches import traces
from edgewright.benches.drawing import Drawer
from edgewright.benches.evaluating import Illegal, effect_of
from edgewright.describe.chip import Chip
from edgewright.describe.instructions import DESTINATION, Command
from edgewright.describe.jobs import Job
from edgewright.describe.tracing import field_value
from edgewright.errors import SimulationError
from edgewright.ir.elements import Array, Element
from edgewright.ir.evaluate import run
from edgewright.ir.traverse import substitute
from edgewright.simulator.machine import Machine
from edgewright.toolchain.elf import Image, Section

COMMANDS, INSTRUCTIONS = 8, 64  # vectors of each
_LARGE = 128  # more commands are drawn until each count has been this large once
_MOST_DRAWN, _MOST_TRIED, _FILLED, _EBREAK = 1000, 400, 1 << 20, 0x0010_0073
_REGISTERS = {DESTINATION: (10, 7), "rs1": (11, 15), "rs2": (12, 20)}  # the number that is used, and its place


@dataclass
class Vectors:
    events: list[traces.Event] = field(default_factory=list)
    count: int = 0
    difference: str = ""  # the first


def _machine(chip: Chip, *words: int) -> Machine:
    code, address = np.array([*words, _EBREAK], "<u4").tobytes(), chip.addresses[chip.code_memory.name]
    return Machine(chip, Image(address, (Section(address, len(code), code, False, True),), {}))


def _contents(chance: np.random.Generator, trial: int) -> Array:
    """Any bytes; or small ones, with which fewer results saturate and more tables point somewhere."""
    most = (256, 4, 256, 16)[trial % 4]
    return np.resize(chance.integers(0, most, 65_537, np.uint8), _FILLED)


def _one_command(job: Job, chip: Chip, fields: tuple[int, ...], content: Array, found: Vectors) -> None:
    machine, bus = _machine(chip), traces.bus_of(chip.unit(job.unit))
    for name in job.memories:
        machine.content(name)[:_FILLED] = content[: machine.content(name).size]
    meant = {name: machine.content(name).copy() for name in sorted(job.memories)}
    effect = effect_of(job, chip, fields, meant)
    events: list[traces.Event] = [{"do": "reset"}]
    for name, places in effect.read.items():
        events += traces.runs_of("set", chip, name, machine.content(name), np.array(sorted(places), int))
    steps = [*traces.launching(job, bus, job.encoded(fields)), *map(traces.step_event, bus.wait)]
    events += [traces.command_event(job, fields), *steps]
    for name, written in effect.written.items():
        events += traces.runs_of("expect", chip, name, meant[name], np.array(sorted(written), int))
    found.events, found.count = [*found.events, *events, {"do": "compare"}], found.count + 1
    told = f"with {', '.join(f'{name}={value}' for name, value in zip(job.fields, fields))}, the simulator"
    try:
        for step in steps:
            machine.access(bus.base + step["offset"], step.get("value"), told)
    except SimulationError as problem:
        found.difference = str(problem)
        return
    for name, wanted in meant.items():
        for place in np.flatnonzero(machine.content(name) != wanted)[:1]:
            found.difference = (
                f"{told} leaves {machine.content(name)[place]} in byte {place} of {name}, not {wanted[place]}"
            )


def of_job(job: Job, chip: Chip) -> Vectors:
    chance, found = np.random.default_rng(0), Vectors()
    drawer, tried = Drawer(job, chip, chance), 0
    small = {n for n, name in enumerate(job.fields) if job.value_of(name) in drawer.counting}
    small = {n for n in small if [*job.fields.values()][n].element.hi >= _LARGE}
    for fields in itertools.islice(drawer.candidates(), _MOST_DRAWN):
        large = {n for n in small if fields[n] >= _LARGE}
        if large or found.count < COMMANDS:
            with contextlib.suppress(Illegal):
                _one_command(job, chip, fields, _contents(chance, tried := tried + 1), found)
                small -= large
        if (found.count >= COMMANDS and not small) or found.difference or tried == _MOST_TRIED:
            break
    return found


def _lanes(word: int, element: Element) -> Array:
    parts = word >> np.arange(0, 32, element.bits, dtype=np.int64)
    return np.asarray((parts - element.lo) % (1 << element.bits) + element.lo)


def _meant(command: Command, words: dict[str, int], immediates: dict[str, int]) -> int:
    memory = {name: _lanes(words[name], own.element).reshape(own.shape) for name, own in command.registers.items()}
    known = {field_value(name, command.immediates[name]): value for name, value in immediates.items()}
    run([kernel.mapped(lambda expr: substitute(expr, known)) for kernel in command.meaning], memory)
    bits = command.registers[DESTINATION].element.bits
    return sum(int(lane) % (1 << bits) << n * bits for n, lane in enumerate(memory[DESTINATION].ravel()))


def of_instruction(command: Command, chip: Chip) -> Vectors:
    assert command.encoding is not None
    chance, found, trials = np.random.default_rng(0), Vectors(count=INSTRUCTIONS), []
    for _ in range(INSTRUCTIONS):
        parts = np.where(
            chance.random((3, 4)) < 0.5, chance.choice([0, 1, 127, 128, 255], (3, 4)), chance.integers(0, 256, (3, 4))
        )
        words = dict(zip(_REGISTERS, parts.astype(np.uint8).view("<u4").ravel().tolist()))
        numbers = {n: int(chance.integers(f.element.lo, f.element.hi + 1)) for n, f in command.immediates.items()}
        word = command.encoding.bits | sum(_REGISTERS[name][0] << _REGISTERS[name][1] for name in command.registers)
        trials.append((word | sum(numbers[n] << f.bit & f.mask for n, f in command.immediates.items()), words, numbers))
    machine = _machine(chip, *(part for word, _, _ in trials for part in (word, _EBREAK)))
    machine.system.core_count = 1
    for word, words, numbers in trials:
        for name, (number, _) in _REGISTERS.items():
            machine.state.x[number] = (words[name] ^ 1 << 31) - (1 << 31)
        machine.run(100_000, command.name)
        wanted, got = _meant(command, words, numbers), machine.state.x[_REGISTERS[DESTINATION][0]] & 0xFFFF_FFFF
        found.events.append({"do": "execute", "name": command.name, "word": word, **words, "result": wanted})
        if got != wanted and not found.difference:
            operands = ", ".join(f"{name}=0x{value:08x}" for name, value in words.items())
            found.difference = f"with {operands}, the simulator gives 0x{got:08x}, not 0x{wanted:08x}"
    return found
