"""The front door: read the model, find the chip, and build unless the cache has it."""

import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal

from edgewright import catalogue, frontends
from edgewright.artifact import Artifact, TensorInfo
from edgewright.codegen.names import require_prefix
from edgewright.describe.chip import Chip
from edgewright.errors import InputError
from edgewright.frontends.bound import bound
from edgewright.frontends.source import Shapes, Source
from edgewright.frontends.spiking import with_time_step
from edgewright.frontends.tuned import with_levels
from edgewright.goals import DEFAULT, Goals, Mapper, Objective, Rounding
from edgewright.ir.elements import Array
from edgewright.ir.tensors import Blob
from edgewright.steering.schedules import as_schedule
from edgewright.streaming.source import streamed
from edgewright.toolchain.cache import cached
from edgewright.toolchain.compilers import compiler_for

if TYPE_CHECKING:
    from edgewright.program import Program

_MAX_SAMPLES = 32  # each is run through the evaluator, and a mean needs no more


def compile(
    model: object,
    target: catalogue.Target = "host",
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, object] | None = None,
    example_inputs: object = None,
    state: Mapping[str, str] | None = None,
    stream: int | None = None,
    levels: int | Sequence[int] | Literal["all"] | None = None,
    operators: Mapping[str, Callable[..., object]] | None = None,
    rounding: Rounding = "exact",
    calibration: object = None,
    objective: Objective = "cycles",
    ram: int | None = None,
    threads: int = 1,
    effort: int = 0,
    mapper: Mapper | None = None,
    cc: str | None = None,
    name: str = "model",
    schedule: object = None,
    rules: object = None,
    passes: Sequence[object] | None = None,
    dt: float | None = None,
    steps: int | None = None,
) -> "Program":
    """Compile a model: a file, an `onnx.ModelProto`, a PyTorch module with `example_inputs`, or an exported program.

    `target` is a name, the path of a description, or a chip. `shapes` binds inputs' free dimensions, and
    `constants` fixes inputs. `state` feeds outputs back to inputs, by name. `operators` defines custom ones. With
    `rounding="hardware"` a unit may use its own arithmetic, which `calibration` (samples, one a row, or a mapping of
    inputs' names to those) centres on real data. `ram` is a budget in bytes. `effort` tries that many more schedules
    for each layer, by running them. `cc` is the command of another C compiler. `name` is the prefix of the C library's
    files and functions. With `stream`, a call takes only the newest frames along that axis of the input.
    Of a result of `tune`, `levels` takes other points than the chosen one; several become levels to switch between.
    `schedule` pins layers' decisions, `rules` adds rewrites and operators, and `passes` replaces the list of passes.
    With `mapper="zigzag"`, ZigZag's tiles for each layer are simulated beside ours, and the better are kept.
    `dt` is a NIR network's time step in seconds. `steps` turns ReLU layers into rates of spikes over so many steps.
    """
    job, notes = job_for(**locals())
    from edgewright.program import Program  # the command line's `compile` needs no runner

    artifact = job.build()
    for note in (*notes, *artifact.notes):
        warnings.warn(note, stacklevel=2)
    return Program(artifact, job.chip, PurePath(job.source.name).name)


@dataclass(frozen=True)
class Job:
    """A model, and all that decides how it is compiled."""

    source: Source
    chip: Chip
    shapes: Shapes
    goals: Goals
    name: str = "model"

    def build(self, progress: Callable[[str], object] = lambda _: None) -> Artifact:
        return build_artifact(self.source, self.chip, self.shapes, self.name, self.goals, progress)


def job_for(
    model: object,
    target: catalogue.Target,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: object = None,
    example_inputs: object = None,
    state: object = None,
    stream: int | None = None,
    levels: object = None,
    operators: object = None,
    calibration: object = None,
    name: str = "model",
    schedule: object = None,
    rules: object = None,
    passes: object = None,
    dt: object = None,
    **aims: Any,
) -> tuple[Job, list[str]]:
    """From `compile`'s arguments, with notes on them. Those in `aims` are fields of `Goals` as they are."""
    chip, sizes, notes = catalogue.target(target), whole_numbers(shapes or {}), list[str]()
    source, goals = with_levels(with_time_step(frontends.load(model, example_inputs), dt), levels), Goals(**aims)
    if schedule is not None:
        goals = replace(goals, schedule=as_schedule(schedule))
    if passes is not None:
        from edgewright.steering.sequence import as_passes

        goals = replace(goals, passes=as_passes(passes))
    if rules is not None:
        from edgewright.steering.loading import load_rules

        found, operators = load_rules(rules, operators)
        goals = replace(goals, rules=found)
    source = streamed(bound(source, constants, state, operators), stream)
    if calibration is not None:
        from edgewright.inputs import stacked_samples

        goals = calibrated(goals, source, sizes, lambda infos: stacked_samples(calibration, infos, notes.append))
    return Job(source, chip, sizes, goals, name), notes


def calibrated(
    goals: Goals, source: Source, shapes: Shapes, samples: Callable[[tuple[TensorInfo, ...]], Sequence[Array]]
) -> Goals:
    """`samples` gives, for each input, an array with one sample a row."""
    from edgewright.building import tensor_info
    from edgewright.ir.graph import interface
    from edgewright.ir.nn import operand_of

    if goals.rounding != "hardware" and goals.steps is None:
        raise InputError("calibration tunes a unit's own arithmetic: add the rounding 'hardware', or leave it out")
    infos = tuple(tensor_info(name, operand_of(value)) for name, value in interface(source.graph(shapes))[0])
    return replace(goals, calibration=tuple(Blob.of(rows[:: -(-len(rows) // _MAX_SAMPLES)]) for rows in samples(infos)))


def whole_numbers(shapes: Mapping[str, Sequence[int]]) -> Shapes:
    try:
        checked = {name: tuple(map(operator.index, shape)) for name, shape in shapes.items()}
    except (TypeError, AttributeError):
        raise InputError(
            f"shapes maps input names to whole numbers, as in {{'x': (1, 3, 48, 192)}}; not {shapes!r}"
        ) from None
    for name in checked:
        if not isinstance(name, str):
            raise InputError(f"shapes takes inputs by name, as in {{'x': (1, 3, 48, 192)}}; {name!r} is not a name")
    return checked


def build_artifact(
    source: Source,
    chip: Chip,
    shapes: Shapes,
    name: str,
    goals: Goals = DEFAULT,
    progress: Callable[[str], object] = lambda _: None,
) -> Artifact:
    require_prefix(name)
    for input_name, shape in shapes.items():
        if min(shape, default=1) < 1:
            raise InputError(f"the shape {shape} of {input_name!r} must have positive dimensions")

    def build() -> dict[str, bytes]:
        from edgewright.pipeline import compile_module  # slow to import, and a cached build needs none of it

        progress("import")
        return compile_module(source.graph(shapes), chip, name, goals, progress).pack()

    key = source.digest, chip.fingerprint, sorted(shapes.items()), name, goals, compiler_for(goals)
    return Artifact.unpack(cached(key, build))
