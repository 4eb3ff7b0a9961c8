"""What could be done about a costly layer, from what was seen of it."""

from collections.abc import Iterator

from edgewright.describe.units import CORES
from edgewright.ir.naming import MOVEMENTS
from edgewright.report.study import Row, Study

_MOSTLY, _NOTABLE, _WELL_USED = 0.6, 0.25, 0.45


def _about_floats(study: Study, row: Row) -> Iterator[str]:
    if row.in_floats and study.chip.core.soft_float:
        yield "It computes in floats, which this core does in software. `edgewright quantize` gives integers."
    elif row.in_floats and row.cost.macs:
        yield "It multiplies floats. `edgewright quantize` gives bytes, which are smaller and often quicker."


def _about_units(study: Study, row: Row) -> Iterator[str]:
    busy, unit, cores = study.busy(row), row.info.unit, len(study.chip.cores)
    if any("rounding 'hardware'" in reason for reason in row.cost.refused) and not row.cost.own_rounding:
        kept = "It stays on the cores" if unit == CORES else "The cores scale its sums"
        yield f"{kept}, as the unit would round otherwise. `--rounding hardware` lets the unit do that."
    elif unit == CORES and row.cost.macs and len(study.peaks) > 1 and row.cost.refused:
        yield f"It stays on the cores. Not {row.cost.refused[0]}."
    elif unit != CORES and study.unit_cycles(row) < _WELL_USED * row.time:
        idle = 1 - study.unit_cycles(row) / row.time
        yield f"{unit} waits for {idle:.0%} of the time. Try a pin of other `tiles`, another `layout`, or `unit=core`."
    for memory in study.chip.memories if unit != CORES and row.time else ():
        if (share := row.traffic[memory.name] / memory.width / row.time) > _MOSTLY:
            moved = f"Its bytes in {memory.name}, at {memory.width} a cycle, take {min(share, 1):.0%} of its time"
            yield f"{moved}. More lanes gain little until that is wider, or its operands are kept in another memory."
    for name in (lane.name for lane in study.lanes if lane.unit != unit and busy[lane.name] > _MOSTLY):
        yield f"{name} is busy for {busy[name]:.0%} of the time. More scratchpad or narrower weights would move less."
    asleep = 1 - sum(track.worked_in(row.stretches) for track in study.tracks[:cores]) / cores / (row.time or 1)
    if unit == CORES and cores > 1 and row.time and asleep > _MOSTLY:
        yield f"The cores sleep for {asleep:.0%} of the time: it is too small to share, or they wait for its data."


def _about_memory(study: Study, row: Row) -> Iterator[str]:
    if (cache := study.chip.core.cache) and study.is_observed:
        lost = sum(
            size // cache.line * cache.fill_cycles(study.chip.memory(name)) for name, size in row.traffic.items()
        )
        if lost > _NOTABLE * row.time:
            worst = max(row.detail("misses") or [("its data", 0)], key=lambda entry: entry[1])[0]
            yield f"Cache misses take {lost / row.time:.0%} of its time, most on {worst}. Try `tiles` or `order`."
    for reason in row.cost.refused:
        if "bytes of scratch" in reason:
            yield f"A quicker way was passed over for its memory: {reason}. A pin of `method` and `layout` takes it."
            break


def _about_work(study: Study, row: Row) -> Iterator[str]:
    unfused = next((reason for reason in row.cost.refused if reason.startswith("fused into")), None)
    if row.detail("operator") in MOVEMENTS and not row.cost.macs:
        yield "It only moves data. Another layout in the model, or a rule, could remove it."
    elif unfused:
        yield f"It is a pass over memory of its own. Not {unfused}."
    elif not row.cost.macs:
        yield "It has no products to offload. A rule with a cheaper form, or a custom instruction, would shorten it."
    elif (used := study.utilisation(row)) is not None and used >= _WELL_USED:
        yield f"It runs at {used:.0%} of its unit's peak, so only less work helps much: see `prune` and `tune`."
    elif not study.chip.is_system:
        yield "`--effort 8` runs more schedules of it, and `edgewright tune` trades accuracy for less work."


def advice(study: Study, row: Row) -> list[str]:
    """The most promising first."""
    kinds = _about_floats, _about_units, _about_memory
    found = [line for kind in kinds for line in kind(study, row)]
    found += _about_work(study, row) if not found or not row.cost.macs else ()
    return found[:2] or [
        "Its decisions show the ways that were refused. `edgewright tune` trades accuracy for less work."
    ]
