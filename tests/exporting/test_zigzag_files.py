"""ZigZag's files: what they say of a description, and what ZigZag makes of them."""

import math

import numpy as np
import pytest

import edgewright as ew
from edgewright.errors import ModelError, TargetError
from edgewright.exporting.zigzag_files import export
from edgewright.files import write_files
from edgewright.frontends import load, onnx, tflite
from edgewright.zigzag.yaml_text import yaml as as_yaml
from support import accelerators
from support.compiled import DIGITS
from support.images import Network
from support.onnx_models import Live, single_node

yaml = pytest.importorskip("yaml")


def of_network(net):
    return tflite.from_bytes("net.tflite", net.to_bytes())


def residual():
    net = Network((1, 12, 10, 32)).conv(32, (3, 2), stride=2)
    skip = net.x
    return of_network(net.conv(None).add(skip).conv(16, (1, 1)))


def documents(source, chip, notes=None):
    files = export(source, {}, chip, [].append if notes is None else notes.append)
    return {name.removesuffix(".yaml"): yaml.safe_load(content) for name, content in files.items()}


def test_yaml_reads_back_what_was_written():
    document = [{"on": {"a b: c": [1e-07, 2.0, "x, 1", [1, 2]], "empty": []}, "ports": [{"n": "#"}, {"n": "no"}]}]
    assert yaml.safe_load(as_yaml(document, ["two\nlines"])) == document


def test_without_a_chip_there_is_the_workload_alone():
    notes = []
    [(name, layers)] = documents(residual(), None, notes).items()
    assert name == "workload" and "-t CHIP" in notes[0]
    first, depthwise, _ = (dict(zip(layer["loop_dims"], layer["loop_sizes"])) for layer in layers)
    assert first == {"B": 1, "G": 1, "K": 32, "C": 32, "OY": 6, "OX": 5, "FY": 3, "FX": 2}
    assert (depthwise["G"], depthwise["K"], depthwise["C"]) == (32, 1, 1)
    assert layers[0]["dimension_relations"] == ["iy=2*oy+1*fy", "ix=2*ox+1*fx"]
    assert (layers[0]["pr_loop_sizes"], layers[0]["padding"]) == ([12, 10], [[0, 1], [0, 0]])
    assert [layer["operand_source"] for layer in layers] == [{"I": 0, "W": 0}, {"I": 0, "W": 1}, {"I": 1, "W": 2}]


def test_the_hardware_is_the_descriptions():
    """The figures are VTA's default configuration."""
    found = documents(residual(), ew.target("vta", dram=1 << 22))
    memories, array = found["hardware"]["memories"], found["hardware"]["operational_array"]
    assert (array["sizes"], array["unit_energy"]) == ([16, 16], 0.2)
    real = {name: (m["size"] // 8192, m["operands"]) for name, m in memories.items() if m["served_dimensions"]}
    assert real == {"inp": (32, ["I1"]), "wgt": (256, ["I2"]), "acc": (128, ["O"]), "dram": (4096, ["I1", "I2", "O"])}
    assert list(memories)[-1] == "dram" and memories["dram"]["ports"][0]["bandwidth_max"] == 64
    assert found["mapping"][1]["spatial_mapping"] == {"D1": ["K, 16"], "D2": ["C, 16"]}


@pytest.mark.parametrize(
    ("chip", "multipliers"),
    [
        (lambda: ew.target("pulp", cores=3), 3 * 4),
        (lambda: ew.target("rv32imc"), 1),
        (lambda: ew.target("dimc"), 128 * 128 // 8),  # a bit of the input each cycle
        (lambda: ew.target("pulp-ne16"), 9 * 9 * 16 // 8),  # a bit of the weights each cycle
        (lambda: ew.target("fibha", multipliers=96), 96),
        (accelerators.weight_stationary, 8 * 8),
    ],
)
def test_a_wide_layer_gets_the_products_that_the_chip_does_in_a_cycle(chip, multipliers):
    lanes = documents(of_network(Network((1, 12, 12, 64)).conv(32)), chip())["mapping"][1]["spatial_mapping"]
    assert math.prod(int(loop.split(",")[1]) for loops in lanes.values() for loop in loops) == multipliers


def test_a_unit_that_zigzag_cannot_hold_is_named():
    notes = []
    documents(load(DIGITS), ew.target("cgra"), notes)
    documents(of_network(Network((1, 5, 5, 2), quantised=False).conv(3)), ew.target("vta"), notes)
    assert "no array of integer multipliers" in notes[0] and "the cores, without vta: it takes none" in notes[1]


def test_a_chip_without_memories_and_a_model_without_products_are_refused():
    with pytest.raises(TargetError, match="c describes none"):
        documents(load(DIGITS), ew.target("c"))
    with pytest.raises(ModelError, match="no convolution or matrix product"):
        documents(of_network(Network((1, 4, 4, 2)).pool("MAX", 2, 2)), None)


def costs(source, chip, folder):
    api = pytest.importorskip("zigzag.api")
    write_files(folder, export(source, {}, chip, print))
    paths = (str(folder / f"{name}.yaml") for name in ("workload", "hardware", "mapping"))
    options = {"dump_folder": str(folder), "lpf_limit": 3, "loma_show_progress_bar": False}
    *_, [(_, layers)] = api.get_hardware_performance_zigzag(*paths, **options)
    return [cost for cost, _ in layers]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["pulp-ne16", "vta", "dimc", "vsa", "rram", "tiled", "pulp", "cv32e40p"])
def test_zigzag_accepts_the_files_and_counts_the_same_products(tmp_path, target):
    found = costs(load(DIGITS), ew.target(target), tmp_path)
    assert [cost.layer.total_mac_count for cost in found] == [64 * 16 * 9, 64 * 16 * 9, 64 * 32 * 16, 512 * 10]
    assert all(cost.latency_total2 > 0 and cost.energy_total > 0 for cost in found)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["dimc", "pulp"])
def test_zigzag_accepts_a_layer_that_is_smaller_than_the_array_or_its_registers(tmp_path, target):
    [cost] = costs(of_network(Network((1, 1, 1, 64)).conv(12, (1, 1))), ew.target(target), tmp_path)
    assert cost.layer.total_mac_count == 64 * 12


@pytest.mark.slow
def test_zigzag_prices_products_and_bytes_as_the_description_does(tmp_path):
    """Each byte of this layer leaves or enters VTA's main memory once, at 4 pJ."""
    [cost] = costs(of_network(Network((1, 4, 4, 32)).conv(48, (1, 1))), ew.target("vta"), tmp_path)
    assert cost.mac_energy == pytest.approx(16 * 32 * 48 * 0.2) and cost.ideal_temporal_cycle == 16 * 2 * 3
    outermost = sum(levels[-1] for levels in cost.mem_energy_breakdown.values())
    assert outermost == pytest.approx(4 * (16 * 32 + 32 * 48 + 16 * 48))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("operator", "operands", "macs"),
    [
        ("Conv", [Live((1, 1, 5, 6, 7)), np.arange(6, dtype="f").reshape(1, 1, 2, 3, 1)], 4 * 4 * 7 * 6),
        ("MatMul", [Live((3, 5, 8)), Live((3, 8, 6))], 3 * 5 * 8 * 6),
    ],
)
def test_zigzag_accepts_three_dimensions_and_products_of_two_tensors(tmp_path, operator, operands, macs):
    [cost] = costs(onnx.from_proto(single_node(operator, *operands)), ew.target("pulp"), tmp_path)
    assert cost.layer.total_mac_count == macs
