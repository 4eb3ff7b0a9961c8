"""Giving layers to units of many engines, and joining the layers of each pipeline into one."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from edgewright.analysis.facts import refresh_graph_facts
from edgewright.describe.engines import Mesh, Pool
from edgewright.describe.units import Unit
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.kernel import Kernel
from edgewright.ir.layers import LayerOp, layers
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import guard_of, index_of, outside_of, read
from edgewright.ir.traverse import reads, rewrite, substitute
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role
from edgewright.system.hardware import Hardware
from edgewright.system.pipelines.driver import Pipeline, build, copying
from edgewright.system.pipelines.mesh import on_mesh
from edgewright.system.pipelines.pool import from_pool
from edgewright.system.pipelines.tasks import Task, task_of
from edgewright.system.reasons import Reasons
from edgewright.system.takeovers import Takeover


@dataclass
class Allotment:
    takeovers: dict[LayerOp, Takeover] = field(default_factory=dict)
    shared: list[Role] = field(default_factory=list)  # that the planner may use for the other layers


def _feeds(task: Task, following: Task, adjacent: set[tuple[LayerOp, LayerOp]]) -> bool:
    layer, taken = task.layer, following.offer.products.access.attr
    position = next(n for n in range(len(following.layer.inputs)) if nn.input_name(n) == taken.name)
    direct = following.layer.inputs[position] is layer.result and taken.shape == task.written.attr.shape
    free = layer.destination is None and len(layer.inputs) == 1 and not layer.fact("pins", ())
    near = (layer, following.layer) in adjacent and layer.parent is following.layer.parent
    reread = any(access.attr.name == taken.name for access in reads(following.offer.rest))  # by the cores, afterwards
    return direct and free and near and not reread and task.offer.whole and layer.result.has_one_use()


def _chains(module: ModuleOp, tasks: Sequence[Task]) -> list[list[Task]]:
    adjacent, chains = set(itertools.pairwise(layers(module))), list[list[Task]]()
    for task in tasks:
        if chains and _feeds(chains[-1][-1], task, adjacent) and not task.layer.fact("pins", ()):
            chains[-1].append(task)
        else:
            chains.append([task])
    return chains


def _renamed(kernel: Kernel, names: dict[str, str]) -> Kernel:
    def moved(expr: Expr) -> Expr:
        if expr.op != "read" or expr.attr.data is not None or expr.attr.name not in names:
            return expr
        return read(replace(expr.attr, name=names[expr.attr.name]), index_of(expr), guard_of(expr), outside_of(expr))

    output = replace(kernel.output, name=names.get(kernel.output.name, kernel.output.name))
    return replace(kernel.mapped(partial(rewrite, after=moved)), output=output)


def _joined(tasks: Sequence[Task]) -> tuple[LayerOp, dict[str, str]]:
    """The layer that stands for them, and the names that the last one's operands have in it."""
    first, last = tasks[0].layer, tasks[-1].layer
    if first is last:
        return last, {}
    others = [value for value in last.inputs if value is not tasks[-2].layer.result]
    inputs, body = list(dict.fromkeys([*first.inputs, *others])), []
    for number, task in enumerate(tasks):
        operands = enumerate(task.layer.inputs)
        names = {
            nn.input_name(n): nn.input_name(inputs.index(v)) if v in inputs else f"passed{number}" for n, v in operands
        }
        body.append(
            _renamed(task.offer.kernel, names | {nn.RESULT: f"passed{number + 1}"} if task.layer is not last else names)
        )
    joined = LayerOp.of(inputs, last.result.type, body)
    joined.attributes.update(
        {name: value for name, value in last.attributes.items() if name not in ("in_place", "loops")}
    )
    if last.destination is not None:
        joined.write_into(last.destination)
    sources = dict.fromkeys(source for task in tasks for source in nn.sources_of(task.layer))
    joined.record(sources=tuple(sources), macs=sum(task.layer.fact("macs", 0) for task in tasks))
    Rewriter.replace_op(last, joined)
    for task in reversed(tasks[:-1]):
        Rewriter.erase_op(task.layer)
    return joined, names


def _takeover(pipeline: Pipeline, unit: Unit) -> tuple[LayerOp, Takeover]:
    tasks = [station.task for station in pipeline.stations]
    (layer, names), offer = _joined(tasks), tasks[-1].offer
    head = replace(offer.kernel, output=tasks[-1].written.attr)
    rest = replace(offer.kernel, value=substitute(offer.rest, {offer.given: tasks[-1].written}), pins=())
    title = f"{unit.name}: {pipeline.title}" + ", the cores finishing" * (not offer.whole)
    held = tasks[0].role.result.memory, pipeline.held_bytes
    rounds = any(task.offer.scaled or task.role.job.actual for task in tasks)
    after = () if offer.whole else (_renamed(rest, names),)
    return layer, Takeover(head, unit.name, title, rounds, partial(build, pipeline), after, held)


def _tasks(module: ModuleOp, unit: Unit, hardware: Hardware, goals: Goals, taken: Allotment) -> Iterator[Task]:
    chip = hardware.chip
    for layer in (layer for layer in layers(module) if layer.fact("macs", 0) and layer not in taken.takeovers):
        task = task_of(layer, unit.name, hardware, goals, reasons := Reasons())
        try:
            if task and task.role.source:
                for memory in {chip.data_memory.name, chip.near_memory.name} - {task.role.source.memory}:
                    copying(hardware, unit.name, memory, task.role.source.memory)
                    copying(hardware, unit.name, task.role.result.memory, memory)
                yield task
        except Refused as refusal:
            reasons.general, task = str(refusal), None
        nn.tell(layer, "refused", [] if task else list(reasons))


def allot(module: ModuleOp, hardware: Hardware, goals: Goals) -> Allotment:
    found = Allotment()
    for unit in (unit for unit in hardware.chip.units if any(role.job.unit == unit.name for role in hardware.spread)):
        chains = _chains(module, list(_tasks(module, unit, hardware, goals, found)))
        pipelines: Sequence[Pipeline] = []
        if isinstance(unit.engines, Mesh):
            pipelines = [pipeline for chain in chains for pipeline in on_mesh(chain, unit.engines, hardware)]
            placed = {station.task for pipeline in pipelines for station in pipeline.stations}
            for task in (task for chain in chains for task in chain if task not in placed):
                nn.tell(task.layer, "refused", [f"{unit.name}: no split of it fits the engines' memories"])
        elif isinstance(unit.engines, Pool) and chains:
            built = from_pool(chains, unit.engines, hardware)
            pipelines, found.shared = built.pipelines, [*found.shared, *built.shared]
        found.takeovers.update(_takeover(pipeline, unit) for pipeline in pipelines)
        if isinstance(unit.engines, Pool) and chains:
            first = next(layer for layer in layers(module) if layer.fact("macs", 0))
            nn.tell(first, "chosen", [f"{unit.name}, as built: {built.title}"])
            nn.tell(first, "refused", built.others)
        refresh_graph_facts(module)
    return found
