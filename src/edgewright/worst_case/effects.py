"""A chip's jobs for the explorer: all of their costs, and only as much of their meaning as a bound can use."""

import copy
from dataclasses import replace

from edgewright.codegen.prelude import Prelude
from edgewright.describe.chip import Chip
from edgewright.describe.fabric import Fabric
from edgewright.describe.jobs import Job
from edgewright.ir.scalar import ZERO
from edgewright.ir.traverse import reads, reductions
from edgewright.simulator.jobs import jobs_source


def _is_computed(job: Job) -> bool:
    """Copies carry weights, tables and a loop's counter. Sums, and whatever data addresses, give unknown results."""
    kernels = job.actual or job.kernels
    places = [part for k in kernels for part in (*k.index, *(arg for read in reads(k.value) for arg in read.args))]
    return not (reads(*places) or job.actual) and not any(reductions(kernel.value) for kernel in kernels)


def _scatters_in(job: Job, chip: Chip) -> set[str]:
    if isinstance(unit := chip.unit(job.unit), Fabric):
        return {unit.memory.name}
    return {job.views[kernel.output.name].memory for kernel in job.actual or job.kernels if reads(*kernel.index)}


def _outline(job: Job) -> Job:
    if _is_computed(job):
        return replace(job, on_data=None)
    kernels = [replace(kernel, value=ZERO) for kernel in job.actual or job.kernels]
    kernels = [replace(k, axes=(), index=(ZERO,) * len(k.index)) if reads(*k.index) else k for k in kernels]
    return replace(job, kernels=tuple(kernels), actual=(), on_data=None)


def effects_source(chip: Chip, prelude: Prelude) -> str:
    outlined = copy.copy(chip)
    object.__setattr__(outlined, "jobs", tuple(map(_outline, chip.jobs)))
    computed = [int(_is_computed(job)) for job in chip.jobs]
    scattered = [
        sum(1 << n for n, m in enumerate(chip.memories) if m.name in _scatters_in(job, chip)) for job in chip.jobs
    ]
    return "\n".join([
        f"static const uint8_t job_is_computed[] = {{{', '.join(map(str, computed)) or 0}}};",
        f"static const uint32_t job_scatters_in[] = {{{', '.join(map(str, scattered)) or 0}}};",
        '#include "effects.h"',
        jobs_source(outlined, prelude, with_fabrics=False),
    ])  # fmt: skip
