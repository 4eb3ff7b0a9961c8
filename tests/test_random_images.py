"""Seeded networks with dead channels, sparse and narrow weights, on every kind of core, with every kind of goal."""

import re

import pytest

import edgewright as ew
from support.compiled import chip
from support.images import random_network
from support.networks import compiled, exact_profile

CHIPS = {
    "rv32imc": lambda: chip("rv32imc"),
    "host": lambda: chip("host"),
    "rv32-vector": lambda: chip("rv32-vector"),
    "xpulpnn": lambda: ew.target("cv32e40p", xpulpnn=True),
    "cortex-m4": lambda: pytest.importorskip("unicorn") and chip("cortex-m4"),
    "c": lambda: chip("c"),
    "avx2": lambda: chip("host:avx2"),
}


def sweep(quick, slow, names=tuple(CHIPS)):
    marks = [()] * quick + [pytest.mark.slow] * slow
    return [pytest.param(seed, names[seed % len(names)], marks=mark) for seed, mark in enumerate(marks)]


def smallest_budget(content, target):
    with pytest.raises(ew.EdgewrightError, match="does not fit 1 bytes of RAM") as refusal:
        compiled(content, target, ram=1)
    return int(re.search(r"smallest budget that works is (\d+)", str(refusal.value))[1])


@pytest.mark.parametrize(("seed", "name"), sweep(5, 65))
def test_integers_are_exact(seed, name):
    exact_profile(random_network(seed), CHIPS[name](), objective="size" if seed % 8 == 7 else "cycles")


@pytest.mark.parametrize(("seed", "name"), sweep(2, 28, ("host", "avx2", "c")))
def test_floats_agree(seed, name):
    exact_profile(
        random_network(100 + seed, quantised=False), CHIPS[name](), threads=1 if name == "c" else 1 + seed % 4
    )


@pytest.mark.parametrize(("seed", "name"), sweep(0, 42))
def test_the_smallest_budget_works_and_so_does_a_larger_one(seed, name):
    content, target = random_network(200 + seed, quantised=name != "avx2"), CHIPS[name]()
    least = smallest_budget(content, target)
    for budget in least, least * 5 // 4:
        assert exact_profile(content, target, ram=budget).ram_bytes <= budget
