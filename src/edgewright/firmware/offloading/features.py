"""What is known of a design without running it: AutoPhase's counts, and figures from its loops and its schedule."""

import math
from collections import Counter

from edgewright.firmware.offloading import autophase
from edgewright.firmware.offloading.designs import Design, Runs
from edgewright.firmware.offloading.frequencies import HASTY, PATIENT
from edgewright.firmware.offloading.operations import WIRE, unit_of, words_of

ESTIMATE = "patient_speed_up"  # as a logarithm, like every figure that can be large
_SHARES = "access", "branch", "call", "copy", "product", "quotient", "float", "wide"


def features(design: Design) -> dict[str, float]:
    found = autophase.counts(design.module.function(name) for name in design.members)
    loops = [(spans, loop) for name, spans in design.members.items() for loop in design.contexts.flow(name).loops]
    trips = [count.mean for spans, loop in loops if (count := spans.count(loop))]
    timings = [timing for schedule in design.schedules.values() for timing in schedule.blocks.values()]
    found |= {
        "loops": len(loops),
        "counted_loops": len(trips),
        "most_trips": math.log(max(trips, default=1)),
        "deepest_loop": max(
            design.contexts.flow(name).depth(block)
            for name in design.members
            for block in design.schedules[name].blocks
        ),
        "pipelines": sum(timing.interval is not None for timing in timings),
        "longest_critical_path": max(timing.critical_path for timing in timings),
        "memories": len(design.extents),
        "in_place": design.in_place,
        "transfer_cycles": math.log(design.transfer_cycles),
    }
    flow = design.contexts.flow(design.name)
    certain = {(design.name, block): 1.0 for block in flow.always}
    for label, runs in {
        "patient": design.estimated_runs(PATIENT),
        "hasty": design.estimated_runs(HASTY),
        "certain": certain,
    }.items():
        found |= {f"{label}_{name}": value for name, value in _weighted(design, runs).items()}
    return found


def _weighted(design: Design, runs: Runs) -> dict[str, float]:
    core, cycles, sums = design.core_cycles(runs), design.cycles(runs), Counter[str]()
    for (name, block), count in runs.items():
        timing = design.schedules[name].blocks[block]
        terms = {
            "critical_path": timing.critical_path / cycles,
            "port_cycles": timing.port_cycles / cycles,
            "pipelined": timing.on_core / core * (timing.interval is not None),
        }
        for own in design.module.function(name).blocks[block]:
            unit = unit_of(own) or WIRE
            for share in unit.name.split()[0], "wide" * (words_of(own) > 1):
                terms[share] = terms.get(share, 0) + unit.on_core / core
        sums.update({key: value * count for key, value in terms.items()})
    return {
        "speed_up": math.log(core / cycles),
        "core_cycles": math.log(core),
        "cycles": math.log(cycles),
        "transfer_share": design.transfer_cycles / cycles,
        **{key: sums[key] for key in ("critical_path", "port_cycles", "pipelined", *_SHARES)},
    }
