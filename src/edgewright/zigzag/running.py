"""Running ZigZag on one layer. Answers are cached by the files that it is given, so equal layers share one."""

import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from edgewright.analysis.contractions import Contraction
from edgewright.extras import imported
from edgewright.files import write_files
from edgewright.matching.refusal import Refused
from edgewright.toolchain.cache import cached
from edgewright.zigzag import documents
from edgewright.zigzag.arrays import Array
from edgewright.zigzag.yaml_text import yaml

_LOOP_FACTORS = 6  # how finely it splits loops: the default of its own front door
_MOST_LOOPS = 7  # it tries every order of them, which for nine takes minutes


class Answer(NamedTuple):
    """`levels` has, for each of I, W and O, the loops in time at each of its memories. Both go outwards."""

    cycles: float
    picojoules: float
    levels: dict[str, list[list[tuple[str, int]]]]


def best_mapping(array: Array, layer: Contraction, frugal: bool = False) -> Answer:
    """For the fewest cycles, or if `frugal` the least energy."""
    lanes = array.unrolling(layer)
    if (count := sum(bound > lanes.get(loop, 1) for loop, bound in layer.bounds.items())) > _MOST_LOOPS:
        raise Refused(f"the orders of {count} loops are too many for it to try")
    files = {
        "workload.yaml": yaml([documents.workload_entry(layer, 0, "layer", {}, array)]),
        "hardware.yaml": yaml(documents.hardware(array, [layer])),
        "mapping.yaml": yaml(documents.mapping(array, {"layer": layer})),
    }
    packed = cached((_version(), files, frugal), lambda: {"answer": json.dumps(_searched(files, frugal)).encode()})
    found = json.loads(packed["answer"])
    if isinstance(found, str):
        raise Refused(found)
    return Answer(*found)


def _version() -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version("zigzag-dse")
    return None


def _part(module: str, name: str) -> Any:
    imported("zigzag", "the mapper 'zigzag'", extra="zigzag")
    return getattr(imported(f"zigzag.{module}", "the mapper 'zigzag'", extra="zigzag"), name)


@contextmanager
def _unlogged() -> Iterator[None]:
    logger = logging.getLogger("zigzag")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)


def _searched(files: dict[str, bytes], frugal: bool) -> Answer | str:
    """Or why there is none. ZigZag's front door always saves and plots, so its searching stages are run alone."""
    least = _part("stages.results.reduce_stages", "MinimalEnergyStage" if frugal else "MinimalLatencyStage")
    stages = [
        _part("stages.parser.workload_parser", "WorkloadParserStage"),
        _part("stages.parser.accelerator_parser", "AcceleratorParserStage"),
        _part("stages.workload_iterator", "WorkloadStage"),
        least,
        _part("stages.mapping.spatial_mapping_generation", "SpatialMappingGeneratorStage"),
        _part("stages.mapping.temporal_mapping_generator_stage", "TemporalMappingGeneratorStage"),
        _part("stages.evaluation.cost_model_evaluation", "CostModelStage"),
    ]
    main, kind = _part("stages.main", "MainStage"), _part("mapping.temporal_mapping", "TemporalMappingType")
    with tempfile.TemporaryDirectory() as folder, _unlogged():
        write_files(folder, files)
        search = main(
            stages,
            workload=str(Path(folder, "workload.yaml")),
            accelerator=str(Path(folder, "hardware.yaml")),
            mapping=str(Path(folder, "mapping.yaml")),
            loma_lpf_limit=_LOOP_FACTORS,
            loma_show_progress_bar=False,
            access_same_data_considered_as_no_access=True,
            temporal_mapping_type=kind("uneven"),
        )
        try:
            (cost, _), *_ = search.run()
        except (OSError, MemoryError):
            raise
        except Exception as problem:  # it refuses by assertions, and by errors of many kinds
            first_sentence = " ".join(str(problem).split()).partition(". ")[0]
            return f"it found no mapping ({type(problem).__name__}: {first_sentence})"
    levels = {
        str(operand): [[(str(loop), int(size)) for loop, size in level] for level in own]
        for operand, own in cost.temporal_mapping.mapping_dic_origin.items()
    }
    return Answer(float(cost.latency_total2), float(cost.energy_total), levels)
