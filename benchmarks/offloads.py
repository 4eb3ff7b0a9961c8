"""How many of a model's products each accelerator can take, with exact and with flexible matching."""

from collections.abc import Iterator
from pathlib import Path

import families

import edgewright as ew
from edgewright.describe.chip import Chip
from edgewright.describe.units import CORES
from edgewright.ir.kernel import Kernel, kernels, tensor_names
from edgewright.ir.layers import layers
from edgewright.ir.naming import first_source
from edgewright.matching.refusal import Refused
from edgewright.system.hardware import Hardware
from edgewright.system.offers import Offers
from edgewright.system.offloading import ways_for
from edgewright.system.reasons import Reasons
from edgewright.system.ways import Surroundings

ACCELERATORS = ("pulp-ne16", "vta")


def _forms(kernel: Kernel, hardware: Hardware) -> list[str]:
    """The ways in which a unit can take its input, whatever they cost."""
    chip, places, reasons = hardware.chip, hardware.places(), Reasons()
    main = chip.data_memory.name
    places.homes = dict.fromkeys(tensor_names([kernel]), (main, hardware.buffer_alignment(main)))
    around = Surroundings(hardware, places, chip.near_memory.name, chip.code_memory.name, 4096)
    try:
        offers = list(Offers(kernel, kernel.value, hardware, False, None, reasons))
    except Refused:
        return []
    return [way.form for way in ways_for(offers, around, reasons)]


def _matched(model: object, chip: Chip, flexible: bool) -> tuple[set[str], set[str]]:
    """The model's nodes that a unit can take, and all that have products."""
    passes = [name for name in ew.passes(chip) if flexible or name != "saturate"]
    module = ew.opt(model, chip, until="signs", rounding="hardware", passes=passes).module
    hardware, products = Hardware.under(chip, "hardware"), [layer for layer in layers(module) if layer.fact("macs", 0)]
    forms = {layer: [form for kernel in kernels(layer.body) for form in _forms(kernel, hardware)] for layer in products}
    taken = (layer for layer in products if (forms[layer] if flexible else "as it is" in forms[layer]))
    return set(map(first_source, taken)), set(map(first_source, products))


def _cells(model: object, target: str) -> Iterator[str]:
    chip = ew.target(target)
    (exact, every), (flexible, _) = (_matched(model, chip, flexible) for flexible in (False, True))
    without = [name for name in ew.passes(chip) if name != "saturate"]
    before, after = (ew.compile(model, chip, rounding="hardware", passes=p).profile() for p in (without, None))
    used = {row.sources[0] for row in after.layers if row.unit != CORES}
    yield from (f"{len(exact)} / **{len(flexible)}** of {len(every)}", str(len(used)))
    yield f"{before.cycles / after.cycles:.1f}"


def offloads(folder: Path) -> list[str]:
    models = {
        "ResNet (`ic`)": folder / "ic_int8.tflite",
        "MobileNet (`vww`)": folder / "vww_int8.tflite",
        "LSTM (`dtln_lstm`)": folder / "dtln_lstm_int8.tflite",
        "ResMLP (ours)": families.res_mlp(),
        "Transformer (ours)": families.transformer(),
        "DenseNet (ours)": families.dense_net(),
    }
    titles = [title for name in ACCELERATORS for title in (f"`{name}`: exact / flexible", "used", "gain")]
    rows = [
        [name, *(cell for target in ACCELERATORS for cell in _cells(model, target))] for name, model in models.items()
    ]
    lines = [["Family", *titles], ["---", *["---:"] * len(titles)], *rows]
    return ["\n".join(f"| {' | '.join(line)} |" for line in lines)]
