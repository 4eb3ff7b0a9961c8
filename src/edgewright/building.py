"""From a printed library to an artifact: the binary, and the facts that describe it."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from edgewright.analysis.places import memory_map
from edgewright.artifact import Artifact, LayerInfo, TensorInfo
from edgewright.codegen.library import Library
from edgewright.codegen.prelude import c_type
from edgewright.describe.chip import Chip
from edgewright.describe.units import CORES
from edgewright.experts import require_faithful
from edgewright.goals import DEFAULT, Goals
from edgewright.ir import nn
from edgewright.ir.graph import module_fact
from edgewright.ir.layers import LayerOp
from edgewright.ir.loops import buffers
from edgewright.ir.naming import layer_names
from edgewright.ir.operators import Operand
from edgewright.ir.text import to_lines
from edgewright.simulator.table import instruction_table
from edgewright.toolchain import board
from edgewright.toolchain.compilers import compiler_for
from edgewright.toolchain.elf import Image
from edgewright.toolchain.flags import require_suitable
from edgewright.toolchain.native import build_library
from edgewright.toolchain.project import Buffer, project_files
from edgewright.toolchain.stacks import MAIN_STACK
from edgewright.toolchain.watching import watched

_FACTS = {"estimated_cycles": 0, "unit": CORES, "offloaded_macs": 0, "own_rounding": False, "chosen": (), "refused": ()}
_DETAILS = ("operator", "loops", "after", "range", "sums", "sharing", "waits", "misses", "knobs")
_LAYER_CODE = 8192  # bytes; generous


def tensor_info(name: str, operand: Operand, varying_axis: int | None = None) -> TensorInfo:
    quant = operand.quant
    scale, zero = (quant.scales[0], quant.zero_points[0]) if quant and quant.axis is None else (None, None)
    return TensorInfo(name, operand.shape, operand.element.dtype, scale, zero, varying_axis)


def _details(layer: LayerOp, body: Sequence[Any], function: str) -> dict[str, Any]:
    shapes = {
        "inputs": [str(nn.operand_of(value)) for value in layer.inputs],
        "result": str(nn.operand_of(layer.result)),
    }
    found = {name: value for name in _DETAILS if (value := layer.fact(name, None)) is not None}
    return {
        **shapes,
        **found,
        "function": function,
        "bytes": sum({t.name: t.nbytes for t in buffers(layer.body)}.values()),
        "ir": "\n".join(to_lines(body)),
    }


def _layer_infos(module: ModuleOp, library: Library, bodies: Sequence[Sequence[Any]]) -> tuple[LayerInfo, ...]:
    infos, budgets, names = [], dict(module_fact(module, "error_budgets", ())), layer_names(module)
    bodies = bodies if len(bodies) == len(names) else [layer.body for layer in names]
    for (layer, name), body, function in zip(names.items(), bodies, library.functions):
        macs, sources = layer.fact("macs", 0), nn.sources_of(layer) or ("layer",)
        facts = {key: layer.fact(key, default) for key, default in _FACTS.items()}
        allowed = [f"error budget: {budgets[source]:.1%} of its result" for source in sources if source in budgets]
        facts["chosen"] = (*facts["chosen"], *allowed[: bool(macs)])
        infos.append(LayerInfo(name, sources, macs, **facts, details=_details(layer, body, function)))
    return tuple(infos)


def build(
    module: ModuleOp, library: Library, chip: Chip, goals: Goals = DEFAULT, bodies: Sequence[Sequence[Any]] = ()
) -> Artifact:
    """`bodies` are the layers' kernels, before they became loops."""
    compiler = compiler_for(goals)
    require_suitable(compiler, chip)
    header, stack = f"{library.name}.h", library.stack_bound
    files = {**library.sources, header: library.header(stack)}
    flash: int | None
    memories: dict[str, int] = {}
    static = library.state_bytes + library.arena_bytes + sum(port.operand.tensor.nbytes for port in library.ports)
    if chip.core.simulated:
        if chip.core.is_riscv:
            instruction_table(chip.core)  # refuses a described instruction that has a standard one's encoding
        board.require_room(chip, chip.data_memory, static, "its tensors")
        board.require_room(chip, chip.code_memory, library.constant_bytes, "its weights", _LAYER_CODE * library.layers)
        arguments = [board.Argument(c_type(port.operand.element), port.operand.size) for port in library.ports]
        files |= board.board_files(chip, library.name, arguments, library.levels is not None)
        linked, data = board.build_elf(chip, library.name, files, compiler), chip.data_memory
        binary, stack, image = linked.elf, linked.stack_bytes, Image.of(linked.elf)
        parts = {memory.name: image.within(chip.addresses[memory.name], memory.size) for memory in chip.memories}
        static, flash = parts[data.name].bytes_in(writable=True), image.bytes_in(writable=False)
        memories = {name: sum(section.size for section in part.sections) for name, part in parts.items()}
        memories |= {name: size for name, size in module_fact(module, "memory_bytes", ()) if not memories[name]}
        if "board_stacks" not in image.symbols:
            top = max(section.address + section.size for section in parts[data.name].sections)
            board.require_room(
                chip, data, top - chip.addresses[data.name] + stack + MAIN_STACK, "its tensors and stack"
            )
        files |= {header: library.header(stack), "board/link.ld": linked.script}
    else:
        binary = build_library(watched(files, library.name, library.layers), compiler)
        flash = Image.of(binary).bytes_in(writable=False) if binary.startswith(b"\x7fELF") else None
    elf = {f"{library.name}.elf": binary} if chip.core.simulated else {}
    ports = [Buffer(p.identifier, c_type(p.operand.element), p.is_input, not p.operand.size) for p in library.ports]
    artifact = Artifact(
        name=library.name,
        inputs=tuple(tensor_info(port.name, port.operand) for port in library.ports if port.is_input),
        outputs=tuple(
            tensor_info(port.name, port.operand, port.varying_axis) for port in library.ports if not port.is_input
        ),
        layers=_layer_infos(module, library, bodies),
        buffers=memory_map(module, chip),
        state_bytes=library.state_bytes,
        faults=list(library.faults.values()),
        arena_bytes=library.arena_bytes,
        stack_bytes=stack,
        static_bytes=static,
        flash_bytes=flash,
        files={name: text.encode() for name, text in sorted(files.items())} | elf,
        project=project_files(chip, library.name, ports, files, goals.objective == "size"),
        binary=binary,
        instructions=list(library.instructions),
        memories=memories,
        objective=goals.objective,
        cc=goals.cc,
        stack_is_static=chip.core.simulated and "board_stacks" in image.symbols,
        boot_cycles=sum(layer.fact("boot_cycles", 0) for layer in layer_names(module)),
        levels=len(library.levels.cycles) if library.levels else 1,
    )
    if library.by_hand:
        require_faithful(artifact, chip, library.by_hand)
    return artifact
