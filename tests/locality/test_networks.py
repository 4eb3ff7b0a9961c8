"""Predictions for whole networks beside the simulator, and the choices that they lead to."""

import functools
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright import frontends, pipeline
from edgewright.building import build
from edgewright.codegen.library import print_library
from edgewright.describe import Cache, KiB
from edgewright.goals import Goals
from edgewright.inputs import random_inputs
from edgewright.ir.graph import record
from edgewright.ir.layers import layers
from edgewright.ir.loops import For, statements
from edgewright.ir.parsing import context
from edgewright.locality import predict, reuse
from edgewright.locality.addresses import Addresses
from edgewright.locality.reading import tensors_in
from edgewright.runners.simulated import SimulatedRunner
from edgewright.toolchain.elf import Image
from support.compiled import assert_same, shared
from support.networks import convolutions, module_of, reference
from support.onnx_models import from_text

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/cached_chip.py"
DIGITS = EXAMPLE.parent / "digits/digits_int8.onnx"
SEPARABLE = convolutions((1, 20, 18, 3), (64, 3, 1), (0, 3, 1), (22, 1, 1), (16, 3, 2))
SMALL, LARGE = Cache(4 * KiB, line=32, ways=4), Cache(16 * KiB, line=64, ways=8)


def chip_with(cache, target="cv32e40p"):
    return replace(ew.target(EXAMPLE), cores=[replace(ew.target(target).core, cache=cache)])


@functools.cache
def built(target):
    module = module_of(SEPARABLE)
    return module, pipeline.compile_module(module, chip_with(None, target), "model")


def lowered(module, chip):
    for stage in pipeline.stages(chip):
        stage.apply(context(), module)
    return module


def simulated(artifact, chip):
    """The addresses that missed in each layer."""
    stretches = SimulatedRunner(artifact, chip, observed=True).measure(random_inputs(artifact.inputs)).stretches
    return [stretch.observed.misses for stretch in stretches if stretch.layer is not None]


def assert_predicted(module, artifact, chip):
    """Layers' errors may not cancel."""
    wanted = np.array([len(addresses) for addresses in simulated(artifact, chip)])
    found = np.array([sum(layer.values()) for layer in predict(module, chip.core.cache, chip.core.vectors)])
    assert abs(found - wanted).sum() <= 0.05 * wanted.sum(), (found, wanted)


@pytest.mark.parametrize(("target", "cache"), [("cv32e40p", SMALL), ("rv32-vector", LARGE)])
def test_misses_by_layer(target, cache):
    assert_predicted(*built(target), chip_with(cache, target))


def test_misses_by_tensor():
    module, artifact = built("cv32e40p")
    symbols = Image.of(artifact.binary).symbols
    constants = sorted(
        (at, match[1]) for name, at in symbols.items() if (match := re.match(r"model_([a-z]+)_\d", name))
    )
    missed = np.concatenate(simulated(artifact, chip_with(SMALL)))
    owners = np.searchsorted([at for at, _ in constants], missed[missed < symbols["board_arena"]], "right") - 1
    wanted, found = Counter(constants[n][1] for n in owners), sum(map(Counter, predict(module, SMALL)), Counter())
    assert found["weights"] == pytest.approx(wanted["weights"], rel=0.05)
    assert found.total() - found["weights"] - found["parameters"] == pytest.approx(len(missed) - len(owners), rel=0.05)
    assert found.keys() == {"in0", "out", "tile", "weights", "parameters", "stack"}


def test_constants_are_taken_to_lie_where_the_linker_puts_them():
    module, artifact = built("cv32e40p")
    linked = sorted(at for name, at in Image.of(artifact.binary).symbols.items() if re.match(r"model_[a-z]+_\d", name))
    addresses = Addresses(module, linked[0], 4)
    places = [addresses.of(layer, tensors_in(layer.body)) for layer in layers(module)]
    assert [at for place in places for tensor, at in place.items() if tensor.data is not None] == linked


def test_a_layer_finds_what_the_one_before_left():
    module, _ = built("cv32e40p")
    first, *rest = predict(module, Cache(1024 * KiB))
    assert first["in0"] == pytest.approx(20 * 18 * 3 / 32, abs=2)
    assert [layer["in0"] for layer in rest] == [0, 0, 0]


def test_a_band_of_layers_at_two_paces():
    module = module_of(convolutions((1, 48, 32, 3), (16, 3, 1), (16, 3, 2), (4, 3, 1)))
    chip, goals = chip_with(None), Goals(ram=16 * KiB)
    for stage in pipeline.stages(chip, goals):
        if stage.name == "price":
            record(module, arena_limit=8 * KiB)
        stage.apply(context(), module)
    assert any(isinstance(s, For) and s.start is not None for layer in layers(module) for s in statements(layer.body))
    artifact = build(module, print_library(module, chip, "model"), chip, goals)
    assert_predicted(module, artifact, chip_with(SMALL))


def test_a_float_recurrence():
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.1, (1, 96, size)).astype(np.float32) for name, size in (("w", 16), ("r", 24))}
    text = "(float[30,1,16] x) => (float[30,1,1,24] y) { y = LSTM <hidden_size = 24> (x, w, r) }"
    module, chip = frontends.load(from_text(text, **weights), None).graph({}), chip_with(SMALL, "rv32imfc")
    assert_predicted(module, pipeline.compile_module(module, chip, "model"), chip)


def test_a_published_model():
    module, chip = frontends.load(shared("models/kws_int8.tflite"), None).graph({}), chip_with(None)
    assert_predicted(module, pipeline.compile_module(module, chip, "model"), chip_with(SMALL))


@pytest.mark.parametrize("ways", [2, 4])
def test_a_build_records_its_misses_and_starts_its_constants_at_the_first_set(ways):
    chip = chip_with(Cache(8 * KiB, ways=ways))
    artifact = ew.compile(shared("models/mnist_lstm_int8.tflite"), chip)._artifact
    constants = [at for name, at in Image.of(artifact.binary).symbols.items() if re.match(r"model_[a-z]+_\d", name)]
    assert min(constants) % (8 * KiB // ways) == 0
    predicted = sum(count for layer in artifact.layers for _, count in layer.details["misses"])
    assert predicted == pytest.approx(sum(map(len, simulated(artifact, chip))), rel=0.05)


def test_a_host_predicts_misses_only_when_asked():
    assert "misses" not in ew.passes("host")
    assert all(layer.fact("misses", ()) for layer in layers(ew.opt(DIGITS, until="misses").module))


def test_the_work_does_not_grow_with_the_tensors(monkeypatch):
    def work(side):
        module = lowered(module_of(convolutions((1, side, side, 16), (16, 3, 1), (32, 1, 1))), ew.target("rv32imc"))
        counts = Counter()
        monkeypatch.setattr(reuse, "previous", lambda lines: counts.update(touches=len(lines)) or previous(lines))
        sys.setprofile(lambda *_: counts.update(calls=1))
        try:
            counts["misses"] = sum(sum(layer.values()) for layer in predict(module, SMALL))
        finally:
            sys.setprofile(None)
        return counts

    previous = reuse.previous
    small, large = work(64), work(64 * 32)
    assert large["misses"] >= (64 * 32) ** 2 * (16 + 32) / SMALL.line  # the input and the result, at least
    assert 0 < large["touches"] < 2 * small["touches"]
    assert large["calls"] < 2 * small["calls"]


@pytest.mark.slow
def test_a_build_for_the_cache_is_faster_and_as_exact():
    chip, (inputs, wanted) = chip_with(SMALL), reference(SEPARABLE)
    artifacts = pipeline.compile_module(module_of(SEPARABLE), chip, "model"), built("cv32e40p")[1]
    aware, blind = (SimulatedRunner(artifact, chip, observed=True) for artifact in artifacts)
    assert_same(aware.run(inputs)[0], wanted[0])
    assert aware.measure(inputs).latency_us < 0.9 * blind.measure(inputs).latency_us


def test_a_native_core_plans_for_the_cache_that_it_is_described_with():
    def loops(cache):
        host = ew.target("host", vectors="portable")
        module = module_of(convolutions((1, 24, 24, 64), (64, 1, 1)))
        return [layer.body for layer in layers(lowered(module, replace(host, cores=[replace(host.core, cache=cache)])))]

    assert loops(None) == loops(ew.target("host").core.cache) != loops(LARGE)
