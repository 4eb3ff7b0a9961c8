"""An outside mapper's schedules are simulated beside ours."""

import re
import sys
from dataclasses import replace

import pytest

import edgewright as ew
from edgewright import pipeline
from edgewright.analysis.contractions import contractions_of
from edgewright.errors import InputError, TargetError, ToolchainError
from edgewright.exporting.own_layers import own_layers
from edgewright.frontends import tflite
from edgewright.ir.layers import layers
from edgewright.ir.pins import Pins, Suggestion
from edgewright.matching.refusal import Refused
from edgewright.system import plans
from edgewright.zigzag import running
from edgewright.zigzag.arrays import arrays_of
from edgewright.zigzag.suggesting import pins_for
from support.compiled import DIGITS, cli
from support.images import Network
from support.networks import compiled, exact_profile

NETWORK = Network((1, 10, 10, 16)).conv(16).conv(24, (1, 1)).conv(16, (1, 1)).to_bytes()


def suggesting(monkeypatch, *pins):
    """A mapper that gives each layer the next of these."""
    left = list(pins)

    class Mapper:
        name = "ZigZag"

        def __init__(self, chip, frugal):
            pass

        def suggest(self, layer, unit):
            return Suggestion(left.pop(0), "a remark")

    monkeypatch.setattr(pipeline, "ZigZag", Mapper)


def verdicts(profile, side):
    return [next((line for line in getattr(row, side) if "ZigZag" in line), "") for row in profile.layers]


def figures(line):
    return [int(n.replace(",", "")) for n in re.search(r"([\d,]+) cycles simulated, against ([\d,]+)", line).groups()]


def only_layer(content):
    [layer] = layers(own_layers(tflite.from_bytes("net.tflite", content), {}))
    return contractions_of(layer)[0]


def test_a_tile_is_what_every_operand_holds_below_main_memory():
    layer, array = only_layer(Network((1, 8, 6, 64)).conv(64, (1, 1)).to_bytes()), arrays_of(ew.target("vta"))["vta"]
    loops = [("C", 2), ("OX", 6), ("K", 2), ("OY", 2), ("C", 2), ("OY", 4), ("K", 2)]
    levels = {x: [loops[:1], loops[1:cut], loops[cut:]] for x, cut in (("I", 6), ("W", 4), ("O", 5))}
    pins, summed = pins_for(running.Answer(0, 0, levels), array, layer)
    assert pins == Pins(tiles=(("y", 2), ("x", 6), ("k", 32)), order=("k", "y", "x")) and summed == ["c"]


def test_a_mapper_that_cannot_run_is_refused(monkeypatch):
    with pytest.raises(InputError, match="mapper is 'zigzag'"):
        ew.compile(DIGITS, "vta", mapper="timeloop")
    with pytest.raises(TargetError, match="give a simulated target"):
        ew.compile(DIGITS, "c", mapper="zigzag")
    many = only_layer(Network((2, 5, 5, 3)).conv(4).to_bytes())
    monkeypatch.setattr(running, "_MOST_LOOPS", 6)
    with pytest.raises(Refused, match="orders of 7 loops"):
        running.best_mapping(arrays_of(ew.target("rv32imc"))["core"], many)
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, "zigzag", None)
    layer = only_layer(Network((1, 3, 7, 5)).conv(11).to_bytes())
    with pytest.raises(ToolchainError, match=r"\.\[zigzag\]"):
        running.best_mapping(arrays_of(ew.target("rv32imc"))["core"], layer)


@pytest.mark.slow
def test_the_better_is_kept_the_worse_is_not_and_an_impossible_one_is_explained(monkeypatch):
    ranked = plans.Planner._choices

    def slowest_unless_pinned(self, way, sketch, room):
        choices = ranked(self, way, sketch, room)
        return choices if way.kernel.pins else choices[::-1]

    monkeypatch.setattr(plans.Planner, "_choices", slowest_unless_pinned)
    chip, whole = ew.target("vsa"), Pins("lanes", tiles=(("y", 10), ("x", 10), ("k", 16)))
    before = exact_profile(NETWORK, chip)
    suggesting(monkeypatch, whole, Pins("core", tiles=(("y", 1), ("x", 1), ("k", 1))), Pins(tiles=(("k", 99),)))
    after = exact_profile(NETWORK, chip, mapper="zigzag")
    (kept, *others), (_, slower, impossible) = verdicts(after, "chosen"), verdicts(after, "refused")
    assert others == ["", ""] and after.cycles < before.cycles
    assert figures(kept) == pytest.approx([after.layers[0].cycles, before.layers[0].cycles], rel=0.02)
    assert figures(slower)[0] > figures(slower)[1] and after.layers[1].unit == "lanes"
    assert "cannot be built: k has 16 points" in impossible


@pytest.mark.slow
def test_a_users_pins_and_a_pipeline_are_left_alone(monkeypatch):
    suggesting(monkeypatch)
    pinned = compiled(NETWORK, ew.target("vsa"), mapper="zigzag", schedule=(("*", (("unit", "core"),)),)).profile()
    assert set(verdicts(pinned, "refused")) == {"ZigZag's schedule: the schedule pins this layer"}
    [line] = verdicts(compiled(NETWORK, ew.target("tiled"), mapper="zigzag").profile(), "refused")
    assert "run together" in line


@pytest.mark.slow
def test_zigzag_runs_once_for_each_shape_and_results_stay_exact(monkeypatch):
    pytest.importorskip("zigzag")
    searched, calls = running._searched, []
    monkeypatch.setattr(running, "_searched", lambda *given: calls.append(1) or searched(*given))
    chip, content = ew.target("pulp-ne16", l1=8192), Network((1, 18, 18, 16)).conv(16).conv(16).to_bytes()
    chip = replace(chip, memories=[replace(m, pj=m.pj + 0.001) for m in chip.memories])  # no other test's answers
    profile = exact_profile(content, chip, mapper="zigzag")
    lines = [a or b for a, b in zip(verdicts(profile, "chosen"), verdicts(profile, "refused"))]
    assert len(calls) == 1 and all("tiles y=" in line and "its own model expects" in line for line in lines)
    assert profile.cycles <= exact_profile(content, chip).cycles


@pytest.mark.slow
@pytest.mark.parametrize("target", ["vta", "cv32e40p"])
def test_the_command_shows_both_figures_and_leaves_no_trace(tmp_path, target):
    pytest.importorskip("zigzag")
    done = cli("run", DIGITS, "-t", target, "--mapper", "zigzag", "--why", cwd=tmp_path)
    assert "cycles simulated, against" in " ".join(done.stdout.split()) and not list(tmp_path.iterdir())
    assert all(line.startswith(("compiling", "note: ", "running")) for line in done.stderr.splitlines())
