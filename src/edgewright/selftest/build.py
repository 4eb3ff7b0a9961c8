"""Adding a self-test to a build. It is run once to learn the checksums, and again, with them, to see it pass."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from edgewright.artifact import Artifact
from edgewright.codegen.library import Library, print_library
from edgewright.describe.chip import Chip
from edgewright.errors import InputError, TargetError
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.graph import has_control_flow, module_fact
from edgewright.ir.kernel import kernels
from edgewright.ir.layers import layers
from edgewright.ir.traverse import walk
from edgewright.selftest.log import EXPECTED, read_runs
from edgewright.selftest.source import Step, including, log_bytes, selftest_source
from edgewright.simulator.loading import load
from edgewright.toolchain import board
from edgewright.toolchain.compilers import Compiler, compiler_for
from edgewright.toolchain.elf import Image
from edgewright.toolchain.native import build_library, load_library
from edgewright.toolchain.stacks import MAIN_STACK

# A self-test that takes longer than this allows has run away.
_RUNAWAY_FACTOR, _CYCLES_A_BYTE, _CYCLES_A_LAYER = 200, 1000, 10_000_000
_NATIVE = """\
#define SELFTEST_IN_RAM
#define SELFTEST_UNTIMED
#define main selftest_main
{program}
const char *selftest_output(void) {{ return main(), (const char *)selftest_log; }}
"""


def note_float_sums(module: ModuleOp) -> None:
    """Mark the layers that add floats, which another C compiler may fuse with a product. They must hold kernels."""
    for layer in layers(module):
        parts = (part for kernel in kernels(layer.body) for part in walk(kernel.value))
        layer.record(adds_floats=any(part.real and part.op in ("add", "sub", "reduce") for part in parts))


def _identity(module: ModuleOp, library: Library, chip: Chip, steps: list[Step]) -> str:
    """Covers the code, the weights and the test, but not the library's prefix, which `check` is not told."""
    plain = library if library.name == "model" else print_library(module, chip, "model")
    facts = selftest_source(plain, "", steps), sorted(plain.sources.items())
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _natively(sources: Mapping[str, str], program: str, compiler: Compiler) -> bytes:
    binary = build_library({**sources, "selftest.c": _NATIVE.format(program=program)}, compiler)
    ffi, loaded = load_library(binary, "const char *selftest_output(void);")
    return bytes(ffi.string(loaded.selftest_output()))


def _simulated(chip: Chip, linked: board.Linked, allowed_cycles: int, size: int) -> bytes:
    image, data = Image.of(linked.elf), chip.data_memory
    if "board_stacks" not in image.symbols:
        start = chip.addresses[data.name]
        top = max(section.address + section.size for section in image.within(start, data.size).sections)
        board.require_room(chip, data, top - start + linked.stack_bytes + MAIN_STACK, "its tensors and self-test")
    machine = load(chip, image)
    machine.break_at(image.symbols["selftest_done"])
    machine.run(allowed_cycles, "the self-test")
    return machine.memory(image.symbols["selftest_log"], size).tobytes().partition(b"\0")[0]


def with_selftest(artifact: Artifact, module: ModuleOp, library: Library, chip: Chip, goals: Goals) -> Artifact:
    compiler = compiler_for(goals)
    name, first = library.name, module_fact(module, "first_layer", 0)
    if name.lower() == "selftest":
        raise InputError(f"a library named {name!r} would have the same files as its self-test: choose another --name")
    if has_control_flow(module):
        raise InputError(
            "--selftest expects each layer to run once, and this model has branches or loops: "
            "fix the inputs that decide them with --constant, or leave it out"
        )
    results = [nn.operand_of(layer.result) for layer in layers(module)]
    steps = [
        Step(first + n, info.name, result.element.stored, layer.fact("adds_floats", False))
        for n, (info, result, layer) in enumerate(zip(artifact.layers, results, layers(module)))
    ]
    tensors = sum(operand.tensor.nbytes for operand in (*results, *(port.operand for port in library.ports)))
    allowed = sum(_RUNAWAY_FACTOR * info.estimated_cycles + _CYCLES_A_LAYER for info in artifact.layers)
    allowed += _CYCLES_A_BYTE * tensors
    unused = f"{name}.c", f"{name}.elf", "board/main.c"
    sources = {path: content.decode() for path, content in artifact.files.items() if path not in unused}

    def run(source: str) -> dict[str, bytes]:
        # The toolchains compile every .c file, so the one that is included is pasted in.
        program = source.replace(including(library), library.sources[f"{name}.c"])
        if not chip.core.simulated:
            return {EXPECTED: _natively(sources, program, compiler)}
        linked = board.build_elf(chip, name, {**sources, "selftest.c": program}, compiler)
        log = _simulated(chip, linked, allowed, log_bytes(steps))
        return {EXPECTED: log, "selftest.elf": linked.elf, "board/selftest.ld": linked.script.encode()}

    build = _identity(module, library, chip, steps)
    (learnt,) = read_runs(run(selftest_source(library, build, steps))[EXPECTED])
    source = selftest_source(library, build, steps, learnt.lines)
    files = run(source)
    (again,) = read_runs(files[EXPECTED])
    if again.verdict != "PASS":
        raise TargetError(
            f"two runs of the self-test on {chip.name} gave different results, so none can be expected of a board: "
            "use `edgewright check` to find the layer that is wrong"
        )
    return replace(artifact, files={**artifact.files, "selftest.c": source.encode(), **files})
