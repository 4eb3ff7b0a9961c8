"""What drivers do and leave out: each wait and token is needed, transfers overlap, and settings are not repeated."""

import itertools
import re
from dataclasses import replace

import pytest

import edgewright as ew
from edgewright.building import build
from edgewright.codegen.library import print_library
from edgewright.goals import Goals
from edgewright.ir.layers import layers
from edgewright.ir.loops import Await, If, Launch, map_code
from edgewright.ir.parsing import context
from edgewright.ir.scalar import ZERO
from edgewright.pipeline import stages
from edgewright.program import Program
from support.networks import compiled, convolutions, module_of, reference

TILED = convolutions((1, 14, 12, 32), (32, 3, 1), (16, 1, 2))
IN_PIECES = convolutions((1, 40, 40, 32), (16, 1, 1))


def _without_one(statement):
    """The statement with one wait or one token bit gone, in each way."""
    if isinstance(statement, Await):
        return [If(ZERO, (), ())]
    bits = [bit for bit in (1, 2, 4, 8) if isinstance(statement, Launch) and _may_set(statement.tokens, bit)]
    return [replace(statement, tokens=statement.tokens & (15 - bit)) for bit in bits]


def _may_set(tokens, bit):
    from edgewright.ir.evaluate import evaluate

    return (evaluate(tokens, list(tokens.free)) & bit).any()


def _mutants(body):
    originals = []
    map_code(body, lambda statement: originals.append(statement) or statement)
    for position, original in enumerate(originals):
        for mutant in _without_one(original):
            count = itertools.count()
            yield map_code(body, lambda s, n=position, m=mutant, count=count: m if next(count) == n else s)


@pytest.mark.parametrize(
    ("network", "target", "parameters", "least"),
    [(TILED, "pulp-ne16", {"l1": 24576}, 3), (IN_PIECES, "vta", {}, 5), (TILED, "pulp", {}, 2)],
    ids=["pulp-ne16", "vta", "pulp"],
)
def test_deleting_any_wait_or_token_traps(network, target, parameters, least):
    chip, module, (inputs, _) = ew.target(target, **parameters), module_of(network), reference(network)
    for stage in stages(chip, Goals("hardware")):
        stage.apply(context(), module)

    def run():
        return Program(build(module, print_library(module, chip, "model"), chip), chip).run(*inputs)

    run()
    trapped = 0
    for layer in layers(module):
        whole = layer.body
        for layer.body in _mutants(whole):
            with pytest.raises(ew.EdgewrightError, match=r"waiting|token"):
                run()
            trapped += 1
        layer.body = whole
    assert trapped >= least


def _code(program, tmp_path):
    program.save(tmp_path)
    return (tmp_path / "model.c").read_text("utf-8")


def test_tiles_are_a_loop_and_the_engines_settings_are_written_once(tmp_path):
    program = compiled(convolutions((1, 48, 48, 32), (32, 3, 1)), ew.target("pulp-ne16", l1=32768), rounding="hardware")
    code = _code(program, tmp_path)
    assert int(re.search(r"(\d+) tiles", program.profile().layers[0].chosen[0])[1]) > 8
    assert code.count("MODEL_PORT_NE16_START") == 1
    once = re.search(r"if \(ne16_blank\) \{(.*?)\}", code, re.DOTALL)[1]
    assert once.count("NE16_SET") > code.count("NE16_SET") / 2


def test_transfers_hide_behind_the_engine():
    network = convolutions((1, 48, 48, 32), (32, 3, 1))
    profile = compiled(network, ew.target("pulp-ne16"), rounding="hardware").profile()
    engine = 16 * 16 * (2 * (31 + 14 + 32 * 8) + 25 + 12 + 13)  # the published cycles of each block of 3×3 pixels
    transfers = 2 * 48 * 48 * 32 / 8
    assert engine < profile.cycles < engine + transfers / 2 + 48 * 48 * 32 / 8


def test_a_layer_fetches_the_next_ones_weights_and_leaves_its_result_near(tmp_path):
    program = compiled(TILED, ew.target("pulp"))
    first, second = re.findall(r"void layer_\d\(.*?\n\}", _code(program, tmp_path), re.DOTALL)
    assert "next_constants" in first and "/* spill */" not in first
    assert "/* fetch */" not in second
