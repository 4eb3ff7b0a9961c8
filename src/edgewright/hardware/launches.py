"""The commands that a model's program launches, for which a pool's engines are built."""

from xdsl.dialects.builtin import ModuleOp

from edgewright.artifact import Artifact
from edgewright.compiler import Job
from edgewright.describe.engines import Pool
from edgewright.ir.layers import layers
from edgewright.ir.loops import Launch, statements
from edgewright.pipeline import stop_early


def launches_in(module: ModuleOp) -> list[Launch]:
    bodies = ((*layer.boot, *layer.body) for layer in layers(module))
    return [statement for body in bodies for statement in statements(body) if isinstance(statement, Launch)]


def launches_of(job: Job, artifact: Artifact) -> list[Launch]:
    if not any(isinstance(unit.engines, Pool) for unit in job.chip.units):
        return []
    stop_early(module := job.source.graph(job.shapes), job.chip, job.goals, "allocate", artifact)
    return launches_in(module)
