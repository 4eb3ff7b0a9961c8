"""Every built-in operator that can be compiled, by name."""

from edgewright.frontends.tflite import (
    contractions,
    control,
    conversions,
    detection,
    elementwise,
    indexing,
    logic,
    movement,
    recurrent,
    reductions,
    resizing,
    shapes,
    slicing,
    spectra,
    streaming,
)
from edgewright.frontends.tflite.node import Converter

_FAMILIES = (
    contractions, control, conversions, detection, elementwise, indexing, logic, movement, recurrent, reductions,
    resizing, shapes, slicing, spectra, streaming,
)  # fmt: skip
CONVERTERS: dict[str, Converter] = {
    name: converter for family in _FAMILIES for name, converter in family.CONVERTERS.items()
}
